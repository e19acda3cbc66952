#include "scene.h"

#include "capstan/base/json.h"

#include "expect.h"

#define POOLS "spec: {topology: {workers: {machinePools: [{name: p}]}}}"
#define PENDING(hook) "metadata: {annotations: {runtime.cluster.x-k8s.io/pending-hooks: " hook "}}"

static void an_upgrade_waits_for_pods_and_an_install_does_not(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    assert_null(json_peek(scene->proxy, "spec.options.wait"));
    deploy_entry(scene, AT("1.1.0"), "upgrade from 1.0.0 to 1.1.0");
    assert_true(json_is_true(json_peek(scene->proxy, "spec.options.wait")));
    deploy_entry(scene, AT("1.0.0") "Options: {wait: false}", "roll back from 1.1.0 to 1.0.0");
    assert_false(json_is_true(json_peek(scene->proxy, "spec.options.wait")));
}

static void nothing_that_others_need_waits_for_pods_before_a_node_is_ready(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "Options: {atomic: true, wait: true}\nMinNodeVersion: 1.33";
    scene->dependant = AT("1.0.0") "DependsOn: [app]";
    expect_write(scene, "install 1.0.0");
    assert_int_equal(scene->decision->changes->writes->len, 1);
    assert_null(json_peek(scene->proxy, "spec.options.wait"));
    assert_null(json_peek(scene->proxy, "spec.options.atomic"));

    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " READY "}");
    scene->entry = AT("1.1.0") "Options: {atomic: true}";
    expect_write(scene, "upgrade from 1.0.0 to 1.1.0");
    assert_null(json_peek(scene->proxy, "spec.options.wait"));
    assert_null(json_peek(scene->proxy, "spec.options.atomic"));

    scene->machine.node_ready = true;
    expect_idle(scene, ADDON_DEPLOYING, NULL);
    g_clear_pointer(&scene->proxy, json_decref);
    g_clear_pointer(&scene->release, json_decref);
    expect_write(scene, "install 1.1.0");
    assert_true(json_is_true(json_peek(scene->proxy, "spec.options.atomic")));
}

static void only_caaphs_word_on_this_very_spec_is_proof(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    scene->entry = AT("1.0.0") "Values: {a: 1}";
    expect_write(scene, "change the values or options of 1.0.0");
    scene_edit(scene->proxy,
               "status: {observedGeneration: 0, conditions: [{type: HelmReleaseProxySpecsUpToDate, status: 'True'}]}");
    expect_idle(scene, ADDON_DEPLOYING, "waiting for CAAPH");

    caaph_reports(scene, "{observedGeneration: -1, status: deployed, " READY "}");
    expect_idle(scene, ADDON_DEPLOYING, "waiting for CAAPH");
    caaph_reports(scene, "{observedGeneration: 0, status: pending-install}");
    expect_idle(scene, ADDON_DEPLOYING, "its Helm release is pending-install");
    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " FAILING "}");
    expect_idle(scene, ADDON_FAILED, "HelmInstallOrUpgradeFailed");
}

static void a_proof_outlasts_an_outage_and_a_move_but_not_its_release(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " FAILING "}");
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    caaph_reports(scene, "{}");
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    caaph_reports(scene, "{observedGeneration: 0, status: failed, " FAILING "}");
    expect_idle(scene, ADDON_FAILED, NULL);
    g_clear_pointer(&scene->release, json_decref);
    expect_idle(scene, ADDON_DEPLOYING, NULL);
}

static void the_catalog_is_taken_with_the_next_version_and_never_downwards(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.0.0");
    deploy_entry(scene, "", "install 1.0.0");
    scene->catalog = AT("1.1.0");
    expect_idle(scene, ADDON_DEPLOYED, NULL);

    scene_edit(scene->proxy, "spec: {version: 9.9.9, options: {skipCRDs: true}}");
    expect_deployment(scene, "undo an edit to its HelmChartProxy");
    assert_string_equal(json_peek_text(scene->proxy, "spec.version"), "1.0.0");

    scene->version = "v1.34.0";
    expect_deployment(scene, "upgrade from 1.0.0 to 1.1.0");
    deploy_entry(scene, "ChartVersion: 2.0.0", "upgrade from 1.1.0 to 2.0.0");
    scene->entry = "";
    expect_write(scene, "");
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    assert_string_equal(json_peek_text(scene->proxy, "spec.version"), "2.0.0");
    assert_non_null(
        strstr(((struct event *)scene->decision->changes->notices->pdata[0])->blocker->message, "stays at 2.0.0"));
}

static void what_caaph_adds_to_a_spec_is_no_edit(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0") "Options: {timeout: 90s, atomic: true, skipCRDs: false}", "install 1.0.0");
    scene_edit(scene->proxy, "spec: {options: {timeout: 1m30s, wait: true, skipCRDs: null, enableClientCache: false,"
                             " install: {createNamespace: true}, upgrade: {maxHistory: 10}}}");
    expect_idle(scene, ADDON_DEPLOYED, NULL);
}

static void a_reinstall_needs_leave(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.0.0");
    deploy_entry(scene, "", "install 1.0.0");
    scene->entry = "RepositoryURL: https://charts.test/";
    expect_write(scene, "");
    assert_string_equal(json_peek_text(scene->proxy, "spec.repoURL"), "https://charts.test");

    static const char *const moves[] = { "RepositoryURL: https://mirror.test", "ChartName: b", "ReleaseName: b",
                                         "Namespace: b" };
    for (size_t index = 0; index < G_N_ELEMENTS(moves); index++) {
        scene->entry = moves[index];
        expect_idle(scene, ADDON_REFUSED, "set AllowReinstall: true");
    }
    deploy_entry(scene, "Namespace: b\nAllowReinstall: true",
                 "uninstall, then install 1.0.0, to change Namespace from app to b");
}

static void doubt_changes_nothing_and_only_enabled_false_uninstalls(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    scene->entry = NULL;
    expect_idle(scene, ADDON_ORPHANED, "stays installed");
    scene->entry = "Enabled: false\nValues: [";
    expect_idle(scene, ADDON_REFUSED, "bad YAML");
    scene->entry = AT("2.0.0") "Secrets: [{From: key}]";
    expect_idle(scene, ADDON_REFUSED, "Secret ns/key, which is missing or lacks the label");
    scene->entry = "Enabled: false\nMinNodeVersion: 1.34";
    expect_idle(scene, ADDON_WAITING, "Machine m");

    scene->entry = "Enabled: false";
    scene->read_error = "timeout";
    assert_null(scene_decide(scene));
    assert_int_equal(scene->decision->changes->writes->len, 0);
    assert_string_equal(scene->decision->waiting->message, "the state of the addons is unknown: timeout");
    scene->read_error = NULL;
    scene->paused = true;
    expect_idle(scene, ADDON_REMOVING, NULL);
    scene->paused = false;
    expect_write(scene, "uninstall");
    expect_idle(scene, ADDON_REMOVING, "waiting for CAAPH to uninstall");
}

static void a_minimum_version_is_judged_by_the_kubelet(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "MinControlPlaneVersion: '1.34'";
    scene->machine.version = "v1.34.0";
    scene->machine.kubelet = "v1.33.1";
    expect_idle(scene, ADDON_WAITING, "Machine m to run Kubernetes 1.34 (MinControlPlaneVersion)");
    scene->machine.kubelet = "v1.34.0+vendor";
    expect_deployment(scene, "install 1.0.0");
}

static void a_minimum_node_version_waits_out_the_upgrade_of_machine_pools(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "MinNodeVersion: '1.34'";
    scene->machine.kubelet = "v1.34.0";
    scene->control_plane.version = "v1.33.1"; /* upgraded in place, and not yet handed over */
    scene->cluster = "{" POOLS "}";
    expect_idle(scene, ADDON_WAITING, "MachinePools");
    scene->control_plane.version = "v1.34.0";
    scene->cluster = "{" POOLS ", " PENDING("AfterClusterUpgrade") "}";
    expect_idle(scene, ADDON_WAITING, "MachinePools");

    scene->cluster = "{" PENDING("AfterClusterUpgrade") "}";
    expect_text(scene_decide(scene)->change, "install 1.0.0");
    scene->cluster = "{" POOLS ", " PENDING("AfterControlPlaneInitialized") "}";
    expect_deployment(scene, "install 1.0.0");
    scene->cluster = "{" POOLS ", " PENDING("AfterClusterUpgrade") "}";
    deploy_entry(scene, AT("1.1.0") "MinControlPlaneVersion: '1.34'", "upgrade from 1.0.0 to 1.1.0");
}

static void another_tools_proxy_is_a_conflict_until_it_can_be_adopted_safely(void **state)
{
    struct scene *scene = *state;
    scene->other =
        scene_parse("{metadata: {name: theirs}, spec: {clusterSelector: {}, chartName: app, releaseName: app,"
                    " namespace: app, repoURL: https://charts.test/, version: 0.9.0, valuesTemplate: 'a: 1',"
                    " tlsConfig: {caSecret: {name: ca, namespace: system}}}}");
    scene->entry = AT("1.0.0") "Adopt: true";
    expect_idle(scene, ADDON_REFUSED, "it may serve other clusters");
    scene_edit(scene->other, "spec: {clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: elsewhere}}}");
    assert_string_equal(scene_decide(scene)->change, "install 1.0.0");
    scene_edit(scene->other, "spec: {clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: c}}}");
    expect_idle(scene, ADDON_REFUSED, "would drop its values");
    scene->entry = AT("1.0.0") "Values: {a: 1}";
    expect_idle(scene, ADDON_REFUSED, "set Adopt: true");

    deploy_entry(scene, AT("1.0.0") "Values: {a: 1}\nAdopt: true", "adopt HelmChartProxy theirs at 1.0.0");
    scene->catalog = AT("1.0.0") "CredentialsSecret: later\nCASecret: later";
    deploy_entry(scene, AT("1.0.0"), "change the values or options of 1.0.0");
    assert_string_equal(json_peek_text(scene->proxy, "spec.tlsConfig.caSecret.name"), "later");
    scene->catalog = NULL;
    deploy_entry(scene, AT("1.1.0"), "upgrade from 1.0.0 to 1.1.0");
    assert_null(json_peek(scene->proxy, "spec.credentials"));
    assert_string_equal(json_peek_text(scene->proxy, "spec.repoURL"), "https://charts.test/");
    assert_string_equal(json_peek_text(scene->proxy, "spec.tlsConfig.caSecret.namespace"), "system");
}

static void a_dependency_outlasts_its_dependant_whatever_becomes_of_that_entry(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    scene->dependant = AT("1.0.0") "DependsOn: [app]";
    scene_decide(scene);
    scene->dependant_proxy = json_incref(((struct write *)scene->decision->changes->writes->pdata[0])->body);

    scene->entry = "Enabled: false";
    static const char *const fates[] = { "DependsOn: [", NULL, "Enabled: false" };
    for (size_t index = 0; index < G_N_ELEMENTS(fates); index++) {
        scene->dependant = fates[index];
        const struct addon_status *report = scene_decide(scene);
        assert_null(report->change);
        assert_non_null(strstr(report->blocker->message, "it stays while dependant depends on it"));
    }
    g_clear_pointer(&scene->dependant_proxy, json_decref);
    expect_write(scene, "uninstall");
}

static void a_broken_catalog_entry_does_not_vanish(void **state)
{
    struct scene *scene = *state;
    scene->catalog = "Enabled: true\nValues: [";
    assert_null(scene_decide(scene));
    expect_warning(scene, "AddonEntryDoubtful");
    scene->catalog = AT("1.0.0") "Enabled: true";
    expect_deployment(scene, "install 1.0.0");
    scene->catalog = "Enabled: true\nValues: [";
    expect_idle(scene, ADDON_REFUSED, "in the catalog");
}

static void a_version_that_never_ran_is_no_floor(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.0.0");
    deploy_entry(scene, "ChartVersion: 1.19.4", "install 1.19.4");
    scene->entry = "ChartVersion: 1.91.4";
    expect_write(scene, "upgrade from 1.19.4 to 1.91.4");
    scene->entry = "";
    caaph_reports(scene, "{observedGeneration: 0, status: failed, " FAILING "}");
    assert_string_equal(scene_decide(scene)->wanted, "1.91.4"); /* Helm has applied it, and only its wait failed */
    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " FAILING "}");
    expect_deployment(scene, "roll back from 1.91.4 to 1.19.4");
}

/* Helm takes 1.19 for the newest 1.19.x. */
static void the_catalog_does_not_undercut_a_version_without_a_patch(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.19.4");
    deploy_entry(scene, "ChartVersion: 1.19", "install 1.19");
    scene->entry = "";
    expect_write(scene, "");
    expect_text(json_peek_text(scene->proxy, "spec.version"), "1.19");
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    expect_warning(scene, "AddonKept");

    scene->catalog = AT("1.20.0");
    scene->version = "v1.34.0";
    expect_deployment(scene, "upgrade from 1.19 to 1.20.0");
}

static void a_fixed_catalog_reaches_an_addon_that_never_ran(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.91.4") "Enabled: true";
    expect_write(scene, "install 1.91.4");
    caaph_reports(scene, "{observedGeneration: 0, " FAILING "}");
    scene_edit(scene->release, "metadata: {annotations: null}");
    expect_idle(scene, ADDON_FAILED, NULL);

    /* CAAPH would uninstall a release of this name that was there before, and only the user knows if there is one. */
    scene->catalog = AT("1.91.4") "Enabled: true\nNamespace: other";
    expect_idle(scene, ADDON_REFUSED, "set AllowReinstall: true");
    scene->catalog = AT("1.19.4") "Enabled: true";
    expect_deployment(scene, "roll back from 1.91.4 to 1.19.4");
}

static void a_deleted_proxy_is_a_warning(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    scene_edit(scene->proxy, "metadata: {deletionTimestamp: now}");
    expect_idle(scene, ADDON_DEPLOYING, "was deleted");
    expect_warning(scene, "AddonProxyDeleted");
    expect_part(((struct event *)scene->decision->changes->notices->pdata[0])->blocker->message,
                "uninstalls version 1.0.0");
}

static void selectors_match_as_kubernetes_does(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *expression;
        bool matches;
    } rows[] = {
        { "{key: a, operator: In, values: [b, c]}", true },
        { "{key: z, operator: In, values: [b]}", false },
        { "{key: a, operator: NotIn, values: [b]}", false },
        { "{key: z, operator: NotIn, values: [b]}", true },
        { "{key: z, operator: Exists}", false },
        { "{key: a, operator: DoesNotExist}", false },
        { "{key: z, operator: DoesNotExist}", true },
        { "{operator: Odd}", true },
    };
    json_auto_t *labels = scene_parse("a: b");
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        json_auto_t *selector = json_pack("{s[o]}", "matchExpressions", scene_parse(rows[index].expression));
        assert_int_equal(selector_matches(selector, labels), rows[index].matches);
        assert_false(selector_requires(selector, "a", "b"));
    }
}

/* Stored on users' proxies: a build that computed these otherwise would move every addon of every cluster. */
static void what_is_stored_keeps_its_form(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0") "Values: {a: [1, 'on']}\nOptions: {timeout: 5m}", "install 1.0.0");
    assert_string_equal(json_peek_text(scene->proxy, "metadata.name"), "c-app-a86d04");
    assert_string_equal(json_peek_text(scene->proxy, "metadata.annotations.capstan/inputs"), "ac69bce434c93192");
    assert_string_equal(json_peek_text(scene->proxy, "metadata.annotations.capstan/deployed"),
                        "1.0.0 482b2d8caddbaddd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SCENE(an_upgrade_waits_for_pods_and_an_install_does_not),
        IN_A_SCENE(nothing_that_others_need_waits_for_pods_before_a_node_is_ready),
        IN_A_SCENE(only_caaphs_word_on_this_very_spec_is_proof),
        IN_A_SCENE(a_proof_outlasts_an_outage_and_a_move_but_not_its_release),
        IN_A_SCENE(the_catalog_is_taken_with_the_next_version_and_never_downwards),
        IN_A_SCENE(what_caaph_adds_to_a_spec_is_no_edit),
        IN_A_SCENE(a_reinstall_needs_leave),
        IN_A_SCENE(doubt_changes_nothing_and_only_enabled_false_uninstalls),
        IN_A_SCENE(a_minimum_version_is_judged_by_the_kubelet),
        IN_A_SCENE(a_minimum_node_version_waits_out_the_upgrade_of_machine_pools),
        IN_A_SCENE(another_tools_proxy_is_a_conflict_until_it_can_be_adopted_safely),
        IN_A_SCENE(a_dependency_outlasts_its_dependant_whatever_becomes_of_that_entry),
        IN_A_SCENE(a_broken_catalog_entry_does_not_vanish),
        IN_A_SCENE(a_version_that_never_ran_is_no_floor),
        IN_A_SCENE(the_catalog_does_not_undercut_a_version_without_a_patch),
        IN_A_SCENE(a_fixed_catalog_reaches_an_addon_that_never_ran),
        IN_A_SCENE(a_deleted_proxy_is_a_warning),
        IN_A_SCENE(what_is_stored_keeps_its_form),
        cmocka_unit_test(selectors_match_as_kubernetes_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
