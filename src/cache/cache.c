#include "cache_private.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/base/thread.h"
#include "capstan/cache/discovery.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/group.h"
#include "capstan/capi/names.h"
#include "capstan/capi/rollout_policy.h"

#include <string.h>

/* How long work waits for a kind that does not list, for lack of a permission say, before it goes on without it. */
#define WARM_UP_LIMIT_MS (20 * SECOND_MS)
#define DISCOVERY_KEY "discovery"

void cache_request_discovery(struct cache *cache)
{
    queue_add(cache->discoveries, DISCOVERY_KEY);
}

struct installation cache_installation(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    const struct installation installation = cache->installation;
    pthread_mutex_unlock(&cache->lock);
    return installation;
}

bool cache_read_version(struct cache *cache)
{
    struct installation read = { 0 };
    if (!discovery_read_version(cache->api, cache->options, &read, NULL))
        return false;
    pthread_mutex_lock(&cache->lock);
    if (!cache->installation.known)
        cache->installation.minor = read.minor;
    pthread_mutex_unlock(&cache->lock);
    return true;
}

const struct options *cache_peek_options(const struct cache *cache)
{
    return cache->options;
}

struct api *cache_peek_api(const struct cache *cache)
{
    return cache->api;
}

struct config_cache *cache_peek_configs(const struct cache *cache)
{
    return cache->config_cache;
}

struct hold_memo *cache_peek_holds(const struct cache *cache)
{
    return cache->holds;
}

static bool outside_served(const struct cache *cache, const char *namespace)
{
    return cache->options->namespace && !text_equal(namespace, cache->options->namespace);
}

struct store *cache_peek_store(struct cache *cache, enum kind kind, const char *namespace)
{
    if (kind == KIND_CONFIG_MAP && outside_served(cache, namespace))
        return cache->informers[INFORMER_CATALOG_CONFIG_MAPS].store;
    return cache->informers[kind].store;
}

struct store *cache_peek_control_planes(struct cache *cache, const char *crd)
{
    pthread_mutex_lock(&cache->lock);
    const struct informer *informer = g_hash_table_lookup(cache->control_planes, crd);
    pthread_mutex_unlock(&cache->lock);
    return informer ? informer->store : NULL;
}

/* What is done with each informer: informer_follow or informer_list. */
typedef void informer_action(struct informer *informer, const struct resource *resource, const char *namespace);

static struct selector informer_selector(const struct informer *informer, const char *namespace)
{
    const bool cluster_scoped = informer->kind == KIND_CRD || informer->kind == KIND_EXTENSION_CONFIG ||
                                informer->kind == KIND_ROLLOUT_POLICY || informer->kind == KIND_NAMESPACE;
    return (struct selector){
        .namespace = cluster_scoped ? NULL : namespace,
        .labels = informer->kind == KIND_SECRET ? LABEL_COPY "=true" : NULL,
    };
}

/* Starts the informer's watch, or moves it to another API version. */
static void informer_follow(struct informer *informer, const struct resource *resource, const char *namespace)
{
    if (informer->left_out || text_equal(informer->api_version, resource->api_version))
        return;

    const struct selector selector = informer_selector(informer, namespace);
    g_clear_pointer(&informer->watch, watch_stop);
    text_set(&informer->api_version, "%s", resource->api_version);
    informer->watch = watch_start(informer->cache->api, resource, &selector, informer->store, cache_listener(informer));
}

/* Without policies Capstan needs no permission for these. */
static bool is_needed(struct cache *cache, const struct installation *installation, enum kind kind)
{
    if (kind != KIND_NAMESPACE)
        return kind != KIND_ROLLOUT_POLICY || installation->rollouts;
    g_autoptr(GPtrArray) policies = store_all(cache->informers[KIND_ROLLOUT_POLICY].store, NULL);
    return policies_select_namespaces(policies);
}

static void follow_fixed_kinds(struct cache *cache, const struct installation *installation, informer_action *act)
{
    const struct options *options = cache->options;
    const size_t count = outside_served(cache, options->catalog_namespace) ? INFORMER_COUNT : KIND_COUNT;
    for (size_t i = 0; i < count; i++) {
        const struct resource resource = kind_resource(cache->informers[i].kind, installation);
        if (is_needed(cache, installation, cache->informers[i].kind))
            act(&cache->informers[i], &resource, i < KIND_COUNT ? options->namespace : options->catalog_namespace);
    }
}

static void follow_control_plane(struct cache *cache, const struct cluster *cluster,
                                 const struct installation *installation, informer_action *act)
{
    g_autofree char *name = crd_name(cluster->control_plane_group, cluster->control_plane_kind);
    g_autoptr(record_t) crd = store_get(cache->informers[KIND_CRD].store, "", name);
    g_autofree char *api_version = crd ? crd_api_version((const struct crd *)crd, installation) : NULL;
    if (!api_version)
        return;

    struct informer *informer = g_hash_table_lookup(cache->control_planes, name);
    if (!informer) {
        informer = g_new(struct informer, 1);
        *informer = (struct informer){ .cache = cache, .kind = KIND_COUNT, .store = store_new() };
        pthread_mutex_lock(&cache->lock);
        g_hash_table_insert(cache->control_planes, g_strdup(name), informer);
        pthread_mutex_unlock(&cache->lock);
    }
    g_autofree char *plural = g_strndup(name, strcspn(name, "."));
    const struct resource resource = { api_version, cluster->control_plane_kind, plural, &control_plane_type, false };
    act(informer, &resource, cache->options->namespace);
}

static void follow_control_planes(struct cache *cache, const struct installation *installation, informer_action *act)
{
    g_autoptr(GPtrArray) clusters = store_all(cache->informers[KIND_CLUSTER].store, NULL);
    EACH (const struct cluster, cluster, clusters)
        if (cluster->control_plane_group && cluster->control_plane_kind)
            follow_control_plane(cache, cluster, installation, act);
}

/* The informers whose watch has been started. */
static GPtrArray *running_informers(struct cache *cache)
{
    GPtrArray *informers = g_ptr_array_new();
    for (size_t i = 0; i < INFORMER_COUNT; i++)
        if (cache->informers[i].watch)
            g_ptr_array_add(informers, &cache->informers[i]);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, cache->control_planes);
    for (void *informer; g_hash_table_iter_next(&iterator, NULL, &informer);)
        g_ptr_array_add(informers, informer);
    return informers;
}

static void append_crd_version(GString *versions, struct cache *cache, const char *name)
{
    g_autoptr(record_t) crd = store_get(cache->informers[KIND_CRD].store, "", name);
    g_string_append_printf(versions, "%s,", crd ? crd->resource_version : "");
}

/* The CRDs are large, so they are read again only when they change. */
static bool refresh_version(struct cache *cache, struct installation *installation, GError **error)
{
    g_autoptr(GString) versions = g_string_new(NULL);
    append_crd_version(versions, cache, CLASS_CRD);
    append_crd_version(versions, cache, DEPLOYMENT_CRD);
    if (text_equal(versions->str, cache->discovered_crds))
        return true;
    if (!discovery_read_version(cache->api, cache->options, installation, error))
        return false;
    text_set(&cache->discovered_crds, "%s", versions->str);
    return true;
}

static bool same_installation(const struct installation *a, const struct installation *b)
{
    return a->known == b->known && a->v1beta2 == b->v1beta2 && a->minor == b->minor && a->provider == b->provider &&
           a->rollouts == b->rollouts && a->step_hook_listed == b->step_hook_listed &&
           a->in_place_hooks_listed == b->in_place_hooks_listed;
}

static void publish(struct cache *cache, const struct installation *installation)
{
    pthread_mutex_lock(&cache->lock);
    const bool changed = !same_installation(&cache->installation, installation);
    cache->installation = *installation;
    pthread_mutex_unlock(&cache->lock);
    if (changed)
        cache_enqueue_all(cache, NULL);
}

static void turn_warm(struct cache *cache, const GPtrArray *informers)
{
    const int64_t now_ms = clock_monotonic_ms();
    if (cache->warm_by_ms == 0)
        cache->warm_by_ms = now_ms + WARM_UP_LIMIT_MS;

    EACH (const struct informer, informer, informers) {
        if (!store_synced(informer->store) && now_ms < cache->warm_by_ms) {
            queue_add_after(cache->discoveries, DISCOVERY_KEY, cache->warm_by_ms - now_ms);
            return;
        }
    }
    log_info(NULL, "watching the management cluster");
    atomic_store(&cache->warm, true);
    cache_enqueue_all(cache, NULL);
}

static bool discover(struct cache *cache, GError **error)
{
    if (!store_synced(cache->informers[KIND_CRD].store))
        return true; /* its watch asks again, and tells of any trouble */

    struct installation installation = cache_installation(cache);
    if (!refresh_version(cache, &installation, error))
        return false;

    g_autoptr(GPtrArray) crds = store_all(cache->informers[KIND_CRD].store, NULL);
    g_autoptr(GPtrArray) configs = store_all(cache->informers[KIND_EXTENSION_CONFIG].store, NULL);
    installation_read_crds(&installation, crds);
    installation_read_extensions(&installation, configs);
    installation.known = true;
    publish(cache, &installation);

    /* Asked first: the kinds of control plane that are followed next are then those of every Cluster. */
    const bool clusters_listed = store_synced(cache->informers[KIND_CLUSTER].store);
    follow_fixed_kinds(cache, &installation, informer_follow);
    follow_control_planes(cache, &installation, informer_follow);

    g_autoptr(GPtrArray) informers = running_informers(cache);
    EACH (const struct informer, informer, informers)
        watch_wake(informer->watch);
    if (clusters_listed && !atomic_load(&cache->warm))
        turn_warm(cache, informers);
    return true;
}

static void *run_discovery(void *context)
{
    struct cache *cache = context;
    for (char *key; (key = queue_next(cache->discoveries)) != NULL; g_free(key)) {
        g_autoptr(GError) error = NULL;
        if (discover(cache, &error)) {
            queue_forget(cache->discoveries, key);
        } else {
            if (!text_equal(error->message, cache->complaint))
                log_error(NULL, "cannot tell the version of Cluster API: %s", error->message);
            text_set(&cache->complaint, "%s", error->message);
            queue_add_backoff(cache->discoveries, key);
        }
        queue_done(cache->discoveries, key);
    }
    return NULL;
}

static void informer_clear(struct informer *informer)
{
    store_free(informer->store);
    g_free(informer->api_version);
}

static void informer_free(void *informer)
{
    informer_clear(informer);
    g_free(informer);
}

struct cache *cache_new(struct api *api, const struct options *options, struct queue *work)
{
    struct cache *cache = g_new0(struct cache, 1);
    cache->api = api;
    cache->options = options;
    cache->work = work;
    cache->config_cache = config_cache_new();
    cache->holds = hold_memo_new();
    cache->installation.minor = options->cluster_api_minor ? options->cluster_api_minor : CAPI_OLDEST;
    cache->control_planes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, informer_free);
    cache->discoveries = queue_new();
    pthread_mutex_init(&cache->lock, NULL);

    for (size_t i = 0; i < INFORMER_COUNT; i++)
        cache->informers[i] = (struct informer){ .cache = cache, .kind = (enum kind)i, .store = store_new() };
    cache->informers[INFORMER_CATALOG_CONFIG_MAPS].kind = KIND_CONFIG_MAP;
    return cache;
}

static void informer_list(struct informer *informer, const struct resource *resource, const char *namespace)
{
    struct cache *cache = informer->cache;
    if (cache->list_error || store_synced(informer->store))
        return;

    const struct selector selector = informer_selector(informer, namespace);
    const bool dispensable = informer->kind == KIND_SECRET || informer->kind == KIND_CLUSTER_CLASS ||
                             informer->kind == KIND_ROLLOUT_POLICY || informer->kind == KIND_NAMESPACE ||
                             informer == &cache->informers[INFORMER_CATALOG_CONFIG_MAPS];
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) records = api_list(cache->api, resource, &selector, &error);
    if (records || error_is(error, ERROR_NOT_FOUND))
        g_ptr_array_unref(store_replace(informer->store, records));
    else if (dispensable && error_is(error, ERROR_FORBIDDEN))
        informer->left_out = true;
    else
        cache->list_error = g_steal_pointer(&error);
}

bool cache_list(struct cache *cache, const struct installation *installation, GError **error)
{
    cache->installation = *installation;
    follow_fixed_kinds(cache, installation, informer_list);
    follow_control_planes(cache, installation, informer_list);
    atomic_store(&cache->warm, true);
    if (!cache->list_error)
        return true;
    g_propagate_error(error, g_steal_pointer(&cache->list_error));
    return false;
}

void cache_start(struct cache *cache)
{
    const struct resource crds = kind_resource(KIND_CRD, &cache->installation);
    informer_follow(&cache->informers[KIND_CRD], &crds, NULL);
    cache->discovery = thread_start("discovery", run_discovery, cache);
}

void cache_stop(struct cache *cache)
{
    queue_shut_down(cache->discoveries);
    if (cache->informers[KIND_CRD].watch)
        pthread_join(cache->discovery, NULL);

    g_autoptr(GPtrArray) informers = running_informers(cache);
    EACH (const struct informer, informer, informers)
        watch_stop(informer->watch);

    for (size_t i = 0; i < INFORMER_COUNT; i++)
        informer_clear(&cache->informers[i]);
    g_hash_table_unref(cache->control_planes);
    config_cache_free(cache->config_cache);
    hold_memo_free(cache->holds);
    queue_free(cache->discoveries);
    pthread_mutex_destroy(&cache->lock);
    g_free(cache->discovered_crds);
    g_free(cache->complaint);
    g_free(cache);
}
