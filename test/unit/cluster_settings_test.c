/* What a Cluster's record makes of its variable and annotations. */
#include "capstan/base/clock.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/cluster.h"
#include "expect.h"

#define KUBEADM(members) "upgrade: {inPlace: {kubeadm: {" members "}}}"

static int forget_cluster(void **state)
{
    record_unref(g_steal_pointer(state));
    return 0;
}

/* With the variable, the annotation or both. It lasts until the next call. */
static const struct cluster *read_cluster(void **state, const char *variable, const char *key, const char *text)
{
    json_auto_t *object = json_pack("{s{s{ss*}}}", "metadata", "annotations", key ? key : "other", text);
    if (variable)
        json_object_set_new(object, "spec",
                            json_pack("{s{s[{ss so}]}}", "topology", "variables", "name", "clusterConfig", "value",
                                      yaml_to_json(variable, strlen(variable), NULL)));
    forget_cluster(state);
    *state = record_new(&cluster_type, object);
    return *state;
}

static const char *first_error(const struct cluster *cluster)
{
    return cluster->settings_error     ? cluster->settings_error
           : cluster->safeguards_error ? cluster->safeguards_error
                                       : cluster->maintenance_error;
}

static void kubeadm_needs_no_field(void **state)
{
    const struct settings *settings = read_cluster(state, KUBEADM(""), NULL, NULL)->settings;
    expect_text(settings->kubeadm->binaries_url, "https://dl.k8s.io/release");
    expect_text(settings->kubeadm->bin_dir, "/usr/bin");
    assert_true(settings->drain && !settings->job && settings->catch_up == CATCH_UP_DEFAULT);

    settings = read_cluster(state,
                            "upgrade: {inPlace: {drain: false, catchUp: false, kubeadm: {binDir: /opt/bin/, "
                            "binariesURL: 'http://[::1]:8080/k8s/', args: [--v=2]}}}",
                            NULL, NULL)
                   ->settings;
    expect_text(settings->kubeadm->binaries_url, "http://[::1]:8080/k8s");
    expect_text(settings->kubeadm->bin_dir, "/opt/bin");
    assert_int_equal(json_array_size(settings->kubeadm->args), 1);
    assert_true(!settings->drain && settings->catch_up == CATCH_UP_OFF);
}

static void a_maintenance_drains_by_default(void **state)
{
    const struct cluster *cluster =
        read_cluster(state, "maintenance: {id: os-1, reboot: IfRequired, groups: [b, control-plane]}", NULL, NULL);
    const struct maintenance *maintenance = cluster->maintenance;
    expect_text(maintenance->id, "os-1");
    expect_text(maintenance->groups[0], "b");
    assert_int_equal(g_strv_length(maintenance->groups), 2);
    assert_true(maintenance->reboot == REBOOT_IF_REQUIRED && maintenance->settings->drain && !cluster->in_place);

    maintenance =
        read_cluster(state, "maintenance: {id: a, job: {image: b}, drain: false, machineTimeout: 1h}", NULL, NULL)
            ->maintenance;
    assert_true(maintenance->reboot == REBOOT_NEVER && maintenance->settings->job && !maintenance->groups);
    assert_true(!maintenance->settings->drain && maintenance->settings->machine_timeout_ms == HOUR_MS);
}

static void an_error_names_its_source_and_field(void **state)
{
    static const char *const rows[][2] = {
        { "upgrade: {inPlace: {kubeadm: {}, job: {image: a}}}", "upgrade.inPlace has both job and kubeadm; keep one" },
        { "upgrade: {inPlace: {kubeadm: {}, snap: {}}}", "upgrade.inPlace has both snap and kubeadm" },
        { "upgrade: {inPlace: {kubeadm: null}}", "upgrade.inPlace.kubeadm must be a mapping" },
        { "upgrade: {inPlace: {catchUp: always}}", "upgrade.inPlace.catchUp must be true or false" },
        { KUBEADM("binariesURL: 'file:///srv'"), "upgrade.inPlace.kubeadm.binariesURL must be" },
        { KUBEADM("binariesURL: 'https:///srv'"), "upgrade.inPlace.kubeadm.binariesURL must be" },
        { KUBEADM("binariesURL: 'https://a.test/?b'"), "upgrade.inPlace.kubeadm.binariesURL must be" },
        { KUBEADM("binariesURL: 'https://a.test/{version}'"), "upgrade.inPlace.kubeadm.binariesURL must be" },
        { KUBEADM("binDir: bin"), "upgrade.inPlace.kubeadm.binDir must be an absolute path" },
        { KUBEADM("binDir: /usr/../.."), "upgrade.inPlace.kubeadm.binDir must be an absolute path" },
        { KUBEADM("env: [{name: CAPSTAN_NODE}]"), "upgrade.inPlace.kubeadm.env[0] must be" },
        { "upgrade: {soak: long}", "upgrade.soak must be" },
        { "maintenance: {id: a}", "maintenance has nothing to do" },
        { "maintenance: {reboot: Always}", "maintenance.id must be 1 to 63" },
        { "maintenance: {id: 'a,b', reboot: Always}", "maintenance.id must be 1 to 63" },
        { "maintenance: {id: 2026.10, reboot: Always}", "maintenance.id must be text; put it in quotes" },
        { "maintenance: {id: a, reboot: always}", "maintenance.reboot is \"always\"; did you mean Always?" },
        { "maintenance: {id: a, job: {}}", "maintenance.job.image must be set" },
        { "maintenance: {id: a, reboot: Always, groups: []}", "maintenance.groups must be a list that is not empty" },
        { "maintenance: {id: a, reboot: Always, groups: [b, b]}", "maintenance.groups[1] repeats b" },
        { "maintenance: {id: a, reboot: Always, group: [b]}", "maintenance.group is unknown" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *of_variable = g_strconcat("variable clusterConfig.", rows[i][1], NULL);
        g_autofree char *of_config = g_strconcat("annotation capstan/config: ", rows[i][1], NULL);
        const char *error = first_error(read_cluster(state, rows[i][0], NULL, NULL));
        expect_part(error, of_variable);
        error = first_error(read_cluster(state, NULL, CAPSTAN_CONFIG, rows[i][0]));
        expect_part(error, of_config);
    }
}

static void another_extensions_members_are_left_alone(void **state)
{
    const struct cluster *cluster = read_cluster(
        state, "{dns: {}, maintenance: {window: night}, upgrade: {strategy: surge, snap: {}, hooks: []}}", NULL, NULL);
    expect_text(first_error(cluster), NULL);
    assert_true(!cluster->in_place && !cluster->safeguards && !cluster->maintenance && !cluster->warnings);
}

static void the_annotation_stands_for_the_variable(void **state)
{
    static const char config[] = "{addons: {helmChartConfig: {configMapRef: {name: shared}}}, upgrade: {soak: 1m}}";
    const struct cluster *cluster = read_cluster(state, NULL, CAPSTAN_CONFIG, config);
    expect_text(cluster->record.index, "shared");
    assert_true(cluster->has_addons && cluster->safeguards && !cluster->in_place && !cluster->warnings);

    cluster = read_cluster(state, "upgrade: {inPlace: {}}", CAPSTAN_CONFIG, config);
    assert_true(!cluster->has_addons && !cluster->record.index && !cluster->safeguards && cluster->in_place);
    expect_part(cluster->warnings[0], "capstan/config is ignored, as the variable clusterConfig is set");
}

static void an_unreadable_annotation_lets_nothing_through(void **state)
{
    static const char *const rows[][2] = {
        { "upgrade:\n  a: [", "annotation capstan/config: line " },
        { "", "it must be a mapping" },
        { "upgarde: {}", "\"upgarde\"; did you mean upgrade?" },
        { "inPlace: {}", "write one of: addons, upgrade, maintenance" },
        { "upgrade: {inplace: {}}", "upgrade.inplace is unknown" },
        { "upgrade:", "upgrade must be a mapping" },
        { "addons: {chart: {}}", "addons.chart is unknown" },
        { "addons: {charts: [a]}", "addons.charts must be a mapping" },
        { "addons: {helmChartConfig: {configMapRef: {}}}", "names no ConfigMap" },
        { "addons: {helmChartConfig: {configMapRef: {name: a, namespace: b}}}", "configMapRef.namespace is unknown" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        const struct cluster *cluster = read_cluster(state, NULL, CAPSTAN_CONFIG, rows[i][0]);
        expect_part(cluster->config_error, rows[i][1]);
        assert_true(cluster->upgrade && cluster->in_place && !cluster->settings && !cluster->has_addons);
        assert_true(cluster->settings_error && cluster->safeguards_error && cluster->maintenance_error);
    }
}

static void what_is_ignored_is_warned_of(void **state)
{
    static const char *const rows[][3] = {
        { "capstan/in-place-upgrade-too", "a", "did you mean capstan/in-place-upgrade-to?" },
        { "capstan/hodl", "a", "did you mean capstan/hold?" },
        { "Capstan/hold", "a", "did you mean capstan/hold?" },
        { "capstan/approved", "a", "did you mean capstan/approve?" },
        { "capstan/help", "a", "annotation capstan/help is unknown, and is ignored; remove it" },
        { "example.com/hold", "a", NULL },
        { CAPSTAN_MESSAGE, "a", NULL },
        { CAPSTAN_APPROVE, "v1.33.2:a, localPath=/a:b.snap:c", NULL },
        { CAPSTAN_APPROVE, "v1.33.2:a,b", "\"b\" approves nothing; write TARGET:NAME" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        char **warnings = read_cluster(state, NULL, rows[i][0], rows[i][1])->warnings;
        expect_part(warnings ? warnings[0] : NULL, rows[i][2]);
    }
}

static void any_value_holds(void **state)
{
    expect_text(read_cluster(state, NULL, CAPSTAN_HOLD, "")->hold, "");
    expect_text(read_cluster(state, NULL, CAPSTAN_HOLD, "change\nfreeze\n")->hold, "change freeze");
    expect_text(read_cluster(state, NULL, NULL, NULL)->hold, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(kubeadm_needs_no_field, forget_cluster),
        cmocka_unit_test_teardown(a_maintenance_drains_by_default, forget_cluster),
        cmocka_unit_test_teardown(an_error_names_its_source_and_field, forget_cluster),
        cmocka_unit_test_teardown(another_extensions_members_are_left_alone, forget_cluster),
        cmocka_unit_test_teardown(the_annotation_stands_for_the_variable, forget_cluster),
        cmocka_unit_test_teardown(an_unreadable_annotation_lets_nothing_through, forget_cluster),
        cmocka_unit_test_teardown(what_is_ignored_is_warned_of, forget_cluster),
        cmocka_unit_test_teardown(any_value_holds, forget_cluster),
    };
    return cmocka_run_group_tests_name("cluster settings", tests, NULL, NULL);
}
