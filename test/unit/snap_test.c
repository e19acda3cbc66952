/* The snap executor beside a provider that retries at once, and that never ends a refresh with nothing to install. */
#include "upgrading.h"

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
    };
    return cmocka_run_group_tests_name("snap", tests, NULL, NULL);
}
