/* Upgrades that an annotation asks for: which Machines they take, and what they refuse. */
#include "../../src/cli/status_print.h"
#include "capstan/engine/holds.h"

#include "story.h"

#define LOCAL_FILE "localPath=/var/snaps/k8s.snap"

/* A part of what `capstan status` prints, with the columns one space apart. */
static void expect_shown(struct story *story, const char *part)
{
    struct snapshot *snapshot = world_snapshot(story->world);
    g_autoptr(cluster_status_t) status =
        cluster_status_new_take(snapshot, engine_decide(snapshot, story->world->now_ms), addons_status_new());
    g_auto(screen_t) screen = { .text = g_string_new(NULL) };
    status_show(&screen, status);
    while (g_string_replace(screen.text, "  ", " ", 0) > 0)
        continue;
    expect_part(screen.text->str, part);
}

static void a_wrong_request_touches_no_machine(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *option;
        const char *settings;
        enum reason reason;
        const char *says[4];
    } rows[] = {
        { "1.33", NULL, REASON_INVALID_REQUEST, { "channel=", "revision=", "localPath=" } },
        { "track=1.33", NULL, REASON_INVALID_REQUEST, { "channel=", "revision=", "localPath=" } },
        { "channel=", NULL, REASON_INVALID_REQUEST, { "channel=", "revision=", "localPath=" } },
        { "channel=a=b", NULL, REASON_INVALID_REQUEST, { "channel=", "revision=", "localPath=" } },
        { "", NULL, REASON_INVALID_REQUEST, { "channel=", "revision=", "localPath=" } },
        { CHANNEL("1.34"), NULL, REASON_VERSION_SKEW, { "1.34", "1.32" } },
        { CHANNEL("1.31"), NULL, REASON_VERSION_SKEW, { "1.31", "1.32" } },
        { CHANNEL("1.33"), "machineTimeout: soon", REASON_INVALID_SETTINGS, { "machineTimeout" } },
        { CHANNEL("1.33"), "maxUnavailable: 0", REASON_INVALID_SETTINGS, { "maxUnavailable" } },
        { CHANNEL("1.33"), "drian: true", REASON_INVALID_SETTINGS, { "drian" } },
    };
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    struct object *cluster = story->world->cluster;
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        world_annotate(story->world, cluster, K8SD_STATUS, NULL);
        world_annotate(story->world, cluster, CAPSTAN_MESSAGE, NULL);
        world_annotate(story->world, cluster, CAPSTAN_SETTINGS, rows[i].settings);
        story_annotate(story, cluster, K8SD_TO, rows[i].option);
        expect_operations(story, STATE_FAILED, rows[i].reason);
        for (const char *const *part = rows[i].says; *part; part++)
            expect_status(cluster, "failed", *part);
        expect_no_marks(story);
    }
    assert_int_equal(story->starts, 0);
}

static void only_machines_that_are_there_are_skipped(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(3, 0, NULL);
    struct world *world = story->world;
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    world_annotate(world, machine(world, "cp-1"), K8SD_RELEASE, CHANNEL("1.33"));
    world_annotate(world, machine(world, "cp-2"), K8SD_RELEASE, CHANNEL("1.33")); /* its kubelet is short of that */

    story_annotate(story, world->cluster, K8SD_TO, CHANNEL("1.33"));
    expect_released(story, world->cluster, CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-2 cp-3");

    /* Nothing is left to do for the same channel, but the same file may hold a new build. */
    static const char *const options[] = { CHANNEL("1.33"), LOCAL_FILE, LOCAL_FILE };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        story_annotate(story, world->cluster, K8SD_TO, options[i]);
        expect_released(story, world->cluster, options[i]);
    }
    expect_text(story->installs->str, "cp-2 cp-3 cp-1 cp-2 cp-3 cp-1 cp-2 cp-3");
}

static void annotated_groups_let_the_user_phase_the_work(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 2, NULL);
    struct world *world = story->world;
    struct object *second =
        world_add(world, &world_deployments, "second", "{spec: {template: {spec: {version: " OLD_VERSION "}}}}");
    world_patch(world, machine(world, "md-2"), "{metadata: {labels: {" LABEL_DEPLOYMENT_NAME ": second}}}");

    story_annotate(story, second, K8SD_TO, CHANNEL("1.33"));
    expect_status(second, "in-progress", "cp-1");
    assert_int_equal(story->starts, 0);

    story_script(story, "cp-1", SCRIPT_FAILS);
    story_annotate(story, world->control_plane, K8SD_TO, CHANNEL("1.33"));
    expect_status(world->control_plane, "failed", "cp-1");
    const int starts = story->starts;
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    assert_int_equal(story->starts, starts); /* the version would do now, but the control plane stands as failed */

    story_script(story, "cp-1", SCRIPT_WORKS);
    story_annotate(story, world->cluster, CAPSTAN_RETRY, "1");
    expect_released(story, second, CHANNEL("1.33"));
    expect_text(story_kubelet(story, "md-1"), OLD_VERSION);

    story_annotate(story, deployment(world), CAPSTAN_TO, CHANNEL("1.33"));
    expect_released(story, deployment(world), CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-1 cp-1 md-2 md-1");
}

/* A local file is the one option that a finished Machine is not skipped for. Each pass starts from the objects alone,
 * as the first after a restart does. */
static void a_request_from_git_runs_once_for_each_value(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    struct object *cluster = story->world->cluster;
    story_annotate(story, cluster, CAPSTAN_TO, LOCAL_FILE);
    expect_released(story, cluster, LOCAL_FILE);
    expect_text(annotation(cluster, CAPSTAN_TO), LOCAL_FILE);
    expect_standstill(story);

    story_annotate(story, cluster, CAPSTAN_TO, CHANNEL("1.33"));
    expect_released(story, cluster, CHANNEL("1.33"));
    expect_text(story->installs->str, "cp-1 cp-1");
}

static void a_machine_is_judged_by_its_node_and_not_its_spec(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    struct object *cluster = story->world->cluster;
    static const char *const options[] = { CHANNEL("1.33"), CHANNEL("1.34") };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        story_annotate(story, cluster, K8SD_TO, options[i]);
        expect_released(story, cluster, options[i]);
    }
    expect_text(story_kubelet(story, "cp-1"), "v1.34.0");
    expect_text(story_kubelet(story, "md-1"), "v1.34.0");
    expect_shown(story, "md-1 v1.34.0 ready spec.version is " OLD_VERSION);

    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.33"));
    expect_status(cluster, "failed", "1.34");
    expect_operations(story, STATE_FAILED, REASON_VERSION_SKEW);
    assert_int_equal(story->install_count, 4);
}

static void a_request_may_not_take_a_topologys_workers_to_another_minor(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "~");
    struct object *cluster = story->world->cluster;
    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.33"));
    expect_operations(story, STATE_FAILED, REASON_LEAVES_TOPOLOGY);
    expect_status(cluster, "failed", "topology.version");
    expect_status(cluster, "failed", CAPSTAN_SKIP);
    assert_int_equal(story->starts, 0);

    g_ptr_array_set_size(story->events, 0);
    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.32"));
    expect_released(story, cluster, CHANNEL("1.32"));
    assert_true(story_count_events(story, NULL, EVENT_WARNING, REASON_NONE, "topology") > 0);
    assert_int_equal(story_count_events(story, "InPlaceUpgradeFailed", EVENT_WARNING, REASON_NONE, ""), 0);

    world_annotate(story->world, cluster, CAPSTAN_SKIP, OLD_VERSION ":topology");
    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.33"));
    expect_released(story, cluster, CHANNEL("1.33"));
    expect_text(story_kubelet(story, "cp-1"), NEXT_VERSION);
    expect_text(story_kubelet(story, "md-1"), NEXT_VERSION);
}

static void a_worker_a_patch_ahead_holds_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "{inPlace: {}}");
    story_set_node(story, "md-1", "v1.32.2", true);
    assert_int_equal(story->starts, 0);
    expect_shown(story, "md-1 v1.32.2 ready ahead of the topology");

    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    assert_null(hold_for_workers(snapshot, OLD_VERSION));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_request_touches_no_machine),
        cmocka_unit_test(only_machines_that_are_there_are_skipped),
        cmocka_unit_test(annotated_groups_let_the_user_phase_the_work),
        cmocka_unit_test(a_request_from_git_runs_once_for_each_value),
        cmocka_unit_test(a_machine_is_judged_by_its_node_and_not_its_spec),
        cmocka_unit_test(a_request_may_not_take_a_topologys_workers_to_another_minor),
        cmocka_unit_test(a_worker_a_patch_ahead_holds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
