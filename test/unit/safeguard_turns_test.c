/* Checks where several groups, Machines or attempts come to one. */
#include "guarded.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"

#define NO_CEPH(point) "checks: [" CEPH_CHECK(point, "timeout: 10s") "]"

/* Cluster API rolls md and a second MachineDeployment side by side, and is slow to see that the second is done. */
static struct story *two_groups_on_hold(const char *checks)
{
    struct story *story = guarded_new(BY_ROLLOUT_WITHOUT_TOPOLOGY, checks);
    struct world *world = story->world;
    world_annotate(world, world->cluster, CAPSTAN_HOLD, "");
    world_add(world, &world_deployments, "second", "{spec: {template: {spec: {version: " OLD_VERSION "}}}}");
    struct object *second = world_add_machine(world, "second-1", OLD_VERSION);
    world_patch(world, second, "{metadata: {labels: {" LABEL_DEPLOYMENT_NAME ": second}}}");
    world_annotate(world, second, ANNOTATION_UPDATE_IN_PROGRESS, "");
    world_annotate(world, second, ANNOTATION_PENDING_HOOKS, "UpdateMachine");
    story_set_node(story, "second-1", "v1.32.0", true);
    guarded_ask(story);
    return story;
}

/* The name comes from the clock, so a reconciler that read it first would decide, and read, for ever. */
static void a_job_that_two_groups_share_is_not_read_before_its_name_is_stored(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = two_groups_on_hold("checks: [" JOB_CHECK("beforeWorkers") "]");
    world_annotate(story->world, story->world->cluster, CAPSTAN_HOLD, NULL);
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_autoptr(upgrade_status_t) status = engine_decide(snapshot, story->world->now_ms);
    assert_int_equal(status->operations.blocker->reason, REASON_CHECK_RUNNING);
    assert_int_equal(status->changes->check_reads->len, 0);
}

static void the_last_checks_follow_groups_that_roll_side_by_side(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = two_groups_on_hold("checks: [" APPROVAL("afterUpgrade") "]");
    guarded_annotate(story, CAPSTAN_HOLD, NULL);
    assert_int_equal(story->install_count, 3);
    expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
}

static void a_machine_whose_check_has_begun_keeps_its_turn(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_CATCH_UP, "checks: [" JOB_CHECK("beforeMachine") "]");
    guarded_annotate(story, CAPSTAN_HOLD, "");
    guarded_ask(story);
    story_set_node(story, "md-1", "v1.32.0", false);
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_annotate(story, CAPSTAN_HOLD, NULL);
    story_set_node(story, "md-1", "v1.32.0", true);
    guarded_script(story, "backup", SCRIPT_WORKS);
    expect_work(story, "beforeMachine md-2 beforeMachine md-1");
    expect_end(story);
}

static void a_long_job_leaves_the_machine_its_time(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        guarded_new(BY_JOB, "checks: [" JOB_CHECK("afterMachine", "timeout: 2h") ", " CEPH_CHECK("afterMachine") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    guarded_skip_time(story, HOUR_MS);
    guarded_script(story, "backup", SCRIPT_WORKS);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "ceph");
    guarded_set_ceph(story, "HEALTH_OK");
    expect_end(story);
}

static void a_hold_does_not_use_up_the_time_of_a_check_before_the_workers(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_MAINTENANCE, "checks: [" CEPH_CHECK("beforeWorkers", "timeout: 10m") "]");
    guarded_ask(story);
    guarded_annotate(story, CAPSTAN_HOLD, "");
    guarded_skip_time(story, HOUR_MS);
    guarded_annotate(story, CAPSTAN_HOLD, NULL);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "ceph");
}

static void a_retry_does_not_go_on_to_the_next_minor_past_a_failed_check(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "{inPlace: {}, " NO_CEPH("afterMachine") "}");
    story_join(story, "md-2", OLD_VERSION, "v1.30.0");
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_nodes(story, STATE_FAILED, REASON_CHECK_FAILED, "ceph");
    expect_text(story->installs->str, "md-2");

    guarded_set_ceph(story, "HEALTH_OK");
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "2");
    expect_up_to_date(story, "md-2 md-2");
}

static void a_new_version_waits_for_a_catch_up_whose_check_has_failed(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        story_new(1, 1, "{inPlace: {job: {image: example.com/upgrader}}, " NO_CEPH("beforeMachine") "}");
    story_join(story, "cp-2", OLD_VERSION, "v1.31.0");
    story_set_version(story, NEXT_VERSION);
    expect_hold(story, REASON_OTHER_UPGRADE, "catch up");

    guarded_set_ceph(story, "HEALTH_OK");
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    story_play(story);
    expect_settled_at(story, NEXT_VERSION);
}

static void one_retry_gets_past_a_job_that_failed_with_its_machine(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, "checks: [" JOB_CHECK("afterMachine") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    story_set_node(story, "cp-1", story_kubelet(story, "cp-1"), false);
    guarded_script(story, "backup", SCRIPT_FAILS);
    guarded_skip_time(story, HOUR_MS);
    expect_failure(story, REASON_TIMED_OUT, "node to be ready");

    story_set_node(story, "cp-1", NEXT_VERSION, true);
    story_script(story, "backup", SCRIPT_WORKS);
    guarded_annotate(story, CAPSTAN_RETRY, "1");
    expect_work(story, "cp-1 afterMachine afterMachine cp-2 afterMachine md-1 afterMachine md-2 afterMachine");
    expect_end(story);
}

static void a_job_has_its_time_however_long_it_could_not_be_made(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, "checks: [" JOB_CHECK("beforeUpgrade", "timeout: 10m") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    story->world->workload_down = true;
    guarded_ask(story);
    guarded_skip_time(story, HOUR_MS);
    story->world->workload_down = false;
    guarded_play(story);
    guarded_skip_time(story, 9 * MINUTE_MS);
    expect_wait(story, REASON_CHECK_RUNNING, "running Job");
}

static void a_retry_takes_a_job_that_has_succeeded_late(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, "checks: [" JOB_CHECK("beforeUpgrade", "timeout: 10m") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    guarded_skip_time(story, HOUR_MS);
    expect_failure(story, REASON_CHECK_FAILED, "has not ended");
    guarded_script(story, "backup", SCRIPT_WORKS);
    guarded_annotate(story, CAPSTAN_RETRY, "1");
    expect_work(story, "beforeUpgrade cp-1 cp-2 md-1 md-2");
}

static void a_crash_leaves_no_job_behind(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        guarded_new(BY_ANNOTATION, "checks: [" JOB_CHECK("beforeUpgrade, beforeMachine, afterMachine") "]");
    story->world->killed_after_each_write = true;
    guarded_ask(story);
    expect_end(story);
    EACH (const struct object, object, story->world->objects)
        assert_ptr_not_equal(object->resource, &job_resource);
}

static void the_job_of_a_worker_keeps_off_the_nodes_that_may_go_down(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION_ON_WORKERS, "checks: [" JOB_CHECK("afterMachine") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    g_autofree char *affinity = json_to_text(json_peek(story_only_job(story)->json, "spec.template.spec.affinity"));
    expect_part(affinity, "preferredDuringScheduling");
    expect_part(affinity, "\"values\":[\"md-1\"]");
}

static void an_intended_wait_does_not_hide_another_group_that_is_stuck(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = two_groups_on_hold("");
    expect_rest(story, REASON_ON_HOLD, "on hold", 0);
    story->world->installation.provider = true;
    story_annotate(story, world_find(story->world, &world_deployments, "second"), K8SD_TO, OPTION);
    expect_wait(story, REASON_ON_HOLD, "on hold");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_two_groups_share_is_not_read_before_its_name_is_stored),
        cmocka_unit_test(the_last_checks_follow_groups_that_roll_side_by_side),
        cmocka_unit_test(a_machine_whose_check_has_begun_keeps_its_turn),
        cmocka_unit_test(a_long_job_leaves_the_machine_its_time),
        cmocka_unit_test(a_hold_does_not_use_up_the_time_of_a_check_before_the_workers),
        cmocka_unit_test(a_retry_does_not_go_on_to_the_next_minor_past_a_failed_check),
        cmocka_unit_test(a_new_version_waits_for_a_catch_up_whose_check_has_failed),
        cmocka_unit_test(one_retry_gets_past_a_job_that_failed_with_its_machine),
        cmocka_unit_test(a_job_has_its_time_however_long_it_could_not_be_made),
        cmocka_unit_test(a_retry_takes_a_job_that_has_succeeded_late),
        cmocka_unit_test(a_crash_leaves_no_job_behind),
        cmocka_unit_test(the_job_of_a_worker_keeps_off_the_nodes_that_may_go_down),
        cmocka_unit_test(an_intended_wait_does_not_hide_another_group_that_is_stuck),
    };
    return cmocka_run_group_tests_name("turns", tests, NULL, NULL);
}
