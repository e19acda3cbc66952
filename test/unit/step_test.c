/* What the upgrade hooks answer: the gate, the step and its hand-over. */
#include "world.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/capi/names.h"
#include "capstan/engine/holds.h"
#include "expect.h"

#define NEW_VERSION "v1.33.2"
#define KUBELET(version) "{status: {nodeInfo: {kubeletVersion: " version "}}}"
#define ANNOTATED(pair) "{metadata: {annotations: {" pair "}}}"

static const char *message_of(const struct blocker *blocker)
{
    return blocker ? blocker->message : NULL;
}

static void expect_gate(struct world *world, const char *version, const char *reason)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    g_autoptr(blocker_t) shut = hold_for_workers(snapshot, version);
    expect_part(message_of(shut), reason);
}

/* Calls the hook, makes its write and lets the reconciler act. */
static void expect_hook(struct world *world, const char *version, const char *reason)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    g_autoptr(changes_t) changes = changes_new();
    g_autoptr(blocker_t) hold = hold_for_step(snapshot, version, changes);
    expect_part(message_of(hold), reason);
    EACH (const struct write, write, changes->writes)
        assert_true(world_write(world, write));
    g_free(world_settle(world));
}

static void the_gate_opens_only_for_a_whole_ready_control_plane(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        const char *control_plane;
        const char *reason;
    } rows[] = {
        { "{}", "{}", NULL },
        { KUBELET("v1.32.1+k3s1"), "{}", NULL },
        { KUBELET("v1.32.10-eks-1"), "{}", NULL },
        { KUBELET("v1.32.0"), "{}", "Machine cp-2 runs kubelet v1.32.0, not v1.32.1" },
        { KUBELET("v1.9.9"), "{}", "runs kubelet v1.9.9" },
        { KUBELET("garbage"), "{}", "runs kubelet garbage" },
        { "{status: {nodeRef: null}}", "{}", "cp-2 has no node yet" },
        { "{status: {conditions: [{type: NodeReady, status: Unknown}]}}", "{}", "cp-2 is not ready" },
        { "{status: {conditions: [{type: NodeHealthy, status: 'True'}]}}", "{}", NULL },
        { "{status: {v1beta2: {conditions: [{type: APIServerPodHealthy, status: 'False'}]}}}", "{}",
          "cp-2 has APIServerPodHealthy=False" },
        { "{status: {v1beta2: {conditions: [{type: EtcdPodHealthy, status: Unknown}]}}}", "{}",
          "cp-2 has EtcdPodHealthy=Unknown" },
        { "{status: {v1beta2: {conditions: [{type: HealthCheckSucceeded, status: 'False'}]}}}", "{}",
          "cp-2 is marked for remediation" },
        { KUBELET("v1.32.1-rc.1"), "{}", "runs kubelet v1.32.1-rc.1" },
        { "{metadata: {deletionTimestamp: now}}", "{}", "cp-2 is being deleted" },
        { ANNOTATED(K8SD_TO ": revision=1"), "{}", "cp-2 has an upgrade request" },
        { ANNOTATED(CAPSTAN_CLAIM ": unreadable"), "{}", "capstan/claim of Machine cp-2 is not understood" },
        { ANNOTATED(ANNOTATION_PAUSED ": ''"), "{}", "cp-2 is paused" },
        { "{}", "{spec: {replicas: 5}}", "has 3 of its 5 Machines" },
        { "{}", ANNOTATED(CAPSTAN_HAND_OVER ": x"), "capstan/hand-over of Plane cp is not understood" },
        { "{}", ANNOTATED(CAPSTAN_HAND_OVER ": '{\"version\": \"v1.32.1\", \"shape\": \"\"}'"), "being handed over" },
        { "{}", ANNOTATED(CAPSTAN_TO ": revision=1"), "being upgraded to revision=1" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(3, 1, "{}");
        world_patch(world, world_find(world, &world_machines, "cp-2"), "%s", rows[i].machine);
        world_patch(world, world->control_plane, "%s", rows[i].control_plane);
        expect_gate(world, OLD_VERSION, rows[i].reason);
    }
}

static void no_machines_is_shut_unless_the_control_plane_is_hosted(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(0, 1, "{}");
    world_patch(world, world->control_plane, "{status: {version: " OLD_VERSION "}}");
    expect_gate(world, OLD_VERSION, "has 0 of its 1 Machines");

    world_patch(world, world->control_plane, "{spec: {machineTemplate: null}}");
    expect_gate(world, OLD_VERSION, NULL);
    expect_gate(world, NEW_VERSION, "reports version v1.32.1, not v1.33.2");
}

static void a_request_is_only_a_hint(void **state)
{
    (void)state;
    static const struct {
        const char *cluster;
        const char *version;
        const char *reason;
    } rows[] = {
        { "{}", "v1.34.1", "beyond the topology's version" },
        { "{}", "v1.34.0", "more than one minor ahead" },
        { "{}", "v1.32.0", "below the control plane's version" },
        { "{}", "latest", "names no Kubernetes version" },
        { "{}", OLD_VERSION, NULL },
        { "{spec: {paused: true}}", NEW_VERSION, "paused" },
        { ANNOTATED(ANNOTATION_PREFIX_BEFORE_UPGRADE "/backup: ''"), NEW_VERSION, "/backup" },
        { ANNOTATED(ANNOTATION_PENDING_HOOKS ": AfterWorkersUpgrade"), NEW_VERSION, "still pending" },
        { ANNOTATED(CAPSTAN_TO ": revision=1"), NEW_VERSION, "being upgraded in place to revision=1" },
        { ANNOTATED(CAPSTAN_SKIP ": 'v1.34.0:in-place'"), NEW_VERSION, NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(1, 0, "{inPlace: {}}");
        world_patch(world, world->cluster, "{spec: {topology: {version: v1.34.0}}}");
        world_patch(world, world->cluster, "%s", rows[i].cluster);
        expect_hook(world, rows[i].version, rows[i].reason);
        expect_text(annotation(world->cluster, CAPSTAN_STEP), NULL);
    }
}

/* Up to the moment that the hook lets Cluster API write the version. */
static struct world *upgraded_and_paused(void)
{
    struct world *world = world_new(1, 1, "{inPlace: {}}");
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    expect_hook(world, NEW_VERSION, "starting");
    expect_hook(world, NEW_VERSION, "Machine cp-1: refreshing the snap to channel=1.33-classic/stable");
    world_finish_snap(world, "cp-1", NEW_VERSION);
    expect_hook(world, NEW_VERSION, "Machine cp-1");
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);
    expect_hook(world, NEW_VERSION, NULL);
    return world;
}

static void let_time_pass(struct world *world)
{
    g_free(world_settle(world));
    world->now_ms += MINUTE_MS;
    g_free(world_settle(world));
}

static void the_version_is_handed_over_before_the_pause_ends(void **state)
{
    (void)state;
    g_autoptr(world_t) world = upgraded_and_paused();
    world_patch(world, world->control_plane,
                "{spec: {version: " NEW_VERSION ", replicas: 1, machineTemplate: {metadata: {labels: {a: b}}}}}");
    g_free(world_settle(world));
    expect_text(json_peek_text(world_find(world, &world_machines, "cp-1")->json, "spec.version"), NEW_VERSION);
    expect_gate(world, NEW_VERSION, "being handed over");

    let_time_pass(world);
    expect_gate(world, NEW_VERSION, NULL);
    g_autofree char *mark = world_mark_left(world);
    expect_text(mark, NULL);
    expect_text(annotation(world->cluster, K8SD_STATUS), "in-progress");

    world_patch(world, world_find(world, &world_deployments, "md"),
                "{spec: {template: {spec: {version: " NEW_VERSION "}}}}");
    world_add_machine(world, "md-2", NEW_VERSION);
    let_time_pass(world);
    expect_text(annotation(world->cluster, K8SD_STATUS), "in-progress");
    world_remove(world, world_find(world, &world_machines, "md-1"));
    let_time_pass(world);
    expect_text(annotation(world->cluster, K8SD_STATUS), "done");
    expect_text(annotation(world->cluster, K8SD_RELEASE), "channel=1.33-classic/stable");
}

static void a_failed_write_of_the_version_can_be_made_again(void **state)
{
    (void)state;
    g_autoptr(world_t) world = upgraded_and_paused();
    expect_gate(world, OLD_VERSION, NULL);
    expect_gate(world, NEW_VERSION, "being handed over");

    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
    expect_gate(world, OLD_VERSION, "being handed over");
}

static void a_node_that_dies_in_the_pause_is_named_and_left_to_its_provider(void **state)
{
    (void)state;
    g_autoptr(world_t) world = upgraded_and_paused();
    world_set_node(world, "cp-1", NEW_VERSION, false);
    world_copy_status(world, "cp-1");
    expect_hook(world, NEW_VERSION, "");
    expect_hook(world, NEW_VERSION, "the node of control-plane Machine cp-1 is not ready");
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);
    expect_gate(world, OLD_VERSION, "cp-1 is not ready");

    let_time_pass(world);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), NULL);
    expect_hook(world, NEW_VERSION, "the node of control-plane Machine cp-1 is not ready");

    world_set_node(world, "cp-1", NEW_VERSION, true);
    world_copy_status(world, "cp-1");
    expect_hook(world, NEW_VERSION, "");
    expect_hook(world, NEW_VERSION, NULL);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);
}

static void a_hand_over_completes_without_its_step(void **state)
{
    (void)state;
    g_autoptr(world_t) world = upgraded_and_paused();
    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
    world_annotate(world, world->cluster, CAPSTAN_STEP, NULL);
    expect_gate(world, NEW_VERSION, "being handed over");
    let_time_pass(world);
    expect_text(json_peek_text(world_find(world, &world_machines, "cp-1")->json, "spec.version"), NEW_VERSION);
    expect_gate(world, NEW_VERSION, NULL);
    g_autofree char *mark = world_mark_left(world);
    expect_text(mark, NULL);
}

static void a_control_plane_without_kubelets_is_judged_by_its_status(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, "{}");
    world_patch(world, world->control_plane, "{status: {externalManagedControlPlane: true, version: " NEW_VERSION "}}");
    expect_gate(world, NEW_VERSION, "cp-1 runs kubelet " OLD_VERSION);

    world_patch(world, world_find(world, &world_machines, "cp-1"), "{status: null}");
    expect_gate(world, NEW_VERSION, NULL);
    expect_gate(world, "v1.34.0", "reports version " NEW_VERSION);
}

static void another_change_keeps_the_pause_until_undone_or_skipped(void **state)
{
    (void)state;
    for (int skip = 0; skip < 2; skip++) {
        g_autoptr(world_t) world = upgraded_and_paused();
        world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION ", machineTemplate: {ref: b}}}");
        let_time_pass(world);
        expect_gate(world, NEW_VERSION, "spec.machineTemplate changed beside the version");
        expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);

        if (skip)
            world_annotate(world, world->cluster, CAPSTAN_SKIP, NEW_VERSION ":in-place");
        else
            world_patch(world, world->control_plane, "{spec: {machineTemplate: {ref: a}}}");
        let_time_pass(world);
        g_autofree char *mark = world_mark_left(world);
        expect_text(mark, NULL);
    }
}

static void a_machine_that_joins_late_is_upgraded_too(void **state)
{
    (void)state;
    g_autoptr(world_t) world = upgraded_and_paused();
    world_patch(world, world->control_plane, "{spec: {replicas: 2}}");
    struct object *late = world_add_machine(world, "cp-2", OLD_VERSION);
    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
    let_time_pass(world);
    expect_text(annotation(late, K8SD_TO), "channel=1.33-classic/stable");
    expect_text(json_peek_text(late->json, "spec.version"), OLD_VERSION);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);
}

static void a_step_that_cannot_work_is_never_recorded(void **state)
{
    (void)state;
    static const struct {
        const char *upgrade;
        const char *control_plane;
        const char *version;
        const char *reason;
    } rows[] = {
        { "{inPlace: {snap: {option: channel=1.32/stable}}}", "{}", NEW_VERSION, "cannot install v1.33.2" },
        { "{inPlace: {snap: {}, job: {image: x}}}", "{}", NEW_VERSION, "inPlace has both snap and job" },
        { "{inPlace: {job: {}}}", "{}", NEW_VERSION, "inPlace.job.image must be set" },
        { "{inPlace: {job: {image: 'x:{tag}'}}}", "{}", NEW_VERSION, "unknown placeholder {tag}" },
        { "{inPlace: {machineTimeout: 30}}", "{}", NEW_VERSION, "inPlace.machineTimeout must be a duration" },
        { "{inPlace: {maxUnavailable: 0}}", "{}", NEW_VERSION, "inPlace.maxUnavailable" },
        { "{inPlace: {drian: true}}", "{}", NEW_VERSION, "inPlace.drian is unknown" },
        { "{inPlace: {}}", "{kind: KubeadmControlPlane, spec: {version: v1.35.1}}", "v1.36.0", "feature gate" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(1, 0, rows[i].upgrade);
        world_patch(world, world->cluster, "{spec: {topology: {version: %s}}}", rows[i].version);
        world_patch(world, world->control_plane, "%s", rows[i].control_plane);
        expect_hook(world, rows[i].version, rows[i].reason);
        expect_text(annotation(world->cluster, CAPSTAN_STEP), NULL);
    }
}

static void a_rollout_is_claimed_only_where_it_is_safe(void **state)
{
    (void)state;
    static const struct {
        const char *upgrade;
        const char *to;
        const char *reason;
        bool control_plane;
    } rows[] = {
        { "{inPlace: {}}", NEW_VERSION, NULL, true },
        { "{}", NEW_VERSION, "are off", false },
        { "{inPlace: {}}", OLD_VERSION, "no upgrade", false },
        { "{inPlace: {}}", "v1.31.0", "no upgrade", false },
        { "{inPlace: {drain: true}}", "v1.34.0", "several minors", false },
        { "{inPlace: {job: {image: x}, drain: false}}", "v1.34.0", "several minors", false },
        { "{inPlace: {job: {image: x}}}", "v1.34.0", "several minors", true },
        { "{inPlace: {job: {image: x}}}", "v1.34.0", NULL, false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(1, 1, rows[i].upgrade);
        g_autoptr(snapshot_t) snapshot = world_snapshot(world);
        g_autoptr(blocker_t) declined = rollout_declined(snapshot, rows[i].control_plane, OLD_VERSION, rows[i].to);
        expect_part(message_of(declined), rows[i].reason);
    }
}

static void a_late_machine_that_cannot_start_is_left_to_the_provider(void **state)
{
    (void)state;
    g_autoptr(world_t) world = upgraded_and_paused();
    struct object *late = world_add_machine(world, "cp-2", OLD_VERSION);
    world_patch(world, late, "{status: null}");
    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
    let_time_pass(world);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);

    world->now_ms += HOUR_MS;
    let_time_pass(world);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), NULL);
    expect_text(json_peek_text(world_find(world, &world_machines, "cp-1")->json, "spec.version"), NEW_VERSION);
    expect_text(json_peek_text(late->json, "spec.version"), OLD_VERSION);
    expect_gate(world, NEW_VERSION, "cp-2 has no node yet");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gate_opens_only_for_a_whole_ready_control_plane),
        cmocka_unit_test(no_machines_is_shut_unless_the_control_plane_is_hosted),
        cmocka_unit_test(a_request_is_only_a_hint),
        cmocka_unit_test(the_version_is_handed_over_before_the_pause_ends),
        cmocka_unit_test(a_failed_write_of_the_version_can_be_made_again),
        cmocka_unit_test(a_node_that_dies_in_the_pause_is_named_and_left_to_its_provider),
        cmocka_unit_test(a_hand_over_completes_without_its_step),
        cmocka_unit_test(a_control_plane_without_kubelets_is_judged_by_its_status),
        cmocka_unit_test(another_change_keeps_the_pause_until_undone_or_skipped),
        cmocka_unit_test(a_machine_that_joins_late_is_upgraded_too),
        cmocka_unit_test(a_step_that_cannot_work_is_never_recorded),
        cmocka_unit_test(a_rollout_is_claimed_only_where_it_is_safe),
        cmocka_unit_test(a_late_machine_that_cannot_start_is_left_to_the_provider),
    };
    return cmocka_run_group_tests_name("step", tests, NULL, NULL);
}
