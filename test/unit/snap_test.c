/* The snap executor beside a provider that retries at once, and that never ends a refresh with nothing to install. */
#include "upgrading.h"

#include "capstan/engine/holds.h"

static void provider_writes(struct world *world, const char *status, const char *change_id)
{
    world_annotate(world, machine(world, "cp-1"), K8SD_STATUS, status);
    world_annotate(world, machine(world, "cp-1"), K8SD_CHANGE_ID, change_id);
    settle(world);
}

static void a_refresh_with_nothing_to_install_is_done(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, K8SD_TO, "channel=1.32/stable");
    provider_writes(world, "in-progress", "");
    expect_text(annotation(world->cluster, K8SD_STATUS), "done");
    expect_text(annotation(machine(world, "cp-1"), K8SD_RELEASE), "channel=1.32/stable");
    expect_text(annotation(machine(world, "cp-1"), K8SD_CHANGE_ID), NULL);
    g_autofree char *mark = world_mark_left(world);
    expect_text(mark, NULL);
}

static void nothing_to_install_is_no_success_if_the_kubelet_is_behind(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    provider_writes(world, "in-progress", "");
    expect_waiting(world, REASON_KUBELET_BEHIND, "Machine/cp-1");
    world->now_ms += HOUR_MS;
    expect_waiting(world, REASON_TIMED_OUT, "Machine/cp-1");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
}

/* cp-1's first refresh has failed, and the provider notes a second only after Capstan has seen that. */
static struct world *beaten_by_the_provider(void)
{
    struct world *world = world_new(3, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    request(world, machine(world, "cp-1"), K8SD_LAST_FAILED, "now");
    struct option option;
    assert_false(option_parse(annotation(machine(world, "cp-1"), K8SD_TO), &option, NULL));
    world->now_ms += SECOND_MS;
    provider_writes(world, "in-progress", "2");
    return world;
}

static void a_failed_machine_is_under_way_until_the_provider_has_stopped(void **state)
{
    (void)state;
    g_autoptr(world_t) world = beaten_by_the_provider();
    world->now_ms += 5 * MINUTE_MS;
    expect_waiting(world, REASON_SNAP_STOPPING, "Machine/cp-1");
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), MARK_OURS);

    provider_writes(world, NULL, NULL);
    expect_waiting(world, REASON_SNAP_FAILED, "Machine/cp-1");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
}

static void a_second_refresh_that_works_is_recorded_under_its_option(void **state)
{
    (void)state;
    g_autoptr(world_t) world = beaten_by_the_provider();
    finish(world, "cp-1", NEW_VERSION);
    expect_text(annotation(machine(world, "cp-1"), K8SD_RELEASE), OPTION);
    expect_text(annotation(machine(world, "cp-2"), K8SD_TO), OPTION);
}

static void only_a_release_that_capstan_left_is_removed(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    request(world, deployment(world), K8SD_TO, "revision=7");
    finish(world, "md-1", OLD_VERSION);
    expect_text(annotation(deployment(world), K8SD_RELEASE), "revision=7");

    world->installation.provider = true;
    request(world, world->control_plane, K8SD_RELEASE, "revision=7");
    expect_text(annotation(deployment(world), K8SD_RELEASE), NULL);
    expect_text(annotation(world->control_plane, K8SD_RELEASE), "revision=7");

    request(world, deployment(world), K8SD_RELEASE, "revision=8");
    expect_text(annotation(deployment(world), K8SD_RELEASE), "revision=8");
}

static void a_retry_never_hands_a_group_to_the_provider(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->control_plane, K8SD_TO, OPTION);
    pass_time(world, HOUR_MS);
    world->installation.provider = true;
    request(world, world->cluster, CAPSTAN_RETRY, "1");
    expect_text(annotation(world->control_plane, K8SD_TO), NULL);
    expect_waiting(world, REASON_INVALID_REQUEST, "Plane/cp");
    expect_part(annotation(world->control_plane, CAPSTAN_MESSAGE), "ask again with " CAPSTAN_TO);
}

static void a_failure_in_a_pause_does_not_block_a_move_for_good(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    world_patch(world, world->cluster, "{spec: {paused: true}}");
    request(world, machine(world, "cp-1"), K8SD_LAST_FAILED, "now");
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), MARK_OURS);
    pass_time(world, HOUR_MS);
    expect_text(annotation(world->cluster, ANNOTATION_BLOCK_MOVE), NULL);
}

/* The Machine's refresh has timed out, and the upgrade is cancelled. */
static struct world *lost_sight_of(const char *name)
{
    struct world *world = world_new(3, 1, NULL);
    world_annotate(world, machine(world, name), K8SD_STATUS, "in-progress");
    world_annotate(world, machine(world, name), K8SD_CHANGE_ID, "7");
    return world;
}

static void a_refresh_that_may_still_run_goes_before_its_peers(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = lost_sight_of("cp-2");
    request(world, world->cluster, K8SD_TO, OPTION);
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
    finish(world, "cp-2", NEW_VERSION);
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), OPTION);
}

static void a_refresh_that_may_still_run_holds_what_does_not_come_to_it(void **state G_GNUC_UNUSED)
{
    for (int of_workers = 0; of_workers < 2; of_workers++) {
        g_autoptr(world_t) world = lost_sight_of("cp-2");
        world_annotate(world, machine(world, "cp-2"), K8SD_RELEASE, "revision=7");
        request(world, of_workers ? deployment(world) : world->cluster, K8SD_TO, "revision=7");
        expect_waiting(world, REASON_SNAP_REFRESHING, "Machine/cp-2");
        const struct object *first = machine(world, of_workers ? "md-1" : "cp-1");
        expect_text(annotation(first, K8SD_TO), NULL);
        request(world, machine(world, "cp-2"), K8SD_CHANGE_ID, NULL);
        expect_text(annotation(first, K8SD_TO), "revision=7");
    }
}

static void a_refresh_that_may_still_run_keeps_the_gate_shut(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = lost_sight_of("cp-2");
    g_autoptr(snapshot_t) lost = world_snapshot(world);
    g_autoptr(blocker_t) shut = hold_for_workers(lost, OLD_VERSION);
    assert_non_null(shut);
    assert_int_equal(shut->reason, REASON_SNAP_REFRESHING);

    world_annotate(world, machine(world, "cp-2"), K8SD_CHANGE_ID, NULL);
    g_autoptr(snapshot_t) confirmed = world_snapshot(world);
    assert_null(hold_for_workers(confirmed, OLD_VERSION));
}

static void a_refresh_that_may_have_succeeded_is_not_undone_after_a_cancel(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = lost_sight_of("cp-1");
    request(world, world->cluster, K8SD_TO, "channel=1.32/stable");
    expect_waiting(world, REASON_SNAP_REFRESHING, "Machine/cp-1");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
}

static void a_refresh_that_may_have_succeeded_outlasts_a_retry_that_never_starts(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    provider_writes(world, "in-progress", "7");
    pass_time(world, HOUR_MS);
    request(world, world->cluster, CAPSTAN_RETRY, "1");
    expect_text(annotation(machine(world, "cp-1"), K8SD_CHANGE_ID), NULL);
    pass_time(world, HOUR_MS);
    expect_text(annotation(machine(world, "cp-1"), K8SD_CHANGE_ID), "7");

    request(world, world->cluster, CAPSTAN_TO, "channel=1.32/stable");
    pass_time(world, HOUR_MS);
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
}

static void a_second_refresh_that_works_is_not_undone_before_its_kubelet_shows(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = beaten_by_the_provider();
    finish(world, "cp-1", OLD_VERSION);
    request(world, world->cluster, K8SD_TO, "channel=1.32/stable");
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "would downgrade it");
}

static void a_timeout_keeps_its_claim_until_the_provider_could_have_noted_a_refresh(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    pass_time(world, HOUR_MS);
    request(world, world->cluster, CAPSTAN_TO, NULL);
    expect_part(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), "failed");
    pass_time(world, world->again_ms);
    expect_text(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), NULL);
}

static void the_provider_gets_time_to_see_that_its_request_is_gone(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    world->installation.provider = true;
    world_annotate(world, world->control_plane, K8SD_TO, "revision=7");
    request(world, world->cluster, CAPSTAN_TO, OPTION);
    world->now_ms += HOUR_MS;
    world_annotate(world, world->control_plane, K8SD_TO, NULL);
    expect_waiting(world, REASON_PROVIDER_CATCHING_UP, NULL);
    pass_time(world, 3 * SECOND_MS);
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), OPTION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refresh_with_nothing_to_install_is_done),
        cmocka_unit_test(nothing_to_install_is_no_success_if_the_kubelet_is_behind),
        cmocka_unit_test(a_failed_machine_is_under_way_until_the_provider_has_stopped),
        cmocka_unit_test(a_second_refresh_that_works_is_recorded_under_its_option),
        cmocka_unit_test(only_a_release_that_capstan_left_is_removed),
        cmocka_unit_test(a_retry_never_hands_a_group_to_the_provider),
        cmocka_unit_test(a_failure_in_a_pause_does_not_block_a_move_for_good),
        cmocka_unit_test(a_refresh_that_may_still_run_goes_before_its_peers),
        cmocka_unit_test(a_refresh_that_may_still_run_holds_what_does_not_come_to_it),
        cmocka_unit_test(a_refresh_that_may_still_run_keeps_the_gate_shut),
        cmocka_unit_test(a_refresh_that_may_have_succeeded_is_not_undone_after_a_cancel),
        cmocka_unit_test(a_refresh_that_may_have_succeeded_outlasts_a_retry_that_never_starts),
        cmocka_unit_test(a_second_refresh_that_works_is_not_undone_before_its_kubelet_shows),
        cmocka_unit_test(a_timeout_keeps_its_claim_until_the_provider_could_have_noted_a_refresh),
        cmocka_unit_test(the_provider_gets_time_to_see_that_its_request_is_gone),
    };
    return cmocka_run_group_tests_name("snap", tests, NULL, NULL);
}
