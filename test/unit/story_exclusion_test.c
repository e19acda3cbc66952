/* An upgrade and a maintenance never work on one Cluster at once: whichever began first goes on. */
#include "story.h"

#define SNAP "upgrade: {inPlace: {catchUp: true}}"
#define KUBEADM "upgrade: {inPlace: {kubeadm: {binariesURL: 'https://mirror.invalid'}}}"
#define MAINTAIN(groups) "maintenance: {id: a, job: {image: example.com/patch}, groups: [" groups "]}"

static void ask_by_annotation(struct story *story)
{
    story_annotate(story, story->world->cluster, CAPSTAN_TO, CHANNEL("1.33"));
}

static void ask_on_the_group(struct story *story)
{
    story_annotate(story, deployment(story->world), CAPSTAN_TO, "revision=7");
}

static void ask_by_topology(struct story *story)
{
    story_set_version(story, NEXT_VERSION);
}

/* The control plane has been upgraded some other way. */
static void ask_by_rollout(struct story *story)
{
    struct world *world = story->world;
    world_patch(world, world->control_plane, "{spec: {version: " NEXT_VERSION "}}");
    world_patch(world, machine(world, "cp-1"), "{spec: {version: " NEXT_VERSION "}}");
    world_set_node(world, "cp-1", NEXT_VERSION, true);
    world_copy_status(world, "cp-1");
    story_update_machine(story, "md-1", NEXT_VERSION);
}

static void ask_by_joining(struct story *story)
{
    story_join(story, "md-2", OLD_VERSION, "v1.32.0");
}

/* The maintenance is for a group that the upgrade is not on, so no claim on a Machine keeps them apart. */
static const struct {
    void (*ask)(struct story *story);
    const char *topology;
    const char *upgrade;
    const char *first; /* the Machine that the upgrade begins with */
    const char *installs;
    const char *maintenance;
    const char *maintained;
} triggers[] = {
    { ask_by_annotation, NULL, SNAP, "cp-1", "cp-1 md-1", MAINTAIN("md"), "md-1" },
    { ask_on_the_group, NULL, SNAP, "md-1", "md-1", MAINTAIN("control-plane"), "cp-1" },
    { ask_by_topology, "~", KUBEADM, "cp-1", "cp-1:true", MAINTAIN("md"), "md-1" },
    { ask_by_rollout, NULL, KUBEADM, "md-1", "md-1:false", MAINTAIN("control-plane"), "cp-1" },
    { ask_by_joining, "~", KUBEADM, "md-2", "md-2:false", MAINTAIN("control-plane"), "cp-1" },
};

/* The Machine's work lasts, or fails. */
static const enum script delays[] = { SCRIPT_HOLDS, SCRIPT_FAILS };

static int count_waits(const struct story *story, enum reason reason)
{
    return story_count_events(story, NULL, EVENT_NORMAL, reason, "") +
           story_count_events(story, NULL, EVENT_WARNING, reason, "");
}

static void let_go(struct story *story, const char *name, enum script delay)
{
    story_script(story, name, SCRIPT_WORKS);
    if (delay == SCRIPT_FAILS)
        world_annotate(story->world, story->world->cluster, CAPSTAN_RETRY, "1");
    story_play(story);
}

static void a_maintenance_waits_for_each_kind_of_upgrade(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(triggers) * G_N_ELEMENTS(delays); i++) {
        const size_t row = i / G_N_ELEMENTS(delays);
        const enum script delay = delays[i % G_N_ELEMENTS(delays)];
        g_autoptr(story_t) story = story_new(1, 1, triggers[row].topology);
        story_configure(story, "{%s}", triggers[row].upgrade);
        story_script(story, triggers[row].first, delay);
        triggers[row].ask(story);
        story_configure(story, "{%s, %s}", triggers[row].upgrade, triggers[row].maintenance);
        assert_int_equal(story->install_count, 1);
        assert_true(count_waits(story, REASON_OTHER_UPGRADE) > 0);

        if (delay == SCRIPT_FAILS)
            story_forget_installs(story);
        let_go(story, triggers[row].first, delay);
        g_autofree char *work = g_strdup_printf("%s %s:a", triggers[row].installs, triggers[row].maintained);
        expect_up_to_date(story, work);
    }
}

static void each_kind_of_upgrade_waits_for_a_maintenance(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(triggers) * G_N_ELEMENTS(delays); i++) {
        const size_t row = i / G_N_ELEMENTS(delays);
        const enum script delay = delays[i % G_N_ELEMENTS(delays)];
        g_autoptr(story_t) story = story_new(1, 1, triggers[row].topology);
        story_script(story, triggers[row].maintained, delay);
        story_configure(story, "{%s, %s}", triggers[row].upgrade, triggers[row].maintenance);
        triggers[row].ask(story);
        assert_int_equal(story->install_count, 1);
        if (triggers[row].ask == ask_by_topology)
            expect_hold(story, REASON_MAINTENANCE_UNDER_WAY, "maintenance a");
        else
            assert_true(count_waits(story, REASON_MAINTENANCE_UNDER_WAY) > 0);

        if (delay == SCRIPT_FAILS)
            story_forget_installs(story);
        let_go(story, triggers[row].maintained, delay);
        g_autofree char *work = g_strdup_printf("%s:a %s", triggers[row].maintained, triggers[row].installs);
        expect_up_to_date(story, work);
    }
}

/* One commit may hold both. Either may go first, but neither waits for ever, and they do not interleave. */
static void both_at_once_go_one_after_the_other(void **state G_GNUC_UNUSED)
{
    for (int topology = 0; topology < 2; topology++) {
        g_autoptr(story_t) story = story_new(2, 0, topology ? "~" : NULL);
        struct world *world = story->world;
        if (topology)
            world_patch(world, world->cluster, "{spec: {topology: {version: " NEXT_VERSION "}}}");
        else
            world_annotate(world, world->cluster, CAPSTAN_TO, CHANNEL("1.33"));
        story_configure(story, "{" SNAP ", " MAINTAIN("control-plane") "}");
        expect_up_to_date(story, g_str_has_prefix(story->installs->str, "cp-1:a") ? "cp-1:a cp-2:a cp-1 cp-2"
                                                                                  : "cp-1 cp-2 cp-1:a cp-2:a");
    }
}

/* A cancelled maintenance's node is still away. */
static void an_upgrade_waits_for_the_last_machine_of_a_cancelled_maintenance(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "~");
    story_script(story, "md-1", SCRIPT_HOLDS);
    story_configure(story, "{" KUBEADM ", " MAINTAIN("md") "}");
    story_configure(story, "{" KUBEADM "}");
    ask_by_topology(story);
    expect_text(story->installs->str, "md-1:a");
    story_release(story, "md-1");
    expect_up_to_date(story, "md-1:a cp-1:true");
}

/* Cluster API is replacing the workers, with no operation of Capstan's open. */
static void a_maintenance_waits_for_a_rollout_that_replaces_machines(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "{}");
    struct world *world = story->world;
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, "by hand");
    ask_by_topology(story);
    story_configure(story, "{upgrade: {}, " MAINTAIN("control-plane, md") "}");
    assert_int_equal(story->starts, 0);

    world_patch(world, machine(world, "cp-1"), "{spec: {version: " NEXT_VERSION "}}");
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, NULL);
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    expect_up_to_date(story, "cp-1:a md-1:a");
}

/* Each would like the control plane to be whole before it goes on. */
static void a_control_plane_machine_that_joins_behind_in_mid_maintenance_gets_both(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "~");
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_configure(story, "{" KUBEADM ", " MAINTAIN("control-plane, md") "}");
    story_join(story, "cp-2", OLD_VERSION, "v1.31.0");
    story_release(story, "cp-1");
    expect_up_to_date(story, "cp-1:a cp-2:a md-1:a cp-2:false");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_maintenance_waits_for_each_kind_of_upgrade),
        cmocka_unit_test(each_kind_of_upgrade_waits_for_a_maintenance),
        cmocka_unit_test(both_at_once_go_one_after_the_other),
        cmocka_unit_test(an_upgrade_waits_for_the_last_machine_of_a_cancelled_maintenance),
        cmocka_unit_test(a_maintenance_waits_for_a_rollout_that_replaces_machines),
        cmocka_unit_test(a_control_plane_machine_that_joins_behind_in_mid_maintenance_gets_both),
    };
    return story_run_tests_twice(tests);
}
