/* Upgrades by a Job on the node. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/engine/holds.h"

#include "story.h"

#define BY_JOB "{inPlace: {job: {image: 'example.com/upgrader:{version}'}}}"

static void an_exit_of_zero_is_no_success(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        story_new(1, 0, "{inPlace: {job: {image: example.com/idle}, drain: false, machineTimeout: 40s}}");
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_IDLE);
    story_set_version(story, NEXT_VERSION);
    expect_operations(story, STATE_FAILED, REASON_TIMED_OUT);
    expect_status(world->cluster, "failed", "cp-1 failed: timed out");
    expect_status(world->cluster, "failed", "kubelet to go from " OLD_VERSION " to " NEXT_VERSION);
    expect_text(story->installs->str, "cp-1:true");
    story_only_job(story);
}

/* A pod that restarts its node ends as failed. One that still runs may yet do that, so the next Machine waits for it.
 */
static void a_job_is_judged_by_its_node(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, BY_JOB);
    story_script(story, "cp-1", SCRIPT_LINGERS);
    story_set_version(story, NEXT_VERSION);
    expect_text(story_kubelet(story, "cp-1"), NEXT_VERSION);
    expect_operations(story, STATE_IN_PROGRESS, REASON_JOB_RUNNING);
    assert_int_equal(story->starts, 1);
    expect_text(story->installs->str, "cp-1:true");

    story_script(story, "cp-1", SCRIPT_RESTARTS);
    story_play(story);
    expect_settled_at(story, NEXT_VERSION);
    expect_text(story->installs->str, "cp-1:true cp-2:false");
    assert_int_equal(story_count_events(story, "InPlaceUpgradeFailed", EVENT_WARNING, REASON_NONE, ""), 0);
}

static void a_job_that_runs_on_is_left_to_clean_up_after_itself(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, BY_JOB);
    story_script(story, "cp-1", SCRIPT_LINGERS);
    story_set_version(story, NEXT_VERSION);
    assert_non_null(story->hold);

    story_play(story); /* past the two minutes that such a Job is given */
    expect_settled_at(story, NEXT_VERSION);
    const struct object *job = story_only_job(story);
    assert_int_equal(json_integer_or(job->json, "spec.ttlSecondsAfterFinished", -1), 0);
    assert_false(json_is_true(json_peek(job->json, "spec.suspend")));
}

/* A class may define the variable more loosely than Capstan's schema does. */
static void settings_are_checked_before_any_cordon(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *upgrade;
        const char *says;
    } rows[] = {
        { "{inPlace: {snap: {}, job: {image: example.com/upgrader}}}", "has both snap and job" },
        { "{inPlace: {job: {args: [x]}}}", "job.image must be set" },
        { "{inPlace: {job: {image: 'example.com/upgrader:{verison}'}}}", "unknown placeholder {verison}" },
    };
    g_autoptr(story_t) story = story_new(2, 0, BY_JOB);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        story_set_variable(story, rows[i].upgrade);
        story_set_version(story, NEXT_VERSION);
        expect_hold(story, REASON_INVALID_SETTINGS, "clusterConfig.upgrade.inPlace");
        expect_hold(story, REASON_INVALID_SETTINGS, rows[i].says);
        assert_true(story_count_events(story, "InvalidSettings", EVENT_WARNING, REASON_INVALID_SETTINGS, rows[i].says) >
                    0);
    }
    assert_int_equal(story->starts + story->cordons + story->install_count, 0);

    story_set_variable(story, BY_JOB);
    story_play(story);
    expect_settled_at(story, NEXT_VERSION);
    assert_int_equal(story->cordons, 2);
}

/* In a chain Cluster API moves workers over several minors at once. */
static void a_leap_is_declined_without_both_a_job_and_a_drain(void **state G_GNUC_UNUSED)
{
    static const char *const variables[] = {
        "{inPlace: {drain: true}}",
        "{inPlace: {job: {image: example.com/upgrader}, drain: false}}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        g_autoptr(story_t) story = story_new(0, 1, variables[i]);
        struct world *world = story->world;
        world->in_place_hooks = true;
        world_patch(
            world, deployment(world),
            "{spec: {rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}}}");
        story_set_version(story, "v1.34.0");
        assert_true(story_count_events(story, "MachinesWillBeReplaced", EVENT_WARNING, REASON_WILL_BE_REPLACED,
                                       "MachineDeployment md ") > 0);
        assert_true(story_count_events(story, "MachinesWillBeReplaced", EVENT_WARNING, REASON_WILL_BE_REPLACED,
                                       "several minors at once") > 0);
        expect_settled_at(story, "v1.34.0");
        assert_int_equal(story->starts, 0);

        g_autoptr(snapshot_t) snapshot = world_snapshot(world);
        g_autoptr(blocker_t) declined = rollout_declined(snapshot, false, OLD_VERSION, "v1.34.0");
        expect_part(declined ? declined->message : NULL, "several minors at once");
    }
}

static void a_job_that_finds_the_version_installed_is_seen_to_its_end(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, BY_JOB);
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_set_version(story, NEXT_VERSION);
    story_set_node(story, "cp-1", NEXT_VERSION, false);
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    story_play(story);
    story_play(story);
    expect_operations(story, STATE_IN_PROGRESS, REASON_JOB_RUNNING);
    expect_text(story->installs->str, "cp-1:true cp-1:true");

    /* Nor does that version make up for its failure. */
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_play(story);
    expect_operations(story, STATE_FAILED, REASON_JOB_FAILED);
    expect_text(story->installs->str, "cp-1:true cp-1:true");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exit_of_zero_is_no_success),
        cmocka_unit_test(a_job_is_judged_by_its_node),
        cmocka_unit_test(a_job_that_runs_on_is_left_to_clean_up_after_itself),
        cmocka_unit_test(settings_are_checked_before_any_cordon),
        cmocka_unit_test(a_leap_is_declined_without_both_a_job_and_a_drain),
        cmocka_unit_test(a_job_that_finds_the_version_installed_is_seen_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
