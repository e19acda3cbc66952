/* A RolloutPolicy applies to every trigger and executor but a catch-up. */
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include "guarded.h"

#define NIGHT "windows: [{start: '22:00', duration: 6h}]"
#define NIGHT_MS (START_MS + 14 * HOUR_MS)

static bool replaces_all(enum way_name way)
{
    return strstr(ways[way].course, "new-cp-1");
}

static struct story *under_policy(enum way_name way, const char *safeguards, const char *members)
{
    struct story *story = guarded_new(way, safeguards);
    world_set_policy(story->world, members);
    guarded_play(story);
    return story;
}

/* What the Cluster has stored of the track that the way belongs to. */
static void expect_track(const struct story *story, enum way_name way, const char *wanted)
{
    const enum track_kind kind = ways[way].maintenance ? TRACK_MAINTENANCE
                                 : way < BY_SNAP       ? TRACK_SNAP
                                                       : TRACK_KUBERNETES;
    g_autoptr(standing_t) standing = standing_parse(annotation(story->world->cluster, CAPSTAN_ROLLOUT));
    const struct track *track = standing_peek(standing, track_names[kind]);
    assert_non_null(track);
    const bool runs = text_equal(track->runs.facets[FACET_VERSION], ways[way].target);
    const bool wants = text_equal(track->wants.facets[FACET_VERSION], ways[way].target);
    g_autofree char *found =
        g_strconcat(runs    ? "runs"
                    : wants ? "wants"
                            : "lacks",
                    runs && track->healthy_ms ? " healthy" : "", track->admitted ? " admitted" : "",
                    edition_is_empty(&track->failed) ? "" : " failed", NULL);
    expect_text(found, wanted);
}

static void expect_done(struct story *story, enum way_name way)
{
    expect_end(story);
    expect_track(story, way, "runs healthy");
}

static void start_first_machine(struct story *story, enum way_name way)
{
    ways[way].ask(story);
    for (int turn = 0; !story->install_count; turn++) {
        assert_true(turn < 30);
        story_turn(story);
    }
}

static void nothing_starts_before_its_turn(void **state)
{
    const enum way_name way = way_of(state);
    g_autoptr(story_t) story = under_policy(way, "checks: [" JOB_CHECK("beforeUpgrade") "]", "paused: true");
    guarded_ask(story);
    if (way != BY_CATCH_UP) {
        expect_work(story, "");
        expect_nodes(story, STATE_HELD, REASON_ROLLOUT_PAUSED, "RolloutPolicy edge is paused");
        expect_track(story, way, "wants");
        world_set_policy(story->world, "");
        guarded_play(story);
    }
    assert_true(story->install_count > 0);
    expect_done(story, way);
}

static void a_wrong_policy_holds_and_a_skip_lets_by(void **state)
{
    const enum way_name way = way_of(state);
    g_autofree char *skip = g_strconcat(ways[way].target, ":rollout", NULL);
    g_autoptr(story_t) story = under_policy(way, "", "");
    world_set_policy(story->world, "maxFailures: -1");
    guarded_ask(story);
    if (way != BY_CATCH_UP) {
        expect_work(story, "");
        expect_wait(story, REASON_INVALID_POLICY, "spec.maxFailures must be a number from 0");
        guarded_annotate(story, CAPSTAN_SKIP, skip);
    }
    expect_work_before(story, NULL);
    expect_done(story, way);
}

static void a_cluster_has_no_slot_outside_its_window(void **state)
{
    const enum way_name way = way_of(state);
    if (way == BY_CATCH_UP)
        return;
    g_autoptr(story_t) story = under_policy(way, NIGHT, "");
    guarded_ask(story);
    expect_track(story, way, "wants");

    story->world->now_ms = NIGHT_MS + 6 * HOUR_MS - MINUTE_MS;
    start_first_machine(story, way);
    expect_track(story, way, "wants admitted");
    guarded_skip_time(story, MINUTE_MS);
    guarded_skip_time(story, 12 * HOUR_MS);
    expect_track(story, way, "wants");

    guarded_skip_time(story, 7 * HOUR_MS);
    expect_work_before(story, NULL);
    expect_done(story, way);
}

static void what_is_under_way_goes_on_under_a_new_policy(void **state)
{
    const enum way_name way = way_of(state);
    g_autoptr(story_t) story = guarded_new(way, "");
    start_first_machine(story, way);
    world_set_policy(story->world, "paused: true");
    guarded_play(story);
    expect_work_before(story, NULL);
    expect_done(story, way);
}

static void a_pause_stops_what_only_waits_for_an_approval(void **state)
{
    const enum way_name way = way_of(state);
    if (way == BY_CATCH_UP)
        return;
    g_autoptr(story_t) story = under_policy(way, "checks: [" APPROVAL("beforeUpgrade") "]", "");
    guarded_ask(story);
    expect_track(story, way, "wants admitted");
    world_set_policy(story->world, "paused: true");
    guarded_play(story);
    guarded_approve(story, "sign-off");
    expect_work(story, "");

    world_set_policy(story->world, "");
    guarded_play(story);
    expect_done(story, way);
}

static void a_frozen_status_proves_nothing(void **state)
{
    g_autoptr(story_t) story = under_policy(way_of(state), "", "");
    for (int paused = 0; paused < 2; paused++) {
        world_annotate(story->world, story->world->cluster, ANNOTATION_PAUSED, paused ? "" : NULL);
        g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
        g_autoptr(upgrade_status_t) status = engine_decide(snapshot, story->world->now_ms);
        assert_int_equal(status->nodes_healthy, !paused);
    }
}

static void expect_failure_and_retry(enum way_name way, const char *safeguards, const char *culprit)
{
    g_autoptr(story_t) story = under_policy(way, safeguards, "");
    guarded_script(story, culprit, SCRIPT_FAILS);
    guarded_ask(story);
    guarded_skip_time(story, HOUR_MS);
    expect_track(story, way, "wants failed");

    /* Its own failure halts the change, and neither that nor a pause holds its retry. */
    world_set_policy(story->world, "paused: true");
    guarded_script(story, culprit, SCRIPT_WORKS);
    expect_track(story, way, "wants failed");
    guarded_annotate(story, CAPSTAN_RETRY, "1");
    guarded_skip_time(story, HOUR_MS);
    expect_done(story, way);
}

static void a_failed_machine_counts_until_the_change_is_done(void **state)
{
    const enum way_name way = way_of(state);
    if (way == BY_CATCH_UP || way == BY_REBOOT_WITHOUT_TOPOLOGY || replaces_all(way))
        return;
    expect_failure_and_retry(way, "", strstr(ways[way].course, "cp-1") ? "cp-1" : "md-1");
}

static void a_failed_check_counts_until_the_change_is_done(void **state)
{
    if (way_of(state) == BY_CATCH_UP)
        return;
    expect_failure_and_retry(way_of(state), "checks: [" JOB_CHECK("beforeUpgrade") "]", "backup");
    expect_failure_and_retry(way_of(state), "checks: [" JOB_CHECK("afterUpgrade") "]", "backup");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_starts_before_its_turn),
        cmocka_unit_test(a_wrong_policy_holds_and_a_skip_lets_by),
        cmocka_unit_test(a_cluster_has_no_slot_outside_its_window),
        cmocka_unit_test(what_is_under_way_goes_on_under_a_new_policy),
        cmocka_unit_test(a_pause_stops_what_only_waits_for_an_approval),
        cmocka_unit_test(a_frozen_status_proves_nothing),
        cmocka_unit_test(a_failed_machine_counts_until_the_change_is_done),
        cmocka_unit_test(a_failed_check_counts_until_the_change_is_done),
    };
    return guarded_run_for_each_way(tests, G_N_ELEMENTS(tests));
}
