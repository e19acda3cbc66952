/* Machines that join behind the rest. */
#include "story.h"

#define KUBEADM(more) "{inPlace: {kubeadm: {binariesURL: 'https://mirror.invalid'}" more "}}"

static struct story *upgraded_by_version(const char *upgrade)
{
    struct story *story = story_new(1, 1, upgrade);
    story_set_version(story, NEXT_VERSION);
    expect_settled_at(story, NEXT_VERSION);
    story_forget_installs(story);
    return story;
}

/* From OLD_VERSION to 1.34, which leaves every spec and template where it was. */
static struct story *upgraded_twice_by_annotation(const char *key)
{
    struct story *story = story_new(1, 1, NULL);
    story_annotate(story, story->world->cluster, key, CHANNEL("1.33"));
    story_annotate(story, story->world->cluster, key, CHANNEL("1.34"));
    expect_up_to_date(story, "cp-1 md-1 cp-1 md-1");
    story_forget_installs(story);
    return story;
}

static void expect_reported(struct story *story, const char *name)
{
    expect_nodes(story, STATE_HELD, REASON_JOINED_BEHIND, name);
    assert_true(story_count_events(story, NULL, EVENT_WARNING, REASON_JOINED_BEHIND, name) > 0);
    assert_int_equal(story->install_count, 0);
    expect_no_marks(story);
}

static void a_node_that_boots_the_old_image_is_upgraded(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { KUBEADM(""), "md-2:false cp-2:false cp-1:true cp-2:false" },
        { "{inPlace: {job: {image: example.com/upgrader}}}", "md-2:false cp-2:false cp-1:true cp-2:false" },
        { "{inPlace: {}}", "md-2 cp-2 cp-1 cp-2" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = upgraded_by_version(rows[i][0]);
        story_join(story, "md-2", NEXT_VERSION, OLD_VERSION);
        expect_settled_at(story, NEXT_VERSION);
        story_join(story, "cp-2", NEXT_VERSION, OLD_VERSION);
        expect_settled_at(story, NEXT_VERSION);
        expect_nodes(story, STATE_SETTLED, REASON_NONE, NULL);

        story_set_version(story, "v1.34.0");
        expect_up_to_date(story, rows[i][1]);
    }
}

static void the_control_plane_catches_up_before_a_worker(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_by_version(KUBEADM(""));
    story_annotate(story, story->world->cluster, ANNOTATION_PAUSED, "by hand");
    story_join(story, "md-2", NEXT_VERSION, OLD_VERSION);
    story_join(story, "cp-2", NEXT_VERSION, OLD_VERSION);
    story_join(story, "cp-3", NEXT_VERSION, OLD_VERSION);
    story_annotate(story, story->world->cluster, ANNOTATION_PAUSED, NULL);
    expect_up_to_date(story, "cp-2:false cp-3:false md-2:false");
}

static void an_image_that_is_minors_behind_is_taken_through_each(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *upgrade;
        const char *name;
        const char *installs;
    } rows[] = {
        { KUBEADM(""), "md-2", "md-2:false" }, /* a drained worker may leap */
        { KUBEADM(", drain: false"), "md-2", "md-2:false md-2:false" },
        { "{inPlace: {}}", "md-2", "md-2 md-2" },
        { "{inPlace: {}}", "cp-2", "cp-2 cp-2" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = upgraded_by_version(rows[i].upgrade);
        story_join(story, rows[i].name, NEXT_VERSION, "v1.31.0");
        expect_up_to_date(story, rows[i].installs);
        expect_settled_at(story, NEXT_VERSION);
    }
}

static void a_channel_that_cannot_take_it_through_each_minor_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "{inPlace: {snap: {option: '" CHANNEL("1.32") "'}}}");
    story_join(story, "md-2", OLD_VERSION, "v1.30.0");
    expect_nodes(story, STATE_FAILED, REASON_INVALID_SETTINGS, "one minor version at a time");
    assert_int_equal(story->starts, 0);
}

static void a_refused_request_does_not_stop_a_catch_up(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, KUBEADM(""));
    story_annotate(story, story->world->cluster, CAPSTAN_TO, CHANNEL("1.33"));
    story_join(story, "md-2", OLD_VERSION, "v1.32.0");
    expect_text(story->installs->str, "md-2:false");
}

static void with_catch_up_off_a_machine_is_only_reported(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = { "md-2", "cp-2" };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(story_t) story = upgraded_by_version("{inPlace: {catchUp: false}}");
        story_join(story, names[i], NEXT_VERSION, OLD_VERSION);
        expect_reported(story, names[i]);
        story_configure(story, "{upgrade: {inPlace: {}}}");
        expect_up_to_date(story, names[i]);
    }
}

static void without_in_place_upgrades_a_machine_is_only_reported(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, "{}");
    story_join(story, "md-2", OLD_VERSION, "v1.32.0");
    expect_reported(story, "md-2");
}

static void a_machine_that_is_ahead_or_on_its_way_out_is_left_alone(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, KUBEADM(""));
    struct world *world = story->world;
    story_join(story, "md-2", OLD_VERSION, "v1.32.2");
    story_join(story, "md-3", "v1.31.0", "v1.31.0"); /* its MachineDeployment has yet to replace it */
    world_patch(world, world_add_machine(world, "md-4", OLD_VERSION),
                "{metadata: {deletionTimestamp: '2027-01-15T08:00:00Z'}}");
    story_set_node(story, "md-4", "v1.32.0", true);
    assert_int_equal(story->starts, 0);
}

static void a_failed_catch_up_waits_for_a_retry(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_by_version(KUBEADM(""));
    story_script(story, "md-2", SCRIPT_FAILS);
    story_join(story, "md-2", NEXT_VERSION, OLD_VERSION);
    expect_nodes(story, STATE_FAILED, REASON_JOB_FAILED, "md-2");
    story_script(story, "md-2", SCRIPT_WORKS);
    story_join(story, "md-3", NEXT_VERSION, OLD_VERSION);
    expect_text(story->installs->str, "md-2:false");

    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "md-2:false md-2:false md-3:false");
}

static void turning_catch_up_off_frees_a_failed_machine(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_by_version(KUBEADM(""));
    story_script(story, "md-2", SCRIPT_FAILS);
    story_join(story, "md-2", NEXT_VERSION, OLD_VERSION);
    story_forget_installs(story);
    story_configure(story, "{upgrade: " KUBEADM(", catchUp: false") "}");
    expect_reported(story, "md-2");
}

/* Before Cluster API 1.14 nothing refuses the edit. */
static void a_new_version_in_mid_catch_up_skips_no_minor(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_by_version(KUBEADM(""));
    story_script(story, "cp-2", SCRIPT_HOLDS);
    story_script(story, "cp-3", SCRIPT_HOLDS);
    story_join(story, "cp-2", NEXT_VERSION, OLD_VERSION);
    story_join(story, "cp-3", NEXT_VERSION, OLD_VERSION);
    story_set_version(story, "v1.34.0");
    story_release(story, "cp-2");
    story_release(story, "cp-3");
    expect_up_to_date(story, "cp-2:false cp-3:false cp-1:true cp-2:false cp-3:false");
    expect_settled_at(story, "v1.34.0");
}

static void a_new_version_waits_for_a_catch_up_that_has_yet_to_start(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_by_version(KUBEADM(""));
    story_set_node(story, "cp-1", NEXT_VERSION, false);
    story_join(story, "cp-2", NEXT_VERSION, OLD_VERSION);
    story_set_version(story, "v1.34.0");
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    expect_up_to_date(story, "cp-2:false cp-1:true cp-2:false");
}

static void a_new_version_that_a_straggler_holds_goes_on_once_catch_up_is_on(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_by_version(KUBEADM(", catchUp: false"));
    story_join(story, "cp-2", NEXT_VERSION, OLD_VERSION);
    story_set_version(story, "v1.34.0");
    expect_hold(story, REASON_VERSION_SKEW, "cp-2 has joined behind");
    story_configure(story, "{upgrade: " KUBEADM("") "}");
    expect_up_to_date(story, "cp-2:false cp-1:true cp-2:false");
}

static void a_request_takes_a_straggler_one_minor_at_a_time(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = { { "md-2", "md-2 md-2" }, { "cp-2", "cp-2 cp-2" } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = upgraded_twice_by_annotation(K8SD_TO);
        story_join(story, rows[i][0], OLD_VERSION, OLD_VERSION);
        expect_reported(story, rows[i][0]);

        story_annotate(story, story->world->cluster, K8SD_TO, CHANNEL("1.34"));
        expect_released(story, story->world->cluster, CHANNEL("1.34"));
        expect_up_to_date(story, rows[i][1]);
        expect_text(story_kubelet(story, rows[i][0]), "v1.34.0");
    }
}

static void a_straggler_does_not_stand_in_the_way_of_the_next_minor(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_twice_by_annotation(K8SD_TO);
    struct object *cluster = story->world->cluster;
    story_join(story, "md-2", OLD_VERSION, OLD_VERSION);
    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.36"));
    expect_operations(story, STATE_FAILED, REASON_VERSION_SKEW);
    assert_int_equal(story->install_count, 0);

    story_annotate(story, cluster, K8SD_TO, CHANNEL("1.35"));
    expect_up_to_date(story, "cp-1 md-1 md-2 md-2 md-2");
}

/* No two control-plane nodes may be more than a minor apart for longer than they already are. */
static void a_control_plane_straggler_goes_before_its_peers_move_on(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = upgraded_twice_by_annotation(K8SD_TO);
    story_join(story, "cp-2", OLD_VERSION, OLD_VERSION);
    story_annotate(story, story->world->cluster, K8SD_TO, CHANNEL("1.35"));
    assert_true(g_str_has_prefix(story->installs->str, "cp-2 cp-2 "));
    assert_int_equal(story->install_count, 5);
    expect_released(story, story->world->cluster, CHANNEL("1.35"));
}

static void catch_up_follows_the_last_annotation_if_asked(void **state G_GNUC_UNUSED)
{
    static const char *const keys[] = { K8SD_TO, CAPSTAN_TO };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autoptr(story_t) story = upgraded_twice_by_annotation(keys[i]);
        world_annotate(story->world, story->world->cluster, CAPSTAN_SETTINGS, "catchUp: true");
        story_join(story, "md-2", OLD_VERSION, OLD_VERSION);
        story_join(story, "cp-2", OLD_VERSION, OLD_VERSION);
        expect_up_to_date(story, "md-2 md-2 cp-2 cp-2");
        expect_text(annotation(machine(story->world, "md-2"), K8SD_RELEASE), CHANNEL("1.34"));
    }
}

/* Workers that the user has yet to ask for have not joined behind. */
static void a_phased_upgrade_is_not_finished_by_catch_up(void **state G_GNUC_UNUSED)
{
    for (int provider = 0; provider < 2; provider++) {
        g_autoptr(story_t) story = story_new(1, 1, NULL);
        struct world *world = story->world;
        world->installation.provider = provider;
        world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "catchUp: true");
        story_annotate(story, world->control_plane, CAPSTAN_TO, CHANNEL("1.33"));
        expect_up_to_date(story, "cp-1");
        story_join(story, "cp-2", OLD_VERSION, OLD_VERSION);
        expect_up_to_date(story, "cp-1 cp-2");
    }
}

static void a_cancelled_upgrade_is_not_finished_by_catch_up(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 1, NULL);
    struct object *cluster = story->world->cluster;
    world_annotate(story->world, cluster, CAPSTAN_SETTINGS, "catchUp: true");
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_annotate(story, cluster, CAPSTAN_TO, CHANNEL("1.33"));
    story_annotate(story, cluster, CAPSTAN_TO, NULL);
    story_release(story, "cp-1");
    expect_text(story->installs->str, "cp-1");
    expect_nodes(story, STATE_HELD, REASON_JOINED_BEHIND, "cp-2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_boots_the_old_image_is_upgraded),
        cmocka_unit_test(the_control_plane_catches_up_before_a_worker),
        cmocka_unit_test(an_image_that_is_minors_behind_is_taken_through_each),
        cmocka_unit_test(a_channel_that_cannot_take_it_through_each_minor_is_refused),
        cmocka_unit_test(a_refused_request_does_not_stop_a_catch_up),
        cmocka_unit_test(with_catch_up_off_a_machine_is_only_reported),
        cmocka_unit_test(without_in_place_upgrades_a_machine_is_only_reported),
        cmocka_unit_test(a_machine_that_is_ahead_or_on_its_way_out_is_left_alone),
        cmocka_unit_test(a_failed_catch_up_waits_for_a_retry),
        cmocka_unit_test(turning_catch_up_off_frees_a_failed_machine),
        cmocka_unit_test(a_new_version_in_mid_catch_up_skips_no_minor),
        cmocka_unit_test(a_new_version_waits_for_a_catch_up_that_has_yet_to_start),
        cmocka_unit_test(a_new_version_that_a_straggler_holds_goes_on_once_catch_up_is_on),
        cmocka_unit_test(a_request_takes_a_straggler_one_minor_at_a_time),
        cmocka_unit_test(a_straggler_does_not_stand_in_the_way_of_the_next_minor),
        cmocka_unit_test(a_control_plane_straggler_goes_before_its_peers_move_on),
        cmocka_unit_test(catch_up_follows_the_last_annotation_if_asked),
        cmocka_unit_test(a_phased_upgrade_is_not_finished_by_catch_up),
        cmocka_unit_test(a_cancelled_upgrade_is_not_finished_by_catch_up),
    };
    return story_run_tests_twice(tests);
}
