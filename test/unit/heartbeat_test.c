/* A Machine that was just worked on must be seen alive. */
#include "upgrading.h"

#include "capstan/base/clock.h"
#include "capstan/capi/workload.h"

/* With cp-1 refreshed, still at its old kubelet version, and showing as ready. */
static struct world *refreshed_in_silence(bool workload_down)
{
    struct world *world = world_new(3, 0, NULL);
    world->workload_down = workload_down;
    request(world, world->cluster, K8SD_TO, "revision=7");
    world_heartbeat(world, "cp-1"); /* before the refresh ends, so it proves nothing */
    finish(world, "cp-1", OLD_VERSION);
    expect_text(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM), NULL);
    return world;
}

static void an_unchanged_kubelet_must_show_that_it_lives(void **state)
{
    (void)state;
    g_autoptr(world_t) world = refreshed_in_silence(false);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "waiting for a heartbeat");
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    g_autoptr(upgrade_status_t) waiting = engine_decide(snapshot, world->now_ms);
    assert_int_equal(waiting->changes->writes->len, 0);

    world_heartbeat(world, "cp-1");
    settle(world);
    world_heartbeat(world, "cp-2");
    finish(world, "cp-2", NEW_VERSION); /* a new kubelet may die at once too */
    expect_text(annotation(machine(world, "cp-3"), K8SD_TO), NULL);
    world_heartbeat(world, "cp-2");
    settle(world);
    expect_text(annotation(machine(world, "cp-3"), K8SD_TO), "revision=7");
}

static void a_kubelet_that_stays_silent_fails_its_machine(void **state)
{
    (void)state;
    g_autoptr(world_t) world = refreshed_in_silence(false);
    pass_time(world, 10 * MINUTE_MS);
    expect_text(annotation(world->cluster, K8SD_STATUS), "in-progress");
    pass_time(world, HOUR_MS);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "timed out after 1800s: waiting for a heartbeat");
    expect_text(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM), NULL);
}

static void a_heartbeat_from_a_node_that_is_not_ready_is_not_enough(void **state)
{
    (void)state;
    g_autoptr(world_t) world = refreshed_in_silence(false);
    world_set_node(world, "cp-1", OLD_VERSION, false); /* which its Machine does not show yet */
    world_heartbeat(world, "cp-1");
    settle(world);
    expect_text(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM), NULL);
}

static void a_node_that_is_gone_is_not_taken_for_one_without_a_lease(void **state)
{
    (void)state;
    g_autoptr(world_t) world = refreshed_in_silence(false);
    world_remove(world, world_find(world, &heartbeat_resource, "cp-1"));
    world_remove(world, world_find(world, &node_resource, "cp-1"));
    settle(world);
    expect_text(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM), NULL);
}

static void a_refresh_that_ends_at_the_deadline_gets_time_for_its_heartbeat(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(3, 0, NULL);
    request(world, world->cluster, K8SD_TO, "revision=7");
    world_heartbeat(world, "cp-1");
    world->now_ms += HOUR_MS;
    finish(world, "cp-1", OLD_VERSION);
    expect_part(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), "verifying");

    world_heartbeat(world, "cp-1");
    pass_time(world, 10 * SECOND_MS);
    expect_text(annotation(machine(world, "cp-2"), K8SD_TO), "revision=7");
}

static void out_of_reach_a_node_is_given_the_time_to_show_as_dead(void **state)
{
    (void)state;
    for (int dead = 0; dead < 2; dead++) {
        g_autoptr(world_t) world = refreshed_in_silence(true);
        pass_time(world, 5 * MINUTE_MS);
        expect_text(annotation(machine(world, "cp-2"), K8SD_TO), NULL);

        world_set_node(world, "cp-1", OLD_VERSION, !dead);
        world_copy_status(world, "cp-1");
        pass_time(world, MINUTE_MS);
        expect_text(annotation(machine(world, "cp-2"), K8SD_TO), dead ? NULL : "revision=7");
    }
}

static void time_in_a_pause_is_no_sign_of_life(void **state)
{
    (void)state;
    g_autoptr(world_t) world = refreshed_in_silence(true);
    static const char *const paused[] = { "True", "False" };
    for (size_t i = 0; i < G_N_ELEMENTS(paused); i++) {
        world->now_ms += HOUR_MS;
        g_autofree char *now = clock_format(world->now_ms);
        world_patch(world, machine(world, "cp-1"),
                    "{status: {v1beta2: {conditions: [{type: Paused, status: '%s', lastTransitionTime: '%s'}]}}}",
                    paused[i], now);
        settle(world);
        expect_part(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), "verifying");
    }
}

static void a_retry_owes_a_heartbeat_of_its_own(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(3, 0, NULL);
    request(world, world->cluster, K8SD_TO, "localPath=/k8s.snap");
    world_set_node(world, "cp-1", NEW_VERSION, true);
    world_copy_status(world, "cp-1");
    request(world, machine(world, "cp-1"), K8SD_LAST_FAILED, "just now");
    pass_time(world, MINUTE_MS);
    request(world, world->cluster, CAPSTAN_RETRY, "1");

    world_heartbeat(world, "cp-1");
    finish(world, "cp-1", NEW_VERSION);
    expect_part(annotation(world->cluster, CAPSTAN_MESSAGE), "waiting for a heartbeat");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unchanged_kubelet_must_show_that_it_lives),
        cmocka_unit_test(a_kubelet_that_stays_silent_fails_its_machine),
        cmocka_unit_test(a_heartbeat_from_a_node_that_is_not_ready_is_not_enough),
        cmocka_unit_test(a_node_that_is_gone_is_not_taken_for_one_without_a_lease),
        cmocka_unit_test(a_refresh_that_ends_at_the_deadline_gets_time_for_its_heartbeat),
        cmocka_unit_test(out_of_reach_a_node_is_given_the_time_to_show_as_dead),
        cmocka_unit_test(time_in_a_pause_is_no_sign_of_life),
        cmocka_unit_test(a_retry_owes_a_heartbeat_of_its_own),
    };
    return cmocka_run_group_tests_name("heartbeat", tests, NULL, NULL);
}
