#include "status_read.h"

#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/cache/config_cache.h"

#include <string.h>

enum {
    READ_BY_NAME_LIMIT = 8,
};

/* Whether the Clusters name more than a few ConfigMaps whose contents no file gives. */
static bool lacks_many_configs(struct cache *cache)
{
    g_autoptr(GHashTable) lacking = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) clusters = store_all(cache_peek_store(cache, KIND_CLUSTER, NULL), NULL);
    EACH (const struct record, cluster, clusters) {
        if (!cluster->index)
            continue;
        g_autoptr(config_t) given =
            config_cache_get_supposed(cache_peek_configs(cache), cluster->namespace, cluster->index, false);
        if (!given)
            g_hash_table_add(lacking, g_strconcat(cluster->namespace, "/", cluster->index, NULL));
    }
    return g_hash_table_size(lacking) > READ_BY_NAME_LIMIT;
}

/* The cache holds only the metadata of ConfigMaps. Most of those that Clusters name carry a label, so one list brings
 * their contents. What it misses, even by failing, is read by name later. */
static void learn_owned_configs(struct cache *cache)
{
    const struct pass pass = pass_begin(cache, NULL, NULL);
    struct resource resource = kind_resource(KIND_CONFIG_MAP, &pass.installation);
    resource.type = &config_map_type;
    resource.metadata_only = false;
    const struct selector owned = { .namespace = pass.options->namespace, .labels = LABEL_OWNED };
    g_autoptr(GPtrArray) maps = api_list(pass.api, &resource, &owned, NULL);
    EACH (const struct config_map, map, maps)
        config_unref(config_cache_put(pass.config_cache, map, false));
}

bool status_cache_fill(const struct session *session, struct cache *cache, GError **error)
{
    if (!cache_list(cache, &session->installation, error))
        return false;
    if (lacks_many_configs(cache))
        learn_owned_configs(cache);
    return true;
}

struct snapshot *snapshot_recall(struct cache *cache, const char *namespace, const char *name)
{
    g_auto(pass_t) pass = pass_begin(cache, namespace, name);
    struct snapshot *snapshot = observe(&pass, SOURCE_CACHE, NULL);
    if (!snapshot)
        return NULL;

    observe_addon_configs(&pass, snapshot->cluster);
    observe_parts(&pass, snapshot, PART_MACHINES | PART_CLASS | PART_ADDONS);

    /* This user may be allowed to get what it may not list; if not, the refusal says which permission is missing. */
    if (snapshot->addons->read_error) {
        snapshot->source = SOURCE_LIVE;
        observe_addons(&pass, snapshot, NULL);
    }
    return snapshot;
}

struct cluster_status *status_recall(const struct session *session, struct cache *cache, const char *namespace,
                                     const char *name)
{
    g_autoptr(record_t) cluster = store_get(cache_peek_store(cache, KIND_CLUSTER, NULL), namespace, name);
    const bool selected = cluster && selector_matches(session->labels, ((const struct cluster *)cluster)->labels);
    struct snapshot *snapshot = selected ? snapshot_recall(cache, namespace, name) : NULL;
    return snapshot ? observe_status_take(snapshot, clock_now_ms()) : NULL;
}

int cluster_compare(const struct cluster *a, const struct cluster *b)
{
    const int order = strcmp(a->record.namespace, b->record.namespace);
    return order ? order : strcmp(a->record.name, b->record.name);
}

static int compare_statuses(const void *a, const void *b)
{
    return cluster_compare((*(const struct cluster_status *const *)a)->snapshot->cluster,
                           (*(const struct cluster_status *const *)b)->snapshot->cluster);
}

void statuses_sort(GPtrArray *statuses)
{
    g_ptr_array_sort(statuses, compare_statuses);
}

static GPtrArray *statuses_recall(const struct session *session, struct cache *cache)
{
    GPtrArray *statuses = ARRAY_OWNING(cluster_status_free);
    g_autoptr(GPtrArray) clusters = store_all(cache_peek_store(cache, KIND_CLUSTER, NULL), NULL);
    EACH (const struct record, cluster, clusters) {
        struct cluster_status *status = status_recall(session, cache, cluster->namespace, cluster->name);
        if (status)
            g_ptr_array_add(statuses, status);
    }
    statuses_sort(statuses);
    return statuses;
}

static GPtrArray *read_all(const struct session *session, GError **error)
{
    struct queue *unused = queue_new();
    struct cache *cache = cache_new(session->api, &session->options, unused);
    GPtrArray *statuses = status_cache_fill(session, cache, error) ? statuses_recall(session, cache) : NULL;
    cache_stop(cache);
    queue_free(unused);
    return statuses;
}

static GPtrArray *read_one(const struct session *session, const char *name, GError **error)
{
    struct snapshot *snapshot = session_observe(session, name, PART_MACHINES | PART_CLASS | PART_ADDONS, error);
    if (!snapshot)
        return NULL;
    GPtrArray *statuses = ARRAY_OWNING(cluster_status_free);
    g_ptr_array_add(statuses, observe_status_take(snapshot, clock_now_ms()));
    return statuses;
}

GPtrArray *statuses_read(const struct session *session, const char *name, GError **error)
{
    return name ? read_one(session, name, error) : read_all(session, error);
}
