#include "../../src/handlers/answer.h"
#include "capstan/cache/hold_memo.h"
#include "scene.h"

#include "expect.h"

static void expect_recalled(struct hold_memo *memo, const char *key, const char *message)
{
    g_auto(addon_holds_t) holds = { 0 };
    assert_int_equal(hold_memo_recall(memo, key, &holds), message != NULL);
    expect_text(holds.waiting ? holds.waiting->message : NULL, message);
}

static void a_decision_is_kept_only_if_it_is_sure_and_nothing_has_changed(void **state G_GNUC_UNUSED)
{
    struct hold_memo *memo = hold_memo_new();
    g_auto(addon_holds_t) holds = { .waiting = blocker_new(REASON_ADDON_DEPLOYING, "deploying") };
    expect_recalled(memo, "ns/a", NULL);
    hold_memo_forget(memo, "ns/a");
    hold_memo_offer(memo, "ns/a", &holds);
    expect_recalled(memo, "ns/a", NULL);
    hold_memo_offer(memo, "ns/a", &(struct addon_holds){ .needs_live = true });
    expect_recalled(memo, "ns/a", NULL);

    hold_memo_offer(memo, "ns/a", &holds);
    hold_memo_forget(memo, "ns/b");
    expect_recalled(memo, "ns/a", "deploying");
    hold_memo_forget(memo, NULL);
    expect_recalled(memo, "ns/a", NULL);
    hold_memo_free(memo);
}

static void put(struct cache *cache, enum kind kind, const json_t *object)
{
    const struct installation installation = cache_installation(cache);
    g_autoptr(record_t) record = record_new(kind_resource(kind, &installation).type, object);
    record_unref(store_put(cache_peek_store(cache, kind, "ns"), record));
}

/* As its watch and a reconcile would, but that nothing is routed. */
static void put_entry(struct cache *cache, const char *version, const char *entry)
{
    json_auto_t *object = json_pack("{s{ss ss ss} s{ss}}", "metadata", "namespace", "ns", "name", "addons",
                                    "resourceVersion", version, "data", "app", entry);
    g_autoptr(record_t) whole = record_new(&config_map_type, object);
    config_unref(config_cache_put(cache_peek_configs(cache), (const struct config_map *)whole, false));
    put(cache, KIND_CONFIG_MAP, object);
}

static void expect_held(struct cache *cache, const char *part)
{
    const struct hook_request request = { .namespace = "ns", .name = "c" };
    const struct hook_response response = before_cluster_create(cache, &request, HOOK_ON_LOOP);
    assert_int_equal(response.outcome, part ? HOOK_HOLD : HOOK_DEFER);
    expect_part(response.message, part);
    g_free(response.message);
}

static void a_held_hook_decides_again_only_once_its_cluster_is_queued(void **state G_GNUC_UNUSED)
{
    const struct options options = { .catalog_namespace = "ns", .catalog_name = "catalog", .serving = true };
    struct queue *work = queue_new();
    struct cache *cache = cache_new(NULL, &options, work);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        g_ptr_array_unref(store_replace(cache_peek_store(cache, kind, "ns"), NULL));
    assert_true(cache_list(cache, &(struct installation){ .known = true, .v1beta2 = true }, NULL));
    json_auto_t *crd = scene_parse("metadata: {name: " CHART_PROXY_CRD "}");
    json_auto_t *cluster =
        scene_parse("{metadata: {namespace: ns, name: c}, spec: {topology: {version: v1.33.1, variables: [{name: "
                    "clusterConfig, value: {addons: {helmChartConfig: {configMapRef: {name: addons}}}}}]}}}");
    put(cache, KIND_CRD, crd);
    put(cache, KIND_CLUSTER, cluster);

    put_entry(cache, "1", "ChartName: app");
    expect_held(cache, "no ChartVersion");
    put_entry(cache, "2", AT("1.0.0"));
    expect_held(cache, "no ChartVersion");
    cache_enqueue_known(cache, "ns", "c");
    expect_held(cache, NULL);
    cache_stop(cache);
    queue_free(work);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_decision_is_kept_only_if_it_is_sure_and_nothing_has_changed),
        cmocka_unit_test(a_held_hook_decides_again_only_once_its_cluster_is_queued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
