/* What `capstan plan` and `capstan status` make of a Cluster. */
#include "upgrading.h"

#include "../../src/cli/plan.h"
#include "../../src/cli/status_print.h"
#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/capi/names.h"
#include "capstan/controller/observe.h"
#include "capstan/engine/holds.h"
#include "expect_edit.h"

#define JOB "{inPlace: {job: {image: upgrader}}}"
#define BUILT_IN "{inPlace: {kubeadm: {}}}"
#define SIGN_OFF "{name: sign-off, when: [beforeWorkers], approval: {}}"
#define GO_AHEAD "{name: go, when: [beforeUpgrade], approval: {}}"
#define SNAP "{inPlace: {}}"
#define PINNED "{inPlace: {snap: {option: channel=1.32-classic/stable}}}"
#define NO_SURGE "{spec: {rollout: {strategy: {rollingUpdate: {maxSurge: 0}}}}}"
#define KUBEADM "{kind: KubeadmControlPlane}"

static void give_version(struct world *world, const char *version)
{
    world_patch(world, world->cluster, "{spec: {topology: {version: %s}}}", version);
    world_patch(world, world->control_plane, "{spec: {version: %s}, status: {version: %s}}", version, version);
    world_patch(world, deployment(world), "{spec: {template: {spec: {version: %s}}}}", version);
}

static void move_machine(struct world *world, const char *name, const char *version)
{
    world_patch(world, machine(world, name), "{spec: {version: %s}}", version);
    world_set_node(world, name, version, true);
    world_copy_status(world, name);
}

/* One control-plane Machine, unless it is hosted, and one worker: all ready at OLD_VERSION. */
static struct world *settled(bool hosted, const char *upgrade)
{
    struct world *world = world_new(hosted ? 0 : 1, 1, upgrade);
    world->installation.step_hook_listed = true;
    world_patch(world, world->cluster,
                "{spec: {controlPlaneRef: {name: cp}}, status: {initialization: {controlPlaneInitialized: true}}}");
    world_patch(world, world->control_plane, "{status: {version: " OLD_VERSION "}}");
    if (hosted)
        world_patch(world, world->control_plane, "{spec: {machineTemplate: null, replicas: null}}");
    return world;
}

static struct snapshot *snapshot_of(struct world *world)
{
    struct snapshot *snapshot = world_snapshot(world);
    snapshot->addons = addon_facts_new();
    snapshot->free_addons = addon_facts_free;
    return snapshot;
}

/* It leaves the world as it is. */
static struct plan *plan_of(struct world *world, const char *to, bool unregistered)
{
    struct snapshot *snapshot = snapshot_of(world);
    json_auto_t *cluster = json_deep_copy(world->cluster->json);
    cluster_propose(cluster, to);
    record_unref(&snapshot->cluster->record);
    snapshot->cluster = (struct cluster *)record_new(&cluster_type, cluster);
    for (guint i = 0; i < snapshot->deployments->len; i++) {
        record_unref(snapshot->deployments->pdata[i]);
        snapshot->deployments->pdata[i] = record_new(&deployment_type, deployment(world)->json);
    }
    record_unref(&snapshot->control_plane->record);
    snapshot->control_plane = (struct group *)record_new(&control_plane_type, world->control_plane->json);

    return plan_new_take(&(struct proposal){
        .to = to,
        .snapshot = snapshot,
        .version_before = json_dup_text(world->cluster->json, "spec.topology.version"),
        .cluster_class = json_pack("{s{s[sssssss]}}", "spec", "kubernetesVersions", OLD_VERSION, OLD_VERSION "+os.1",
                                   NEW_VERSION, "v1.34.3", "v1.35.4", "v1.36.0", "v1.37.0"),
        .unregistered = unregistered,
        .now_ms = world->now_ms,
    });
}

static char *plan_text(struct world *world, const char *to, bool unregistered)
{
    g_autoptr(plan_t) plan = plan_of(world, to, unregistered);
    g_auto(screen_t) screen = { .text = g_string_new(NULL) };
    plan_show(&screen, plan, NULL);
    return squeezed(&screen);
}

static void expect_plan(struct world *world, const char *to, const char *parts)
{
    g_autofree char *text = plan_text(world, to, false);
    expect_parts(text, parts);
}

static struct cluster_status *status_of(struct world *world)
{
    return observe_status_take(snapshot_of(world), world->now_ms);
}

static void expect_status(struct world *world, const char *state, const char *message)
{
    g_autoptr(cluster_status_t) status = status_of(world);
    expect_part(status->verdict.blocker ? status->verdict.blocker->message : NULL, message);
    expect_text(state_name(status->verdict.state), state);
}

static void a_plan_tells_how_each_group_of_a_kubeadm_cluster_goes(void **state)
{
    (void)state;
    static const struct {
        const char *upgrade;
        bool hooks;
        const char *control_plane;
        const char *deployment;
        const char *to;
        const char *parts;
    } rows[] = {
        { JOB, false, NO_SURGE, NO_SURGE, NEW_VERSION,
          "in place to v1.33.2, 1 at a time: drain, then a Job on the node|upgrade cp-1 from v1.32.1|Hand-over to cp|"
          "Gate|rolled|--in-place-hooks|replace md-1|!Warning|!Refused" },
        { JOB, true, "{}", NO_SURGE, NEW_VERSION,
          "upgrade cp-1|Hand-over|Gate|by Cluster API's rollout: drain, then a Job|upgrade md-1|!Warning|!Refused" },
        { JOB, true, NO_SURGE, NO_SURGE, NEW_VERSION, "by its own rollout|upgrade cp-1|Gate|upgrade md-1|!Hand-over" },
        { JOB, true, "{}", "{}", NEW_VERSION, "upgrade md-1|Warning|will create a Machine|maxUnavailable|!Refused" },
        { JOB, true, "{}", "{spec: {rollout: {strategy: {type: OnDelete}}}}", NEW_VERSION,
          "OnDelete|replace md-1|Warning|rollout.strategy.type" },
        { JOB, true, "{}", NO_SURGE, "v1.34.3",
          "to v1.33.2|Hand-over|to v1.34.3|cp-1 from v1.33.2|Hand-over|Gate|upgrade md-1 from v1.32.1|!Warning" },
        { "{inPlace: {job: {image: upgrader}, drain: false}}", true, "{}", NO_SURGE, "v1.34.3",
          "Gate|several minors at once|replace md-1|Warning|may have its Machines replaced" },
        { JOB, true, "{}", NO_SURGE, "v1.36.0", "Refused: from v1.32.1 to v1.36.0|!upgrade cp-1|!Gate|!Warning: from" },
        { JOB, true, NO_SURGE, NO_SURGE, "v1.36.0", "Refused|ControlPlaneKubeletLocalMode|!upgrade cp-1" },
        { BUILT_IN, true, "{}", NO_SURGE, "v1.36.0", "to v1.35.4|to v1.36.0|kubeadm|Hand-over|upgrade md-1|!Refused" },
        { BUILT_IN, true, NO_SURGE, NO_SURGE, "v1.36.0", "to v1.36.0, by its own rollout|upgrade md-1|!Refused" },
        { "{inPlace: {job: {image: '{typo}'}}}", true, "{}", NO_SURGE, NEW_VERSION, "Refused|{typo}|!upgrade cp-1" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = settled(false, rows[i].upgrade);
        world->in_place_hooks = rows[i].hooks;
        world_patch(world, world->control_plane, KUBEADM);
        world_patch(world, world->control_plane, "%s", rows[i].control_plane);
        world_patch(world, deployment(world), "%s", rows[i].deployment);
        expect_plan(world, rows[i].to, rows[i].parts);
    }
}

static void the_plan_the_hook_and_the_status_refuse_1_36_alike(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, JOB);
    world_patch(world, world->control_plane, KUBEADM);
    give_version(world, "v1.35.4");
    move_machine(world, "cp-1", "v1.35.4");
    move_machine(world, "md-1", "v1.35.4");
    expect_status(world, "settled", NULL);
    g_autofree char *foreseen = plan_text(world, "v1.36.0", false);

    world_patch(world, world->cluster, "{spec: {topology: {version: v1.36.0}}}");
    g_autoptr(snapshot_t) snapshot = snapshot_of(world);
    g_autoptr(changes_t) changes = changes_new();
    g_autoptr(blocker_t) hold = hold_for_step(snapshot, "v1.36.0", changes);
    g_autofree char *refusal = g_strconcat("Refused: ", hold->message, NULL);
    expect_part(hold->message, "ControlPlaneKubeletLocalMode");
    expect_part(foreseen, refusal);
    expect_status(world, "failed", hold->message);

    world_annotate(world, world->cluster, CAPSTAN_SKIP, "v1.36.0:in-place");
    expect_plan(world, NULL, "rolled|replace cp-1|Gate|replace md-1|!Refused");
    expect_status(world, "in-progress", "waiting for Cluster API to give it v1.36.0");
}

static void a_plan_refuses_what_the_workers_of_a_hosted_control_plane_cannot_install(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(true, PINNED);
    world->in_place_hooks = true;
    expect_plan(world, NEW_VERSION, "hosted|Refused|channel=1.32-classic/stable|!upgrade md-1");
}

static void a_plan_follows_a_rollout_to_its_last_machine(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(true, SNAP);
    world->in_place_hooks = true;
    give_version(world, "v1.34.3");
    expect_plan(world, NULL, "several minors at once|replace md-1");

    give_version(world, NEW_VERSION);
    world_patch(world, machine(world, "md-1"), "{spec: {version: " NEW_VERSION "}}");
    world_annotate(world, machine(world, "md-1"), ANNOTATION_UPDATE_IN_PROGRESS, "");
    expect_plan(world, NULL, "upgrade md-1 from v1.32.1|!Nothing would change");

    move_machine(world, "md-1", NEW_VERSION);
    expect_plan(world, NULL, "Nothing would change");
}

static void a_plan_knows_when_cluster_api_takes_no_new_version(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, SNAP);
    world_set_node(world, "md-1", "v1.32.5", true);
    world_copy_status(world, "md-1");
    expect_plan(world, NEW_VERSION, "Refused: Cluster API rejects|md-1 runs kubelet v1.32.5|!upgrade cp-1");

    world->installation.minor = CAPI_STEP_HOOKS;
    expect_plan(world, NEW_VERSION, "upgrade cp-1|!Refused");

    world_patch(world, world->control_plane, "{status: null}");
    expect_plan(world, NEW_VERSION, "Refused: Cluster API rejects|status.version");

    world_patch(world, world->control_plane, "{status: {versions: [{version: " OLD_VERSION ", replicas: 1}]}}");
    expect_plan(world, NEW_VERSION, "upgrade cp-1|!Refused");
}

static void without_an_extension_config_a_version_rolls_but_a_request_is_carried_out(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, SNAP);
    g_autofree char *version = plan_text(world, NEW_VERSION, true);
    expect_parts(version, "replace cp-1|replace md-1|Warning: No ExtensionConfig|!Gate|!Hand-over");
    g_autofree char *annotated = plan_text(world, "revision=7", true);
    expect_parts(annotated, "upgrade cp-1|Gate|upgrade md-1|!ExtensionConfig");
}

static void a_refused_request_does_not_stand_for_the_edit_that_follows_it(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, SNAP);
    world_annotate(world, world->cluster, K8SD_TO, "channel=1.33-classic/stable");
    g_free(world_settle(world));
    expect_status(world, "failed", "Refused");
    expect_plan(world, NULL, "Refused: the upgrade of Cluster c has failed");

    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    expect_status(world, "in-progress", NEW_VERSION);
    expect_plan(world, NULL, "upgrade cp-1|Warning: the upgrade of Cluster c has failed|!Refused: the upgrade");
}

static void a_refused_group_still_says_what_cluster_api_owes_it(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(true, SNAP);
    world_annotate(world, deployment(world), CAPSTAN_TO, "nonsense");
    g_free(world_settle(world));
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}, status: {version: " NEW_VERSION "}}");
    expect_status(world, "in-progress", "MachineDeployment md: waiting for Cluster API to give it " NEW_VERSION);
}

static void the_gate_does_not_unsettle_a_cluster_that_has_none(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(true, NULL);
    world_patch(world, world->control_plane, "{spec: {version: null}, status: null}");
    expect_status(world, "settled", NULL);
}

static void a_worker_that_is_ahead_holds_the_end_of_an_upgrade(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, SNAP);
    world_set_node(world, "md-1", "v1.32.5", true);
    world_copy_status(world, "md-1");
    expect_status(world, "settled", NULL);

    world_annotate(world, world->cluster, ANNOTATION_PENDING_HOOKS, "AfterWorkersUpgrade");
    expect_status(world, "held", "ahead of the topology");
}

static void machines_that_are_done_still_count_after_a_failure(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(3, 1, SNAP);
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    g_autoptr(snapshot_t) snapshot = snapshot_of(world);
    g_autoptr(changes_t) changes = changes_new();
    blocker_free(hold_for_step(snapshot, NEW_VERSION, changes));
    EACH (const struct write, write, changes->writes)
        assert_true(world_write(world, write));
    settle(world);
    finish(world, "cp-1", NEW_VERSION);
    assert_non_null(annotation(machine(world, "cp-2"), K8SD_TO));
    pass_time(world, HOUR_MS);
    pass_time(world, HOUR_MS);

    g_autoptr(cluster_status_t) status = status_of(world);
    g_auto(screen_t) screen = { .text = g_string_new(NULL) };
    status_show(&screen, status);
    g_autofree char *text = squeezed(&screen);
    expect_parts(
        text,
        "State failed|capstan retry|Reason TimedOut|1/3 at v1.33.2|cp-1 v1.33.2 upgraded|cp-2 v1.32.1 failed|cp-3");

    json_auto_t *json = status_to_json(status);
    const json_t *machines = json_peek(json_array_get(json_peek(json, "groups"), 0), "machines");
    expect_text(json_peek_text(json, "reason"), "TimedOut");
    expect_text(json_peek_text(json, "blocker.object"), "Machine/cp-2");
    expect_text(json_peek_text(json, "blocker.message"), json_peek_text(json, "message"));
    expect_text(json_peek_text(json_array_get(machines, 1), "reason"), "TimedOut");
    assert_true(json_is_null(json_object_get(json_array_get(machines, 0), "reason")));
    assert_true(json_is_null(json_object_get(json_array_get(machines, 0), "blocker")));
}

static void a_plan_installs_another_build_of_the_same_version(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, JOB);
    world->in_place_hooks = true;
    world_patch(world, deployment(world), NO_SURGE);
    expect_plan(world, OLD_VERSION "+os.1", "upgrade cp-1 from v1.32.1|Hand-over|Gate|upgrade md-1 from v1.32.1|!skip");

    world_patch(world, world->control_plane, KUBEADM);
    world_patch(world, world->control_plane, NO_SURGE);
    expect_plan(world, OLD_VERSION "+os.1", "by its own rollout|upgrade cp-1 from v1.32.1|upgrade md-1|!skip");
}

static struct world *configured(const char *config)
{
    struct world *world = settled(false, NULL);
    world_annotate(world, world->cluster, CAPSTAN_CONFIG, config);
    return world;
}

static void a_plan_raises_the_groups_of_a_cluster_without_a_class(void **state)
{
    (void)state;
    g_autoptr(world_t) world = configured("upgrade: {inPlace: {kubeadm: {}}, checks: [" SIGN_OFF "]}");
    world_patch(world, world->control_plane, KUBEADM);
    world_patch(world, world->control_plane, NO_SURGE);
    world_patch(world, deployment(world), NO_SURGE);
    expect_plan(world, NULL, "Nothing would change");
    expect_plan(world, NEW_VERSION, "rolled|--in-place-hooks|replace cp-1|replace md-1|!Gate");

    world->in_place_hooks = true;
    expect_plan(world, NEW_VERSION,
                "by its own rollout|upgrade cp-1|Gate|upgrade md-1|On the way|sign-off|!Hand-over|!Refused");
    expect_plan(world, "v1.34.3", "Refused|one minor version at a time|!upgrade cp-1");
    expect_plan(world, "v1.31.0", "Refused|goes only up");

    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
    expect_plan(world, NULL, "upgrade cp-1|!md-1");
}

static void a_plan_lists_the_waits_on_the_way_in_order(void **state)
{
    (void)state;
    g_autoptr(world_t) world =
        settled(false, "{inPlace: {}, soak: 5m, windows: [{start: '22:00', duration: 1m}], checks: [" SIGN_OFF
                       ", " GO_AHEAD "]}");
    expect_plan(world, NULL, "Nothing would change|!On the way");
    world_annotate(world, world->cluster, CAPSTAN_HOLD, "Ceph");
    expect_plan(world, NEW_VERSION,
                "upgrade cp-1|On the way|Ceph|On the way|window|On the way|go|On the way|sign-off|!Refused");
}

static void a_plan_puts_a_maintenance_after_an_upgrade(void **state)
{
    (void)state;
    g_autoptr(world_t) world =
        configured("{upgrade: {checks: [" GO_AHEAD "]}, maintenance: {id: os-1, reboot: Always}}");
    request(world, world->cluster, K8SD_TO, OPTION);
    expect_plan(world, NULL, "upgrade cp-1|It would wait: maintenance os-1 follows the upgrade");
}

static void expect_shown(struct world *world, const char *parts)
{
    g_autoptr(cluster_status_t) status = status_of(world);
    g_auto(screen_t) screen = { .text = g_string_new(NULL) };
    status_show(&screen, status);
    g_autofree char *text = squeezed(&screen);
    expect_parts(text, parts);
}

static void a_maintenance_is_planned_shown_and_retried(void **state)
{
    (void)state;
    g_autoptr(world_t) wrong = configured("maintenance: {id: os-1, reboot: Always, groups: [typo]}");
    expect_plan(wrong, NULL, "Refused|typo|!maintain cp-1");

    g_autoptr(world_t) world = configured("maintenance: {id: os-1, reboot: Always, drain: false}");
    expect_plan(world, NULL,
                "Control plane|maintenance os-1|reboot|maintain cp-1|maintenance os-1|maintain md-1|!upgrade|!Refused");
    settle(world);
    expect_shown(world, "State in-progress|0/1 through maintenance os-1");
    expect_plan(world, OPTION, "maintain cp-1|under way|It would wait|maintenance");

    /* Only the server, which sees the node, calls a timeout. */
    struct snapshot *snapshot = snapshot_of(world);
    snapshot->onlooker = true;
    g_autoptr(cluster_status_t) late = observe_status_take(snapshot, world->now_ms + 2 * HOUR_MS);
    expect_text(state_name(late->verdict.state), "in-progress");

    pass_time(world, HOUR_MS);
    pass_time(world, HOUR_MS);
    expect_shown(world, "State failed");
    expect_edit(world, &retry_annotator, NULL, false, "the maintenance of Cluster c with the id os-1|Machine cp-1");
}

static void a_catch_up_is_planned_shown_and_retried(void **state)
{
    (void)state;
    g_autoptr(world_t) world = settled(false, SNAP);
    world_set_node(world, "md-1", "v1.31.0", true);
    world_copy_status(world, "md-1");
    expect_plan(world, NULL, "MachineDeployment md|catch-up|upgrade md-1 from v1.31.0|!cp-1|!Refused");
    settle(world);
    expect_shown(world, "State in-progress|md-1 v1.31.0 upgrading");
    pass_time(world, HOUR_MS);
    pass_time(world, HOUR_MS);
    expect_edit(world, &retry_annotator, NULL, false,
                "the catch-up of MachineDeployment md to " OLD_VERSION "|Machine md-1");
}

static void status_tells_since_and_until_when_it_waits(void **state)
{
    (void)state;
    g_autoptr(world_t) world =
        configured("upgrade: {windows: [{start: '22:00', duration: 1m}], checks: [" SIGN_OFF "]}");
    world->now_ms = clock_parse("2026-03-14T09:00:00Z");
    request(world, world->cluster, K8SD_TO, OPTION);
    pass_time(world, HOUR_MS);
    expect_shown(world, "State held|Reason OutsideWindow|since 2026-03-14T09:00:00|until 2026-03-14T22:00:00|"
                        "Approval needed later: " OPTION ":sign-off");
    g_autoptr(cluster_status_t) status = status_of(world);
    json_auto_t *json = status_to_json(status);
    expect_part(json_peek_text(json, "blocker.since"), "2026-03-14T09:00:00");
    expect_part(json_peek_text(json, "blocker.until"), "2026-03-14T22:00:00");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_tells_how_each_group_of_a_kubeadm_cluster_goes),
        cmocka_unit_test(the_plan_the_hook_and_the_status_refuse_1_36_alike),
        cmocka_unit_test(a_plan_refuses_what_the_workers_of_a_hosted_control_plane_cannot_install),
        cmocka_unit_test(a_plan_follows_a_rollout_to_its_last_machine),
        cmocka_unit_test(a_plan_knows_when_cluster_api_takes_no_new_version),
        cmocka_unit_test(without_an_extension_config_a_version_rolls_but_a_request_is_carried_out),
        cmocka_unit_test(a_refused_request_does_not_stand_for_the_edit_that_follows_it),
        cmocka_unit_test(a_refused_group_still_says_what_cluster_api_owes_it),
        cmocka_unit_test(the_gate_does_not_unsettle_a_cluster_that_has_none),
        cmocka_unit_test(a_worker_that_is_ahead_holds_the_end_of_an_upgrade),
        cmocka_unit_test(machines_that_are_done_still_count_after_a_failure),
        cmocka_unit_test(a_plan_installs_another_build_of_the_same_version),
        cmocka_unit_test(a_plan_raises_the_groups_of_a_cluster_without_a_class),
        cmocka_unit_test(a_plan_lists_the_waits_on_the_way_in_order),
        cmocka_unit_test(a_plan_puts_a_maintenance_after_an_upgrade),
        cmocka_unit_test(a_maintenance_is_planned_shown_and_retried),
        cmocka_unit_test(a_catch_up_is_planned_shown_and_retried),
        cmocka_unit_test(status_tells_since_and_until_when_it_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
