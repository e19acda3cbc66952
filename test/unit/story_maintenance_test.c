/* Maintenance: a Job, a reboot or both, once on each Machine for each id. */
#include "capstan/base/json.h"

#include "story.h"

#define JOB "job: {image: example.com/patch}"
#define MAINTAIN(fields) "{maintenance: {id: a, " fields "}}"

static int count_events(const struct story *story, const char *name, enum event_type type)
{
    return story_count_events(story, name, type, REASON_NONE, "");
}

static void each_form_runs_once_on_each_machine(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *fields;
        const char *work;
        int cordons;
    } rows[] = {
        { JOB, "cp-1:a cp-2:a md-1:a", 3 },
        { JOB ", drain: false", "cp-1:a cp-2:a md-1:a", 0 },
        { "reboot: Always", "cp-1:reboot cp-2:reboot md-1:reboot", 3 },
        { JOB ", reboot: Always", "cp-1:a cp-1:reboot cp-2:a cp-2:reboot md-1:a md-1:reboot", 3 },
        { JOB ", reboot: IfRequired", "cp-1:a cp-2:a cp-2:reboot md-1:a", 3 },
        { "reboot: IfRequired", "cp-2:reboot", 3 },
    };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = story_new(2, 1, i % 2 ? "~" : NULL);
        story_require_reboot(story, "cp-2");
        story_configure(story, MAINTAIN("%s"), rows[i / 2].fields);
        expect_up_to_date(story, rows[i / 2].work);
        assert_int_equal(story->cordons, rows[i / 2].cordons);
        expect_text(annotation(machine(story->world, "md-1"), CAPSTAN_MAINTAINED), "a");
        expect_status(story->world->cluster, NULL, NULL);
        assert_true(count_events(story, "MaintenanceDone", EVENT_NORMAL) > 0);
        assert_int_equal(count_events(story, NULL, EVENT_WARNING), 0);
    }
}

static void groups_choose_the_machines_and_the_control_plane_goes_first(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *groups;
        const char *work;
    } rows[] = {
        { "control-plane", "cp-1:a" },
        { "md", "md-1:a" },
        { "storage", "md-2:a" },
        { "c-storage-x7, storage", "md-2:a" },
        { "md, storage, control-plane", "cp-1:a md-1:a md-2:a" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = story_new(1, 2, "~");
        struct world *world = story->world;
        world_add(world, &world_deployments, "c-storage-x7",
                  "{metadata: {labels: {" LABEL_TOPOLOGY_DEPLOYMENT
                  ": storage}}, spec: {template: {spec: {version: " OLD_VERSION "}}}}");
        world_patch(world, machine(world, "md-2"), "{metadata: {labels: {" LABEL_DEPLOYMENT_NAME ": c-storage-x7}}}");
        story_configure(story, MAINTAIN(JOB ", groups: [%s]"), rows[i].groups);
        expect_up_to_date(story, rows[i].work);
    }
}

static void a_group_that_is_added_later_gets_the_same_id(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    story_configure(story, MAINTAIN(JOB ", groups: [md]"));
    story_configure(story, MAINTAIN(JOB));
    expect_up_to_date(story, "md-1:a cp-1:a");
}

static void max_unavailable_applies_to_workers_only(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 3, NULL);
    story_script_reboot(story, "md-1", BOOT_HANGS);
    story_script_reboot(story, "md-2", BOOT_HANGS);
    story_configure(story, MAINTAIN("reboot: Always, maxUnavailable: 2"));
    expect_text(story->installs->str, "cp-1:reboot cp-2:reboot md-1:reboot md-2:reboot");

    story_script_reboot(story, "md-2", BOOT_RETURNS);
    story_play(story);
    story_script_reboot(story, "md-1", BOOT_RETURNS);
    story_play(story);
    expect_up_to_date(story, "cp-1:reboot cp-2:reboot md-1:reboot md-2:reboot md-3:reboot");
}

static void an_unhealthy_control_plane_holds_every_group(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = { { "control-plane", "cp-1:a cp-2:a cp-3:a" }, { "md", "md-1:a" } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = story_new(3, 1, NULL);
        story_set_node(story, "cp-3", OLD_VERSION, false);
        story_configure(story, MAINTAIN(JOB ", groups: [%s]"), rows[i][0]);
        expect_nodes(story, STATE_HELD, REASON_NODE_NOT_READY, "cp-3");
        assert_int_equal(story->starts, 0);
        story_set_node(story, "cp-3", OLD_VERSION, true);
        expect_up_to_date(story, rows[i][1]);
    }
}

static void a_reboot_that_nobody_saw_counts_by_its_boot_id(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    story_script_reboot(story, "cp-1", BOOT_UNSEEN);
    story_configure(story, MAINTAIN("reboot: Always"));
    expect_up_to_date(story, "cp-1:reboot");
}

static void a_node_that_does_not_come_back_stops_the_rest(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(3, 1, NULL);
    story_script_reboot(story, "cp-1", BOOT_HANGS);
    story_configure(story, MAINTAIN(JOB ", reboot: Always, machineTimeout: 2m, groups: [control-plane]"));
    expect_nodes(story, STATE_IN_PROGRESS, REASON_REBOOTING, "cp-1");
    story_play(story);
    expect_nodes(story, STATE_FAILED, REASON_TIMED_OUT, "cp-1");
    assert_true(story_count_events(story, "MaintenanceFailed", EVENT_WARNING, REASON_TIMED_OUT, "cp-1") > 0);
    assert_true(story_is_cordoned(story, "cp-1"));

    /* Its return changes nothing until the retry, which repeats neither the Job nor the reboot. */
    story_script_reboot(story, "cp-1", BOOT_RETURNS);
    expect_standstill(story);
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:a cp-1:reboot cp-2:a cp-2:reboot cp-3:a cp-3:reboot");
}

static void a_ready_node_with_its_old_boot_id_has_not_rebooted(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *reboot;
        enum boot boot;
        enum reason reason;
        const char *says;
    } rows[] = {
        { "Always", BOOT_IGNORED, REASON_TIMED_OUT, "boot" },
        { "IfRequired", BOOT_IGNORED, REASON_TIMED_OUT, "boot" },
        { "Always", BOOT_REFUSED, REASON_JOB_FAILED, "no systemd here" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = story_new(1, 1, NULL);
        story_require_reboot(story, "cp-1");
        story_require_reboot(story, "md-1");
        story_script_reboot(story, "cp-1", rows[i].boot);
        story_configure(story, MAINTAIN(JOB ", reboot: %s, machineTimeout: 40s"), rows[i].reboot);
        expect_nodes(story, STATE_FAILED, rows[i].reason, rows[i].says);
        expect_text(annotation(machine(story->world, "cp-1"), CAPSTAN_MAINTAINED), NULL);

        story_script_reboot(story, "cp-1", BOOT_RETURNS);
        story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
        expect_up_to_date(story, "cp-1:a cp-1:reboot md-1:a md-1:reboot");
    }
}

/* The patch may need another, so only a boot after the Job's end counts. */
static void a_boot_during_the_job_is_not_the_reboot(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    struct world *world = story->world;
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_configure(story, MAINTAIN(JOB ", reboot: Always"));
    world_patch(world, world_find(world, &node_resource, "cp-1"), "{status: {nodeInfo: {bootID: by-hand}}}");
    story_set_node(story, "cp-1", OLD_VERSION, true);
    expect_nodes(story, STATE_FAILED, REASON_JOB_FAILED, "cp-1");

    story_script(story, "cp-1", SCRIPT_WORKS);
    story_annotate(story, world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:a cp-1:a cp-1:reboot");
}

static void a_failed_job_is_not_followed_by_a_reboot(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    struct world *world = story->world;
    world_annotate(world, world->cluster, CAPSTAN_RETRY, "left over from last time");
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_configure(story, MAINTAIN(JOB ", reboot: Always"));
    expect_nodes(story, STATE_FAILED, REASON_JOB_FAILED, "capstan retry");
    expect_text(story->installs->str, "cp-1:a");

    /* The retry takes the settings as they are then. */
    story_script(story, "cp-1", SCRIPT_WORKS);
    story_configure(story, MAINTAIN(JOB));
    expect_text(story->installs->str, "cp-1:a");
    story_annotate(story, world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:a cp-1:a md-1:a");
}

static void a_job_that_is_added_before_a_retry_is_run(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    story_script_reboot(story, "cp-1", BOOT_REFUSED);
    story_configure(story, MAINTAIN("reboot: Always"));
    story_configure(story, MAINTAIN(JOB));
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:a");
}

static void a_cancel_lets_the_machine_under_way_finish(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 1, NULL);
    story_script_reboot(story, "cp-1", BOOT_HANGS);
    story_configure(story, MAINTAIN(JOB ", reboot: Always"));
    story_configure(story, "{}");
    assert_true(story_is_cordoned(story, "cp-1"));
    assert_int_equal(count_events(story, "MaintenanceCancelled", EVENT_NORMAL), 1);

    story_script_reboot(story, "cp-1", BOOT_RETURNS);
    story_play(story);
    expect_up_to_date(story, "cp-1:a cp-1:reboot");

    story_configure(story, MAINTAIN(JOB));
    expect_up_to_date(story, "cp-1:a cp-1:reboot cp-2:a md-1:a");
}

/* Whether or not the reboot still happens, a Machine without it must not count as maintained. */
static void a_cancel_between_the_job_and_the_reboot_loses_no_reboot(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_configure(story, MAINTAIN(JOB ", reboot: Always"));
    story_configure(story, "{}");
    story_release(story, "cp-1");
    expect_no_marks(story);

    story_configure(story, MAINTAIN(JOB ", reboot: Always"));
    assert_true(g_str_has_suffix(story->installs->str, "cp-1:a cp-1:reboot"));
    expect_no_marks(story);
}

static void a_cancel_frees_a_failed_machine(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, "~");
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_configure(story, MAINTAIN(JOB));
    assert_true(story_is_cordoned(story, "cp-1"));
    story_configure(story, "{}");
    expect_up_to_date(story, "cp-1:a");
    expect_text(annotation(machine(story->world, "cp-1"), CAPSTAN_MAINTAINED), NULL);
}

static void a_new_id_starts_over_and_an_old_one_is_not_repeated(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_configure(story, MAINTAIN(JOB));
    story_configure(story, "{maintenance: {id: b, " JOB "}}");
    expect_text(story->installs->str, "cp-1:a");
    story_release(story, "cp-1");
    expect_up_to_date(story, "cp-1:a cp-1:b md-1:b");

    story_configure(story, MAINTAIN(JOB));
    expect_up_to_date(story, "cp-1:a cp-1:b md-1:b md-1:a");
    story_configure(story, "{maintenance: {id: b, job: {image: example.com/another}}}");
    expect_up_to_date(story, "cp-1:a cp-1:b md-1:b md-1:a");
}

static void a_new_id_needs_no_retry_after_a_failure(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, NULL);
    story_script(story, "cp-2", SCRIPT_FAILS);
    story_configure(story, MAINTAIN(JOB));
    story_script(story, "cp-2", SCRIPT_WORKS);
    story_configure(story, "{maintenance: {id: ab, " JOB "}}");
    expect_up_to_date(story, "cp-1:a cp-2:a cp-2:ab cp-1:ab"); /* the one that is out of service first */
}

static void a_machine_that_joins_later_gets_the_job_too(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "~");
    story_script(story, "md-1", SCRIPT_HOLDS);
    story_configure(story, MAINTAIN(JOB));
    story_join(story, "cp-2", OLD_VERSION, OLD_VERSION);
    story_release(story, "md-1");
    expect_up_to_date(story, "cp-1:a md-1:a cp-2:a");

    story_join(story, "md-2", OLD_VERSION, OLD_VERSION);
    expect_up_to_date(story, "cp-1:a md-1:a cp-2:a md-2:a");
}

static void a_failed_machine_can_be_replaced(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 2, NULL);
    struct world *world = story->world;
    story_script_reboot(story, "md-1", BOOT_HANGS);
    story_configure(story, MAINTAIN("reboot: Always, machineTimeout: 30s"));
    expect_nodes(story, STATE_FAILED, REASON_TIMED_OUT, "md-1");
    world_remove(world, machine(world, "md-1"));
    world_remove(world, world_find(world, &node_resource, "md-1"));
    story_join(story, "md-3", OLD_VERSION, OLD_VERSION);
    story_annotate(story, world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:reboot md-1:reboot md-2:reboot md-3:reboot");
}

static void wrong_settings_touch_no_node(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { MAINTAIN(JOB ", groups: [control-plane, general]"), "general" },
        { MAINTAIN("reboot: Sometimes"), "maintenance.reboot" },
        { MAINTAIN("job: {args: [x]}"), "maintenance.job.image" },
        { MAINTAIN(JOB ", maxUnavailable: 0"), "maintenance.maxUnavailable" },
        { "{maintenance: {id: a}}", "maintenance" },
        { "{maintenance: {" JOB "}}", "maintenance.id" },
        { "{maintenance: {id: 'a,b', " JOB "}}", "maintenance.id" },
        { "{maintenance: {id: '$(HOME)', " JOB "}}", "maintenance.id" },
        { "{maintenance: [", CAPSTAN_CONFIG },
    };
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_ptr_array_set_size(story->events, 0);
        story_configure(story, "%s", rows[i][0]);
        expect_nodes(story, STATE_FAILED, REASON_INVALID_SETTINGS, rows[i][1]);
        assert_true(story_count_events(story, "InvalidSettings", EVENT_WARNING, REASON_INVALID_SETTINGS, rows[i][1]) >
                    0);
    }
    assert_int_equal(story->starts + story->cordons, 0);

    story->world->node_image = "";
    story_configure(story, MAINTAIN(JOB ", reboot: IfRequired"));
    expect_nodes(story, STATE_FAILED, REASON_INVALID_SETTINGS, "--node-image");
    assert_int_equal(story->starts + story->cordons, 0);

    story_configure(story, MAINTAIN(JOB));
    expect_up_to_date(story, "cp-1:a md-1:a");
}

/* A typing mistake is no cancel: the node that is away stays cordoned, and nothing is skipped or run twice. */
static void wrong_settings_midway_only_pause_it(void **state G_GNUC_UNUSED)
{
    static const char *const wrong[] = { MAINTAIN("reboot: Allways"), MAINTAIN("reboot: Always, groups: [gone]"),
                                         "{maintenance: [" };
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_autoptr(story_t) story = story_new(2, 0, NULL);
        story_script(story, "cp-1", SCRIPT_HOLDS);
        story_configure(story, MAINTAIN(JOB ", reboot: Always"));
        story_configure(story, "%s", wrong[i]);
        assert_true(story_is_cordoned(story, "cp-1"));
        story_release(story, "cp-1");
        assert_int_equal(story->starts, 1);
        assert_int_equal(count_events(story, "MaintenanceCancelled", EVENT_NORMAL), 0);

        story_configure(story, MAINTAIN(JOB ", reboot: Always"));
        expect_up_to_date(story, "cp-1:a cp-1:reboot cp-2:a cp-2:reboot");
    }
}

static void a_paused_cluster_is_not_rebooted(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    struct object *cluster = story->world->cluster;
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_configure(story, MAINTAIN(JOB ", reboot: Always"));
    assert_non_null(annotation(cluster, ANNOTATION_BLOCK_MOVE));
    story_annotate(story, cluster, ANNOTATION_PAUSED, "by hand");
    story_release(story, "cp-1");
    expect_text(story->installs->str, "cp-1:a");
    story_annotate(story, cluster, ANNOTATION_PAUSED, NULL);
    expect_up_to_date(story, "cp-1:a cp-1:reboot");
}

static void the_job_is_told_what_it_is_for(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(0, 1, NULL);
    world_patch(story->world, story->world->control_plane, "{status: {version: " OLD_VERSION "}}");
    story_script(story, "md-1", SCRIPT_HOLDS);
    story_configure(story,
                    "{maintenance: {id: os_2026.12+1, job: {image: 'example.com/patch:{minor}', args: ['a b; c']}}}");
    const json_t *container = story_job_container(story, "maintain-md-1-");
    expect_text(json_peek_text(container, "image"), "example.com/patch:32");
    assert_true(container_has_argument(container, "a b; c"));
    expect_text(container_variable(container, "CAPSTAN_OPERATION"), "maintenance");
    expect_text(container_variable(container, "CAPSTAN_MAINTENANCE_ID"), "os_2026.12+1");
    expect_text(container_variable(container, "CAPSTAN_VERSION"), OLD_VERSION);
    expect_text(container_variable(container, "CAPSTAN_ROLE"), "worker");
}

static void a_failed_machine_is_let_go_when_its_group_is_taken_off_the_list(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "{}");
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_configure(story, "{maintenance: {id: os-1, job: {image: example.com/patch}}}");
    story_configure(story, "{maintenance: {id: os-1, job: {image: example.com/patch}, groups: [md]}}");
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:os-1 md-1:os-1");
}

static void a_refresh_that_may_still_run_holds_a_maintenance(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, "{}");
    struct object *lost = machine(story->world, "cp-2");
    world_annotate(story->world, lost, K8SD_STATUS, "in-progress");
    world_annotate(story->world, lost, K8SD_CHANGE_ID, "7");
    story_configure(story, MAINTAIN(JOB));
    expect_nodes(story, STATE_HELD, REASON_SNAP_REFRESHING, "cp-2");
    assert_int_equal(story->starts, 0);

    story_annotate(story, lost, K8SD_CHANGE_ID, NULL);
    expect_up_to_date(story, "cp-1:a cp-2:a");
}

static void a_new_id_frees_a_cordoned_worker_before_an_earlier_group_needs_the_room(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, NULL);
    struct world *world = story->world;
    world_add(world, &world_deployments, "pool", "{spec: {template: {spec: {version: " OLD_VERSION "}}}}");
    world_patch(world, world_add_machine(world, "pool-1", OLD_VERSION),
                "{metadata: {labels: {" LABEL_DEPLOYMENT_NAME ": pool}}}");
    world_patch(world, world_add_machine(world, "pool-2", OLD_VERSION),
                "{metadata: {labels: {" LABEL_DEPLOYMENT_NAME ": pool}}}");
    story_script(story, "pool-1", SCRIPT_FAILS);
    story_configure(story, MAINTAIN(JOB));
    story_script(story, "pool-1", SCRIPT_WORKS);
    story_forget_installs(story);
    story_configure(story, "{maintenance: {id: b, maxUnavailable: 2, " JOB "}}");
    expect_up_to_date(story, "cp-1:b pool-1:b md-1:b pool-2:b");
}

static void no_machine_is_called_upgraded(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(3, 0, NULL);
    story_script(story, "cp-2", SCRIPT_HOLDS);
    story_configure(story, MAINTAIN(JOB));
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_autoptr(upgrade_status_t) status = engine_decide(snapshot, story->world->now_ms);
    const struct group_status *group = g_ptr_array_index(status->groups, 0);
    static const char *const activities[] = { "maintained", "maintaining", "queued" };
    for (guint i = 0; i < G_N_ELEMENTS(activities); i++) {
        const struct machine_status *each = g_ptr_array_index(group->machines, i);
        expect_text(activity_name(each->activity), activities[i]);
    }
    assert_int_equal(group->done, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_runs_once_on_each_machine),
        cmocka_unit_test(groups_choose_the_machines_and_the_control_plane_goes_first),
        cmocka_unit_test(a_group_that_is_added_later_gets_the_same_id),
        cmocka_unit_test(max_unavailable_applies_to_workers_only),
        cmocka_unit_test(an_unhealthy_control_plane_holds_every_group),
        cmocka_unit_test(a_reboot_that_nobody_saw_counts_by_its_boot_id),
        cmocka_unit_test(a_node_that_does_not_come_back_stops_the_rest),
        cmocka_unit_test(a_ready_node_with_its_old_boot_id_has_not_rebooted),
        cmocka_unit_test(a_boot_during_the_job_is_not_the_reboot),
        cmocka_unit_test(a_failed_job_is_not_followed_by_a_reboot),
        cmocka_unit_test(a_job_that_is_added_before_a_retry_is_run),
        cmocka_unit_test(a_cancel_lets_the_machine_under_way_finish),
        cmocka_unit_test(a_cancel_between_the_job_and_the_reboot_loses_no_reboot),
        cmocka_unit_test(a_cancel_frees_a_failed_machine),
        cmocka_unit_test(a_new_id_starts_over_and_an_old_one_is_not_repeated),
        cmocka_unit_test(a_new_id_needs_no_retry_after_a_failure),
        cmocka_unit_test(a_machine_that_joins_later_gets_the_job_too),
        cmocka_unit_test(a_failed_machine_can_be_replaced),
        cmocka_unit_test(wrong_settings_touch_no_node),
        cmocka_unit_test(wrong_settings_midway_only_pause_it),
        cmocka_unit_test(a_paused_cluster_is_not_rebooted),
        cmocka_unit_test(the_job_is_told_what_it_is_for),
        cmocka_unit_test(a_failed_machine_is_let_go_when_its_group_is_taken_off_the_list),
        cmocka_unit_test(a_refresh_that_may_still_run_holds_a_maintenance),
        cmocka_unit_test(a_new_id_frees_a_cordoned_worker_before_an_earlier_group_needs_the_room),
        cmocka_unit_test(no_machine_is_called_upgraded),
    };
    return story_run_tests_twice(tests);
}
