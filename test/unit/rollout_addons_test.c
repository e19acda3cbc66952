/* Which changes of an addon wait for their turn. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/rollout/advance.h"

#include "scene.h"

#include "expect.h"

#define POLICY "{clusterSelector: {}, waves: [{name: all}]}"
#define FOLLOWING "{clusterSelector: {}, waves: [{name: all}], followCatalog: true}"

static char cluster[4096];

/* Stores how the Cluster stands by now, as one that runs Kubernetes v1.33.0 and is asked for the scene's version. */
static void store_standing(struct scene *scene, const char *admitted)
{
    scene_decide(scene);
    json_auto_t *object = scene_parse(scene->cluster ? scene->cluster : "{}");
    g_autoptr(record_t) record = record_new(&cluster_type, object);
    g_autoptr(GPtrArray) nodes = courses_new();
    struct course *kubernetes = courses_add(nodes, track_names[TRACK_KUBERNETES]);
    kubernetes->target.facets[FACET_VERSION] = g_strdup(scene->version);
    kubernetes->state = text_equal(scene->version, "v1.33.0") ? COURSE_REACHED : COURSE_ASKING;
    g_autoptr(standing_t) standing =
        standing_advance((struct cluster *)record, &(struct courses){ nodes, scene->decision->courses, true }, HOUR_MS);
    if (admitted)
        standing_peek(standing, admitted)->admitted = true;

    g_autofree char *text = standing_format(standing);
    json_auto_t *patch = json_pack("{s{s{ss}} s{s{ss}}}", "metadata", "annotations", CAPSTAN_ROLLOUT, text, "spec",
                                   "topology", "version", scene->version);
    g_autofree char *json = json_to_text(patch);
    g_strlcpy(cluster, json, sizeof cluster);
    scene->cluster = cluster;
}

static void install(struct scene *scene, const char *policy, const char *entry)
{
    scene->policy = policy;
    scene->version = "v1.33.0";
    deploy_entry(scene, entry, "install 1.0.0"); /* which never waits */
    store_standing(scene, NULL);
}

static void expect_held(struct scene *scene)
{
    store_standing(scene, NULL);
    const struct addon_status *addon = scene_decide(scene);
    assert_non_null(addon->blocker);
    expect_text(reason_name(addon->blocker->reason), "AwaitingRollout");
    assert_int_equal(scene->decision->changes->writes->len, 0);
    assert_int_equal(scene->decision->verdict.state, STATE_HELD);
    assert_non_null(scene->decision->waiting);
}

static void expect_in_its_turn(struct scene *scene, const char *change)
{
    expect_held(scene);
    store_standing(scene, "addon/app");
    expect_deployment(scene, change);
    store_standing(scene, NULL);
}

static void a_version_waits_and_its_revert_does_not(void **state)
{
    struct scene *scene = *state;
    install(scene, POLICY, AT("1.0.0"));
    scene->entry = AT("1.1.0");
    expect_in_its_turn(scene, "upgrade from 1.0.0 to 1.1.0");
    deploy_entry(scene, AT("1.0.0"), "roll back from 1.1.0 to 1.0.0");
}

static void its_own_values_do_not_wait(void **state)
{
    struct scene *scene = *state;
    install(scene, POLICY, AT("1.0.0"));
    scene->chart = "values: {a: 1}";
    expect_deployment(scene, "change the values or options of 1.0.0");
}

static void an_uninstall_waits(void **state)
{
    struct scene *scene = *state;
    install(scene, POLICY, AT("1.0.0"));
    scene->entry = "Enabled: false";
    expect_held(scene);
    store_standing(scene, "addon/app");
    expect_write(scene, "uninstall");
}

static void an_entry_that_comes_back_changed_waits(void **state)
{
    struct scene *scene = *state;
    install(scene, POLICY, AT("1.0.0"));
    scene->entry = NULL;
    store_standing(scene, NULL);
    expect_part(scene->cluster, "addon/app");
    scene->entry = AT("1.1.0");
    expect_in_its_turn(scene, "upgrade from 1.0.0 to 1.1.0");
}

static void the_catalog_is_followed_only_if_the_policy_says_so(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.0.0");
    install(scene, POLICY, "Enabled: true");
    scene->catalog = AT("1.0.0") "Values: {fixed: true}";
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    scene->policy = FOLLOWING;
    expect_in_its_turn(scene, "change the values or options of 1.0.0");
}

static void what_a_kubernetes_version_brings_waits_for_that(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.0.0");
    install(scene, POLICY, "Enabled: true");
    scene->catalog = AT("1.0.0") "Values: {fixed: true}";
    scene->version = "v1.34.0";
    store_standing(scene, NULL);
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    store_standing(scene, "kubernetes");
    expect_write(scene, "change the values or options of 1.0.0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SCENE(a_version_waits_and_its_revert_does_not),
        IN_A_SCENE(its_own_values_do_not_wait),
        IN_A_SCENE(an_uninstall_waits),
        IN_A_SCENE(an_entry_that_comes_back_changed_waits),
        IN_A_SCENE(the_catalog_is_followed_only_if_the_policy_says_so),
        IN_A_SCENE(what_a_kubernetes_version_brings_waits_for_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
