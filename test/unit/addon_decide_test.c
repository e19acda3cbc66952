/* A world of one Cluster and its addon "app", in which plans are applied and CAAPH's reports are made up. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"
#include "capstan/handlers/addons/facts.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define AT(version) "ChartName: app\nChartVersion: " version "\nRepositoryURL: https://charts.test\n"
#define READY "conditions: [{type: Ready, status: 'True'}, {type: HelmReleaseReady, status: 'True'}]"
#define FAILING                                                                                                        \
    "conditions: [{type: HelmReleaseReady, status: 'False', reason: HelmInstallOrUpgradeFailed, message: 503}]"

struct world {
    const char *catalog;
    const char *entry;
    const char *dependant; /* the entry of a second addon */
    const char *unread;
    char *version;
    struct machine machine;
    bool paused;
    json_t *proxy;
    json_t *dependant_proxy;
    json_t *other;
    json_t *release;
    struct addons_decision *decision;
};

static json_t *parse(const char *text)
{
    json_t *value = yaml_to_json(text, strlen(text), NULL);
    assert_non_null(value);
    return value;
}

static void merge(json_t *object, const json_t *patch)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)patch, key, value) {
        if (json_is_object(value) && !json_object_get(object, key))
            json_object_set_new(object, key, json_object());
        if (json_is_object(value))
            merge(json_object_get(object, key), value);
        else if (json_is_null(value))
            json_object_del(object, key);
        else
            json_object_set(object, key, value);
    }
}

static void edit(json_t *object, const char *patch_text)
{
    json_auto_t *patch = parse(patch_text);
    merge(object, patch);
}

static struct addon_facts *facts_of(const struct world *world)
{
    struct addon_facts *facts = addon_facts_new();
    json_auto_t *catalog_data = json_pack("{ss*}", "app", world->catalog);
    json_auto_t *own_data = json_pack("{ss* ss*}", "app", world->entry, "dependant", world->dependant);
    g_autoptr(config_t) catalog = config_parse(catalog_data, true);
    g_autoptr(config_t) own = config_parse(own_data, false);
    facts->resolution = resolve(&(struct layers){ catalog, own, NULL, "c", world->version });
    facts->catalog_namespace = g_strdup("capstan");
    facts->catalog_name = g_strdup("catalog");
    facts->unread = g_strdup(world->unread);
    if (world->proxy)
        g_ptr_array_add(facts->proxies, record_new(&chart_proxy_type, world->proxy));
    if (world->dependant_proxy)
        g_ptr_array_add(facts->proxies, record_new(&chart_proxy_type, world->dependant_proxy));
    if (world->other)
        g_ptr_array_add(facts->others, record_new(&chart_proxy_type, world->other));
    if (world->release)
        g_ptr_array_add(facts->releases, record_new(&release_proxy_type, world->release));
    return facts;
}

static const struct addon_report *decide(struct world *world)
{
    json_auto_t *object =
        parse("metadata: {namespace: ns, name: c, uid: u, labels: {cluster.x-k8s.io/cluster-name: c}}");
    g_autoptr(record_t) cluster = record_new(&cluster_type, object);
    g_autoptr(GPtrArray) machines = g_ptr_array_new();
    g_ptr_array_add(machines, &world->machine);
    struct snapshot snapshot = {
        .source = SOURCE_LIVE,
        .cluster_resource = { .api_version = "cluster.x-k8s.io/v1beta2", .kind = "Cluster", .plural = "clusters" },
        .cluster = (struct cluster *)cluster,
        .machines = machines,
        .addons = facts_of(world),
    };
    snapshot.cluster->control_plane_initialized = true;
    snapshot.cluster->paused = world->paused;
    addons_decision_free(world->decision);
    world->decision = addons_decide(&snapshot);
    addon_facts_free(snapshot.addons);
    return each_peek(world->decision->reports, 0);
}

static void assert_idle(struct world *world, enum addon_state state, const char *detail)
{
    const struct addon_report *report = decide(world);
    if (report->state != state || (detail && !strstr(report->detail, detail)))
        fail_msg("it is %s: %s", addon_state_name(report->state), report->detail ? report->detail : "");
    assert_false(plan_wants_live(world->decision->plan));
    assert_int_equal(world->decision->wrong != NULL, state == ADDON_REFUSED);
    assert_int_equal(world->decision->waiting != NULL, state == ADDON_DEPLOYING || state == ADDON_FAILED);
}

/* Expects one write, and applies it. */
static void step(struct world *world, const char *change)
{
    const struct addon_report *report = decide(world);
    assert_string_equal(report->change ? report->change : "", change);
    assert_true(world->decision->plan->writes->len > 0);
    const struct write *write = world->decision->plan->writes->pdata[0];
    if (write->verb == API_DELETE) {
        edit(world->proxy, "metadata: {deletionTimestamp: now}");
        return;
    }
    if (!world->proxy)
        world->proxy = write->verb == API_CREATE ? json_object() : g_steal_pointer(&world->other);
    merge(world->proxy, write->body);
    if (json_object_get(write->body, "spec"))
        json_object_del(world->proxy, "status");
}

static void caaph_reports(struct world *world, const char *status)
{
    edit(world->proxy,
         "status: {observedGeneration: 0, conditions: [{type: HelmReleaseProxySpecsUpToDate, status: 'True'}]}");
    json_t *spec = json_deep_copy(json_object_get(world->proxy, "spec"));
    json_object_set(spec, "values", json_object_get(spec, "valuesTemplate"));
    json_decref(world->release);
    world->release = json_pack("{s{s{sO} s{ss}} so so}", "metadata", "labels",
                               "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name",
                               json_peek(world->proxy, "metadata.name"), "annotations",
                               "helmreleaseproxy.addons.cluster.x-k8s.io/release-successfully-installed", "true",
                               "spec", spec, "status", parse(status));
}

static void deploy(struct world *world, const char *change)
{
    step(world, change);
    assert_idle(world, ADDON_DEPLOYING, NULL);
    caaph_reports(world, "{observedGeneration: 0, status: deployed, " READY "}");
    step(world, "");
    assert_idle(world, ADDON_DEPLOYED, NULL);
}

static void deploy_entry(struct world *world, const char *entry, const char *change)
{
    world->entry = entry;
    deploy(world, change);
}

static void an_upgrade_waits_for_pods_and_an_install_does_not(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0"), "install 1.0.0");
    assert_null(json_peek(world->proxy, "spec.options.wait"));
    deploy_entry(world, AT("1.1.0"), "upgrade from 1.0.0 to 1.1.0");
    assert_true(json_is_true(json_peek(world->proxy, "spec.options.wait")));
    deploy_entry(world, AT("1.0.0") "Options: {wait: false}", "roll back from 1.1.0 to 1.0.0");
    assert_false(json_is_true(json_peek(world->proxy, "spec.options.wait")));
}

static void nothing_that_others_need_waits_for_pods_before_a_node_is_ready(void **state)
{
    struct world *world = *state;
    world->entry = AT("1.0.0") "Options: {atomic: true, wait: true}\nMinNodeVersion: 1.33";
    world->dependant = AT("1.0.0") "DependsOn: [app]";
    step(world, "install 1.0.0");
    assert_int_equal(world->decision->plan->writes->len, 1);
    assert_null(json_peek(world->proxy, "spec.options.wait"));
    assert_null(json_peek(world->proxy, "spec.options.atomic"));

    caaph_reports(world, "{observedGeneration: 0, status: deployed, " READY "}");
    world->entry = AT("1.1.0") "Options: {atomic: true}";
    step(world, "upgrade from 1.0.0 to 1.1.0");
    assert_null(json_peek(world->proxy, "spec.options.wait"));
    assert_null(json_peek(world->proxy, "spec.options.atomic"));

    world->machine.node_ready = true;
    assert_idle(world, ADDON_DEPLOYING, NULL);
    g_clear_pointer(&world->proxy, json_decref);
    g_clear_pointer(&world->release, json_decref);
    step(world, "install 1.1.0");
    assert_true(json_is_true(json_peek(world->proxy, "spec.options.atomic")));
}

static void only_caaphs_word_on_this_very_spec_is_proof(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0"), "install 1.0.0");
    world->entry = AT("1.0.0") "Values: {a: 1}";
    step(world, "change the values or options of 1.0.0");
    edit(world->proxy,
         "status: {observedGeneration: 0, conditions: [{type: HelmReleaseProxySpecsUpToDate, status: 'True'}]}");
    assert_idle(world, ADDON_DEPLOYING, "waiting for CAAPH");

    caaph_reports(world, "{observedGeneration: -1, status: deployed, " READY "}");
    assert_idle(world, ADDON_DEPLOYING, "waiting for CAAPH");
    caaph_reports(world, "{observedGeneration: 0, status: pending-install}");
    assert_idle(world, ADDON_DEPLOYING, "its Helm release is pending-install");
    caaph_reports(world, "{observedGeneration: 0, status: deployed, " FAILING "}");
    assert_idle(world, ADDON_FAILED, "HelmInstallOrUpgradeFailed");
}

static void a_proof_outlasts_an_outage_and_a_move_but_not_its_release(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0"), "install 1.0.0");
    caaph_reports(world, "{observedGeneration: 0, status: deployed, " FAILING "}");
    assert_idle(world, ADDON_DEPLOYED, NULL);
    caaph_reports(world, "{}");
    assert_idle(world, ADDON_DEPLOYED, NULL);
    caaph_reports(world, "{observedGeneration: 0, status: failed, " FAILING "}");
    assert_idle(world, ADDON_FAILED, NULL);
    g_clear_pointer(&world->release, json_decref);
    assert_idle(world, ADDON_DEPLOYING, NULL);
}

static void the_catalog_is_taken_with_the_next_version_and_never_downwards(void **state)
{
    struct world *world = *state;
    world->catalog = AT("1.0.0");
    deploy_entry(world, "", "install 1.0.0");
    world->catalog = AT("1.1.0");
    assert_idle(world, ADDON_DEPLOYED, NULL);

    edit(world->proxy, "spec: {version: 9.9.9, options: {skipCRDs: true}}");
    deploy(world, "undo an edit to its HelmChartProxy");
    assert_string_equal(json_peek_text(world->proxy, "spec.version"), "1.0.0");

    world->version = "v1.34.0";
    deploy(world, "upgrade from 1.0.0 to 1.1.0");
    deploy_entry(world, "ChartVersion: 2.0.0", "upgrade from 1.1.0 to 2.0.0");
    world->entry = "";
    step(world, "");
    assert_idle(world, ADDON_DEPLOYED, NULL);
    assert_string_equal(json_peek_text(world->proxy, "spec.version"), "2.0.0");
    assert_non_null(strstr(((struct event *)world->decision->plan->notices->pdata[0])->message, "stays at 2.0.0"));
}

static void what_caaph_adds_to_a_spec_is_no_edit(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0") "Options: {timeout: 90s, atomic: true, skipCRDs: false}", "install 1.0.0");
    edit(world->proxy, "spec: {options: {timeout: 1m30s, wait: true, skipCRDs: null, enableClientCache: false,"
                       " install: {createNamespace: true}, upgrade: {maxHistory: 10}}}");
    assert_idle(world, ADDON_DEPLOYED, NULL);
}

static void a_reinstall_needs_leave(void **state)
{
    struct world *world = *state;
    world->catalog = AT("1.0.0");
    deploy_entry(world, "", "install 1.0.0");
    world->entry = "RepositoryURL: https://charts.test/";
    step(world, "");
    assert_string_equal(json_peek_text(world->proxy, "spec.repoURL"), "https://charts.test");

    static const char *const moves[] = { "RepositoryURL: https://mirror.test", "ChartName: b", "ReleaseName: b",
                                         "Namespace: b" };
    for (size_t index = 0; index < G_N_ELEMENTS(moves); index++) {
        world->entry = moves[index];
        assert_idle(world, ADDON_REFUSED, "set AllowReinstall: true");
    }
    deploy_entry(world, "Namespace: b\nAllowReinstall: true",
                 "uninstall, then install 1.0.0, to change Namespace from app to b");
}

static void doubt_changes_nothing_and_only_enabled_false_uninstalls(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0"), "install 1.0.0");
    world->entry = NULL;
    assert_idle(world, ADDON_ORPHANED, "stays installed");
    world->entry = "Enabled: false\nValues: [";
    assert_idle(world, ADDON_REFUSED, "bad YAML");
    world->entry = AT("2.0.0") "Secrets: [{From: key}]";
    assert_idle(world, ADDON_REFUSED, "Secret ns/key, which is missing or lacks the label");
    world->entry = "Enabled: false\nMinNodeVersion: 1.34";
    assert_idle(world, ADDON_WAITING, "Machine m");

    world->entry = "Enabled: false";
    world->unread = "timeout";
    assert_null(decide(world));
    assert_int_equal(world->decision->plan->writes->len, 0);
    assert_string_equal(world->decision->waiting, "the state of the addons is unknown: timeout");
    world->unread = NULL;
    world->paused = true;
    assert_idle(world, ADDON_REMOVING, NULL);
    world->paused = false;
    step(world, "uninstall");
    assert_idle(world, ADDON_REMOVING, "waiting for CAAPH to uninstall");
}

/* A hook has no word from the workload cluster, and must still hold. */
static void no_proxy_is_written_before_its_supplies(void **state)
{
    struct world *world = *state;
    world->entry = AT("1.0.0") "NamespaceLabels: {team: a}";
    assert_idle(world, ADDON_DEPLOYING, "to reach the workload cluster");
    assert_string_equal(decide(world)->change, "install 1.0.0");
}

static void a_minimum_version_is_judged_by_the_kubelet(void **state)
{
    struct world *world = *state;
    world->entry = AT("1.0.0") "MinControlPlaneVersion: '1.34'";
    world->machine.version = "v1.34.0";
    world->machine.kubelet = "v1.33.1";
    assert_idle(world, ADDON_WAITING, "Machine m to run Kubernetes 1.34 (MinControlPlaneVersion)");
    world->machine.kubelet = "v1.34.0+vendor";
    deploy(world, "install 1.0.0");
}

static void another_tools_proxy_is_a_conflict_until_it_can_be_adopted_safely(void **state)
{
    struct world *world = *state;
    world->other = parse("{metadata: {name: theirs}, spec: {clusterSelector: {}, chartName: app, releaseName: app,"
                         " namespace: app, repoURL: https://charts.test/, version: 0.9.0, valuesTemplate: 'a: 1',"
                         " tlsConfig: {caSecret: {name: ca, namespace: system}}}}");
    world->entry = AT("1.0.0") "Adopt: true";
    assert_idle(world, ADDON_REFUSED, "it may serve other clusters");
    edit(world->other, "spec: {clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: elsewhere}}}");
    assert_string_equal(decide(world)->change, "install 1.0.0");
    edit(world->other, "spec: {clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: c}}}");
    assert_idle(world, ADDON_REFUSED, "would drop its values");
    world->entry = AT("1.0.0") "Values: {a: 1}";
    assert_idle(world, ADDON_REFUSED, "set Adopt: true");

    deploy_entry(world, AT("1.0.0") "Values: {a: 1}\nAdopt: true", "adopt HelmChartProxy theirs at 1.0.0");
    world->catalog = AT("1.0.0") "CredentialsSecret: later\nCASecret: later";
    deploy_entry(world, AT("1.0.0"), "change the values or options of 1.0.0");
    assert_string_equal(json_peek_text(world->proxy, "spec.tlsConfig.caSecret.name"), "later");
    world->catalog = NULL;
    deploy_entry(world, AT("1.1.0"), "upgrade from 1.0.0 to 1.1.0");
    assert_null(json_peek(world->proxy, "spec.credentials"));
    assert_string_equal(json_peek_text(world->proxy, "spec.repoURL"), "https://charts.test/");
    assert_string_equal(json_peek_text(world->proxy, "spec.tlsConfig.caSecret.namespace"), "system");
}

static void assert_noticed(const struct world *world, const char *reason)
{
    EACH (const struct event, notice, world->decision->plan->notices)
        if (notice->type == EVENT_WARNING && text_equal(notice->reason, reason))
            return;
    fail_msg("no warning %s", reason);
}

static void a_dependency_outlasts_its_dependant_whatever_becomes_of_that_entry(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0"), "install 1.0.0");
    world->dependant = AT("1.0.0") "DependsOn: [app]";
    decide(world);
    world->dependant_proxy = json_incref(((struct write *)world->decision->plan->writes->pdata[0])->body);

    world->entry = "Enabled: false";
    static const char *const fates[] = { "DependsOn: [", NULL, "Enabled: false" };
    for (size_t index = 0; index < G_N_ELEMENTS(fates); index++) {
        world->dependant = fates[index];
        const struct addon_report *report = decide(world);
        assert_null(report->change);
        assert_non_null(strstr(report->detail, "it stays while dependant depends on it"));
    }
    g_clear_pointer(&world->dependant_proxy, json_decref);
    step(world, "uninstall");
}

static void a_broken_catalog_entry_does_not_vanish(void **state)
{
    struct world *world = *state;
    world->catalog = "Enabled: true\nValues: [";
    assert_null(decide(world));
    assert_noticed(world, "AddonEntryDoubtful");
    world->catalog = AT("1.0.0") "Enabled: true";
    deploy(world, "install 1.0.0");
    world->catalog = "Enabled: true\nValues: [";
    assert_idle(world, ADDON_REFUSED, "in the catalog");
}

static void a_version_that_never_ran_is_no_floor(void **state)
{
    struct world *world = *state;
    world->catalog = AT("1.0.0");
    deploy_entry(world, "ChartVersion: 1.19.4", "install 1.19.4");
    world->entry = "ChartVersion: 1.91.4";
    step(world, "upgrade from 1.19.4 to 1.91.4");
    world->entry = "";
    caaph_reports(world, "{observedGeneration: 0, status: failed, " FAILING "}");
    assert_string_equal(decide(world)->wanted, "1.91.4"); /* Helm has applied it, and only its wait failed */
    caaph_reports(world, "{observedGeneration: 0, status: deployed, " FAILING "}");
    deploy(world, "roll back from 1.91.4 to 1.19.4");
}

static void a_mended_catalog_reaches_an_addon_that_never_ran(void **state)
{
    struct world *world = *state;
    world->catalog = AT("1.91.4") "Enabled: true";
    step(world, "install 1.91.4");
    caaph_reports(world, "{observedGeneration: 0, " FAILING "}");
    edit(world->release, "metadata: {annotations: null}");
    assert_idle(world, ADDON_FAILED, NULL);

    /* CAAPH would uninstall a release of this name that was there before, and only the user knows if there is one. */
    world->catalog = AT("1.91.4") "Enabled: true\nNamespace: other";
    assert_idle(world, ADDON_REFUSED, "set AllowReinstall: true");
    world->catalog = AT("1.19.4") "Enabled: true";
    deploy(world, "roll back from 1.91.4 to 1.19.4");
}

static void a_deleted_proxy_is_a_warning(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0"), "install 1.0.0");
    edit(world->proxy, "metadata: {deletionTimestamp: now}");
    assert_idle(world, ADDON_DEPLOYING, "was deleted");
    assert_noticed(world, "AddonProxyDeleted");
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
    json_auto_t *labels = parse("a: b");
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        json_auto_t *selector = json_pack("{s[o]}", "matchExpressions", parse(rows[index].expression));
        assert_int_equal(selector_matches(selector, labels), rows[index].matches);
        assert_false(selector_requires(selector, "a", "b"));
    }
}

/* Stored on users' proxies: a build that computed these otherwise would move every addon of every cluster. */
static void what_is_stored_keeps_its_form(void **state)
{
    struct world *world = *state;
    deploy_entry(world, AT("1.0.0") "Values: {a: [1, 'on']}\nOptions: {timeout: 5m}", "install 1.0.0");
    assert_string_equal(json_peek_text(world->proxy, "metadata.name"), "c-app-a86d04");
    assert_string_equal(json_peek_text(world->proxy, "metadata.annotations.capstan/inputs"), "ac69bce434c93192");
    assert_string_equal(json_peek_text(world->proxy, "metadata.annotations.capstan/deployed"),
                        "1.0.0 482b2d8caddbaddd");
}

static int set_up(void **state)
{
    struct world *world = *state = g_new0(struct world, 1);
    world->version = "v1.33.1";
    world->machine = (struct machine){ .record.name = "m", .control_plane = true, .version = "v1.33.1" };
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    json_decref(world->proxy);
    json_decref(world->dependant_proxy);
    json_decref(world->other);
    json_decref(world->release);
    addons_decision_free(world->decision);
    g_free(world);
    return 0;
}

#define IN_A_WORLD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_WORLD(an_upgrade_waits_for_pods_and_an_install_does_not),
        IN_A_WORLD(nothing_that_others_need_waits_for_pods_before_a_node_is_ready),
        IN_A_WORLD(only_caaphs_word_on_this_very_spec_is_proof),
        IN_A_WORLD(a_proof_outlasts_an_outage_and_a_move_but_not_its_release),
        IN_A_WORLD(the_catalog_is_taken_with_the_next_version_and_never_downwards),
        IN_A_WORLD(what_caaph_adds_to_a_spec_is_no_edit),
        IN_A_WORLD(a_reinstall_needs_leave),
        IN_A_WORLD(doubt_changes_nothing_and_only_enabled_false_uninstalls),
        IN_A_WORLD(no_proxy_is_written_before_its_supplies),
        IN_A_WORLD(a_minimum_version_is_judged_by_the_kubelet),
        IN_A_WORLD(another_tools_proxy_is_a_conflict_until_it_can_be_adopted_safely),
        IN_A_WORLD(a_dependency_outlasts_its_dependant_whatever_becomes_of_that_entry),
        IN_A_WORLD(a_broken_catalog_entry_does_not_vanish),
        IN_A_WORLD(a_version_that_never_ran_is_no_floor),
        IN_A_WORLD(a_mended_catalog_reaches_an_addon_that_never_ran),
        IN_A_WORLD(a_deleted_proxy_is_a_warning),
        IN_A_WORLD(what_is_stored_keeps_its_form),
        cmocka_unit_test(selectors_match_as_kubernetes_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
