/* The API server, and the network to it. The linker puts these in the API client's place. */
#include "fleet.h"

#include "capstan/capi/names.h"
#include "capstan/kube/api.h"

json_t *json_patched(const json_t *document, const json_t *operations);

static struct {
    GPtrArray *items[KIND_COUNT + 1];
    int64_t revision;
    struct {
        struct timer timer;
        enum api_verb verb;
        char *path;
        json_t *body;
    } late; /* a write whose answer timed out, and which is still on its way */
} server;

static void item_free(struct item *item)
{
    g_free(item->name);
    json_decref(item->json);
    record_unref(item->record);
    g_free(item);
}

const GPtrArray *items_peek(enum kind kind)
{
    return server.items[kind];
}

static void replace_take(struct item *item, json_t *json)
{
    json_decref(item->json);
    item->json = json;
    g_clear_pointer(&item->record, record_unref);
    if (json) {
        json_t *metadata = json_copy(json_object_get(json, "metadata"));
        json_object_set_new(metadata, "resourceVersion", json_sprintf("%" G_GINT64_FORMAT, ++server.revision));
        json_object_set_new(json, "metadata", metadata);
    }
    leader_watch(item);
}

static json_t *merged(const json_t *target, const json_t *patch)
{
    if (!json_is_object(patch))
        return json_incref((json_t *)patch);
    json_t *result = json_is_object(target) ? json_copy((json_t *)target) : json_object();
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)patch, key, value) {
        if (json_is_null(value))
            json_object_del(result, key);
        else
            json_object_set_new(result, key, merged(json_object_get(result, key), value));
    }
    return result;
}

void item_merge(struct item *item, const json_t *patch)
{
    json_auto_t *json = item->json ? merged(item->json, patch) : NULL;
    if (json && !json_equal(json, item->json))
        replace_take(item, g_steal_pointer(&json));
}

static json_t *parse(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdelimit(g_strdup_vprintf(format, arguments), "'", '"');
    json_t *json = json_loads(text, 0, NULL);
    g_assert(json);
    return json;
}

void item_patch(struct item *item, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *patch = parse(format, arguments);
    va_end(arguments);
    item_merge(item, patch);
}

struct item *item_add(enum kind kind, const char *name, struct member *member, const char *format, ...)
{
    struct item *item = g_new(struct item, 1);
    const char *namespace = kind == KIND_CRD || kind == KIND_ROLLOUT_POLICY ? "" : NAMESPACE;
    *item = (struct item){ kind, g_strdup(name), .member = member };
    replace_take(item, json_pack("{s{ss ss ss}}", "metadata", "name", name, "namespace", namespace, "uid", name));
    g_ptr_array_add(server.items[kind], item);

    va_list arguments;
    va_start(arguments, format);
    json_auto_t *patch = parse(format, arguments);
    va_end(arguments);
    item_merge(item, patch);
    return item;
}

void item_delete(struct item *item)
{
    if (item)
        replace_take(item, NULL);
}

struct record *item_peek_record(struct item *item, const struct record_type *type)
{
    if (!item->record || item->record->type != type) {
        record_unref(item->record);
        item->record = record_new(type, item->json);
    }
    return item->record;
}

static enum kind kind_of(const char *plural)
{
    enum kind kind = 0;
    while (kind < KIND_COUNT && !text_equal(kind_resource(kind, &(struct installation){ 0 }).plural, plural))
        kind++;
    return kind;
}

static struct item *find(enum kind kind, const char *name, GError **error)
{
    EACH (struct item, item, server.items[kind])
        if (item->json && text_equal(item->name, name))
            return item;
    fail(error, ERROR_NOT_FOUND, "not found (HTTP 404)");
    return NULL;
}

static bool unlucky(int odds)
{
    return fleet.faults && dice_one_in(&fleet.luck, odds);
}

static bool no_answer(GError **error)
{
    return fail(error, ERROR_UNAVAILABLE, "the connection timed out");
}

/* The request's way to the server, during which the world and Capstan's other passes go on. */
static bool arrives(GError **error)
{
    fleet.requests++;
    if (!leader_is_dead())
        schedule_spend(unlucky(300) ? dice_between(&fleet.luck, 100, 4 * SECOND_MS) : 1);
    return !(leader_is_dead() || unlucky(300)) || no_answer(error);
}

struct record *__wrap_api_get(struct api *api, const struct resource *resource, const char *namespace, const char *name,
                              GError **error)
{
    (void)api;
    (void)namespace;
    struct item *item = arrives(error) ? find(kind_of(resource->plural), name, error) : NULL;
    return item ? record_ref(item_peek_record(item, resource->type)) : NULL;
}

/* Every list with labels is of one Cluster's objects, or of other tools' proxies, of which there are none. */
GPtrArray *__wrap_api_list(struct api *api, const struct resource *resource, const struct selector *selector,
                           GError **error)
{
    (void)api;
    if (!arrives(error))
        return NULL;
    const char *cluster = selector->labels ? strchr(selector->labels, '=') : NULL;
    GPtrArray *records = records_new();
    EACH (struct item, item, server.items[kind_of(resource->plural)])
        if (item->json &&
            (!selector->labels || (cluster && item->member && text_equal(item->member->name, cluster + 1))))
            g_ptr_array_add(records, record_ref(item_peek_record(item, resource->type)));
    records_sort_by_name(records);
    return records;
}

static bool create_proxy(const json_t *body, GError **error)
{
    const char *cluster = json_peek_entry(json_peek(body, "metadata.labels"), LABEL_CLUSTER_NAME);
    struct item *owner = find(KIND_CLUSTER, cluster, error);
    if (!owner || owner->member->proxy)
        return owner && fail(error, ERROR_CONFLICT, "it exists (HTTP 409)");
    owner->member->proxy = item_add(KIND_CHART_PROXY, json_peek_text(body, "metadata.name"), owner->member, "{}");
    item_merge(owner->member->proxy, body);
    world_notice(owner->member->proxy, NULL);
    return true;
}

static bool serve_write(enum api_verb verb, const char *path, const json_t *body, GError **error)
{
    if (verb == API_CREATE)
        return create_proxy(body, error);

    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    const guint last = g_strv_length(parts) - (g_str_has_suffix(path, "/status") ? 2 : 1);
    struct item *item = find(kind_of(parts[last - 1]), parts[last], error);
    if (!item)
        return false;
    const json_t *lock = verb == API_JSON_PATCH ? json_object_get(json_array_get(body, 0), "value")
                                                : json_peek(body, "metadata.resourceVersion");
    if (!json_equal(lock, json_peek(item->json, "metadata.resourceVersion")))
        return fail(error, ERROR_CONFLICT, "the object has been modified (HTTP 409)");

    g_autofree char *text = schedule.timeline ? json_to_text(body) : NULL;
    TELL("capstan", "writes %s %s", item->name, text);
    json_auto_t *before = json_incref(item->json);
    if (verb == API_JSON_PATCH)
        replace_take(item, json_patched(item->json, body));
    else
        item_merge(item, body);
    world_notice(item, before);
    return true;
}

json_t *__wrap_api_call(struct api *api, enum api_verb verb, const char *path, const json_t *body, GError **error)
{
    (void)api;
    if (strstr(path, "/rolloutpolicies/") && !leader_is_dead())
        judge_status_write();
    if (!arrives(error))
        return NULL;
    if (!server.late.path && unlucky(40)) {
        fleet.sights[SIGHT_LATE_WRITE]++;
        server.late.verb = verb;
        server.late.path = g_strdup(path);
        server.late.body = json_deep_copy(body);
        timer_set(&server.late.timer, dice_between(&fleet.luck, 0, 10 * SECOND_MS));
        no_answer(error);
        return NULL;
    }

    if (!serve_write(verb, path, body, error))
        return NULL;
    if (fleet.faults && (fleet.kill_after_each_write || unlucky(25 * fleet.size)))
        leader_kill();
    return (!leader_is_dead() && !unlucky(60)) || no_answer(error) ? json_object() : NULL;
}

bool __wrap_api_interrupted(const struct api *api)
{
    (void)api;
    return false;
}

void server_land_late_write(void)
{
    g_autofree char *path = g_steal_pointer(&server.late.path);
    json_auto_t *body = g_steal_pointer(&server.late.body);
    timer_stop(&server.late.timer);
    if (path)
        serve_write(server.late.verb, path, body, NULL);
}

static void land(void *context)
{
    (void)context;
    server_land_late_write();
}

void server_begin(void)
{
    memset(&server, 0, sizeof server);
    server.late.timer.fire = land;
    for (size_t kind = 0; kind <= KIND_COUNT; kind++)
        server.items[kind] = ARRAY_OWNING(item_free);
}

void server_end(void)
{
    g_free(server.late.path);
    json_decref(server.late.body);
    for (size_t kind = 0; kind <= KIND_COUNT; kind++)
        g_ptr_array_unref(server.items[kind]);
}
