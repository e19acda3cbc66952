/* The requests by which a history is kept, against an API server that refuses them and a cache that lags. */
#include "../../src/controller/history.h"
#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/capi/history.h"
#include "capstan/capi/names.h"
#include "capstan/kube/event.h"

#include "scene.h"
#include "scripted_api.h"

#include "expect.h"

#define MAP "/api/v1/namespaces/ns/configmaps/c-capstan-history"
#define WRITTEN(version)                                                                                               \
    {                                                                                                                  \
        200, "{\"metadata\":{" AT_VERSION(version) "}}"                                                                \
    }
#define REFUSED(status)                                                                                                \
    {                                                                                                                  \
        status, "{\"kind\":\"Status\",\"message\":\"no\"}"                                                             \
    }
#define CLUSTER "{\"metadata\":{\"namespace\":\"ns\",\"name\":\"c\",\"uid\":\"u\"}}"
#define NO_ITEMS                                                                                                       \
    {                                                                                                                  \
        200, THINGS("", "")                                                                                            \
    }

/* Revisions have sixteen digits. */
#define R1 "1111111111111111"
#define R2 "2222222222222222"
#define R3 "3333333333333333"
#define INDEX(number, revision)                                                                                        \
    "{\"entries\":[{\"cause\":\"addon\",\"id\":\"" revision "\",\"name\":\"app\",\"number\":" number                   \
    ",\"to\":\"1.0.0\"}],\"format\":1,\"last\":" number "}"

typedef struct keeping {
    struct scripted_api *server;
    struct api *api;
    struct options options;
    struct cache *cache;
    struct history_memory *memory;
    json_t *cluster;
    json_t *proxy;
    int64_t now_ms;
} keeping_t;

static int warnings;

/* It takes the library's place. */
void recorder_add(struct recorder *recorder G_GNUC_UNUSED, const struct resource *resource G_GNUC_UNUSED,
                  const struct record *about G_GNUC_UNUSED, enum event_type type, const char *reason,
                  const char *message G_GNUC_UNUSED, const char *cause G_GNUC_UNUSED)
{
    warnings += type == EVENT_WARNING && g_str_equal(reason, "HistoryNotKept");
}

static void keeping_free(struct keeping *keeping)
{
    history_memory_free(keeping->memory);
    cache_stop(keeping->cache);
    api_free(keeping->api);
    scripted_stop(keeping->server);
    json_decref(keeping->cluster);
    json_decref(keeping->proxy);
    g_free(keeping);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(keeping_t, keeping_free)

static json_t *map_at(const char *version, const char *index)
{
    return json_pack("{s{ss ss ss s{ss} s{ss}}}", "metadata", "namespace", "ns", "name", "c-capstan-history",
                     "resourceVersion", version, "labels", CAPSTAN_HISTORY, "true", "annotations", CAPSTAN_HISTORY,
                     index);
}

static void cache_holds_take(struct keeping *keeping, enum kind kind, const struct record_type *type, json_t *object)
{
    g_autoptr(GPtrArray) records = records_new();
    if (object)
        g_ptr_array_add(records, record_new(type, object));
    g_ptr_array_unref(store_replace(cache_peek_store(keeping->cache, kind, "ns"), records));
    json_decref(object);
}

static void cache_shows_take(struct keeping *keeping, json_t *map)
{
    cache_holds_take(keeping, KIND_CONFIG_MAP, &config_map_metadata_type, map);
}

static void addon_is(struct keeping *keeping, const char *revision, bool proved)
{
    json_auto_t *spec = json_pack("{ss ss+}", "version", "1.0.0", "valuesTemplate", REVISION_PREFIX, revision);
    g_autofree char *applied = json_to_text(spec);
    json_decref(keeping->proxy);
    keeping->proxy =
        json_pack("{s{ss ss s{ss ss} s{ss ss++}} sO}", "metadata", "namespace", "ns", "name", "c-app", "labels",
                  LABEL_CLUSTER_NAME, "c", LABEL_ADDON, "app", "annotations", CAPSTAN_APPLIED, applied,
                  CAPSTAN_DEPLOYED, "1.0.0", proved ? " " : "", proved ? revision : "", "spec", spec);
    cache_holds_take(keeping, KIND_CHART_PROXY, &chart_proxy_type, json_incref(keeping->proxy));
}

/* Returns when it wants the next. */
static int64_t pass_after(struct keeping *keeping, int64_t delay_ms)
{
    keeping->now_ms += delay_ms;
    g_auto(pass_t) pass = pass_begin(keeping->cache, "ns", "c");
    pass.installation.known = true;
    g_autoptr(snapshot_t) cached = g_new(struct snapshot, 1);
    *cached = (struct snapshot){
        .cluster_resource = kind_resource(KIND_CLUSTER, &pass.installation),
        .cluster = (struct cluster *)record_new(&cluster_type, keeping->cluster),
        .addons = addon_facts_new(),
        .free_addons = addon_facts_free,
    };
    g_ptr_array_add(cached->addons->proxies, record_new(&chart_proxy_type, keeping->proxy));
    return history_keep(&keeping->memory, &pass, &(struct actor){ 0 }, cached, keeping->now_ms);
}

/* A Cluster whose addon is deployed at R1, and whose history, if it has a ConfigMap, is as given. No pass has run. */
static struct keeping *keeping_new_take(struct scripted_api *server, json_t *map)
{
    struct keeping *keeping = g_new0(struct keeping, 1);
    keeping->server = server;
    keeping->api = api_new_take(scripted_config(server), API_MANAGEMENT, MINUTE_MS);
    keeping->cache = cache_new(keeping->api, &keeping->options, NULL);
    keeping->cluster = scene_parse("metadata: {namespace: ns, name: c, uid: u, annotations: {capstan/hold: x}}");
    keeping->now_ms = HOUR_MS;
    cache_shows_take(keeping, map);
    addon_is(keeping, R1, true);
    warnings = 0;
    return keeping;
}

static struct keeping *settled_take(struct scripted_api *server, json_t *map)
{
    struct keeping *keeping = keeping_new_take(server, map);
    assert_int_equal(pass_after(keeping, 0), 0);
    assert_int_equal(scripted_count(server), 0);
    return keeping;
}

/* The last request so far, and a part of it. */
static void expect_request(const struct keeping *keeping, size_t count, const char *start, const char *part)
{
    assert_int_equal(scripted_count(keeping->server), count);
    const char *request = scripted_peek_request(keeping->server, count - 1);
    assert_true(g_str_has_prefix(request, start));
    assert_mentions(request, part);
}

static void a_change_costs_one_request_even_while_the_cache_lags(void **state G_GNUC_UNUSED)
{
    g_autoptr(keeping_t) keeping = settled_take(SCRIPTED(WRITTEN("11"), WRITTEN("12")), map_at("10", INDEX("7", R1)));
    addon_is(keeping, R2, false);
    assert_int_equal(pass_after(keeping, 0), 30 * SECOND_MS);
    addon_is(keeping, R2, true);
    assert_int_equal(pass_after(keeping, SECOND_MS), 0);
    expect_request(keeping, 1, "PATCH " MAP, "\"data\":{\"08\":");

    addon_is(keeping, R3, false);
    pass_after(keeping, 0);
    assert_int_equal(pass_after(keeping, 30 * SECOND_MS), 0);
    expect_request(keeping, 2, "PATCH " MAP, AT_VERSION("11"));
}

static void a_write_whose_answer_is_lost_is_not_repeated(void **state G_GNUC_UNUSED)
{
    json_auto_t *landed = map_at("11", INDEX("8", R2));
    g_autofree char *text = json_to_text(landed);
    g_autoptr(keeping_t) keeping =
        settled_take(SCRIPTED(REFUSED(504), REFUSED(409), { 200, text }), map_at("10", INDEX("7", R1)));
    addon_is(keeping, R2, true);
    assert_int_equal(pass_after(keeping, pass_after(keeping, pass_after(keeping, 0))), 0);
    assert_int_equal(pass_after(keeping, HOUR_MS), 0);
    expect_request(keeping, 3, "GET " MAP, "");
    assert_int_equal(warnings, 0);
}

static void a_new_leader_s_stale_cache_invents_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(keeping_t) keeping =
        keeping_new_take(SCRIPTED({ 200, CLUSTER }, NO_ITEMS, NO_ITEMS), map_at("10", INDEX("8", R2)));

    /* The live read of a Cluster without `addons` takes its proxies from the store, which has caught up by then. */
    json_t *stale = json_incref(keeping->proxy);
    addon_is(keeping, R2, true);
    json_decref(keeping->proxy);
    keeping->proxy = stale;
    assert_int_equal(pass_after(keeping, 0), 0);
    expect_request(keeping, 3, "GET ", "/machines");
}

static void nothing_is_lost_while_it_is_forbidden(void **state G_GNUC_UNUSED)
{
    g_autoptr(keeping_t) keeping = settled_take(SCRIPTED(REFUSED(403), REFUSED(403), WRITTEN("1")), NULL);
    addon_is(keeping, R2, true);
    assert_int_equal(pass_after(keeping, 0), SECOND_MS);
    addon_is(keeping, R3, true);
    assert_int_equal(pass_after(keeping, 0), SECOND_MS);
    assert_int_equal(pass_after(keeping, SECOND_MS), 2 * SECOND_MS);
    assert_int_equal(pass_after(keeping, 2 * SECOND_MS), 0);
    expect_request(keeping, 3, "POST ", "\"01\":");
    expect_request(keeping, 3, "POST ", "\"02\":");
    assert_int_equal(warnings, 1);
}

static void what_is_not_its_own_is_left_alone_until_it_goes(void **state G_GNUC_UNUSED)
{
    static const char *const others[] = {
        "metadata: {labels: ~}",
        "metadata: {ownerReferences: [{kind: Cluster, name: c, uid: earlier}]}",
        "metadata: {annotations: {capstan/history: '{\"format\": 2}'}}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        json_t *map = map_at("10", INDEX("7", R3));
        scene_edit(map, others[i]);
        g_autoptr(keeping_t) keeping = settled_take(SCRIPTED(WRITTEN("11")), map);
        addon_is(keeping, R2, true);
        pass_after(keeping, pass_after(keeping, 0));
        assert_true(scripted_count(keeping->server) == 0 && warnings == 1);

        cache_shows_take(keeping, NULL);
        pass_after(keeping, HOUR_MS);
        expect_request(keeping, 1, "POST ", "\"01\":");
    }
}

static void a_damaged_index_is_made_again_from_the_data(void **state G_GNUC_UNUSED)
{
    json_t *map = map_at("10", "{\"format\":1,\"ent");
    scene_edit(map, "data: {'03': junk, '07': '{\"number\":7,\"cause\":\"addon\",\"name\":\"app\",\"id\":\"" R1
                    "\",\"to\":\"1.0.0\"}'}");
    g_autofree char *text = json_to_text(map);
    g_autoptr(keeping_t) keeping = keeping_new_take(SCRIPTED({ 200, text }, WRITTEN("11")), map);
    pass_after(keeping, 0);
    assert_int_equal(pass_after(keeping, HOUR_MS), 0);
    json_auto_t *index = json_string(INDEX("7", R1));
    g_autofree char *quoted = json_to_text(index);
    expect_request(keeping, 2, "PATCH " MAP, quoted);
}

static void a_paused_cluster_gets_its_entry_afterwards(void **state G_GNUC_UNUSED)
{
    g_autoptr(keeping_t) keeping = settled_take(SCRIPTED(WRITTEN("1")), NULL);
    scene_edit(keeping->cluster, "spec: {paused: true}");
    addon_is(keeping, R2, true);
    assert_int_equal(pass_after(keeping, HOUR_MS), 0);
    assert_int_equal(scripted_count(keeping->server), 0);
    scene_edit(keeping->cluster, "spec: ~");
    pass_after(keeping, 0);
    expect_request(keeping, 1, "POST ", "\"uid\":\"u\"");
}

int main(void)
{
    api_global_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_costs_one_request_even_while_the_cache_lags),
        cmocka_unit_test(a_write_whose_answer_is_lost_is_not_repeated),
        cmocka_unit_test(a_new_leader_s_stale_cache_invents_nothing),
        cmocka_unit_test(nothing_is_lost_while_it_is_forbidden),
        cmocka_unit_test(what_is_not_its_own_is_left_alone_until_it_goes),
        cmocka_unit_test(a_damaged_index_is_made_again_from_the_data),
        cmocka_unit_test(a_paused_cluster_gets_its_entry_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
