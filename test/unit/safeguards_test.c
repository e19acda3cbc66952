#include "capstan/base/clock.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/safeguards.h"
#include "expect.h"

#define CHECK(members) "checks: [{name: a, when: [afterMachine], " members "}]"
#define OBJECT(members) CHECK("expect: {condition: Ready}, object: {" members "}")
#define EXPECT(members) CHECK("object: {apiVersion: v1, kind: Node, name: node-1}, expect: {" members "}")

static json_t *parse_yaml(const char *text)
{
    json_t *value = yaml_to_json(text, strlen(text), NULL);
    assert_non_null(value);
    return value;
}

static struct safeguards *parse(const char *text, GError **error)
{
    json_auto_t *upgrade = parse_yaml(text);
    return safeguards_parse(upgrade, "upgrade", error);
}

static void each_kind_of_check_is_read(void **state)
{
    (void)state;
    g_autoptr(safeguards_t) safeguards =
        parse("soak: 5m\n"
              "checks:\n"
              "- {name: a, when: [beforeMachine, afterMachine], expect: {path: spec.replicas, value: 3},\n"
              "   object: {apiVersion: apps/v1, kind: Deployment, namespace: web, name: shop}}\n"
              "- {name: b, when: [beforeUpgrade], job: {image: backup, onNode: true, serviceAccountName: etcd}}\n"
              "- {name: c, when: [afterUpgrade], job: {image: test}, timeout: 1m}\n"
              "- {name: d, when: [beforeWorkers], approval: {}}\n",
              NULL);
    assert_int_equal(safeguards->soak_ms, 5 * MINUTE_MS);
    assert_int_equal(safeguards->checks->len, 4);

    const struct user_check *const *checks = (const struct user_check *const *)safeguards->checks->pdata;
    assert_int_equal(checks[0]->points, 1U << BEFORE_MACHINE | 1U << AFTER_MACHINE);
    assert_true(checks[0]->kind == CHECK_OBJECT && checks[0]->timeout_ms == 0);
    expect_text(checks[0]->object.namespace, "web");
    expect_text(checks[0]->object.value, "3");
    assert_true(checks[1]->kind == CHECK_JOB && checks[1]->timeout_ms == 30 * MINUTE_MS && checks[1]->job.on_node);
    expect_text(checks[1]->job.service_account, "etcd");
    assert_true(checks[2]->timeout_ms == MINUTE_MS && !checks[2]->job.on_node);
    assert_true(checks[3]->kind == CHECK_APPROVAL && checks[3]->timeout_ms == 0);
}

static void a_wrong_check_is_named_with_its_fix(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "chekcs: []", "upgrade.chekcs is unknown; did you mean checks?" },
        { "window: []", "did you mean windows?" },
        { "saok: 5m", "did you mean soak?" },
        { "soak: 5", "upgrade.soak must be a duration" },
        { "checks:", "upgrade.checks must be a list" },
        { "checks: [0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6]", "upgrade.checks has 17 items; give at most 16" },
        { "windows: [0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6]", "upgrade.windows has 17 items; give at most 16" },
        { "checks: [{name: Sign Off}]", "upgrade.checks[0].name must be" },
        { "checks: [{name: a, when: [afterUpgrade], approval: {}}, {name: a}]", "checks[1].name repeats a" },
        { "checks: [{name: a, approval: {}}]", ".when is not set" },
        { "checks: [{name: a, when: [], approval: {}}]", ".when must be a list that is not empty" },
        { "checks: [{name: a, when: [beforeWorker]}]", ".when[0] is \"beforeWorker\"; did you mean beforeWorkers?" },
        { "checks: [{name: a, when: [always]}]", "write one of: beforeUpgrade, " },
        { CHECK(""), "exactly one of object, job and approval" },
        { CHECK("approval: {}, job: {image: a}"), "exactly one of" },
        { CHECK("approval: true"), "write approval: {}" },
        { CHECK("approval: {}, timeout: 1h"), ".timeout does not go with an approval" },
        { CHECK("job: {image: a}, timeout: 0s"), ".timeout must be a duration of a second or more" },
        { CHECK("job: {image: a}, expect: {}"), ".expect goes only with an object" },
        { CHECK("job: {image: a, onNode: sure}"), ".job.onNode must be true or false" },
        { CHECK("job: {image: a, serviceAccountName: a/b}"), ".job.serviceAccountName must be" },
        { OBJECT("apiVersion: v1, kind: Secret, name: a"), "may not read a Secret" },
        { OBJECT("apiVersion: v1, kind: SECRETS, name: a"), "may not read a Secret" },
        { OBJECT("apiVersion: core/v1, kind: 'secret ', name: a"), "may not read a Secret" },
        { OBJECT("apiVersion: v1, kind: Pods/../secrets, name: a"), ".object.kind is" },
        { OBJECT("apiVersion: apps/v1, kind: deployment, name: a"), "such as Deployment" },
        { OBJECT("apiVersion: apps, kind: Deployment, name: a"), ".object.apiVersion is \"apps\"" },
        { OBJECT("apiVersion: ../api/v1, kind: Pod, name: a"), ".object.apiVersion is" },
        { OBJECT("apiVersion: v1, kind: Pod, name: a, namespace: a/secrets"), ".object.namespace is" },
        { OBJECT("apiVersion: v1, kind: Pod, name: a/log"), ".object.name is" },
        { OBJECT("apiVersion: v1, kind: Pod, name: '..'"), ".object.name is" },
        { OBJECT("apiVersion: v1, kind: Pod, name: 'a?watch'"), ".object.name is" },
        { OBJECT("apiVersion: v1, kind: Pod"), ".object.name is not set" },
        { EXPECT(""), ".expect must be either" },
        { EXPECT("path: a"), ".expect must be either" },
        { EXPECT("condition: Ready, value: 'False'"), ".expect must be either" },
        { EXPECT("condition: Ready=True"), ".expect.condition is" },
        { EXPECT("path: a, value: [b]"), ".expect.value is" },
        { EXPECT("path: a..b, value: c"), ".expect.path is" },
        { EXPECT("path: 'a[*]', value: c"), ".expect.path is" },
        { EXPECT("path: 'a[0]b', value: c"), ".expect.path is" },
        { EXPECT("path: 'a[\"b]', value: c"), ".expect.path is" },
        { EXPECT("path: '{.a}', value: c"), ".expect.path is" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(safeguards_t) safeguards = parse(rows[i][0], &error);
        expect_part(error ? error->message : rows[i][0], rows[i][1]);
        assert_null(safeguards);
    }
}

static void an_object_passes_only_if_it_is_as_expected_now(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        { EXPECT("path: status.health, value: OK"), "status: {health: OK}", NULL },
        { EXPECT("path: status.health, value: OK"), "status: {health: ok}", "status.health is \"ok\", not \"OK\"" },
        { EXPECT("path: a, value: ''"), "{}", "a is not set, and should be \"\"" },
        { EXPECT("path: a, value: b"), "a: {c: d}", "a is a mapping, not \"b\"" },
        { EXPECT("path: a, value: b"), "a: \"x\\\"\\ny\"", "a is \"x\\\" y\", not \"b\"" },
        { EXPECT("path: '.a[1].b', value: '3'"), "a: [{b: 2}, {b: 3}]", NULL },
        { EXPECT("path: 'a[2]', value: 3"), "a: [3]", "a[2] is not set, and should be \"3\"" },
        { EXPECT("path: a, value: 3.0"), "a: 3", NULL },
        { EXPECT("path: a, value: True"), "a: 'True'", NULL },
        { EXPECT("path: a, value: true"), "a: false", "a is \"false\", not \"true\"" },
        { EXPECT("path: \"a['b.io/c'].d\", value: e"), "a: {b.io/c: {d: e}}", NULL },
        { EXPECT("path: a.b\\.io/c, value: e"), "a: {b.io/c: e}", NULL },
        { EXPECT("condition: Ready"), "status: {conditions: [{type: Ready, status: 'True'}]}", NULL },
        { EXPECT("condition: Ready"), "status: {conditions: []}", "condition Ready is not set" },
        { EXPECT("condition: Ready"), "status: {conditions: [{type: Ready, status: Unknown, reason: Lost}]}",
          "condition Ready is \"Unknown\", not \"True\": \"Lost\"" },
        { EXPECT("condition: Ready"),
          "{metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}}",
          "condition Ready is out of date: it is of generation 1, not 2" },
        { EXPECT("path: a, value: b"), "{a: b, metadata: {generation: 2}, status: {observedGeneration: '1'}}",
          "its status is out of date: it is of generation 1, not 2" },
        { EXPECT("path: a, value: b"), "{a: b, metadata: {generation: 2}, status: {observedGeneration: 2}}", NULL },
        { EXPECT("path: a, value: b"), "{a: b, metadata: {deletionTimestamp: now}}", "it is being deleted" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(safeguards_t) safeguards = parse(rows[i][0], &error);
        expect_text(error ? error->message : NULL, NULL);
        const struct user_check *check = safeguards->checks->pdata[0];
        json_auto_t *object = parse_yaml(rows[i][1]);
        g_autofree char *mismatch = object_check_mismatch(&check->object, object);
        expect_text(mismatch, rows[i][2]);
    }
}

static void a_long_value_is_cut_inside_its_quotes(void **state)
{
    (void)state;
    g_autofree char *value = g_strnfill(10000, 'x');
    json_auto_t *object = json_pack("{ss}", "a", value);
    g_autofree char *mismatch = object_check_mismatch(&(struct object_check){ .path = "a", .value = "b" }, object);
    expect_part(mismatch, "x...\", not \"b\"");
    assert_true(strlen(mismatch) < 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_check_is_read),
        cmocka_unit_test(a_wrong_check_is_named_with_its_fix),
        cmocka_unit_test(an_object_passes_only_if_it_is_as_expected_now),
        cmocka_unit_test(a_long_value_is_cut_inside_its_quotes),
    };
    return cmocka_run_group_tests_name("safeguards", tests, NULL, NULL);
}
