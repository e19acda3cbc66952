/* The upgrade engine's decisions, case by case. */
#include "upgrading.h"

#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/capi/names.h"
#include "capstan/capi/workload.h"
#include "expect.h"

static bool cordoned(const struct world *world, const char *name)
{
    return json_is_true(json_peek(world_find(world, &node_resource, name)->json, "spec.unschedulable"));
}

static void expect_no_marks(const struct world *world)
{
    g_autofree char *mark = world_mark_left(world);
    expect_text(mark, NULL);
}

static void a_cluster_goes_control_plane_first_in_name_order(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(2, 2, NULL);
    request(world, world->cluster, K8SD_TO, " channel = 1.33/stable ");
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), MARK_OURS);

    static const char *const order[] = { "cp-1", "cp-2", "md-1", "md-2" };
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(order); j++)
            expect_text(annotation(machine(world, order[j]), K8SD_TO), i == j ? OPTION : NULL);
        expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), order[i]);
        finish(world, order[i], NEW_VERSION);
    }
    expect_text(annotation(world->cluster, K8SD_STATUS), "done");
    expect_text(annotation(world->cluster, K8SD_RELEASE), OPTION);
    expect_text(annotation(deployment(world), K8SD_RELEASE), OPTION);
    expect_no_marks(world);
}

static void wrong_requests_touch_no_machine(void **state)
{
    (void)state;
    static const struct {
        const char *option;
        const char *settings;
        const char *message;
    } rows[] = {
        { "1.33", NULL, "has no \"=\"; use channel=" },
        { "Channel=1.33", NULL, "unknown key" },
        { "revision=", NULL, "has no value" },
        { "channel=1.31/stable", NULL, "would downgrade" },
        { "channel=1.34/stable", NULL, "would skip a minor version; go to 1.33 first" },
        { OPTION, "drain: maybe", "capstan/in-place-settings.drain must be true or false" },
        { OPTION, "job: {image: x}", "executor is job" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(1, 1, NULL);
        world_annotate(world, world->cluster, CAPSTAN_SETTINGS, rows[i].settings);
        request(world, world->cluster, K8SD_TO, rows[i].option);
        expect_text(annotation(world->cluster, K8SD_STATUS), "failed");
        expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), rows[i].message);
        assert_null(json_peek(machine(world, "cp-1")->json, "metadata.annotations"));
        expect_no_marks(world);
    }
}

static void a_released_machine_is_skipped_unless_it_may_differ(void **state)
{
    (void)state;
    static const struct {
        const char *option;
        const char *kubelet;
        bool skipped;
    } rows[] = {
        { OPTION, NEW_VERSION, true },
        { "revision=7", OLD_VERSION, true },
        { OPTION, OLD_VERSION, false },
        { "localPath=/k8s.snap", NEW_VERSION, false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(1, 0, NULL);
        world_annotate(world, machine(world, "cp-1"), K8SD_TO, rows[i].option);
        world_finish_snap(world, "cp-1", rows[i].kubelet);
        request(world, world->cluster, K8SD_TO, rows[i].option);
        if (!rows[i].skipped)
            finish(world, "cp-1", NEW_VERSION);
        expect_text(annotation(world->cluster, K8SD_STATUS), "done");
    }
}

static void the_git_key_is_carried_out_once_per_value(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, CAPSTAN_TO, "localPath=/a.snap");
    finish(world, "cp-1", OLD_VERSION);
    expect_no_marks(world);

    /* Nor does it come back, as a downgrade, after a request made by hand. */
    request(world, world->cluster, K8SD_TO, "localPath=/b.snap");
    finish(world, "cp-1", NEW_VERSION);
    expect_no_marks(world);
    expect_text(annotation(world->cluster, CAPSTAN_TO), "localPath=/a.snap");

    request(world, world->cluster, CAPSTAN_TO, "localPath=/c.snap");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), "localPath=/c.snap");
}

static void a_failure_stays_cordoned_until_a_retry_or_a_cancel(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 2, NULL);
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
    request(world, deployment(world), K8SD_TO, "revision=7");

    for (int attempt = 0; attempt < 2; attempt++) {
        expect_text(annotation(machine(world, "md-1"), K8SD_TO), "revision=7");
        request(world, machine(world, "md-1"), K8SD_LAST_FAILED, "Wed, 08 Apr 2026 14:10:26 +0000");
        pass_time(world, MINUTE_MS); /* for the provider to stop */
        expect_text(annotation(deployment(world), K8SD_STATUS), "failed");
        expect_text(annotation(deployment(world), K8SD_TO), NULL);
        expect_text(annotation(machine(world, "md-1"), K8SD_TO), NULL);
        expect_text(annotation(machine(world, "md-1"), ANNOTATION_SKIP_REMEDIATION), MARK_OURS);
        assert_true(cordoned(world, "md-1"));
        request(world, world->cluster, CAPSTAN_RETRY, "1"); /* new only the first time */
    }
    expect_text(annotation(deployment(world), K8SD_STATUS), "failed");

    request(world, deployment(world), K8SD_STATUS, NULL);
    expect_no_marks(world);
}

static void success_wins_over_a_timeout(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(2, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    world->now_ms += HOUR_MS;
    finish(world, "cp-1", NEW_VERSION);

    world->now_ms += HOUR_MS;
    g_autofree char *events = world_settle(world);
    expect_part(events, "InPlaceUpgradeFailed: Machine cp-2: timed out after 1800s");
}

static void marks_of_others_are_left(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 2, NULL);
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
    world_annotate(world, world->cluster, ANNOTATION_BLOCK_MOVE, "");
    world_annotate(world, machine(world, "md-1"), ANNOTATION_SKIP_REMEDIATION, "");
    world_patch(world, world_find(world, &node_resource, "md-1"), "{spec: {unschedulable: true}}");

    request(world, deployment(world), K8SD_TO, "revision=7");
    finish(world, "md-1", OLD_VERSION);
    assert_true(cordoned(world, "md-2"));
    finish(world, "md-2", OLD_VERSION);

    assert_true(cordoned(world, "md-1"));
    assert_false(cordoned(world, "md-2"));
    expect_text(annotation(machine(world, "md-1"), ANNOTATION_SKIP_REMEDIATION), "");
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), "");
}

static void a_drain_names_the_pod_that_will_not_go(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    world->evictions_refused = true;
    world_add(world, &pod_resource, "agent",
              "{spec: {nodeName: md-1}, metadata: {ownerReferences: [{kind: DaemonSet}]}}");
    world_add(world, &pod_resource, "batch", "{spec: {nodeName: md-1}, status: {phase: Succeeded}}");
    world_add(world, &pod_resource, "web", "{spec: {nodeName: md-1}}");
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
    request(world, deployment(world), K8SD_TO, "revision=7");

    world_set_node(world, "cp-1", OLD_VERSION, false); /* which leaves the pod nowhere to go */
    settle(world);
    world->now_ms += HOUR_MS;
    settle(world);
    expect_part(annotation(deployment(world), CAPSTAN_MESSAGE), "timed out after 1800s: draining: pod ns/web");
    expect_text(annotation(machine(world, "md-1"), K8SD_TO), NULL);
}

static void the_only_schedulable_node_is_not_drained(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    world_patch(world, world_find(world, &node_resource, "cp-1"),
                "{spec: {taints: [{key: role, effect: NoSchedule}]}}");
    world_add(world, &pod_resource, "web", "{spec: {nodeName: md-1}}");
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
    request(world, deployment(world), K8SD_TO, "revision=7");

    expect_text(annotation(machine(world, "md-1"), K8SD_TO), "revision=7");
    assert_false(cordoned(world, "md-1"));
    assert_non_null(world_find(world, &pod_resource, "web"));
}

static void a_control_plane_machine_waits_for_its_peers(void **state)
{
    (void)state;
    static const struct {
        const char *peer;
        const char *message;
    } rows[] = {
        { "{status: {conditions: []}}", "the node of its peer cp-3 is not ready" },
        { "{metadata: {annotations: {" ANNOTATION_PAUSED ": ''}}}", "its peer cp-3 is paused" },
        { "{metadata: {labels: null}}", "has 2 Machines, and its spec.replicas is 3" },
        { "{metadata: {deletionTimestamp: now}}", "its peer cp-3 is being deleted" },
        { "{status: {v1beta2: {conditions: [{type: EtcdMemberHealthy, status: 'False'}]}}}",
          "EtcdMemberHealthy=False" },
        { "{metadata: {annotations: {" K8SD_TO ": revision=1}}}", "cp-3 has an upgrade request of its own" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = world_new(3, 0, NULL);
        world_patch(world, machine(world, "cp-3"), "%s", rows[i].peer);
        request(world, world->control_plane, K8SD_TO, OPTION);
        expect_part(annotation(world->control_plane, CAPSTAN_MESSAGE), rows[i].message);
        expect_text(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), NULL);
        expect_text(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM), NULL);
    }
}

static void a_retry_leaves_a_machine_that_has_come_right(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(2, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    finish(world, "cp-1", OLD_VERSION);
    pass_time(world, HOUR_MS);
    expect_text(annotation(world->cluster, K8SD_STATUS), "failed");

    world_set_node(world, "cp-1", NEW_VERSION, true);
    world_copy_status(world, "cp-1");
    request(world, world->cluster, CAPSTAN_RETRY, "1");
    expect_text(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), NULL);
    expect_text(annotation(machine(world, "cp-2"), K8SD_TO), OPTION);
}

static void a_worker_that_dies_after_its_upgrade_counts_as_unavailable(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 3, NULL);
    request(world, deployment(world), K8SD_TO, "revision=7");
    finish(world, "md-1", OLD_VERSION);
    world_set_node(world, "md-1", OLD_VERSION, false);
    world_copy_status(world, "md-1");

    finish(world, "md-2", OLD_VERSION);
    expect_text(annotation(machine(world, "md-3"), CAPSTAN_CLAIM), NULL);
    expect_part(annotation(deployment(world), CAPSTAN_MESSAGE), "Machine md-1 is not ready after its upgrade");

    request(world, deployment(world), K8SD_TO, NULL);
    world->now_ms += MINUTE_MS;
    request(world, deployment(world), K8SD_TO, "revision=7");
    expect_text(annotation(machine(world, "md-3"), CAPSTAN_CLAIM), NULL);

    world_remove(world, machine(world, "md-1"));
    settle(world);
    expect_text(annotation(machine(world, "md-3"), K8SD_TO), "revision=7");
}

static void a_paused_cluster_loses_block_move_and_nothing_else(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(2, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    world_patch(world, world->cluster, "{spec: {paused: true}}");
    settle(world);
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), MARK_OURS);

    world_finish_snap(world, "cp-1", NEW_VERSION);
    const int64_t before = world->revision;
    settle(world);
    assert_int_equal(world->revision, before + 1);
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), NULL);
}

static void the_provider_gets_no_standing_order_and_goes_first(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    world->installation.provider = true;
    world_annotate(world, deployment(world), K8SD_RELEASE, "channel=1.32/stable");
    world_annotate(world, world->control_plane, K8SD_TO, "revision=1");
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "the provider is carrying out the request on cp");
    expect_text(annotation(deployment(world), K8SD_RELEASE), NULL);

    request(world, world->control_plane, K8SD_TO, NULL);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "time to see that no old request or release is left");
    pass_time(world, 3 * SECOND_MS);
    finish(world, "cp-1", NEW_VERSION);
    finish(world, "md-1", NEW_VERSION);
    expect_text(annotation(world->cluster, K8SD_RELEASE), OPTION);
    expect_text(annotation(world->control_plane, K8SD_RELEASE), NULL);
    expect_text(annotation(deployment(world), K8SD_RELEASE), NULL);
}

static void expect_start_only_after_the_providers_time(struct world *world, const char *name)
{
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "time to see that no old request or release is left");
    pass_time(world, 3 * SECOND_MS - 1);
    expect_text(annotation(machine(world, name), CAPSTAN_CLAIM), NULL);
    pass_time(world, 1);
    assert_non_null(annotation(machine(world, name), CAPSTAN_CLAIM));
}

static void the_provider_gets_time_for_a_request_that_went_before_the_upgrade_came(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    world->installation.provider = true;
    request(world, world->control_plane, K8SD_TO, "channel=1.32/stable");
    world_annotate(world, world->control_plane, K8SD_TO, NULL);
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    expect_start_only_after_the_providers_time(world, "cp-1");
}

static void the_provider_gets_time_for_a_request_that_goes_as_its_groups_turn_comes(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    world->installation.provider = true;
    world_annotate(world, deployment(world), K8SD_TO, "channel=1.32/stable");
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    expect_start_only_after_the_providers_time(world, "cp-1");

    pass_time(world, MINUTE_MS);
    world_annotate(world, deployment(world), K8SD_TO, NULL);
    finish(world, "cp-1", NEW_VERSION);
    expect_start_only_after_the_providers_time(world, "md-1");
}

static void workers_stay_at_their_topologys_minor_unless_skipped(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, "{}");
    request(world, world->cluster, K8SD_TO, OPTION);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "capstan/skip=" OLD_VERSION ":topology");

    world_annotate(world, world->cluster, CAPSTAN_SKIP, OLD_VERSION ":topology");
    world_annotate(world, world->cluster, CAPSTAN_RETRY, "1");
    g_autofree char *events = world_settle(world);
    expect_part(events, "ChecksSkipped");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), OPTION);
}

static void a_raised_topology_is_no_leave_to_move_workers(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, "{}");
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "away from its topology's version");
}

/* With md-1 chosen by Cluster API's rollout, behind a control plane that is done. */
static struct world *rolling_out(const char *upgrade)
{
    struct world *world = world_new(1, 1, upgrade);
    world->in_place_hooks = true;
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
    world_patch(world, deployment(world), "{spec: {template: {spec: {version: " NEW_VERSION "}}}}");
    world_set_node(world, "cp-1", NEW_VERSION, true);
    world_copy_status(world, "cp-1");
    world_patch(world, machine(world, "md-1"),
                "{spec: {version: " NEW_VERSION "}, metadata: {annotations: {%s: '', %s: UpdateMachine}}}",
                ANNOTATION_UPDATE_IN_PROGRESS, ANNOTATION_PENDING_HOOKS);
    return world;
}

static void a_request_waits_for_a_rollout_and_not_both_ways(void **state)
{
    (void)state;
    g_autoptr(world_t) world = rolling_out("{inPlace: {}}");
    request(world, world->cluster, CAPSTAN_TO, "revision=7");
    expect_text(annotation(machine(world, "md-1"), K8SD_TO), "channel=1.33-classic/stable");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
}

static void a_worker_that_ends_ahead_is_told_of_with_its_way_out(void **state)
{
    (void)state;
    g_autoptr(world_t) world = rolling_out("{inPlace: {}}");
    settle(world);
    world_finish_snap(world, "md-1", "v1.33.5");
    g_autofree char *events = world_settle(world);
    expect_part(events, "Machine md-1 runs kubelet v1.33.5, ahead of the topology's " NEW_VERSION);
    expect_part(events, "replace it");
    expect_text(annotation(deployment(world), K8SD_STATUS), "done");
}

static void a_job_that_lingers_may_restart_its_node(void **state)
{
    (void)state;
    g_autoptr(world_t) world = rolling_out("{inPlace: {job: {image: x}}}");
    settle(world);
    static const bool readiness[] = { true, false, true };
    for (size_t i = 0; i < G_N_ELEMENTS(readiness); i++) {
        expect_part(annotation(machine(world, "md-1"), CAPSTAN_CLAIM), "executing");
        world_set_node(world, "md-1", NEW_VERSION, readiness[i]);
        world_copy_status(world, "md-1");
        settle(world);
        world->now_ms += 5 * MINUTE_MS;
    }
    expect_text(annotation(deployment(world), K8SD_STATUS), "done");
}

static void deletion_takes_back_every_mark_it_can_reach(void **state)
{
    (void)state;
    for (int down = 0; down < 2; down++) {
        g_autoptr(world_t) world = world_new(3, 0, NULL);
        world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
        request(world, world->cluster, K8SD_TO, OPTION);

        world->workload_down = down;
        world_patch(world, world->cluster, "{metadata: {deletionTimestamp: now}}");
        settle(world);
        g_autofree char *mark = world_mark_left(world);
        expect_text(mark, down ? "/api/v1/nodes/cp-1 has capstan/cordoned" : NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cluster_goes_control_plane_first_in_name_order),
        cmocka_unit_test(wrong_requests_touch_no_machine),
        cmocka_unit_test(a_released_machine_is_skipped_unless_it_may_differ),
        cmocka_unit_test(the_git_key_is_carried_out_once_per_value),
        cmocka_unit_test(a_failure_stays_cordoned_until_a_retry_or_a_cancel),
        cmocka_unit_test(success_wins_over_a_timeout),
        cmocka_unit_test(marks_of_others_are_left),
        cmocka_unit_test(a_drain_names_the_pod_that_will_not_go),
        cmocka_unit_test(the_only_schedulable_node_is_not_drained),
        cmocka_unit_test(a_control_plane_machine_waits_for_its_peers),
        cmocka_unit_test(a_retry_leaves_a_machine_that_has_come_right),
        cmocka_unit_test(a_worker_that_dies_after_its_upgrade_counts_as_unavailable),
        cmocka_unit_test(a_paused_cluster_loses_block_move_and_nothing_else),
        cmocka_unit_test(the_provider_gets_no_standing_order_and_goes_first),
        cmocka_unit_test(the_provider_gets_time_for_a_request_that_went_before_the_upgrade_came),
        cmocka_unit_test(the_provider_gets_time_for_a_request_that_goes_as_its_groups_turn_comes),
        cmocka_unit_test(workers_stay_at_their_topologys_minor_unless_skipped),
        cmocka_unit_test(a_raised_topology_is_no_leave_to_move_workers),
        cmocka_unit_test(a_request_waits_for_a_rollout_and_not_both_ways),
        cmocka_unit_test(a_worker_that_ends_ahead_is_told_of_with_its_way_out),
        cmocka_unit_test(a_job_that_lingers_may_restart_its_node),
        cmocka_unit_test(deletion_takes_back_every_mark_it_can_reach),
    };
    return cmocka_run_group_tests_name("upgrade", tests, NULL, NULL);
}
