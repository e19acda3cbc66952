/* Windows, holds and checks apply to every trigger and executor. */
#include "capstan/base/text.h"

#include "guarded.h"

#define EVERY_POINT "beforeUpgrade, beforeWorkers, beforeMachine, afterMachine, afterUpgrade"
#define NIGHT "windows: [{start: '22:00', duration: 6h}]"
#define NIGHT_MS (START_MS + 14 * HOUR_MS)

static bool replaces_all(enum way_name way)
{
    return strstr(ways[way].course, "new-cp-1");
}

static bool comes_to(enum way_name way, const char *point)
{
    return strstr(ways[way].course, point);
}

/* The first Machine that it works on in place. */
static const char *first_machine(enum way_name way)
{
    return comes_to(way, "cp-1") ? "cp-1" : "md-1";
}

static void a_job_runs_once_at_each_point(void **state)
{
    g_autoptr(story_t) story = guarded_new(way_of(state), "checks: [" JOB_CHECK(EVERY_POINT) "]");
    guarded_ask(story);
    guarded_skip_time(story, HOUR_MS);

    g_autoptr(GRegex) kept = g_regex_new("(?<!new-)(cp|md)-\\d", 0, 0, NULL);
    g_autofree char *work =
        g_regex_replace(kept, ways[way_of(state)].course, -1, 0, "beforeMachine \\0 afterMachine", 0, NULL);
    expect_work(story, work);
    expect_end(story);
}

static void an_approval_holds_its_point_for_its_own_target(void **state)
{
    static const char *const points[] = { "beforeUpgrade", "beforeWorkers", "afterUpgrade" };
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        g_autofree char *checks = g_strdup_printf("checks: [" APPROVAL("%s") "]", points[i]);
        g_autofree char *others = g_strconcat("v1.31.0:sign-off,", ways[way_of(state)].target, ":sign-off-2", NULL);
        g_autoptr(story_t) story = guarded_new(way_of(state), checks);
        guarded_annotate(story, CAPSTAN_APPROVE, others);
        guarded_ask(story);
        if (comes_to(way_of(state), points[i])) {
            guarded_skip_time(story, 48 * HOUR_MS);
            expect_work_before(story, points[i]);
            expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
            guarded_approve(story, "sign-off");
        }
        expect_work_before(story, NULL);
        expect_end(story);
    }
}

static void an_approval_at_a_machine_outlasts_its_timeout(void **state)
{
    static const char *const checks[] = { "checks: [" APPROVAL("beforeMachine") "]",
                                          "checks: [" APPROVAL("afterMachine") "]" };
    for (size_t after = 0; after < G_N_ELEMENTS(checks); after++) {
        g_autoptr(story_t) story = guarded_new(way_of(state), checks[after]);
        guarded_ask(story);
        if (!replaces_all(way_of(state))) {
            guarded_skip_time(story, 48 * HOUR_MS);
            expect_work(story, after ? first_machine(way_of(state)) : "");
            expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);
            assert_false(story_is_cordoned(story, first_machine(way_of(state))));
            guarded_approve(story, "sign-off");
        }
        expect_work_before(story, NULL);
        expect_end(story);
    }
}

static void nothing_starts_before_the_window(void **state)
{
    g_autoptr(story_t) story = guarded_new(way_of(state), NIGHT ", checks: [" JOB_CHECK("beforeUpgrade") "]");
    guarded_ask(story);
    expect_work(story, "");
    expect_rest(story, REASON_OUTSIDE_WINDOW, "the next window opens Fri 2027-01-15 22:00 UTC", NIGHT_MS);

    guarded_skip_time(story, 14 * HOUR_MS);
    expect_end(story);
    assert_true(story->install_count > 0);
}

/* With its first Machine under way; or, where they are replaced, with the control plane's first. */
static struct story *under_way(enum way_name way, const char *safeguards)
{
    struct story *story = guarded_new(way, safeguards);
    story->world->now_ms = NIGHT_MS + 6 * HOUR_MS - MINUTE_MS;
    ways[way].ask(story);
    for (int turn = 0; !story->install_count; turn++) {
        assert_true(turn < 30);
        story_turn(story);
    }
    return story;
}

static void expect_only_that_has_finished(const struct story *story, enum way_name way)
{
    expect_work(story, replaces_all(way) ? "new-cp-1 new-cp-2" : first_machine(way));
    assert_null(annotation(machine(story->world, first_machine(way)), CAPSTAN_CLAIM));
    assert_false(story_is_cordoned(story, first_machine(way)));
}

static void work_under_way_finishes_when_the_window_closes(void **state)
{
    g_autoptr(story_t) story = under_way(way_of(state), NIGHT);
    guarded_skip_time(story, MINUTE_MS);
    guarded_skip_time(story, 12 * HOUR_MS);
    expect_only_that_has_finished(story, way_of(state));
    expect_rest(story, REASON_OUTSIDE_WINDOW, "Sat 2027-01-16 22:00", NIGHT_MS + 24 * HOUR_MS);

    guarded_skip_time(story, 6 * HOUR_MS);
    expect_work_before(story, NULL);
    expect_end(story);
}

static void work_under_way_finishes_under_a_hold(void **state)
{
    g_autoptr(story_t) story = under_way(way_of(state), "");
    guarded_annotate(story, CAPSTAN_HOLD, "a disk is failing");
    guarded_skip_time(story, 48 * HOUR_MS);
    expect_only_that_has_finished(story, way_of(state));
    expect_rest(story, REASON_ON_HOLD, "on hold: a disk is failing", 0);

    guarded_annotate(story, CAPSTAN_HOLD, NULL);
    expect_work_before(story, NULL);
    expect_end(story);
}

static void a_typing_mistake_holds_the_start(void **state)
{
    g_autoptr(story_t) story = guarded_new(way_of(state), "checks: [" APPROVAL("beforeWorker") "]");
    guarded_ask(story);
    expect_work(story, "");
    assert_true(story_count_events(story, NULL, EVENT_WARNING, REASON_INVALID_SETTINGS, "beforeWorker") > 0);

    guarded_configure(story, "");
    expect_work_before(story, NULL);
    expect_end(story);
}

static void a_failed_job_stops_it_until_a_retry(void **state)
{
    static const char *const points[] = { "beforeUpgrade", "beforeWorkers", "afterUpgrade", "beforeMachine",
                                          "afterMachine" };
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        if (strstr(points[i], "Machine") ? replaces_all(way_of(state)) : !comes_to(way_of(state), points[i]))
            continue;
        g_autofree char *checks = g_strdup_printf("checks: [" JOB_CHECK("%s") "]", points[i]);
        g_autoptr(story_t) story = guarded_new(way_of(state), checks);
        story_script(story, "backup", SCRIPT_FAILS);
        guarded_annotate(story, CAPSTAN_RETRY, "from last time");
        guarded_ask(story);
        story_script(story, "backup", SCRIPT_WORKS);
        guarded_skip_time(story, HOUR_MS);
        expect_failure(story, REASON_CHECK_FAILED, "the disk is full");
        assert_ptr_equal(strstr(story->installs->str, points[i]) + strlen(points[i]),
                         story->installs->str + story->installs->len);

        guarded_annotate(story, CAPSTAN_RETRY, "now");
        expect_end(story);
        g_autofree char *twice = g_strconcat(points[i], " ", points[i], NULL);
        expect_part(story->installs->str, twice);
    }
}

static void a_skip_lets_only_its_own_target_by(void **state)
{
    g_autoptr(story_t) story = guarded_new(way_of(state), NIGHT ", checks: [" APPROVAL(EVERY_POINT) "]");
    g_autofree char *windows = g_strconcat(ways[way_of(state)].target, ":windows", NULL);
    g_autofree char *both = g_strconcat(windows, ",checks", NULL);
    guarded_annotate(story, CAPSTAN_SKIP, "v1.31.0:windows,checks");
    guarded_ask(story);
    expect_rest(story, REASON_OUTSIDE_WINDOW, "22:00", NIGHT_MS);
    guarded_annotate(story, CAPSTAN_SKIP, windows);
    expect_rest(story, REASON_AWAITING_APPROVAL, "sign-off", 0);

    world_annotate(story->world, story->world->cluster, CAPSTAN_HOLD, "");
    guarded_annotate(story, CAPSTAN_SKIP, both);
    expect_work(story, "");
    guarded_annotate(story, CAPSTAN_HOLD, NULL);
    expect_work_before(story, NULL);
    expect_end(story);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_runs_once_at_each_point),
        cmocka_unit_test(an_approval_holds_its_point_for_its_own_target),
        cmocka_unit_test(an_approval_at_a_machine_outlasts_its_timeout),
        cmocka_unit_test(nothing_starts_before_the_window),
        cmocka_unit_test(work_under_way_finishes_when_the_window_closes),
        cmocka_unit_test(work_under_way_finishes_under_a_hold),
        cmocka_unit_test(a_typing_mistake_holds_the_start),
        cmocka_unit_test(a_failed_job_stops_it_until_a_retry),
        cmocka_unit_test(a_skip_lets_only_its_own_target_by),
    };
    return guarded_run_for_each_way(tests, G_N_ELEMENTS(tests)) != 0;
}
