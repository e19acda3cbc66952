/* Nothing changes a release unless somebody asked for it. */
#include "scene.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"

#include "expect.h"

#define DEFAULTS "Namespace: system\nValues: {ipam: {mode: kubernetes}}\n"

static void expect_wait_for_the_catalog(struct scene *scene)
{
    const struct addon_status *addon = scene_decide(scene);
    assert_int_equal(addon->state, ADDON_WAITING);
    assert_int_equal(scene->decision->changes->writes->len, 0);
    assert_int_equal(scene->decision->waiting->reason, REASON_ADDON_CATALOG_MISSING);
}

static void an_addon_that_used_the_catalog_waits_for_it(void **state)
{
    struct scene *scene = *state;
    scene->catalog = DEFAULTS;
    deploy_entry(scene, AT("1.0.0") "AllowReinstall: true", "install 1.0.0");
    scene->catalog_missing = true;
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    scene->version = "v1.34.0";
    expect_wait_for_the_catalog(scene);
    scene->entry = AT("1.1.0");
    expect_wait_for_the_catalog(scene);
    scene->entry = "ChartVersion: 1.1.0";
    expect_wait_for_the_catalog(scene);
    scene->entry = AT("1.0.0") "MinNodeVersion: latest";
    expect_idle(scene, ADDON_REFUSED, "MinNodeVersion cannot be");
    scene->entry = AT("1.0.0") DEFAULTS;
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    scene->entry = NULL;
    expect_wait_for_the_catalog(scene);
    scene->entry = AT("1.1.0");
    scene->catalog_missing = false;
    expect_deployment(scene, "upgrade from 1.0.0 to 1.1.0");
}

static void so_does_one_of_an_older_build_unless_it_had_none(void **state)
{
    struct scene *scene = *state;
    scene->catalog = DEFAULTS;
    deploy_entry(scene, AT("1.0.0") "AllowReinstall: true", "install 1.0.0");
    scene_edit(scene->proxy, "metadata: {annotations: {capstan/catalog: null}}");
    scene_decide(scene);
    const struct write *record = scene->decision->changes->writes->pdata[0];
    assert_string_equal(json_peek_text(record->body, "metadata.annotations.capstan/catalog"), "true");
    assert_null(json_object_get(record->body, "spec"));
    scene->catalog_missing = true;
    scene->control_plane.version = scene->version;
    scene->version = "v1.34.0";
    expect_wait_for_the_catalog(scene);

    g_clear_pointer(&scene->proxy, json_decref);
    g_clear_pointer(&scene->release, json_decref);
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    deploy_entry(scene, AT("1.1.0"), "upgrade from 1.0.0 to 1.1.0");
    scene_edit(scene->proxy, "metadata: {annotations: {capstan/catalog: null}}");
    deploy_entry(scene, AT("1.2.0"), "upgrade from 1.1.0 to 1.2.0");
}

static void an_edit_of_the_catalog_shows_as_pending(void **state)
{
    struct scene *scene = *state;
    scene->catalog = AT("1.0.0") "Values: {a: 1}";
    deploy_entry(scene, "", "install 1.0.0");
    assert_null(scene_decide(scene)->pending);

    scene->catalog = AT("1.1.1") "Values: {a: 2}";
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    const struct addon_status *addon = scene_decide(scene);
    assert_string_equal(addon->pending, "upgrade from 1.0.0 to 1.1.1");
    assert_string_equal(addon->catalog_version, "1.1.1");
    assert_string_equal(addon->values_now, "a: 1\n");
    assert_string_equal(addon->values_wanted, "a: 2\n");

    scene->catalog = AT("1.1.1") "Namespace: other";
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    assert_non_null(strstr(scene_decide(scene)->pending, "be refused: changing Namespace"));
}

static void run_theirs(struct scene *scene)
{
    scene->catalog = AT("1.0.0") "Values: {ipam: {mode: kubernetes}}";
    scene->other = scene_parse("{metadata: {name: theirs}, spec: {chartName: app, releaseName: app, namespace: app,"
                               " clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: c}}, version: 1.0.0,"
                               " repoURL: https://charts.test, valuesTemplate: '{size: 3, list: [{z: 1, a: on}]}'}}");
}

static void an_adopted_release_keeps_the_values_that_were_copied(void **state)
{
    struct scene *scene = *state;
    run_theirs(scene);
    deploy_entry(scene, "Adopt: true\nValues: {size: 3, list: [{a: true, z: 1}]}",
                 "adopt HelmChartProxy theirs at 1.0.0");
    assert_null(scene_decide(scene)->pending);
    deploy_entry(scene, "Values: {size: 4}", "change the values or options of 1.0.0");
    assert_string_equal(scene_decide(scene)->values_now, "size: 4\n");
}

static void any_other_adoption_names_what_it_changes(void **state)
{
    struct scene *scene = *state;
    run_theirs(scene);
    deploy_entry(scene, "Adopt: true\nValues: {size: 3}",
                 "adopt HelmChartProxy theirs at 1.0.0, and change these values: ipam.mode, list");
}

static void a_config_that_cannot_be_read_touches_nothing(void **state)
{
    struct scene *scene = *state;
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    scene->cluster = "metadata: {annotations: {capstan/config: 'addons: ['}}";
    scene->chart = "enabled: false";
    expect_idle(scene, ADDON_REFUSED, "capstan/config");
    expect_warning(scene, "AddonRefused");
    scene->cluster = NULL;
    expect_write(scene, "uninstall");
}

static void without_a_topology_the_version_is_the_control_planes_newest(void **state G_GNUC_UNUSED)
{
    static const struct {
        char *spec, *first, *second, *worker, *version;
    } rows[] = {
        { "v1.33.1", "v1.33.3+k8s", NULL, "v1.34.0", "v1.33.1" },
        { "v1.34.0", "v1.33.1", "v1.33.1", NULL, "v1.34.0" },
        { "v1.33.1", "v1.34.2", "v1.33.1", NULL, "v1.34" },
        { NULL, NULL, "v1.33.1", NULL, "v1.33" },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        struct machine machines[] = { { .control_plane = true, .kubelet = rows[index].first },
                                      { .control_plane = true, .kubelet = rows[index].second },
                                      { .kubelet = rows[index].worker } };
        g_autoptr(GPtrArray) all = g_ptr_array_new();
        for (size_t at = 0; at < G_N_ELEMENTS(machines); at++)
            g_ptr_array_add(all, &machines[at]);
        g_autofree char *version = addons_kubernetes_version(&(struct snapshot){
            .cluster = &(struct cluster){ 0 },
            .control_plane = &(struct group){ .version = rows[index].spec },
            .machines = all,
        });
        assert_string_equal(version, rows[index].version);
    }
}

static void a_version_that_seems_to_fall_takes_no_edit_of_the_catalog(void **state)
{
    struct scene *scene = *state;
    scene->control_plane.version = "v1.33.1";
    scene->version = "v1.35";
    scene->catalog = AT("1.0.0");
    deploy_entry(scene, "", "install 1.0.0");
    scene->catalog = AT("1.1.0");
    scene->version = "v1.33.1";
    expect_idle(scene, ADDON_DEPLOYED, NULL);
    scene->machine.kubelet = scene->version = "v1.36";
    expect_deployment(scene, "upgrade from 1.0.0 to 1.1.0");
}

/* It comes last, as the server's way of reading proxies cannot be undone. */
static void the_server_adopts_again_a_proxy_that_lost_its_label(void **state)
{
    struct scene *scene = *state;
    chart_proxies_omit_values();
    run_theirs(scene);
    deploy_entry(scene, "Adopt: true\nValues: {size: 3, list: [{a: true, z: 1}]}",
                 "adopt HelmChartProxy theirs at 1.0.0");
    scene_edit(scene->proxy, "metadata: {labels: {capstan/addon: null}}");
    scene->other = g_steal_pointer(&scene->proxy);
    expect_write(scene, "adopt HelmChartProxy theirs at 1.0.0");
}

static void copies_are_checked_once_in_each_interval_and_by_default_never(void **state)
{
    struct scene *scene = *state;
    scene->source = "{metadata: {name: key, labels: {capstan/copy: 'true'}}, type: Opaque, data: {a: YQ==}}";
    deploy_entry(scene, AT("1.0.0") "Secrets: [{From: key}]", "install 1.0.0");
    static const struct {
        int64_t interval_ms, now_ms, again_ms;
        bool copies;
    } rows[] = { { 60, 1000, 60, false },
                 { 60, 1050, 10, false },
                 { 60, 1061, 60, true },
                 { 60, 1062, 59, false },
                 { 0, 9000, 0, false } };
    int64_t next_ms = 0;
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        scene->recheck = recheck_next(&next_ms, rows[index].interval_ms, rows[index].now_ms);
        scene_decide(scene);
        const struct changes *changes = scene->decision->changes;
        assert_int_equal(changes->again_ms, rows[index].again_ms);
        assert_int_equal(changes->events->len, rows[index].copies);
        EACH (const struct write, write, changes->writes)
            assert_int_equal(write->site, API_WORKLOAD);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SCENE(an_addon_that_used_the_catalog_waits_for_it),
        IN_A_SCENE(so_does_one_of_an_older_build_unless_it_had_none),
        IN_A_SCENE(an_edit_of_the_catalog_shows_as_pending),
        IN_A_SCENE(an_adopted_release_keeps_the_values_that_were_copied),
        IN_A_SCENE(any_other_adoption_names_what_it_changes),
        IN_A_SCENE(a_config_that_cannot_be_read_touches_nothing),
        cmocka_unit_test(without_a_topology_the_version_is_the_control_planes_newest),
        IN_A_SCENE(copies_are_checked_once_in_each_interval_and_by_default_never),
        IN_A_SCENE(a_version_that_seems_to_fall_takes_no_edit_of_the_catalog),
        IN_A_SCENE(the_server_adopts_again_a_proxy_that_lost_its_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
