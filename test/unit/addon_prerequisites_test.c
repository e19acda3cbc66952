/* Namespace labels and copied Secrets. */
#include "scene.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"

#include "expect.h"

#define SOURCE "{metadata: {name: key, uid: s, resourceVersion: '1'}, type: Opaque, data: {a: Yg==}}"

/* The body of the last decision's write to this path of the workload cluster, or NULL. */
static const json_t *peek_written(const struct scene *scene, const char *path)
{
    EACH (const struct write, write, scene->decision->changes->writes)
        if (write->site == API_WORKLOAD && g_str_has_suffix(write->path, path))
            return write->body;
    return NULL;
}

/* A hook has no word from the workload cluster, and must still hold. */
static void no_proxy_is_written_before_its_prerequisites(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "NamespaceLabels: {team: a}";
    expect_idle(scene, ADDON_DEPLOYING, "to reach the workload cluster");
    assert_string_equal(scene_decide(scene)->change, "install 1.0.0");
}

static void a_secret_is_asked_for_only_when_its_copy_is_due(void **state)
{
    struct scene *scene = *state;
    scene->source = SOURCE;
    scene->source_pending = true;
    scene->entry = AT("1.0.0") "Secrets: [{From: key}]\nMinNodeVersion: 1.34";
    expect_idle(scene, ADDON_WAITING, NULL);
    assert_int_equal(scene->decision->reads->len, 0);

    scene->entry = AT("1.0.0") "Secrets: [{From: key}]";
    assert_int_equal(scene_decide(scene)->blocker->reason, REASON_PREREQUISITES_PENDING);
    assert_int_equal(scene->decision->changes->writes->len, 0);
    assert_true(scene->decision->changes->needs_live);
    expect_part(each_peek(scene->decision->reads, 0), "\"key\"");

    scene->source_pending = false;
    expect_deployment(scene, "install 1.0.0");
    scene->source_pending = true;
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    assert_int_equal(scene->decision->reads->len, 0);
}

static void a_lost_copy_is_made_again_with_a_change_or_an_upgrade(void **state)
{
    struct scene *scene = *state;
    scene->source = SOURCE;
    deploy_entry(scene, AT("1.0.0") "Secrets: [{From: key}]", "install 1.0.0");

    scene->entry = AT("1.1.0") "Secrets: [{From: key}]";
    scene_decide(scene);
    assert_non_null(peek_written(scene, "/namespaces/app/secrets"));
    expect_deployment(scene, "upgrade from 1.0.0 to 1.1.0");

    scene->version = "v1.34.0";
    expect_write(scene, "");
    expect_write(scene, "");
    assert_non_null(peek_written(scene, "/namespaces/app/secrets"));
    expect_idle(scene, ADDON_DEPLOYED, NULL);
}

static void a_label_stays_while_another_addon_of_the_namespace_sets_it(void **state)
{
    struct scene *scene = *state;
    scene->source = SOURCE;
    deploy_entry(scene, AT("1.0.0") "NamespaceLabels: {shared: a, own: b}", "install 1.0.0");
    scene->dependant_proxy = scene_parse("metadata: {name: second, labels: {capstan/addon: second}, annotations: {"
                                         "capstan/supplies: '{\"namespace\":\"app\",\"labels\":{\"shared\":\"a\"}}'}}");
    scene->entry = AT("1.0.0");
    scene_decide(scene);
    g_autofree char *labels = json_to_text(json_peek(peek_written(scene, "/namespaces/app"), "metadata.labels"));
    expect_text(labels, "{\"own\":null}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SCENE(no_proxy_is_written_before_its_prerequisites),
        IN_A_SCENE(a_secret_is_asked_for_only_when_its_copy_is_due),
        IN_A_SCENE(a_lost_copy_is_made_again_with_a_change_or_an_upgrade),
        IN_A_SCENE(a_label_stays_while_another_addon_of_the_namespace_sets_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
