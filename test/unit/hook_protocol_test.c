#include "capstan/base/json.h"
#include "capstan/hooks/limits.h"
#include "capstan/hooks/protocol.h"
#include "capstan/hooks/request.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define PREFIX "/hooks.runtime.cluster.x-k8s.io/v1alpha1/"
#define CLUSTER "\"cluster\":{\"metadata\":{\"name\":\"prod\",\"namespace\":\"a\"}}"

static bool listed_if_set(void *context)
{
    return *(const bool *)context;
}

static struct hook_response always_defer(void *context G_GNUC_UNUSED, const struct hook_request *request G_GNUC_UNUSED,
                                         enum hook_thread thread G_GNUC_UNUSED)
{
    return (struct hook_response){ .outcome = HOOK_DEFER, .message = g_strdup("later") };
}

static const struct hook hooks[] = {
    { "BeforeClusterUpgrade", "gate", .carries_cluster = true, .blocking = true, .handle = always_defer },
    { "GeneratePatches", "patches", .listed = listed_if_set, .handle = always_defer },
};
static const struct hook *const gate = &hooks[0];
static const struct hook *const patches = &hooks[1];

/* From a copy without a NUL, so that ASan sees any read past the end. */
static struct parsed_request *parse(const struct hook *hook, const char *body, GError **error)
{
    g_autofree char *exact = g_memdup2(body, strlen(body));
    return request_parse(hook, exact ? exact : "", strlen(body), error);
}

static void assert_refused(const struct hook *hook, const char *body, const char *cause)
{
    g_autoptr(GError) error = NULL;
    assert_null(parse(hook, body, &error));
    if (!strstr(error->message, cause))
        fail_msg("%.80s: \"%s\" does not say \"%s\"", body, error->message, cause);
}

static void assert_accepted(const struct hook *hook, const char *body)
{
    struct parsed_request *request = parse(hook, body, NULL);
    assert_non_null(request);
    request_free(request);
}

static void lifecycle_requests_give_the_cluster_and_version(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *body;
        const char *version;
    } rows[] = {
        { "{" CLUSTER "}", NULL },
        { "{" CLUSTER ",\"kubernetesVersion\":\"v1.33.2\"}", "v1.33.2" },
        { "{\"kubernetesVersion\":\"v1\",\"toKubernetesVersion\":\"v2\"," CLUSTER "}", "v2" },
        { "{\"toKubernetesVersion\":\"\",\"kubernetesVersion\":null," CLUSTER "}", NULL },
        { "{\"kind\":\"BeforeClusterUpgradeRequest\",\"fromKubernetesVersion\":\"v1\"," CLUSTER "}", NULL },
        { "{\"workersUpgrades\":[{\"kubernetesVersion\":\"v9\"}],\"settings\":{\"cluster\":\"\\\"[\"}," CLUSTER "}",
          NULL },
        { "{\"cluster\":{\"metadata\":{\"n\\u0061me\":\"pr\\u006fd\",\"namespace\":\"a\"},\"status\":null}} ", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        struct parsed_request *request = parse(gate, rows[i].body, NULL);
        assert_non_null(request);
        assert_string_equal(request->view.namespace, "a");
        assert_string_equal(request->view.name, "prod");
        assert_int_equal(g_strcmp0(request->view.version, rows[i].version), 0);
        assert_null(request->view.document);
        request_free(request);
    }
}

static void other_requests_give_the_document(void **state G_GNUC_UNUSED)
{
    struct parsed_request *request = parse(patches, "{\"settings\":{\"a\":\"b\"}," CLUSTER "}", NULL);
    assert_string_equal(json_peek_text(request->view.document, "settings.a"), "b");
    assert_null(request->view.name);
    request_free(request);
}

static void bad_requests_name_their_cause(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { "", "not valid JSON" },
        { "{" CLUSTER, "not valid JSON" },
        { "{" CLUSTER "}x", "not valid JSON" },
        { "{" CLUSTER ",\"unread\":[1,]}", "not valid JSON" },
        { "{" CLUSTER ",\"unread\":\"\\", "not valid JSON" },
        { "[]", "JSON object" },
        { "{}", "cluster.metadata.name " },
        { "{\"cluster\":[]}", "cluster.metadata.name " },
        { "{\"cluster\":{\"metadata\":{\"name\":\"../x\",\"namespace\":\"a\"}}}", "cluster.metadata.name " },
        { "{\"cluster\":{\"metadata\":{\"name\":\"x\\u0000y\",\"namespace\":\"a\"}}}", "the request" },
        { "{\"cluster\":{\"metadata\":{\"name\":\"x\",\"namespace\":\"a.b\"}}}", "cluster.metadata.namespace" },
        { "{" CLUSTER ",\"toKubernetesVersion\":1.33}", "toKubernetesVersion" },
        { "{" CLUSTER ",\"toKubernetesVersion\":\"v1\",\"kubernetesVersion\":[]}", "kubernetesVersion" },
        { "{" CLUSTER ",\"kind\":\"BeforeClusterDeleteRequest\"}", "BeforeClusterUpgradeRequest" },
        { "{" CLUSTER ",\"kind\":7}", "BeforeClusterUpgradeRequest" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        assert_refused(gate, rows[i][0], rows[i][1]);
    assert_refused(patches, "{", "not valid JSON");
    assert_refused(patches, "null", "JSON object");
}

static char *nested(size_t depth)
{
    g_autofree char *open = g_strnfill(depth - 1, '[');
    g_autofree char *close = g_strnfill(depth - 1, ']');
    return g_strconcat("{" CLUSTER ",\"x\":", open, close, "}", NULL);
}

static char *with_values(size_t count)
{
    GString *body = g_string_new("{\"x\":[0");
    for (size_t values = 3; values < count; values++)
        g_string_append(body, ",0");
    return g_string_free(g_string_append(body, "]}"), false);
}

static void limits_are_exact(void **state G_GNUC_UNUSED)
{
    g_autofree char *deepest = nested(LIMIT_JSON_DEPTH);
    g_autofree char *too_deep = nested(LIMIT_JSON_DEPTH + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++) {
        assert_accepted(&hooks[i], deepest);
        assert_refused(&hooks[i], too_deep, "nested more than 128");
    }
    g_autofree char *most = with_values(LIMIT_JSON_VALUES);
    g_autofree char *too_many = with_values(LIMIT_JSON_VALUES + 1);
    assert_accepted(patches, most);
    assert_refused(patches, too_many, "more than 250000");
    assert_refused(gate, too_many, "more than 250000");

    g_autofree char *only_brackets = g_strnfill(LIMIT_JSON_DEPTH + 1, '[');
    assert_refused(gate, only_brackets, "nested more than 128");
    only_brackets[0] = '{';
    assert_refused(gate, only_brackets, "nested more than 128");

    g_autofree char *brackets = g_strnfill(1000, '[');
    g_autofree char *in_a_string = g_strconcat("{\"x\":\"\\\\\",\"y\":\"\\\"", brackets, "\"}", NULL);
    assert_accepted(patches, in_a_string);
}

static const struct hook *find_peek(const struct router *router, const char *path)
{
    return router_find_peek(router, path, strlen(path));
}

static json_t *discover(const struct router *router)
{
    const struct hook *discovery = find_peek(router, PREFIX "discovery?timeout=10s");
    struct hook_response response = router_call(router, discovery, &(struct hook_request){ 0 }, HOOK_ON_LOOP);
    g_autofree char *body = response_render(discovery, &response);
    response_clear(&response);
    return json_loads(body, 0, NULL);
}

static void the_table_feeds_routing_and_discovery(void **state G_GNUC_UNUSED)
{
    bool listed = false;
    struct router *router = router_new((struct hook_table){ hooks, G_N_ELEMENTS(hooks), &listed });
    assert_ptr_equal(find_peek(router, PREFIX "beforeclusterupgrade/gate?timeout=10s"), gate);
    assert_ptr_equal(find_peek(router, PREFIX "generatepatches/patches"), patches);
    assert_null(find_peek(router, PREFIX "beforeclusterupgrade/patches"));
    assert_null(find_peek(router, PREFIX "beforeclusterupgrade/gat"));
    assert_null(find_peek(router, PREFIX "beforeclusterupgrade/gate/"));

    json_auto_t *before = discover(router);
    g_autofree char *handlers = json_to_text(json_peek(before, "handlers"));
    assert_string_equal(handlers, "[{\"failurePolicy\":\"Fail\",\"name\":\"gate\",\"requestHook\":{\"apiVersion\":"
                                  "\"hooks.runtime.cluster.x-k8s.io/v1alpha1\",\"hook\":\"BeforeClusterUpgrade\"},"
                                  "\"timeoutSeconds\":10}]");
    listed = true;
    json_auto_t *after = discover(router);
    assert_int_equal(json_array_size(json_peek(after, "handlers")), 2);

    struct hook_response twice = router_call(router, gate, &(struct hook_request){ 0 }, HOOK_ON_WORKER);
    assert_int_equal(twice.outcome, HOOK_FAIL);
    response_clear(&twice);
    router_free(router);
}

static json_t *render(const struct hook *hook, struct hook_response response)
{
    g_autofree char *body = response_render(hook, &response);
    return json_loads(body, 0, NULL);
}

static void outcomes_become_responses(void **state G_GNUC_UNUSED)
{
    const struct {
        const struct hook *hook;
        enum hook_outcome outcome;
        int retry;
        const char *status;
    } rows[] = {
        { gate, HOOK_PASS, 0, "Success" },     { gate, HOOK_HOLD, 3, "Success" },     { gate, HOOK_FAIL, 0, "Failure" },
        { patches, HOOK_HOLD, -1, "Success" }, { patches, HOOK_FAIL, -1, "Failure" },
    };
    json_auto_t *fields = json_pack("{si ss}", "extra", 1, "status", "Forged");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        json_auto_t *body = render(rows[i].hook, (struct hook_response){ rows[i].outcome, NULL, fields });
        assert_string_equal(json_peek_text(body, "status"), rows[i].status);
        assert_int_equal(json_integer_or(body, "retryAfterSeconds", -1), rows[i].retry);
        assert_int_equal(json_integer_or(body, "extra", 0), 1);
        assert_null(json_peek(body, "message"));

        json_auto_t *bare = render(rows[i].hook, (struct hook_response){ .outcome = rows[i].outcome });
        json_object_del(body, "extra");
        assert_true(json_equal(bare, body));
    }
}

static void messages_are_one_short_line(void **state G_GNUC_UNUSED)
{
    json_auto_t *odd = render(gate, (struct hook_response){ .message = (char[]){ "a\n\"b\"\xff" } });
    assert_string_equal(json_peek_text(odd, "message"), "a \"b\"\xef\xbf\xbd");

    char forged[] = "\\\",\"retryAfterSeconds\":0,\"x\":\"";
    g_autofree char *held = response_render(gate, &(struct hook_response){ .outcome = HOOK_HOLD, .message = forged });
    json_auto_t *parsed = json_loads(held, JSON_REJECT_DUPLICATES, NULL);
    assert_string_equal(json_peek_text(parsed, "message"), forged);
    assert_int_equal(json_integer_or(parsed, "retryAfterSeconds", 0), 3);

    g_autofree char *text = g_strnfill(100000, 'x');
    json_auto_t *cut = render(gate, (struct hook_response){ .message = text });
    assert_int_equal(strlen(json_peek_text(cut, "message")), LIMIT_MESSAGE_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lifecycle_requests_give_the_cluster_and_version),
        cmocka_unit_test(other_requests_give_the_document),
        cmocka_unit_test(bad_requests_name_their_cause),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(the_table_feeds_routing_and_discovery),
        cmocka_unit_test(outcomes_become_responses),
        cmocka_unit_test(messages_are_one_short_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
