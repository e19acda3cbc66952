#include "../../src/addons/values.h"
#include "capstan/addons/resolution.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"
#include "capstan/cache/config_cache.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define CHART "ChartName: app\nChartVersion: 1.10\nRepositoryURL: https://charts.test\n"
#define PARTS "ChartName: app, ChartVersion: 1.0.0, RepositoryURL: https://charts.test"

static json_t *parse(const char *text)
{
    return text ? yaml_to_json(text, strlen(text), NULL) : NULL;
}

/* The layers of one addon, named app. */
static struct resolution *resolve_app(const char *catalog_entry, const char *own_entry, const char *charts_text)
{
    json_auto_t *catalog_data = json_pack("{ss*}", "app", catalog_entry);
    json_auto_t *own_data = json_pack("{ss*}", "app", own_entry);
    json_auto_t *charts = parse(charts_text);
    g_autoptr(config_t) catalog = config_parse(catalog_data, true);
    g_autoptr(config_t) own = config_parse(own_data, false);
    return resolution_new(&(struct layers){ catalog, own, charts, "prod", "v1.33.1" });
}

static struct resolution *resolve_data(const char *data_text)
{
    json_auto_t *data = parse(data_text);
    g_autoptr(config_t) own = config_parse(data, false);
    return resolution_new(&(struct layers){ .config_map = own, .cluster = "prod" });
}

static const struct addon *peek_sound(const struct resolution *resolution)
{
    const struct addon *addon = resolution_peek(resolution, "app");
    assert_non_null(addon);
    EACH (const struct problem, problem, addon->problems)
        fail_msg("line %d: %s", problem->line, problem->text);
    return addon;
}

/* Valid until the next call. */
static const char *peek_values(const struct addon *addon)
{
    static char *values;
    g_free(values);
    return values = addon_values(addon);
}

static void assert_problem(const struct resolution *resolution, const char *name, const char *expected)
{
    g_autoptr(GString) all = g_string_new(NULL);
    EACH (const struct problem, problem, resolution_peek(resolution, name)->problems)
        g_string_append_printf(all, "%s %d: %s\n", problem->warning ? "warning" : "error", problem->line,
                               problem->text);
    if (!strstr(all->str, expected))
        fail_msg("wanted %s\nin %s", expected, all->str);
}

static void every_way_of_typing_an_entry_means_the_same(void **state G_GNUC_UNUSED)
{
    static const char *const spellings[] = {
        "\xEF\xBB\xBF# note\r\nChartName: 'app' # note\r\nChartVersion: \"1.10\"\r\nRepositoryURL: >\r\n  "
        "https://charts.test\r\n"
        "Values:\r\n  b: {size: 1}\r\n  a: {size: 1}\r\nNamespace:\r\n",
        "{\"chartName\": \"app\", \"chartversion\": 1.10, \"repositoryUrl\": \" https://charts.test \",\n"
        "\t\"VALUES\": {\"a\": {\"size\": 1}, \"b\": {\"size\": 1}}}",
        "---\n" CHART "Values:\n  a: &a {size: 1}\n  b:\n    <<: *a\n...\n",
    };
    g_autoptr(resolution_t) clean = resolve_app(NULL, CHART "Values: {a: {size: 1}, b: {size: 1}}", NULL);
    assert_string_equal(peek_sound(clean)->release.version, "1.10");
    assert_string_equal(peek_sound(clean)->release.namespace, "app");
    for (size_t index = 0; index < G_N_ELEMENTS(spellings); index++) {
        g_autoptr(resolution_t) typed = resolve_app(NULL, spellings[index], NULL);
        assert_string_equal(peek_sound(typed)->inputs, peek_sound(clean)->inputs);
        assert_string_equal(peek_values(peek_sound(typed)), "a:\n  size: 1\nb:\n  size: 1\n");
    }
}

static void each_mistake_is_named_with_its_line(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *entry;
        const char *problem;
    } rows[] = {
        { "ChartName: app", "error 0: no ChartVersion, RepositoryURL is given, and no catalog has this addon" },
        { "- ChartName: app", "error 1: the entry must be a mapping" },
        { CHART "ChartName: other", "error 4: bad YAML: the key \"ChartName\" is given twice" },
        { CHART "chartname: other", "error 4: the entry gives ChartName twice" },
        { CHART "---\nEnabled: false", "error 5: the entry holds a second YAML document" },
        { CHART "Version: 2", "warning 4: unknown field \"Version\" is ignored; did you mean ChartVersion?" },
        { CHART "repoURL: x", "did you mean RepositoryURL?" },
        { CHART "MinNodeVerison: 1.33", "did you mean MinNodeVersion?" },
        { CHART "Options: {wiat: true}", "warning 4: unknown field \"wiat\" is ignored; did you mean wait?" },
        { CHART "Options: {timeout: 5}", "error 4: Options.timeout cannot be \"5\"" },
        { CHART "Options: {upgrade: {maxHistory: many}}", "error 4: Options.upgrade.maxHistory cannot be" },
        { CHART "Options: {uninstall: {keepHistory: true}}", "error 4: Options.uninstall.keepHistory would keep" },
        { "ChartVersion: ^1.2", "error 1: ChartVersion cannot be \"^1.2\"; name one version" },
        { "ChartName: ../other", "error 1: ChartName cannot be" },
        { "RepositoryURL: charts.test", "error 1: RepositoryURL cannot be" },
        { "RepositoryURL: https://me:hunter2@charts.test", "error 1: RepositoryURL must not hold a user or password" },
        { CHART "Namespace: Kube_System", "error 4: Namespace cannot be" },
        { CHART "Enabled: maybe", "error 4: Enabled cannot be \"maybe\"" },
        { CHART "MinNodeVersion: new", "error 4: MinNodeVersion cannot be" },
        { CHART "CASecret: other/ca", "error 4: CASecret cannot be \"other/ca\"" },
        { CHART "CASecret: ca", "warning 4: CAAPH uses CASecret only for a registry" },
        { CHART "Secrets: [{From: other/key}]", "error 4: Secrets cannot be \"other/key\"" },
        { CHART "Secrets: [{Name: key}]", "error 4: Secrets has an item without From" },
        { CHART "Secrets: [{From: a, Name: c}, {From: b, Name: c}]", "copies two Secrets to c" },
        { CHART "NamespaceLabels: {a: 'b c'}", "error 4: NamespaceLabels cannot be \"b c\"" },
        { CHART "Values: |\n  a: 1", "error 4: Values must be a mapping" },
        { CHART "ValuesTemplate: 'a: {{ .x'", "error 4: ValuesTemplate has a {{ without its }}" },
        { CHART "ValuesTemplate: '{{- if .a }}{{with .b}}a: 1{{ end }}'",
          "error 4: ValuesTemplate lacks an {{ end }}" },
        { CHART "ValuesTemplate: '{{ end }}{{ range .a }}'", "error 4: ValuesTemplate has an {{ end }} too many" },
        { CHART "ValuesTemplate: 'a: {{ \"}}\" | env }}'", "error 4: ValuesTemplate calls env" },
        { CHART "ValuesTemplate: '{{/* \" */}}{{(expandenv `$A`)}}'", "error 4: ValuesTemplate calls expandenv" },
        { CHART "Values: {a: 1}\nValuesTemplate: \"a: 1\\n---\\nb: 2\"", "error 4: Values cannot be merged with this" },
        { CHART "Values: {a: {b: 1}}\nValuesTemplate: 'a: {{ toJson .x }}'",
          "warning 4: the ValuesTemplate does not write out the keys under \"a\"" },
        { CHART "ipam: {}", "warning 4: unknown field \"ipam\" is ignored; remove it" },
        { "ChartVersion: 1.0.0@sha256:0a1b", "error 1: ChartVersion cannot hold a digest" },
        { "ChartVersion: sha256:0a1b", "error 1: ChartVersion cannot hold a digest" },
        { "RepositoryURL: oci://r.test/app@sha256:0a1b", "error 1: RepositoryURL cannot hold a digest" },
        { CHART "Values:\n\u00a0\u00a0a: 1", "error 5: bad YAML: this line has a no-break space" },
        { CHART "Values:\n  a:\n  \u2003b: 1", "error 6: bad YAML: this line has a no-break space" },
        { CHART "DependsOn:\n\u00a0\u00a0- a\nAdopt: true", "error 5: bad YAML: this line has a no-break space" },
        { CHART "Namespace:\u00a0a\nAdopt: true", "error 4: bad YAML: this line has a no-break space" },
        { "```yaml\n" CHART "```", "error 1: bad YAML: this line is a Markdown fence" },
        { "~~~\n" CHART "~~~", "error 1: bad YAML: this line is a Markdown fence" },
        { CHART "Values:\n  ```\n  a: 1\n  ```", "error 5: bad YAML: this line is a Markdown fence" },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        g_autoptr(resolution_t) resolution = resolve_app(NULL, rows[index].entry, NULL);
        assert_problem(resolution, "app", rows[index].problem);
    }
}

static void entries_past_a_limit_are_refused(void **state G_GNUC_UNUSED)
{
    g_autofree char *large = g_strnfill(ENTRY_SIZE_LIMIT + 1, 'x');
    g_autoptr(resolution_t) too_large = resolve_app(NULL, large, NULL);
    assert_problem(too_large, "app", "more than 512 KiB without its comments");

    g_autofree char *repeated = g_strdup_printf(CHART "Values: {a: &a %.70000s, b: *a, c: *a}", large);
    g_autoptr(resolution_t) expanded = resolve_app(NULL, repeated, NULL);
    assert_problem(expanded, "app", "the values come to more than 200 KiB");

    json_auto_t *many = json_object();
    for (char name[] = "a"; *name <= 'z'; ++*name)
        json_object_set_new(many, name, json_string(repeated));
    g_autoptr(config_t) all = config_parse(many, false);
    g_autoptr(resolution_t) together = resolution_new(&(struct layers){ .config_map = all, .cluster = "prod" });
    assert_non_null(strstr(together->problem, "come to more than 4 MiB"));

    g_autoptr(GString) data = g_string_new(NULL);
    for (int index = 0; index <= ADDON_COUNT_LIMIT; index++)
        g_string_append_printf(data, "a%d: ''\n", index);
    g_autoptr(resolution_t) too_many = resolve_data(data->str);
    assert_string_equal(too_many->problem, "the addon ConfigMap has more than 100 entries; give fewer");
}

/* As JSON this is 22 kB. It is its indentation that would make it 1.2 MB. */
static void deep_aliases_are_refused_as_the_entry_is_read(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(CHART "Values:\n  a: &a [1,1,1,1,1,1,1,1,1,1]\n"
                                                 "  b: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a]\n"
                                                 "  c: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b,*b]\n  d: ");
    g_autofree char *closing = g_strnfill(56, '}');
    for (size_t depth = 0; closing[depth]; depth++)
        g_string_append(text, "{k: ");
    g_string_append_printf(text, "[*c,*c,*c,*c,*c,*c,*c,*c,*c,*c]%s", closing);
    json_auto_t *typed = json_string(text->str);
    struct entry *entry = entry_parse("app", typed, false);
    assert_null(entry->fields[FIELD_VALUES]);
    assert_non_null(strstr(problems_peek_error(entry->problems)->text, "aliases expand to more than 256 KiB"));
    entry_free(entry);
}

static void a_stock_values_file_counts_by_what_is_kept(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(CHART "Values:\n  # The defaults.\n  ---\n");
    for (int index = 0; index < 4000; index++)
        g_string_append_printf(text, "  # -- %0150d {{ .Release.Name }}\n  part%d:\n    enabled: false\n", 0, index);
    g_autoptr(resolution_t) resolution = resolve_app(NULL, text->str, NULL);
    assert_true(text->len > ENTRY_SIZE_LIMIT);
    assert_true(g_str_has_suffix(peek_values(peek_sound(resolution)), "part999:\n  enabled: false\n"));
}

static void the_variable_has_the_last_word(void **state G_GNUC_UNUSED)
{
    g_autoptr(resolution_t) merged =
        resolve_app(CHART "Values: {a: {b: 1}}", "{Enabled: false, Values: {a: {c: 1, d: 1}}}",
                    "app: {enabled: true, values: {a: {c: 'on', d: null}}, chartVersion: 104.1.1_up57.0.3}");
    assert_string_equal(peek_values(peek_sound(merged)), "a:\n  b: 1\n  c: \"on\"\n  d: null\n");
    assert_string_equal(peek_sound(merged)->release.version, "104.1.1+up57.0.3");
    g_autoptr(resolution_t) disabled = resolve_app(NULL, CHART "Enabled: true", "app: {enabled: false}");
    assert_false(peek_sound(disabled)->enabled);
    g_autoptr(resolution_t) number = resolve_app(NULL, CHART, "app: {chartVersion: 1.10}");
    assert_problem(number, "app", "error 1: chartVersion cannot be a number");
}

static void clusters_that_share_a_config_map_keep_their_own_values(void **state G_GNUC_UNUSED)
{
    json_auto_t *data = json_pack("{ss}", "app", CHART "Values: {a: 1}");
    g_autoptr(config_t) shared = config_parse(data, false);
    static const struct {
        const char *catalog, *charts, *values;
    } rows[] = {
        { NULL, NULL, "a: 1\n" },
        { NULL, "app: {values: {a: 2}}", "a: 2\n" },
        { "app: 'Values: {b: 1}'", NULL, "a: 1\nb: 1\n" },
        { "app: 'Values: {b: 2}'", NULL, "a: 1\nb: 2\n" },
        { NULL, "app: {}", "a: 1\n" },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        json_auto_t *defaults = parse(rows[index].catalog);
        json_auto_t *charts = parse(rows[index].charts);
        g_autoptr(config_t) catalog = defaults ? config_parse(defaults, true) : NULL;
        g_autoptr(resolution_t) resolution = resolution_new(&(struct layers){ catalog, shared, charts, "prod", NULL });
        assert_string_equal(peek_values(peek_sound(resolution)), rows[index].values);
    }
}

/* Ten of 150 kB are more than the memo keeps the text of. The second round finds the revisions there. */
static void long_values_and_their_revisions_are_the_same_however_they_are_found(void **state G_GNUC_UNUSED)
{
    g_autofree char *filler = g_strnfill(150000, 'x');
    g_autofree char *entry = g_strconcat(CHART "Values: {a: ", filler, "}", NULL);
    json_auto_t *data = json_pack("{ss}", "app", entry);
    g_autoptr(config_t) own = config_parse(data, false);
    for (int call = 0; call < 40; call++) {
        const int cluster = call % 10, version = call / 10 % 2;
        json_auto_t *charts = json_pack("{s{s{si}}}", "app", "values", "b", cluster);
        g_autoptr(resolution_t) resolution =
            resolution_new(&(struct layers){ .config_map = own, .charts = charts, .cluster = "prod" });
        g_autofree char *values = g_strdup_printf("a: %s\nb: %d\n", filler, cluster);
        assert_string_equal(peek_values(peek_sound(resolution)), values);

        json_auto_t *spec = json_pack("{si}", "version", version);
        g_autofree char *revision = values_recall_revision(peek_sound(resolution), spec);
        json_object_set_new(spec, "valuesTemplate", json_string(values));
        g_autofree char *whole = json_to_text(spec);
        g_autofree char *expected = text_hash(whole, ADDON_HASH_DIGITS);
        assert_string_equal(revision, expected);
    }
}

static void values_are_merged_under_and_over_a_template(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *under, *template, *over, *text;
    } rows[] = {
        { "{a: {b: 1, c: 1}, z: 1}", "a:\n  c: {{ .c }}\n", "{}", "z: 1\na:\n  b: 1\n  c: {{ .c }}\n\n" },
        { "{a: {b: 1}}", "a: null", "{}", "a: null\n" },
        { "{}", "a:\n  b: {{ .b }}\n  c: 1\nz: 1", "{a: {b: 2}, z: null}",
          "a:\n  b: {{ .b }}\n  c: 1\n  b: 2\nz: 1\nz: null\n" },
        { "{a: {b: 1}}", "a: {c: '{{ .c }}'}", "{a: {d: '{{'}}", "a: {b: 1, c: '{{ .c }}', d: '{{\"{{\"}}', }\n" },
        { "{a: {b: 1}}", "{a: {}}", "{c: [1]}", "{a: {b: 1, }, c: [1], }\n" },
        { "{z: 1, a: {b: 1}}", "# \u00e9\n---\na:\n    c: 1", "{}", "# \u00e9\n---\nz: 1\na:\n    b: 1\n    c: 1\n" },
        { "{}", "a:\n  b: 1\n{{ .x | indent 2 }}\n{{ printf .y }}\nz: 1", "{a: {c: 2}}",
          "a:\n  b: 1\n{{ .x | indent 2 }}\n  c: 2\n{{ printf .y }}\nz: 1\n" },
        /* A key in a branch that is not taken leaves the other layers' values, and one in any branch gets them. */
        { "{a: {b: 1}}", "{{ if .x }}\na:\n  c: 1\n{{ else }}\na:\n  d: 1\n{{ end }}", "{a: {e: 1}}",
          "a:\n  b: 1\n  e: 1\n{{ if .x }}\na:\n  b: 1\n  c: 1\n  e: 1\n{{ else }}\na:\n  b: 1\n  d: 1\n  e: 1\n"
          "{{ end }}\n" },
        { "{}", "a:\n{{- range .x }}\n  {{ . }}: 1\n{{- end }}\n{{- if .y }}\nb: 1\n{{- end }}", "{a: {c: 2}}",
          "a:\n{{- range .x }}\n  {{ . }}: 1\n{{- end }}\n  c: 2\n\n{{- if .y }}\nb: 1\n{{- end }}\n" },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(rows); index++) {
        g_autofree char *catalog = g_strconcat(CHART "Values: ", rows[index].under, NULL);
        json_auto_t *fields = json_pack("{ss}", "ValuesTemplate", rows[index].template);
        g_autofree char *own = json_to_text(fields);
        g_autofree char *charts = g_strconcat("app:\n  values: ", rows[index].over, NULL);
        g_autoptr(resolution_t) resolution = resolve_app(catalog, own, charts);
        g_autoptr(GString) text = g_string_new(peek_values(peek_sound(resolution)));
        g_string_replace(text, "{{\"\"}}", "", 0);
        assert_string_equal(text->str, rows[index].text);
    }
}

static void layers_override_field_by_field_and_values_merge_deeply(void **state G_GNUC_UNUSED)
{
    g_autoptr(resolution_t) resolution =
        resolve_app(CHART "Namespace: system\nValues: {a: {b: 1, c: 1}, list: [1, 2], gone: 1}",
                    "ChartVersion: 2.0.0\nValues: {a: {c: '{{ x }}'}, list: [3], gone: null}\n"
                    "Secrets: [{From: '{cluster}-key', Name: key}]",
                    "app: {chartVersion: 3.0.0}");
    const struct addon *addon = peek_sound(resolution);
    assert_string_equal(addon->release.version, "3.0.0");
    assert_string_equal(addon->release.repository, "https://charts.test");
    assert_string_equal(peek_values(addon), "a:\n  b: 1\n  c: '{{\"{{\"}} x }}'\ngone: null\nlist:\n- 3\n");
    assert_string_equal(addon->prerequisites, "{\"namespace\":\"system\",\"secrets\":{\"key\":\"prod-key\"}}");
}

static void a_template_may_mention_what_it_must_not_call(void **state G_GNUC_UNUSED)
{
    g_autoptr(resolution_t) resolution = resolve_app(
        NULL,
        CHART "Values: {b: 1}\nValuesTemplate: |\n  env: {{ .Cluster.env }}{{ $env := \"env\" }}\n  c:\n    b: 1\n",
        NULL);
    assert_true(g_str_has_suffix(peek_values(peek_sound(resolution)), "\nb: 1\n"));

    g_autoptr(resolution_t) blocks = resolve_app(
        NULL, CHART "ValuesTemplate: '{{if(.end)}}a: {{ \"if\" }}{{ else if .b }}{{/* end */}}{{- end -}}'", NULL);
    peek_sound(blocks);
}

static void the_catalog_installs_only_what_it_enables(void **state G_GNUC_UNUSED)
{
    g_autoptr(resolution_t) offered = resolve_app(CHART, NULL, NULL);
    g_autoptr(resolution_t) enabled = resolve_app(CHART "Enabled: true", NULL, NULL);
    g_autoptr(resolution_t) picked = resolve_app(CHART "Enabled: false", NULL, "app: {}");
    g_autoptr(resolution_t) declined = resolve_app(CHART "Enabled: true\nNamespace: '?'", "Enabled: 'false'", NULL);
    assert_int_equal(offered->addons->len, 0);
    assert_true(peek_sound(enabled)->enabled);
    assert_true(peek_sound(picked)->enabled);
    assert_false(peek_sound(declined)->enabled);
}

static void the_catalogs_credentials_go_only_to_its_own_registry(void **state G_GNUC_UNUSED)
{
    static const char catalog[] =
        "{ChartName: a, ChartVersion: 1, RepositoryURL: oci://r.test, CredentialsSecret: ops}";
    g_autoptr(resolution_t) same = resolve_app(catalog, "RepositoryURL: oci://r.test/", NULL);
    g_autoptr(resolution_t) moved = resolve_app(catalog, "", "app: {repositoryURL: oci://r.test.example}");
    g_autoptr(resolution_t) named = resolve_app(catalog, "CredentialsSecret: ops", NULL);
    assert_true(peek_sound(same)->credentials.of_catalog);
    assert_null(peek_sound(moved)->credentials.name);
    assert_false(peek_sound(named)->credentials.of_catalog);
}

static void dependencies_come_first_and_bad_ones_show_the_chain(void **state G_GNUC_UNUSED)
{
    g_autoptr(resolution_t) resolution = resolve_data("a: '{" PARTS ", DependsOn: app}'\n"
                                                      "app: '{" PARTS "}'\n"
                                                      "b: '{" PARTS ", DependsOn: [c]}'\n"
                                                      "c: '{" PARTS ", DependsOn: [b]}'\n"
                                                      "d: '{" PARTS ", DependsOn: [e]}'\n"
                                                      "e: '{" PARTS ", DependsOn: [nope, f]}'\n"
                                                      "f: 'Enabled: false'\n"
                                                      "g: '{" PARTS ", ReleaseName: a, Namespace: a}'\n"
                                                      "Bad.Name: ''");
    assert_ptr_equal(resolution->addons->pdata[1], peek_sound(resolution));
    assert_problem(resolution, "b", "circle: b -> c -> b");
    assert_problem(resolution, "c", "circle: b -> c -> b");
    assert_problem(resolution, "e", "no addon of this cluster: d -> e -> nope");
    assert_problem(resolution, "e", "a disabled addon: d -> e -> f");
    assert_problem(resolution, "f", "it stays, since e depends on it");
    assert_problem(resolution, "g", "addon a is also the release a/a");
    assert_problem(resolution, "Bad.Name", "this is no addon name");
}

static void chart_versions_are_ordered_semantically(void **state G_GNUC_UNUSED)
{
    static const char *const rising[] = {
        "1.0.0-2", "1.0.0-alpha", "1.0.0-alpha.2", "1.0.0-alpha.10+b", "v1.0.0+b-1", "1.9.0", "1.10", "2",
    };
    int order;
    for (size_t a = 0; a < G_N_ELEMENTS(rising); a++) {
        for (size_t b = 0; b < G_N_ELEMENTS(rising); b++) {
            assert_true(chart_version_compare(rising[a], rising[b], &order));
            assert_int_equal((order > 0) - (order < 0), (a > b) - (a < b));
        }
    }
    static const char *const none[] = { NULL, "", "latest", "1.x", "1.2.3.4", "1.0.0-", "1.0 - 2.0" };
    for (size_t index = 0; index < G_N_ELEMENTS(none); index++)
        assert_false(chart_version_compare("1.0.0", none[index], &order));
}

static struct record *config_map_new(const char *resource_version, const char *entry, bool immutable)
{
    json_auto_t *object = json_pack("{s{ss ss ss ss} sb s{ss}}", "metadata", "namespace", "n", "name", "m", "uid", "u",
                                    "resourceVersion", resource_version, "immutable", immutable, "data", "app", entry);
    return record_new(&config_map_type, object);
}

static void the_cache_answers_for_one_version_and_parses_the_same_data_once(void **state G_GNUC_UNUSED)
{
    struct config_cache *cache = config_cache_new();
    g_autoptr(record_t) first = config_map_new("1", CHART, false);
    g_autoptr(record_t) sealed = config_map_new("2", CHART, true);
    g_autoptr(record_t) later = config_map_new("3", CHART, true);

    g_autoptr(config_t) parsed = config_cache_put(cache, (struct config_map *)first, false);
    assert_null(config_cache_get(cache, sealed, false));
    g_autoptr(config_t) reused = config_cache_put(cache, (struct config_map *)sealed, false);
    g_autoptr(config_t) outlasting = config_cache_get(cache, later, false);
    assert_ptr_equal(reused, parsed);
    assert_ptr_equal(outlasting, parsed);

    config_cache_forget(cache, "n", "m");
    assert_null(config_cache_get(cache, later, false));
    config_cache_free(cache);
}

static void expect_proxy_index(const char *text, const char *index)
{
    json_auto_t *object = parse(text);
    g_autoptr(record_t) proxy = record_new(&chart_proxy_type, object);
    assert_string_equal(proxy->index, index);
}

#define SELECTS_A "spec: {clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: a}}}\n"

static void another_tools_proxy_for_one_cluster_is_indexed_by_that_cluster(void **state G_GNUC_UNUSED)
{
    expect_proxy_index(SELECTS_A, INDEX_OTHERS_OF "a");
    expect_proxy_index("spec: {clusterSelector: {matchLabels: {tier: a}}}", INDEX_OTHERS);
    expect_proxy_index(SELECTS_A "metadata: {labels: {capstan/addon: app, cluster.x-k8s.io/cluster-name: b}}", "b");

    /* One of Capstan's that has lost its labels may have lost its selector too. */
    expect_proxy_index(SELECTS_A "metadata: {annotations: {capstan/applied: '{\"valuesTemplate\":\"" REVISION_PREFIX
                                 "1\"}'}}",
                       INDEX_OTHERS);
}

static void a_config_maps_owners_are_found_only_where_capstan_made_them(void **state G_GNUC_UNUSED)
{
    json_auto_t *object = parse("metadata: {ownerReferences: [{name: a, uid: u, kind: Cluster, controller: false},"
                                " {kind: ClusterClass, name: b}, {kind: Cluster, name: c}]}");
    g_autoptr(record_t) foreign = record_new(&config_map_metadata_type, object);
    g_autoptr(GPtrArray) none = config_map_owner_names((struct config_map *)foreign);
    assert_int_equal(none->len, 0);

    json_object_set_new(json_object_get(object, "metadata"), "labels", json_pack("{ss}", LABEL_OWNED, "true"));
    g_autoptr(record_t) owned = record_new(&config_map_metadata_type, object);
    g_autoptr(GPtrArray) names = config_map_owner_names((struct config_map *)owned);
    assert_int_equal(names->len, 2);
    assert_string_equal(names->pdata[0], "a");
    assert_string_equal(names->pdata[1], "c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_typing_an_entry_means_the_same),
        cmocka_unit_test(each_mistake_is_named_with_its_line),
        cmocka_unit_test(entries_past_a_limit_are_refused),
        cmocka_unit_test(deep_aliases_are_refused_as_the_entry_is_read),
        cmocka_unit_test(a_stock_values_file_counts_by_what_is_kept),
        cmocka_unit_test(the_variable_has_the_last_word),
        cmocka_unit_test(clusters_that_share_a_config_map_keep_their_own_values),
        cmocka_unit_test(long_values_and_their_revisions_are_the_same_however_they_are_found),
        cmocka_unit_test(values_are_merged_under_and_over_a_template),
        cmocka_unit_test(layers_override_field_by_field_and_values_merge_deeply),
        cmocka_unit_test(a_template_may_mention_what_it_must_not_call),
        cmocka_unit_test(the_catalog_installs_only_what_it_enables),
        cmocka_unit_test(the_catalogs_credentials_go_only_to_its_own_registry),
        cmocka_unit_test(dependencies_come_first_and_bad_ones_show_the_chain),
        cmocka_unit_test(chart_versions_are_ordered_semantically),
        cmocka_unit_test(another_tools_proxy_for_one_cluster_is_indexed_by_that_cluster),
        cmocka_unit_test(a_config_maps_owners_are_found_only_where_capstan_made_them),
        cmocka_unit_test(the_cache_answers_for_one_version_and_parses_the_same_data_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
