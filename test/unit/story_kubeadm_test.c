/* The built-in kubeadm executor: what its Job is given, and how that is judged. */
#include "capstan/base/json.h"

#include "story.h"

#define KUBEADM(more) "{inPlace: {kubeadm: {binariesURL: 'https://mirror.invalid'" more "}}}"

static void expect_json(const json_t *actual, const char *expected)
{
    char *text = json_dumps(actual, JSON_COMPACT);
    expect_text(text, expected);
    free(text);
}

/* Kubernetes would expand $(NAME) in an argument or a value, and reads $$ as $. */
static void the_users_text_stays_text(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story =
        story_new(1, 0,
                  "{inPlace: {kubeadm: {binariesURL: 'https://mirror.invalid/$(CAPSTAN_NODE)/', binDir: /opt/bin, "
                  "args: ['--patches=/a b; $(CAPSTAN_NODE)', '--bin-dir=/{version}'], env: [{name: HTTPS_PROXY, value: "
                  "'pa$$word'}]}}}");
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_set_version(story, NEXT_VERSION);

    const json_t *container = story_job_container(story, "upgrade-cp-1-");
    expect_text(json_peek_text(container, "image"), NODE_IMAGE);
    assert_null(json_peek(container, "command"));
    assert_int_equal(json_integer_or(container, "securityContext.runAsUser", -1), 0);
    expect_json(
        json_peek(container, "args"),
        "[\"node\",\"upgrade\",\"--binaries-url=https://mirror.invalid/$$(CAPSTAN_NODE)\",\"--bin-dir=/opt/bin\","
        "\"--\",\"--patches=/a b; $$(CAPSTAN_NODE)\",\"--bin-dir=/{version}\"]");
    expect_text(container_variable(container, "HTTPS_PROXY"), "pa$$$$word");
    expect_text(container_variable(container, "CAPSTAN_OPERATION"), "upgrade");
    expect_text(container_variable(container, "CAPSTAN_MAINTENANCE_ID"), NULL);
}

static void settings_are_checked_before_any_cordon(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { "{inPlace: {kubeadm: {}, job: {image: example.com/upgrader}}}", "kubeadm" },
        { "{inPlace: {kubeadm: {}, snap: {}}}", "kubeadm" },
        { "{inPlace: {kubeadm: {binariesURL: 'file:///etc'}}}", "kubeadm.binariesURL" },
        { KUBEADM(", binDir: bin"), "kubeadm.binDir" },
        { KUBEADM(", env: [{name: CAPSTAN_VERSION, value: v1.0.0}]"), "kubeadm.env" },
        { KUBEADM(""), "--node-image" },
    };
    g_autoptr(story_t) story = story_new(2, 0, KUBEADM(""));
    story->world->node_image = "";
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        story_set_variable(story, rows[i][0]);
        story_set_version(story, NEXT_VERSION);
        expect_hold(story, REASON_INVALID_SETTINGS, rows[i][1]);
    }
    assert_int_equal(story->starts + story->cordons, 0);

    story->world->node_image = NODE_IMAGE;
    story_play(story);
    expect_up_to_date(story, "cp-1:true cp-2:false");
    assert_int_equal(story->cordons, 2);
}

static void an_annotation_cannot_ask_for_kubeadm(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 0, NULL);
    story_configure(story, "{upgrade: " KUBEADM("") "}");
    story_annotate(story, story->world->cluster, CAPSTAN_TO, CHANNEL("1.33"));
    expect_status(story->world->cluster, "failed", "snap");
    assert_int_equal(story->starts, 0);
}

static void a_failed_job_fails_its_machine_unless_the_node_has_the_version(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(2, 0, KUBEADM(""));
    story_script(story, "cp-1", SCRIPT_FAILS);
    story_script(story, "cp-2", SCRIPT_RESTARTS);
    story_set_version(story, NEXT_VERSION);
    expect_nodes(story, STATE_FAILED, REASON_JOB_FAILED, "cp-1");

    story_script(story, "cp-1", SCRIPT_WORKS);
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_up_to_date(story, "cp-1:true cp-1:true cp-2:false");
}

/* Before 1.32 kubeadm raises kube-proxy whatever it is told, and KubeadmControlPlane would set it back. */
static void the_provider_is_kept_off_kube_proxy_during_an_old_step(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *to;
        const char *own;
        const char *meanwhile;
    } rows[] = { { "v1.31.4", NULL, MARK_OURS }, { "v1.31.4", "mine", "mine" }, { "v1.32.0", NULL, NULL } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(story_t) story = story_new(1, 0, KUBEADM(""));
        struct world *world = story->world;
        world_patch(world, world->control_plane, "{kind: KubeadmControlPlane, spec: {version: v1.31.0}}");
        world_patch(world, machine(world, "cp-1"), "{spec: {version: v1.31.0}}");
        world_set_node(world, "cp-1", "v1.31.0", true);
        world_copy_status(world, "cp-1");
        world_annotate(world, world->control_plane, ANNOTATION_SKIP_KUBE_PROXY, rows[i].own);
        world_patch(world, world->cluster, "{spec: {topology: {version: %s}}}", rows[i].to);
        for (int turn = 0; turn < 10 && story->install_count == 0; turn++)
            story_turn(story);
        expect_text(story->installs->str, "cp-1:true");
        expect_text(annotation(world->control_plane, ANNOTATION_SKIP_KUBE_PROXY), rows[i].meanwhile);

        story_play(story);
        expect_settled_at(story, rows[i].to);
        expect_text(annotation(world->control_plane, ANNOTATION_SKIP_KUBE_PROXY), rows[i].own);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_users_text_stays_text),
        cmocka_unit_test(settings_are_checked_before_any_cordon),
        cmocka_unit_test(an_annotation_cannot_ask_for_kubeadm),
        cmocka_unit_test(a_failed_job_fails_its_machine_unless_the_node_has_the_version),
        cmocka_unit_test(the_provider_is_kept_off_kube_proxy_during_an_old_step),
    };
    return story_run_tests_twice(tests);
}
