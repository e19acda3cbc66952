/* Cancelling, retrying and changing an annotated upgrade that is under way, and what sets its pace. */
#include "story.h"

static void a_cancel_lets_the_machine_under_way_finish(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 1, NULL);
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_annotate(story, world->cluster, K8SD_TO, CHANNEL("1.33"));

    story_annotate(story, world->cluster, K8SD_TO, NULL);
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), CHANNEL("1.33"));
    assert_non_null(annotation(machine(world, "cp-1"), ANNOTATION_SKIP_REMEDIATION));
    assert_non_null(annotation(world->cluster, ANNOTATION_BLOCK_MOVE));
    assert_int_equal(story->starts, 1);
    assert_int_equal(story_count_events(story, "InPlaceUpgradeCancelled", EVENT_NORMAL, REASON_NONE, "cp-1"), 1);
    story_release(story, "cp-1");
    expect_cancelled(story);
    expect_text(story->installs->str, "cp-1");

    story_annotate(story, world->cluster, K8SD_TO, CHANNEL("1.33"));
    expect_released(story, world->cluster, CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-1 cp-2 md-1");
}

static void expect_failed_at(struct story *story, const char *name)
{
    const struct world *world = story->world;
    expect_operations(story, STATE_FAILED, REASON_SNAP_FAILED);
    expect_status(world->cluster, "failed", name);
    expect_text(annotation(world->cluster, K8SD_TO), NULL);
    expect_text(annotation(machine(world, name), K8SD_TO), NULL);
    assert_true(story_count_events(story, "InPlaceUpgradeFailed", EVENT_WARNING, REASON_SNAP_FAILED, name) > 0);
    g_ptr_array_set_size(story->events, 0);
    expect_standstill(story);
}

static void a_failed_request_resumes_on_each_new_retry(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 2, NULL);
    struct world *world = story->world;
    story_script(story, "md-1", SCRIPT_FAILS);
    world_annotate(world, world->cluster, CAPSTAN_RETRY, "left over from last time");

    story_annotate(story, world->cluster, K8SD_TO, CHANNEL("1.33"));
    expect_failed_at(story, "md-1");
    expect_status(deployment(world), "failed", "md-1");
    expect_text(story->installs->str, "cp-1 md-1");

    story_annotate(story, world->cluster, CAPSTAN_RETRY, "1");
    expect_failed_at(story, "md-1");
    expect_text(story->installs->str, "cp-1 md-1 md-1");

    story_script(story, "md-1", SCRIPT_WORKS);
    story_annotate(story, world->cluster, CAPSTAN_RETRY, "2");
    expect_released(story, world->cluster, CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-1 md-1 md-1 md-1 md-2");
}

/* Canonical's key is gone once it has failed, so there the status is what the user removes. */
static void a_failed_request_is_cancelled(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *asks;
        const char *cancels;
    } keys[] = { { K8SD_TO, K8SD_STATUS }, { CAPSTAN_TO, CAPSTAN_TO }, { K8SD_TO, K8SD_STATUS } };
    g_autoptr(story_t) story = story_new(2, 0, NULL);
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_FAILS);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        story_annotate(story, world->cluster, keys[i].asks, CHANNEL("1.33"));
        expect_failed_at(story, "cp-1");
        assert_non_null(annotation(machine(world, "cp-1"), ANNOTATION_SKIP_REMEDIATION));

        story_annotate(story, world->cluster, keys[i].cancels, NULL);
        expect_cancelled(story);
    }
}

static void cancelling_uncordons_a_failed_machine(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, NULL);
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_FAILS);
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
    story_annotate(story, world->cluster, CAPSTAN_TO, CHANNEL("1.33"));
    expect_failed_at(story, "cp-1");
    assert_true(story_is_cordoned(story, "cp-1"));

    story_annotate(story, world->cluster, CAPSTAN_TO, NULL);
    expect_cancelled(story);
    assert_false(story_is_cordoned(story, "cp-1"));
}

/* Editing a live request would have the provider record the old refresh's success under the new option. */
static void a_changed_target_never_edits_a_live_request(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, NULL);
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_annotate(story, world->cluster, K8SD_TO, "revision=7");

    story_annotate(story, world->cluster, K8SD_TO, CHANNEL("1.33"));
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), "revision=7");
    assert_int_equal(story->starts, 1);
    story_release(story, "cp-1");
    expect_released(story, world->cluster, CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-1 cp-1 cp-2");
    expect_text(story_kubelet(story, "cp-1"), NEXT_VERSION);
    expect_text(story_kubelet(story, "cp-2"), NEXT_VERSION);
}

static void max_unavailable_applies_to_workers_only(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 3, NULL);
    struct world *world = story->world;
    story_script(story, "md-1", SCRIPT_HOLDS);
    story_script(story, "md-2", SCRIPT_HOLDS);
    story_script(story, "md-3", SCRIPT_HOLDS);
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "maxUnavailable: 2");
    story_annotate(story, world->cluster, K8SD_TO, CHANNEL("1.33"));
    expect_standstill(story);
    expect_text(story->installs->str, "cp-1 cp-2 md-1 md-2");

    story_release(story, "md-2");
    expect_text(story->installs->str, "cp-1 cp-2 md-1 md-2 md-3");
    story_script(story, "md-1", SCRIPT_WORKS);
    story_release(story, "md-3");
    expect_released(story, world->cluster, CHANNEL("1.33"));
}

static void an_unhealthy_peer_holds_the_control_plane(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(3, 0, NULL);
    struct object *cluster = story->world->cluster;
    story_set_node(story, "cp-3", OLD_VERSION, false);
    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.33"));
    expect_status(cluster, "in-progress", "cp-3");
    expect_operations(story, STATE_HELD, REASON_NODE_NOT_READY);
    assert_int_equal(story->starts, 0);

    story_set_node(story, "cp-3", OLD_VERSION, true);
    expect_released(story, cluster, CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-1 cp-2 cp-3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cancel_lets_the_machine_under_way_finish),
        cmocka_unit_test(a_failed_request_resumes_on_each_new_retry),
        cmocka_unit_test(a_failed_request_is_cancelled),
        cmocka_unit_test(cancelling_uncordons_a_failed_machine),
        cmocka_unit_test(a_changed_target_never_edits_a_live_request),
        cmocka_unit_test(max_unavailable_applies_to_workers_only),
        cmocka_unit_test(an_unhealthy_peer_holds_the_control_plane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
