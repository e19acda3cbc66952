/* Upgrades that a new topology version asks for, and the gate that holds their workers. */
#include "capstan/base/json.h"

#include "story.h"

#define IN_PLACE "{inPlace: {}}"

static void a_patch_on_the_same_channel_refreshes_again(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, IN_PLACE);
    story_set_version(story, "v1.32.2");
    expect_settled_at(story, "v1.32.2");
    story_set_version(story, "v1.32.3");
    expect_settled_at(story, "v1.32.3");
    expect_text(story->installs->str, "cp-1 cp-2 cp-1 cp-2");
}

static void a_kubelet_that_ends_ahead_is_reported(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, IN_PLACE);
    story->snap_brings = "v1.33.3";
    story_set_version(story, NEXT_VERSION);
    assert_int_equal(
        story_count_events(story, NULL, EVENT_WARNING, REASON_KUBELET_AHEAD, "cp-1 runs kubelet v1.33.3, ahead"), 1);
    expect_text(json_peek_text(story->world->control_plane->json, "status.version"), NEXT_VERSION);
    expect_no_marks(story);
    expect_text(story->installs->str, "cp-1");
}

static void the_timeout_ends_the_wait_for_a_silent_node(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, "{inPlace: {machineTimeout: 3s}}");
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_SILENT);
    story_set_version(story, NEXT_VERSION);
    expect_operations(story, STATE_FAILED, REASON_TIMED_OUT);
    expect_status(world->cluster, "failed", "cp-1");
    expect_status(world->cluster, "failed", "3s");
    expect_text(annotation(machine(world, "cp-1"), K8SD_TO), NULL);
    story_script(story, "cp-1", SCRIPT_WORKS);
    expect_standstill(story);

    story_set_variable(story, IN_PLACE);
    story_annotate(story, world->cluster, CAPSTAN_RETRY, "1");
    expect_settled_at(story, NEXT_VERSION);
    expect_text(annotation(world->cluster, K8SD_STATUS), "done");
    expect_text(story->installs->str, "cp-1 cp-2");
}

static void a_new_version_waits_for_an_annotated_upgrade(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, IN_PLACE);
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_annotate(story, story->world->cluster, K8SD_TO, "revision=7");

    story_set_version(story, NEXT_VERSION);
    expect_hold(story, REASON_OTHER_UPGRADE, "revision=7");
    story_release(story, "cp-1");
    expect_settled_at(story, NEXT_VERSION);
    expect_text(story->installs->str, "cp-1 cp-1");
}

static void a_machine_that_joins_at_the_old_version_is_upgraded(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, IN_PLACE);
    struct world *world = story->world;
    story_script(story, "cp-2", SCRIPT_HOLDS);
    story_set_version(story, NEXT_VERSION);

    world_remove(world, machine(world, "cp-1"));
    story_play(story);
    world_add_machine(world, "cp-3", OLD_VERSION);
    story_play(story);
    story_release(story, "cp-2");
    expect_settled_at(story, NEXT_VERSION);
    expect_text(story->installs->str, "cp-1 cp-2 cp-3");
}

static const char *workers_version(const struct story *story)
{
    return json_peek_text(deployment(story->world)->json, "spec.template.spec.version");
}

/* Only the gate protects its workers: the control plane reports the version, and so does every Machine's spec, but the
 * kubelet of cp-2 is still old. */
static struct story *at_the_gate(void)
{
    struct story *story = story_new(2, 1, "{}");
    struct world *world = story->world;
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, "by hand");
    story_set_version(story, NEXT_VERSION);
    world_patch(world, machine(world, "cp-1"), "{spec: {version: " NEXT_VERSION "}}");
    world_patch(world, machine(world, "cp-2"), "{spec: {version: " NEXT_VERSION "}}");
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    story_annotate(story, world->control_plane, ANNOTATION_PAUSED, NULL);
    expect_hold(story, REASON_KUBELET_BEHIND, "cp-2 runs kubelet " OLD_VERSION);
    return story;
}

static void the_gate_waits_for_every_kubelet_to_be_new_and_ready(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = at_the_gate();
    story_set_node(story, "cp-2", NEXT_VERSION "-vendor.1", false);
    expect_hold(story, REASON_NODE_NOT_READY, "cp-2 is not ready");
    expect_text(workers_version(story), OLD_VERSION);

    story_set_node(story, "cp-2", NEXT_VERSION "-vendor.1", true);
    expect_text(workers_version(story), NEXT_VERSION);
}

static void the_gate_opens_on_its_own_skip_alone(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = at_the_gate();
    story_annotate(story, story->world->cluster, CAPSTAN_SKIP, NEXT_VERSION ":addons,in-place");
    assert_int_equal(story_count_events(story, "ChecksSkipped", EVENT_WARNING, REASON_CHECKS_SKIPPED,
                                        CAPSTAN_SKIP "=" NEXT_VERSION ":addons,in-place"),
                     1);
    expect_hold(story, REASON_KUBELET_BEHIND, "cp-2");

    story->workers_may_go_early = true;
    story_annotate(story, story->world->cluster, CAPSTAN_SKIP, NEXT_VERSION ":gate");
    expect_text(workers_version(story), NEXT_VERSION);
    assert_true(story->workers_went_early);
}

static void the_gate_judges_a_hosted_control_plane_by_its_status(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(0, 1, "{}");
    struct world *world = story->world;
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, "by hand");
    story_set_version(story, NEXT_VERSION);
    expect_text(json_peek_text(world->control_plane->json, "spec.version"), NEXT_VERSION);
    expect_hold(story, REASON_CONTROL_PLANE_BEHIND, OLD_VERSION);

    story_annotate(story, world->control_plane, ANNOTATION_PAUSED, NULL);
    expect_settled_at(story, NEXT_VERSION);
}

static void a_failed_addon_holds_the_upgrade_and_one_that_deploys_does_not(void **state G_GNUC_UNUSED)
{
    for (int failed = 0; failed < 2; failed++) {
        g_autoptr(world_t) world = world_new(1, 1, "{}");
        world_patch(world, world->cluster,
                    "{spec: {topology: {version: " NEXT_VERSION
                    ", variables: [{name: clusterConfig, value: {addons: {charts: {cni: {}}}}}]}}}");
        g_autoptr(snapshot_t) snapshot = world_snapshot(world);
        g_autoptr(upgrade_status_t) unjudged = engine_decide(snapshot, world->now_ms);
        assert_true(unjudged->changes->wants_addons);

        snapshot->addons_judged = true;
        snapshot->addons_waiting = blocker_new(failed ? REASON_ADDON_FAILED : REASON_ADDON_DEPLOYING, "addon cni");
        g_autoptr(upgrade_status_t) status = engine_decide(snapshot, world->now_ms);
        assert_int_equal(status->versions.state, failed ? STATE_HELD : STATE_IN_PROGRESS);
        assert_int_equal(status->versions.blocker->reason == REASON_ADDON_FAILED, failed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_patch_on_the_same_channel_refreshes_again),
        cmocka_unit_test(a_kubelet_that_ends_ahead_is_reported),
        cmocka_unit_test(the_timeout_ends_the_wait_for_a_silent_node),
        cmocka_unit_test(a_new_version_waits_for_an_annotated_upgrade),
        cmocka_unit_test(a_machine_that_joins_at_the_old_version_is_upgraded),
        cmocka_unit_test(the_gate_waits_for_every_kubelet_to_be_new_and_ready),
        cmocka_unit_test(the_gate_opens_on_its_own_skip_alone),
        cmocka_unit_test(the_gate_judges_a_hosted_control_plane_by_its_status),
        cmocka_unit_test(a_failed_addon_holds_the_upgrade_and_one_that_deploys_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
