/* From a changed object to the Clusters that it concerns. */
#include "cache_private.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/drain_rule.h"
#include "capstan/capi/history.h"
#include "capstan/capi/names.h"
#include "capstan/capi/rollout_policy.h"

#include <string.h>

static void enqueue(struct cache *cache, const char *namespace, const char *name)
{
    g_autofree char *key = g_strconcat(namespace, "/", name, NULL);
    hold_memo_forget(cache->holds, key);
    if (atomic_load(&cache->warm)) /* every Cluster is queued when the cache turns warm */
        queue_add(cache->work, key);
}

static void enqueue_rollouts(struct cache *cache)
{
    if (atomic_load(&cache->warm))
        queue_add(cache->work, ROLLOUTS_KEY);
}

void cache_enqueue_known(struct cache *cache, const char *namespace, const char *name)
{
    g_autoptr(record_t) cluster = store_get(cache->informers[KIND_CLUSTER].store, namespace, name);
    if (cluster)
        enqueue(cache, namespace, name);
}

static void enqueue_each(struct cache *cache, const GPtrArray *clusters)
{
    EACH (const struct record, cluster, clusters)
        enqueue(cache, cluster->namespace, cluster->name);
}

static void enqueue_owners(struct cache *cache, const struct config_map *map)
{
    const struct record *record = &map->record;
    if (!cache->options->serving || !atomic_load(&cache->warm) ||
        (!record->index && !map->moves_for_us &&
         store_count_index(cache->informers[KIND_CLUSTER].store, record->namespace, record->name) == 0))
        return;
    g_autofree char *key = g_strconcat(record->namespace, "/", record->name, "/owners", NULL);
    queue_add(cache->work, key);
}

void cache_enqueue_all(struct cache *cache, const char *namespace)
{
    if (!namespace)
        enqueue_rollouts(cache);
    g_autoptr(GPtrArray) maps = namespace ? NULL : store_all(cache->informers[KIND_CONFIG_MAP].store, NULL);
    EACH (const struct config_map, map, maps)
        enqueue_owners(cache, map);
    g_autoptr(GPtrArray) clusters = store_all(cache->informers[KIND_CLUSTER].store, namespace);
    enqueue_each(cache, clusters);
}

static void route_cluster(struct cache *cache, const struct cluster *cluster)
{
    if (cluster->control_plane_group && cluster->control_plane_kind) {
        g_autofree char *crd = crd_name(cluster->control_plane_group, cluster->control_plane_kind);
        if (!cache_peek_control_planes(cache, crd))
            cache_request_discovery(cache);
    }
    enqueue(cache, cluster->record.namespace, cluster->record.name);
}

static void route_by_suffix(struct cache *cache, const struct record *map, const char *suffix)
{
    if (!g_str_has_suffix(map->name, suffix))
        return;
    g_autofree char *cluster = g_strndup(map->name, strlen(map->name) - strlen(suffix));
    cache_enqueue_known(cache, map->namespace, cluster);
}

static void route_config_map(struct cache *cache, const struct record *map)
{
    const struct options *options = cache->options;
    if (text_equal(map->namespace, options->catalog_namespace) && text_equal(map->name, options->catalog_name))
        cache_enqueue_all(cache, NULL);

    route_by_suffix(cache, map, PROVIDER_LOCK_SUFFIX);
    route_by_suffix(cache, map, HISTORY_SUFFIX);

    enqueue_owners(cache, (const struct config_map *)map);
    g_autoptr(GPtrArray) naming = store_by_index(cache->informers[KIND_CLUSTER].store, map->namespace, map->name);
    enqueue_each(cache, naming);
}

static void route(const struct informer *informer, const struct record *record)
{
    struct cache *cache = informer->cache;
    switch (informer->kind) {
    case KIND_CRD:
    case KIND_EXTENSION_CONFIG:
        hold_memo_forget(cache->holds, NULL); /* CAAPH may have come or gone */
        cache_request_discovery(cache);
        break;
    case KIND_CLUSTER:
        route_cluster(cache, (const struct cluster *)record);
        break;
    case KIND_CONFIG_MAP:
        route_config_map(cache, record);
        break;
    case KIND_SECRET:
        cache_enqueue_all(cache, record->namespace);
        break;
    default:
        /* What names no Cluster, such as another tool's proxy, may concern any in its namespace. */
        if (record->index && g_str_has_prefix(record->index, INDEX_OTHERS_OF))
            cache_enqueue_known(cache, record->namespace, record->index + strlen(INDEX_OTHERS_OF));
        else if (record->index && *record->index)
            cache_enqueue_known(cache, record->namespace, record->index);
        else
            cache_enqueue_all(cache, record->namespace);
    }
}

/* Its status changes every second, and concerns no Cluster. */
static void route_policy(struct cache *cache, const struct rollout_policy *before, const struct rollout_policy *after)
{
    enqueue_rollouts(cache);
    if (before && after && before->generation == after->generation && text_equal(before->record.uid, after->record.uid))
        return;
    cache_request_discovery(cache);
    cache_enqueue_all(cache, NULL);
}

static void route_namespace(struct cache *cache, const struct labelled *before, const struct labelled *after)
{
    if (after && !(before && json_equal(before->labels, after->labels)))
        cache_enqueue_all(cache, after->record.name);
}

static void route_to_named_map(struct cache *cache, const struct record *cluster)
{
    g_autoptr(record_t) map =
        cluster ? store_get(cache->informers[KIND_CONFIG_MAP].store, cluster->namespace, cluster->index) : NULL;
    if (map)
        enqueue_owners(cache, (const struct config_map *)map);
}

static bool own_alike(const struct record *before, const struct record *after)
{
    return before && after && text_equal(before->uid, after->uid) && text_equal(before->index, after->index) &&
           before->deleting == after->deleting &&
           ((const struct cluster *)before)->paused == ((const struct cluster *)after)->paused;
}

static void on_changed(void *context, const struct record *before, const struct record *after)
{
    const struct informer *informer = context;
    if (informer->kind == KIND_ROLLOUT_POLICY) {
        route_policy(informer->cache, (const struct rollout_policy *)before, (const struct rollout_policy *)after);
        return;
    }
    if (informer->kind == KIND_NAMESPACE) {
        route_namespace(informer->cache, (const struct labelled *)before, (const struct labelled *)after);
        return;
    }
    if (informer->kind == KIND_CONFIG_MAP && !after)
        config_cache_forget(informer->cache->config_cache, before->namespace, before->name);
    if (informer->kind == KIND_CLUSTER && !own_alike(before, after)) {
        route_to_named_map(informer->cache, before);
        route_to_named_map(informer->cache, after);
    }

    if (before && (!after || !text_equal(before->index, after->index)))
        route(informer, before);
    if (after)
        route(informer, after);
}

static void on_synced(void *context)
{
    const struct informer *informer = context;
    cache_request_discovery(informer->cache);
    cache_enqueue_all(informer->cache, NULL);
}

struct watch_listener cache_listener(struct informer *informer)
{
    return (struct watch_listener){ .changed = on_changed, .synced = on_synced, .context = informer };
}
