#include "status_read.h"

#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <string.h>

static struct resource whole_config_maps(const struct pass *pass)
{
    struct resource resource = kind_resource(KIND_CONFIG_MAP, &pass->installation);
    resource.type = &config_map_type;
    resource.metadata_only = false;
    return resource;
}

/* The cache holds only the metadata of ConfigMaps. Most of those that Clusters name carry a label, so one list brings
 * their contents. What it misses, even by failing, is read by name later. */
static void learn_owned_configs(struct cache *cache)
{
    const struct pass pass = cache_pass(cache, NULL, NULL);
    const struct resource resource = whole_config_maps(&pass);
    const struct selector owned = { .namespace = pass.options->namespace, .labels = LABEL_OWNED };
    g_autoptr(GPtrArray) maps = api_list(pass.api, &resource, &owned, NULL);
    EACH (const struct config_map, map, maps)
        config_unref(config_cache_put(pass.config_cache, map, false));
}

static void learn_config(struct pass *pass, const char *namespace, const char *name, bool catalog)
{
    g_autoptr(record_t) metadata = name ? pass_get(pass, SOURCE_CACHE, KIND_CONFIG_MAP, namespace, name, NULL) : NULL;
    g_autoptr(config_t) known = metadata ? config_cache_get(pass->config_cache, metadata, catalog) : NULL;
    if (!metadata || known)
        return;

    const struct resource resource = whole_config_maps(pass);
    g_autoptr(record_t) map = api_get(pass->api, &resource, namespace, name, NULL);
    if (map)
        config_unref(config_cache_put(pass->config_cache, (const struct config_map *)map, catalog));
}

struct cache *status_cache_open(const struct session *session, struct queue *work, GError **error)
{
    struct cache *cache = cache_new(session->api, &session->options, work);
    if (!cache_list(cache, &session->installation, error)) {
        cache_stop(cache);
        return NULL;
    }
    learn_owned_configs(cache);
    return cache;
}

struct status *status_recall(struct cache *cache, const char *namespace, const char *name)
{
    g_auto(pass_t) pass = cache_pass(cache, namespace, name);
    struct snapshot *snapshot = observe(&pass, SOURCE_CACHE, NULL);
    if (!snapshot)
        return NULL;

    if (snapshot->cluster->addons) {
        learn_config(&pass, namespace, snapshot->cluster->record.index, false);
        learn_config(&pass, pass.options->catalog_namespace, pass.options->catalog_name, true);
    }
    observe_parts(&pass, snapshot, PART_MACHINES | PART_CLASS | PART_ADDONS);

    /* This user may be allowed to get what it may not list; if not, the refusal says which permission is missing. */
    if (snapshot->addons->read_error) {
        addon_facts_free(snapshot->addons);
        snapshot->source = SOURCE_LIVE;
        snapshot->addons = addons_observe(&pass, snapshot);
    }
    return status_new_take(snapshot, clock_now_ms());
}

static int compare_statuses(const void *a, const void *b)
{
    const struct record *left = &(*(const struct status *const *)a)->snapshot->cluster->record;
    const struct record *right = &(*(const struct status *const *)b)->snapshot->cluster->record;
    const int order = strcmp(left->namespace, right->namespace);
    return order ? order : strcmp(left->name, right->name);
}

void statuses_sort(GPtrArray *statuses)
{
    g_ptr_array_sort(statuses, compare_statuses);
}

GPtrArray *statuses_recall(struct cache *cache)
{
    GPtrArray *statuses = statuses_new();
    g_autoptr(GPtrArray) clusters = store_all(cache_peek_store(cache, KIND_CLUSTER, NULL), NULL);
    EACH (const struct record, cluster, clusters) {
        struct status *status = status_recall(cache, cluster->namespace, cluster->name);
        if (status)
            g_ptr_array_add(statuses, status);
    }
    statuses_sort(statuses);
    return statuses;
}

static GPtrArray *read_all(const struct session *session, GError **error)
{
    struct queue *unused = queue_new();
    struct cache *cache = status_cache_open(session, unused, error);
    GPtrArray *statuses = cache ? statuses_recall(cache) : NULL;
    g_clear_pointer(&cache, cache_stop);
    queue_free(unused);
    return statuses;
}

static GPtrArray *read_one(const struct session *session, const char *name, GError **error)
{
    g_auto(pass_t) pass = session_pass(session, name);
    g_autoptr(snapshot_t) snapshot = observe(&pass, SOURCE_LIVE, error);
    if (!snapshot) {
        session_explain_absence(session, name, error);
        return NULL;
    }
    observe_parts(&pass, snapshot, PART_MACHINES | PART_CLASS | PART_ADDONS);

    GPtrArray *statuses = statuses_new();
    g_ptr_array_add(statuses, status_new_take(g_steal_pointer(&snapshot), clock_now_ms()));
    return statuses;
}

GPtrArray *statuses_read(const struct session *session, const char *name, GError **error)
{
    return name ? read_one(session, name, error) : read_all(session, error);
}
