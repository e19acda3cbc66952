/* The pure parts of a preview: selectors, an apply, and the difference between values. */
#include "../../src/cli/diff.h"
#include "../../src/cli/overlay.h"
#include "../../src/cli/selector.h"
#include "capstan/base/json.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/addon_kinds.h"
#include "expect.h"

static json_t *parse(const char *yaml)
{
    json_t *json = yaml_to_json(yaml, strlen(yaml), NULL);
    assert_non_null(json);
    return json;
}

static void selectors_read_as_in_kubectl(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "", "yes" },
        { "ring=canary", "yes" },
        { "ring==canary", "yes" },
        { "ring=main", "no" },
        { "ring!=main", "yes" },
        { "absent!=x", "yes" },
        { "ring", "yes" },
        { "!ring", "no" },
        { "empty=", "yes" },
        { "ring=", "no" },
        { "ring in (main, canary),!absent", "yes" },
        { "ring notin (canary,main)", "no" },
        { " ring = canary , example.com/zone=a ", "yes" },
        { "ring=canary,example.com/zone=b", "no" },
        { "ring=canary,", "wrong" },
        { "ring:canary", "wrong" },
        { "ring in canary", "wrong" },
        { "ring in ()", "wrong" },
        { "!ring=canary", "wrong" },
        { "ring=\xff", "wrong" },
    };
    json_auto_t *labels = parse("{ring: canary, example.com/zone: a, empty: ''}");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        json_auto_t *selector = selector_parse(rows[i][0], NULL);
        const char *result = !selector ? "wrong" : selector_matches(selector, labels) ? "yes" : "no";
        if (!g_str_equal(result, rows[i][1]))
            fail_msg("\"%s\" gives %s", rows[i][0], result);
    }
}

static void expect_applied(const char *live_text, const char *given_text, const char *path, const char *wanted_text)
{
    json_auto_t *live = parse(live_text);
    json_auto_t *given = parse(given_text);
    json_auto_t *wanted = parse(wanted_text);
    overlay_cluster(live, given);
    g_autofree char *result = json_to_text(json_peek(live, path));
    g_autofree char *expected = json_to_text(wanted);
    expect_text(result, expected);
}

static void an_apply_keeps_what_others_have_set(void **state)
{
    (void)state;
    const char *live = "{metadata: {annotations: {capstan/step: x}}, status: {phase: Provisioned},"
                       " spec: {controlPlaneRef: {name: cp}, topology: {version: v1, classRef: {name: old},"
                       " variables: [{name: defaulted, value: 1}, {name: capstan, value: {a: 1}}]}}}";
    const char *given = "{metadata: {annotations: null}, status: {phase: Failed},"
                        " spec: {topology: {version: v2, class: new, variables: [{name: capstan, value: {b: 2}}]}}}";
    expect_applied(live, given, "metadata", "{annotations: {capstan/step: x}}");
    expect_applied(live, given, "status", "{phase: Provisioned}");
    expect_applied(live, given, "spec",
                   "{controlPlaneRef: {name: cp}, topology: {version: v2, class: new,"
                   " variables: [{name: capstan, value: {b: 2}}, {name: defaulted, value: 1}]}}");
}

static void an_apply_removes_what_the_last_one_set(void **state)
{
    (void)state;
#define SPEC "spec: {paused: true, topology: {variables: [{name: capstan, value: {}}]}}"
    static const char *const lives[] = {
        "{metadata: {labels: {ours: a, theirs: b}, annotations: {kubectl.kubernetes.io/last-applied-configuration: '"
        "{\"metadata\":{\"labels\":{\"ours\":\"a\"}},"
        "\"spec\":{\"paused\":true,\"topology\":{\"variables\":[{\"name\":\"capstan\"}]}}}'}}, " SPEC "}",

        "{metadata: {labels: {ours: a, theirs: b}, managedFields: ["
        "{manager: flux, operation: Apply, fieldsV1: {'f:metadata': {'f:labels': {'f:ours': {}}},"
        " 'f:spec': {'f:paused': {}, 'f:topology': {'f:variables': {'k:{\"name\":\"capstan\"}': {}}}}}},"
        "{manager: capi-topology, operation: Apply, fieldsV1: {'f:metadata': {'f:labels': {'f:theirs': {}}}}},"
        "{manager: kubectl-label, operation: Update, fieldsV1: {'f:metadata': {'f:labels': {'f:theirs': {}}}}}]}, " SPEC
        "}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lives); i++) {
        expect_applied(lives[i], "{spec: {topology: {}}}", "metadata.labels", "{theirs: b}");
        expect_applied(lives[i], "{spec: {topology: {}}}", "spec", "{topology: {variables: []}}");
    }
}

static void a_diff_shows_changed_lines_below_their_keys(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        { "a: 1\n", "a: 1\n", "" },
        { "", "a:\n  b: 1\n", "+ a:|+   b: 1" },
        { "a: 1\n", "", "- a: 1" },
        { "x: 0\na:\n  k: 0\n  b:\n    c: 1\n  d: 1\ny: 0\n", "x: 0\na:\n  k: 0\n  b:\n    c: 2\n  d: 2\ny: 0\n",
          "  a:|    b:|-     c: 1|+     c: 2|-   d: 1|+   d: 2" },
        { "a:\n  on: true\nb:\n  on: false\n", "a:\n  on: false\nb:\n  on: true\n",
          "  a:|-   on: true|+   on: false|  b:|-   on: false|+   on: true" },
        { "l:\n- x\n- y\n", "l:\n- y\n- x\n", "  l:|- - x|+ - x" },
        { "l:\n  - x\n  - x\n", "l:\n  - x\n", "  l:|-   - x" },
        { "t: |\n  a\n\n  b\n", "t: |\n  a\n\n  c\n", "  t: ||-   b|+   c" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GPtrArray) diff = diff_yaml(rows[i][0], rows[i][1]);
        g_ptr_array_add(diff, NULL);
        g_autofree char *text = g_strjoinv("|", (char **)diff->pdata);
        expect_text(text, rows[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selectors_read_as_in_kubectl),
        cmocka_unit_test(an_apply_keeps_what_others_have_set),
        cmocka_unit_test(an_apply_removes_what_the_last_one_set),
        cmocka_unit_test(a_diff_shows_changed_lines_below_their_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
