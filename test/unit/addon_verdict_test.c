/* How a Cluster's addons stand as a whole, which is what the condition CapstanAddonsReady says. */
#include "scene.h"

#include "capstan/base/each.h"

#include "expect.h"

static void expect_verdict(struct scene *scene, enum state state, enum reason reason, const char *object)
{
    scene_decide(scene);
    const struct verdict *verdict = &scene->decision->verdict;
    expect_text(state_name(verdict->state), state_name(state));
    expect_text(verdict->blocker ? reason_name(verdict->blocker->reason) : NULL, reason_name(reason));
    expect_text(verdict->blocker ? verdict->blocker->object : NULL, object);
}

static void expect_settled(struct scene *scene)
{
    expect_verdict(scene, STATE_SETTLED, REASON_NONE, NULL);
}

static void a_new_cluster_is_not_settled_before_its_addons_are_deployed(void **state)
{
    struct scene *scene = *state;
    scene->uninitialized = true;
    expect_settled(scene);
    scene->entry = AT("1.0.0");
    expect_verdict(scene, STATE_IN_PROGRESS, REASON_CONTROL_PLANE_NOT_INITIALIZED, "Cluster/c");
    assert_null(scene->decision->waiting);

    scene->uninitialized = false;
    expect_verdict(scene, STATE_IN_PROGRESS, REASON_ADDON_DEPLOYING, "Cluster/c");
    expect_write(scene, "install 1.0.0");
    expect_verdict(scene, STATE_IN_PROGRESS, REASON_ADDON_DEPLOYING, "HelmChartProxy/c-app-a86d04");
    caaph_reports(scene, "{observedGeneration: 0, " FAILING "}");
    expect_verdict(scene, STATE_FAILED, REASON_ADDON_FAILED, "HelmChartProxy/c-app-a86d04");
    assert_int_equal(scene->decision->refusals->len + scene->decision->warnings->len, 0);
    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " READY "}");
    expect_settled(scene);
}

static void neither_a_later_version_nor_a_lost_entry_counts(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "MinNodeVersion: 1.34";
    scene->dependant = AT("1.0.0") "DependsOn: [app]";
    expect_settled(scene);
    const struct addon_status *app = each_peek(scene->decision->addons, 0);
    const struct addon_status *dependant = each_peek(scene->decision->addons, 1);
    assert_int_equal(app->blocker->reason, REASON_MINIMUM_VERSION_NOT_REACHED);
    expect_text(app->blocker->object, "Machine/m");
    assert_int_equal(dependant->blocker->reason, REASON_DEPENDENCY_NOT_DEPLOYED);

    scene->dependant = NULL;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    scene->entry = NULL;
    expect_settled(scene);
    scene->entry = "Enabled: false";
    expect_verdict(scene, STATE_IN_PROGRESS, REASON_ADDON_UNINSTALLING, "HelmChartProxy/c-app-a86d04");
}

static void a_hosted_control_plane_that_has_yet_to_report_its_version_counts(void **state)
{
    struct scene *scene = *state;
    scene->hosted = true;
    scene->control_plane.version = "v1.33.1";
    scene->entry = AT("1.0.0") "MinControlPlaneVersion: 1.33";
    expect_verdict(scene, STATE_IN_PROGRESS, REASON_MINIMUM_VERSION_NOT_REACHED, "Cluster/c");
    scene->entry = AT("1.0.0") "MinControlPlaneVersion: 1.34";
    expect_settled(scene);
}

static void what_is_wrong_comes_first_and_is_listed_once(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "Colour: blue";
    expect_write(scene, "install 1.0.0");
    caaph_reports(scene, "{observedGeneration: 0, " FAILING "}");
    scene->dependant = AT("1.0.0") "Secrets: [{From: key}]";
    expect_verdict(scene, STATE_FAILED, REASON_ADDON_SECRET_MISSING, "Secret/key");
    assert_int_equal(scene->decision->refusals->len, 1);
    expect_part(((struct blocker *)scene->decision->refusals->pdata[0])->message, "addon dependant: Secrets names");
    assert_int_equal(scene->decision->warnings->len, 1);
    assert_int_equal(((struct blocker *)scene->decision->warnings->pdata[0])->reason, REASON_ADDON_ENTRY_DOUBTFUL);

    scene->dependant = "Values: [";
    scene->catalog = "Values: [";
    expect_verdict(scene, STATE_FAILED, REASON_ADDON_INVALID, "ConfigMap/catalog");
    assert_int_equal(scene->decision->refusals->len, 2);
    expect_part(scene->decision->wrong->message, ". addon dependant: in ConfigMap");

    scene->read_error = "timeout";
    expect_verdict(scene, STATE_UNKNOWN, REASON_READ_ERROR, "Cluster/c");
    assert_int_equal(scene->decision->warnings->len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SCENE(a_new_cluster_is_not_settled_before_its_addons_are_deployed),
        IN_A_SCENE(neither_a_later_version_nor_a_lost_entry_counts),
        IN_A_SCENE(a_hosted_control_plane_that_has_yet_to_report_its_version_counts),
        IN_A_SCENE(what_is_wrong_comes_first_and_is_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
