/* Windows, holds, soak and checks at their edges. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include "cluster_api.h"
#include "guarded.h"

#define ALL "cp-1 cp-2 md-1 md-2"
#define MACHINE_TIMEOUT_MS (30 * MINUTE_MS)

static void play_until_annotated(struct story *story, const struct object *object, const char *key)
{
    for (int turn = 0; !annotation(object, key); turn++) {
        assert_true(turn < 100);
        story_turn(story);
    }
}

static void set_ready(struct story *story, const char *name, bool ready)
{
    g_autofree char *kubelet = g_strdup(story_kubelet(story, name));
    world_set_node(story->world, name, kubelet, ready);
    world_copy_status(story->world, name);
    guarded_play(story);
}

static void the_night_window_spans_midnight_in_its_own_zone(void **state G_GNUC_UNUSED)
{
    g_autofree char *recipe = guarded_recipe("night-window");
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, recipe);
    guarded_ask(story);
    expect_rest(story, REASON_OUTSIDE_WINDOW, "Fri 2027-01-15 22:00 Europe/Berlin", START_MS + 13 * HOUR_MS);

    story_script(story, "cp-1", SCRIPT_HOLDS);
    guarded_skip_time(story, 42 * HOUR_MS + 50 * MINUTE_MS); /* Sunday, 03:50 */
    expect_work(story, "cp-1");
    guarded_skip_time(story, 10 * MINUTE_MS);
    guarded_script(story, "cp-1", SCRIPT_WORKS);
    expect_rest(story, REASON_OUTSIDE_WINDOW, "Fri 2027-01-22 22:00", START_MS + (7 * 24 + 13) * HOUR_MS);
    expect_work(story, "cp-1");
}

/* Whichever second the window closes in, or the hold comes in, the provider does not stay paused. */
static void a_hand_over_is_never_left_half_done(void **state G_GNUC_UNUSED)
{
    static const enum way_name by[] = { BY_SNAP, BY_SNAP_BEFORE_1_12 };
    for (size_t row = 0; row < 2 * G_N_ELEMENTS(by); row++) {
        int caught_paused = 0;
        for (int turns = 0; turns < 12; turns++) {
            g_autoptr(story_t) story = guarded_new(by[row / 2], "windows: [{start: '07:00', duration: 70m}]");
            struct world *world = story->world;
            ways[by[row / 2]].ask(story);
            play_until_annotated(story, machine(world, "cp-2"), CAPSTAN_CLAIM);
            for (int i = 0; i < turns; i++)
                story_turn(story);
            settle(world);
            const bool paused = annotation(world->control_plane, ANNOTATION_PAUSED);
            caught_paused += paused;

            if (row % 2)
                guarded_annotate(story, CAPSTAN_HOLD, "");
            else
                guarded_skip_time(story, 10 * MINUTE_MS);
            assert_null(annotation(world->control_plane, ANNOTATION_PAUSED));
            if (paused) {
                expect_text(json_peek_text(world->control_plane->json, "status.version"), NEXT_VERSION);
                expect_text(json_peek_text(deployment(world)->json, "spec.template.spec.version"), OLD_VERSION);
            }

            world->now_ms = START_MS + 24 * HOUR_MS;
            guarded_annotate(story, CAPSTAN_HOLD, NULL);
            expect_work_before(story, NULL);
            expect_end(story);
        }
        assert_true(caught_paused > 1);
    }
}

static void the_ceph_recipe_waits_before_and_after_each_machine(void **state G_GNUC_UNUSED)
{
    g_autofree char *recipe = guarded_recipe("ceph");
    g_autoptr(story_t) story = guarded_new(BY_JOB, recipe);
    guarded_set_ceph(story, "HEALTH_OK");
    guarded_ask(story);
    expect_wait(story, REASON_SOAKING, "cp-1");
    assert_false(story_is_cordoned(story, "cp-1"));

    guarded_set_ceph(story, "HEALTH_WARN");
    guarded_skip_time(story, 2 * MINUTE_MS);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "\"HEALTH_WARN\"");
    expect_work(story, "cp-1");
    guarded_set_ceph(story, "HEALTH_OK");
    expect_work(story, "cp-1 cp-2");
    for (int i = 0; i < 3; i++)
        guarded_skip_time(story, 2 * MINUTE_MS);
    expect_work(story, ALL);
    expect_end(story);
}

static void a_soak_starts_again_when_the_machine_turns_unhealthy(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, "soak: 10m");
    guarded_ask(story);
    guarded_skip_time(story, 8 * MINUTE_MS);
    set_ready(story, "cp-1", false);
    set_ready(story, "cp-1", true);
    guarded_skip_time(story, 9 * MINUTE_MS);
    expect_wait(story, REASON_SOAKING, "cp-1");
    assert_in_range(story->world->again_ms, 1, MINUTE_MS);
    expect_work(story, "cp-1");

    guarded_skip_time(story, MINUTE_MS);
    expect_work(story, "cp-1 cp-2");
}

static void a_soak_that_never_ends_fails_at_its_deadline(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, "soak: 10m");
    guarded_ask(story);
    while (story->world->now_ms < START_MS + MACHINE_TIMEOUT_MS + 11 * MINUTE_MS) {
        set_ready(story, "cp-1", false);
        set_ready(story, "cp-1", true);
        guarded_skip_time(story, 4 * MINUTE_MS);
    }
    expect_failure(story, REASON_TIMED_OUT, "cp-1");

    guarded_annotate(story, CAPSTAN_RETRY, "1");
    expect_wait(story, REASON_SOAKING, "cp-1");
    guarded_skip_time(story, 10 * MINUTE_MS);
    expect_work(story, "cp-1 cp-2");
}

static void a_soak_may_be_longer_than_the_timeout(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_MAINTENANCE, "soak: 2h");
    guarded_ask(story);
    guarded_skip_time(story, HOUR_MS);
    expect_wait(story, REASON_SOAKING, "cp-1");
    guarded_skip_time(story, HOUR_MS);
    expect_work(story, "cp-1 cp-2");
}

static void the_time_of_an_approval_is_not_counted_against_the_next_check(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        guarded_new(BY_ANNOTATION, "checks: [" APPROVAL("afterMachine") ", " CEPH_CHECK("afterMachine") "]");
    guarded_ask(story);
    guarded_skip_time(story, 48 * HOUR_MS);
    guarded_approve(story, "sign-off");
    guarded_skip_time(story, MACHINE_TIMEOUT_MS / 2);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "check ceph");
    guarded_set_ceph(story, "HEALTH_OK");
    expect_end(story);
}

static void a_machine_that_sickens_while_it_awaits_approval_is_not_done(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_ANNOTATION_ON_WORKERS, "checks: [" APPROVAL("afterMachine") "]");
    guarded_ask(story);
    guarded_skip_time(story, 48 * HOUR_MS);
    set_ready(story, "md-1", false);
    guarded_approve(story, "sign-off");
    expect_wait(story, REASON_NODE_NOT_READY, "md-1");
    expect_work(story, "md-1");
    set_ready(story, "md-1", true);
    expect_end(story);
}

static void the_next_upgrade_has_its_own_backup_and_approval(void **state G_GNUC_UNUSED)
{
    static const enum way_name by[] = { BY_SNAP, BY_REPLACEMENT, BY_REPLACEMENT_BEFORE_1_12 };
    for (size_t i = 0; i < G_N_ELEMENTS(by); i++) {
        g_autoptr(story_t) story =
            guarded_new(by[i], "checks: [" JOB_CHECK("beforeUpgrade") ", " APPROVAL("beforeUpgrade") "]");
        guarded_ask(story);
        guarded_approve(story, "sign-off");
        expect_end(story);

        story_forget_installs(story);
        story_set_version(story, "v1.33.1");
        expect_hold(story, REASON_AWAITING_APPROVAL, "v1.33.1:sign-off");
        expect_work(story, "beforeUpgrade");
    }
}

static void a_request_that_is_made_again_has_its_backup_again(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        guarded_new(BY_ANNOTATION, "checks: [" JOB_CHECK("beforeUpgrade") ", " APPROVAL("beforeMachine") "]");
    guarded_ask(story);
    guarded_annotate(story, CAPSTAN_TO, NULL);
    expect_end(story);
    guarded_ask(story);
    expect_work(story, "beforeUpgrade beforeUpgrade");
}

static void an_object_that_is_missing_or_unreadable_has_not_passed(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_REPLACEMENT, "checks: [" CEPH_CHECK("beforeUpgrade") "]");
    guarded_ask(story);
    expect_hold(story, REASON_CHECK_NOT_PASSED, "rook-ceph");
    story->world->workload_down = true;
    guarded_set_ceph(story, "HEALTH_OK");
    guarded_skip_time(story, 48 * HOUR_MS);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "does not answer");
    expect_work(story, "");

    story->world->workload_down = false;
    guarded_play(story);
    expect_end(story);
}

static void an_object_is_read_less_and_less_often(void **state G_GNUC_UNUSED)
{
    static const char *const checks[] = { "checks: [" CEPH_CHECK("beforeUpgrade") "]",
                                          "checks: [" CEPH_CHECK("beforeMachine") "]",
                                          "checks: [" CEPH_CHECK("afterMachine") "]" };
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        g_autoptr(story_t) story = guarded_new(BY_SNAP, checks[i]);
        guarded_ask(story);
        assert_in_range(story->world->again_ms, SECOND_MS, 10 * SECOND_MS);
        guarded_skip_time(story, 2 * MINUTE_MS);
        assert_int_equal(story->world->again_ms, 10 * SECOND_MS);
    }
}

static void an_object_that_turns_bad_behind_a_later_check_holds_again(void **state G_GNUC_UNUSED)
{
    static const char *const points[] = { "beforeUpgrade", "beforeMachine", "afterMachine", "beforeWorkers" };
    static const char *const work[] = { "", "", "cp-1", "cp-1 cp-2" };
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        g_autofree char *checks =
            g_strdup_printf("checks: [" CEPH_CHECK("%s") ", " APPROVAL("%s") "]", points[i], points[i]);
        g_autoptr(story_t) story = guarded_new(BY_SNAP, checks);
        guarded_set_ceph(story, "HEALTH_OK");
        guarded_ask(story);
        expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
        guarded_set_ceph(story, "HEALTH_ERR");
        guarded_approve(story, "sign-off");
        expect_wait(story, REASON_CHECK_NOT_PASSED, "HEALTH_ERR");
        expect_work(story, work[i]);
        guarded_set_ceph(story, "HEALTH_OK");
        expect_end(story);
    }
}

/* A pass from the day before says nothing of now. */
static void an_object_that_turns_bad_during_a_hold_holds_again(void **state G_GNUC_UNUSED)
{
    static const char *const points[] = { "beforeUpgrade", "beforeMachine", "beforeWorkers" };
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        g_autofree char *checks =
            g_strdup_printf("checks: [" CEPH_CHECK("%s") ", " JOB_CHECK("%s") "]", points[i], points[i]);
        g_autoptr(story_t) story = guarded_new(BY_SNAP, checks);
        story_script(story, "backup", SCRIPT_HOLDS);
        guarded_set_ceph(story, "HEALTH_OK");
        guarded_ask(story);
        const int work = story->install_count;
        guarded_annotate(story, CAPSTAN_HOLD, "");
        guarded_script(story, "backup", SCRIPT_WORKS);
        guarded_skip_time(story, 24 * HOUR_MS);
        guarded_set_ceph(story, "HEALTH_ERR");
        guarded_annotate(story, CAPSTAN_HOLD, NULL);
        expect_wait(story, REASON_CHECK_NOT_PASSED, "HEALTH_ERR");
        assert_int_equal(story->install_count, work);
    }
}

static void an_object_check_fails_at_its_timeout_and_a_retry_gives_it_another(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_SNAP, "checks: [" CEPH_CHECK("beforeMachine", "timeout: 10m") "]");
    guarded_set_ceph(story, "HEALTH_WARN");
    guarded_ask(story);
    guarded_skip_time(story, 9 * MINUTE_MS);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "HEALTH_WARN");
    guarded_skip_time(story, MINUTE_MS);
    expect_failure(story, REASON_CHECK_FAILED, "HEALTH_WARN");

    guarded_annotate(story, CAPSTAN_RETRY, "1");
    guarded_skip_time(story, 9 * MINUTE_MS);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "HEALTH_WARN");
    guarded_skip_time(story, MINUTE_MS);
    guarded_set_ceph(story, "HEALTH_OK");
    expect_failure(story, REASON_CHECK_FAILED, "check ceph");
    expect_work(story, "");
    guarded_annotate(story, CAPSTAN_RETRY, "2");
    expect_end(story);
}

static void a_hold_does_not_use_up_the_timeout_of_a_check(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_SNAP, "checks: [" CEPH_CHECK("beforeMachine", "timeout: 10m") "]");
    guarded_ask(story);
    guarded_annotate(story, CAPSTAN_HOLD, "");
    guarded_skip_time(story, 24 * HOUR_MS);
    expect_rest(story, REASON_ON_HOLD, "on hold", 0);
    guarded_annotate(story, CAPSTAN_HOLD, NULL);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "check ceph");
}

static void a_machine_fails_if_its_object_stays_bad_and_is_not_upgraded_again(void **state G_GNUC_UNUSED)
{
    static const enum way_name by[] = { BY_ANNOTATION, BY_JOB, BY_MAINTENANCE, BY_REBOOT_WITHOUT_TOPOLOGY };
    for (size_t i = 0; i < G_N_ELEMENTS(by); i++) {
        g_autoptr(story_t) story = guarded_new(by[i], "checks: [" CEPH_CHECK("afterMachine") "]");
        guarded_set_ceph(story, "HEALTH_WARN");
        guarded_ask(story);
        guarded_skip_time(story, MACHINE_TIMEOUT_MS);
        guarded_set_ceph(story, "HEALTH_OK");
        expect_failure(story, REASON_TIMED_OUT, "HEALTH_WARN");
        guarded_annotate(story, CAPSTAN_RETRY, "1");
        expect_work(story, ALL);
        expect_end(story);
    }
}

static void a_job_that_does_not_end_fails_at_its_timeout(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_REPLACEMENT, "checks: [" JOB_CHECK("beforeUpgrade", "timeout: 5m") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    expect_hold(story, REASON_CHECK_RUNNING, "check backup");
    assert_in_range(json_integer_or(story_only_job(story)->json, "spec.activeDeadlineSeconds", 0), 290, 300);
    guarded_skip_time(story, 6 * MINUTE_MS);
    expect_failure(story, REASON_CHECK_FAILED, "check backup");
    expect_work(story, "beforeUpgrade");
}

static void a_job_that_is_deleted_has_not_passed_and_does_not_run_again(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_REPLACEMENT, "checks: [" JOB_CHECK("beforeUpgrade") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    world_remove(story->world, story_only_job(story));
    guarded_script(story, "backup", SCRIPT_WORKS);
    expect_failure(story, REASON_CHECK_FAILED, "deleted");
    expect_work(story, "beforeUpgrade");
}

static void a_job_has_privileges_only_on_a_node(void **state G_GNUC_UNUSED)
{
    static const char *const recipes[] = { "longhorn", "etcd-backup" };
    for (size_t on_node = 0; on_node < G_N_ELEMENTS(recipes); on_node++) {
        g_autofree char *recipe = guarded_recipe(recipes[on_node]);
        g_autoptr(story_t) story = guarded_new(BY_ANNOTATION_ON_WORKERS, recipe);
        story_script(story, recipes[on_node], SCRIPT_HOLDS);
        guarded_ask(story);
        const json_t *pod = json_peek(story_only_job(story)->json, "spec.template.spec");
        expect_text(json_peek_text(pod, "nodeName"), on_node ? "cp-1" : NULL);
        expect_text(json_peek_text(pod, "serviceAccountName"), on_node ? NULL : "longhorn-check");
        assert_int_equal(json_is_false(json_peek(pod, "automountServiceAccountToken")), on_node);
        assert_int_equal(json_is_true(json_peek(pod, "hostPID")) || json_peek(pod, "volumes"), on_node);
        assert_int_equal(json_is_true(json_peek(story_job_container(story, "check-"), "securityContext.privileged")),
                         on_node);
    }
}

static void a_failed_check_can_be_skipped_or_taken_out(void **state G_GNUC_UNUSED)
{
    static const char *const points[] = { "beforeUpgrade", "beforeMachine", "afterMachine", "afterUpgrade" };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(points); i++) {
        g_autofree char *checks = g_strdup_printf("checks: [" JOB_CHECK("%s") "]", points[i / 2]);
        g_autoptr(story_t) story = guarded_new(BY_SNAP, checks);
        story_script(story, "backup", SCRIPT_FAILS);
        guarded_ask(story);
        expect_failure(story, REASON_CHECK_FAILED, "the disk is full");
        if (i % 2)
            guarded_annotate(story, CAPSTAN_SKIP, NEXT_VERSION ":checks");
        else
            guarded_configure(story, "");
        guarded_annotate(story, CAPSTAN_RETRY, "1");
        expect_end(story);
    }
}

static void a_typing_mistake_midway_lets_no_check_be_passed_by(void **state G_GNUC_UNUSED)
{
    static const char *const points[] = { "afterMachine", "beforeWorkers", "afterUpgrade" };
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        g_autofree char *right = g_strdup_printf("checks: [" APPROVAL("%s") "]", points[i]);
        g_autofree char *wrong = g_strconcat("soak: long, ", right, NULL);
        g_autoptr(story_t) story = guarded_new(BY_SNAP, right);
        guarded_ask(story);
        const int work = story->install_count;
        guarded_configure(story, wrong);
        guarded_configure(story, right);
        expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
        assert_int_equal(story->install_count, work);
    }
}

static void a_cluster_without_workers_awaits_no_sign_off_for_them(void **state G_GNUC_UNUSED)
{
    static const enum way_name by[] = { BY_ANNOTATION, BY_SNAP, BY_SNAP_BEFORE_1_12, BY_REPLACEMENT, BY_MAINTENANCE };
    g_autofree char *recipe = guarded_recipe("sign-off");
    for (size_t i = 0; i < G_N_ELEMENTS(by); i++) {
        g_autoptr(story_t) story = guarded_new(by[i], recipe);
        struct world *world = story->world;
        world_remove(world, machine(world, "md-1"));
        world_remove(world, machine(world, "md-2"));
        world_remove(world, deployment(world));
        guarded_ask(story);
        expect_work_before(story, "beforeWorkers");
        expect_end(story);
    }
}

/* Cluster API marks the gate's hooks as pending first. If it then fails to write the version, it calls them. */
static void a_gate_that_is_asked_too_early_uses_up_no_check(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_REPLACEMENT, "checks: [" JOB_CHECK("beforeWorkers") "]");
    world_annotate(story->world, story->world->cluster, ANNOTATION_PENDING_HOOKS,
                   "AfterClusterUpgrade,AfterControlPlaneUpgrade,AfterWorkersUpgrade,BeforeWorkersUpgrade");
    guarded_ask(story);
    expect_work(story, "new-cp-1 new-cp-2 beforeWorkers new-md-1 new-md-2");
    expect_end(story);
}

static void a_settled_cluster_waits_for_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_SNAP, "checks: [" JOB_CHECK("afterUpgrade") "]");
    guarded_ask(story);
    story_forget_installs(story);
    guarded_configure(story, "windows: [{start: '22:00', duration: 1h}], checks: [" APPROVAL(
                                 "beforeUpgrade, beforeWorkers, afterUpgrade") "]");
    guarded_annotate(story, CAPSTAN_HOLD, "a freeze");
    expect_work(story, "");
    expect_end(story);
}

static void a_skip_of_the_gate_is_none_of_the_sign_off(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_SNAP_BEFORE_1_12, "checks: [" APPROVAL("beforeWorkers") "]");
    guarded_annotate(story, CAPSTAN_SKIP, NEXT_VERSION ":gate");
    guarded_ask(story);
    expect_work(story, "cp-1 cp-2");
    expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
}

/* Capstan does not see how far a MachinePool is. */
static void the_last_checks_wait_until_cluster_api_is_done_with_the_workers(void **state G_GNUC_UNUSED)
{
    static const enum way_name by[] = { BY_SNAP, BY_REPLACEMENT_BEFORE_1_12 };
    for (size_t i = 0; i < G_N_ELEMENTS(by); i++) {
        g_autoptr(story_t) story = guarded_new(by[i], "checks: [" JOB_CHECK("afterUpgrade") "]");
        world_annotate(story->world, story->world->cluster, POOL_UPGRADING, "");
        guarded_ask(story);
        expect_work_before(story, NULL);
        assert_false(text_equal(annotation(story->world->cluster, K8SD_STATUS), "done"));
        guarded_annotate(story, POOL_UPGRADING, NULL);
        expect_part(story->installs->str, "afterUpgrade");
        expect_end(story);
    }
}

static void each_catch_up_has_its_own_checks(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = guarded_new(BY_JOB, "checks: [" CEPH_CHECK("beforeUpgrade") "]");
    guarded_set_ceph(story, "HEALTH_OK");
    guarded_ask(story);
    guarded_set_ceph(story, "HEALTH_ERR");
    story_join(story, "md-3", NEXT_VERSION, OLD_VERSION);
    expect_work(story, ALL);
    expect_wait(story, REASON_CHECK_NOT_PASSED, "HEALTH_ERR");
}

static void a_job_runs_once_though_an_earlier_approval_comes_and_goes(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        guarded_new(BY_REPLACEMENT, "checks: [" APPROVAL("beforeUpgrade") ", " JOB_CHECK("beforeUpgrade") "]");
    story_script(story, "backup", SCRIPT_HOLDS);
    guarded_ask(story);
    guarded_approve(story, "sign-off");
    guarded_annotate(story, CAPSTAN_APPROVE, NULL);
    guarded_script(story, "backup", SCRIPT_WORKS);
    expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
    guarded_approve(story, "sign-off");
    expect_work(story, "beforeUpgrade new-cp-1 new-cp-2 new-md-1 new-md-2");
}

static void a_config_that_cannot_be_read_holds_the_start(void **state G_GNUC_UNUSED)
{
    static const char *const configs[] = { "upgrade: {checks: [", "upgarde: {soak: 1m}", "upgrade: {chekcs: []}" };
    for (size_t i = 0; i < G_N_ELEMENTS(configs); i++) {
        g_autoptr(story_t) story = guarded_new(BY_ANNOTATION, "");
        guarded_annotate(story, CAPSTAN_CONFIG, configs[i]);
        guarded_ask(story);
        expect_work(story, "");
        assert_true(story_count_events(story, NULL, EVENT_WARNING, REASON_INVALID_SETTINGS, CAPSTAN_CONFIG) > 0);
        guarded_configure(story, "");
        guarded_annotate(story, CAPSTAN_RETRY, "1");
        expect_work(story, ALL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_night_window_spans_midnight_in_its_own_zone),
        cmocka_unit_test(a_hand_over_is_never_left_half_done),
        cmocka_unit_test(the_ceph_recipe_waits_before_and_after_each_machine),
        cmocka_unit_test(a_soak_starts_again_when_the_machine_turns_unhealthy),
        cmocka_unit_test(a_soak_that_never_ends_fails_at_its_deadline),
        cmocka_unit_test(a_soak_may_be_longer_than_the_timeout),
        cmocka_unit_test(the_time_of_an_approval_is_not_counted_against_the_next_check),
        cmocka_unit_test(a_machine_that_sickens_while_it_awaits_approval_is_not_done),
        cmocka_unit_test(the_next_upgrade_has_its_own_backup_and_approval),
        cmocka_unit_test(a_request_that_is_made_again_has_its_backup_again),
        cmocka_unit_test(an_object_that_is_missing_or_unreadable_has_not_passed),
        cmocka_unit_test(an_object_is_read_less_and_less_often),
        cmocka_unit_test(an_object_that_turns_bad_behind_a_later_check_holds_again),
        cmocka_unit_test(an_object_that_turns_bad_during_a_hold_holds_again),
        cmocka_unit_test(an_object_check_fails_at_its_timeout_and_a_retry_gives_it_another),
        cmocka_unit_test(a_hold_does_not_use_up_the_timeout_of_a_check),
        cmocka_unit_test(a_machine_fails_if_its_object_stays_bad_and_is_not_upgraded_again),
        cmocka_unit_test(a_job_that_does_not_end_fails_at_its_timeout),
        cmocka_unit_test(a_job_that_is_deleted_has_not_passed_and_does_not_run_again),
        cmocka_unit_test(a_job_has_privileges_only_on_a_node),
        cmocka_unit_test(a_failed_check_can_be_skipped_or_taken_out),
        cmocka_unit_test(a_typing_mistake_midway_lets_no_check_be_passed_by),
        cmocka_unit_test(a_cluster_without_workers_awaits_no_sign_off_for_them),
        cmocka_unit_test(a_gate_that_is_asked_too_early_uses_up_no_check),
        cmocka_unit_test(a_settled_cluster_waits_for_nothing),
        cmocka_unit_test(a_skip_of_the_gate_is_none_of_the_sign_off),
        cmocka_unit_test(the_last_checks_wait_until_cluster_api_is_done_with_the_workers),
        cmocka_unit_test(each_catch_up_has_its_own_checks),
        cmocka_unit_test(a_job_runs_once_though_an_earlier_approval_comes_and_goes),
        cmocka_unit_test(a_config_that_cannot_be_read_holds_the_start),
    };
    return story_run_tests_twice(tests);
}
