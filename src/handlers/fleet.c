#include "fleet_private.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/base/thread.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/group.h"
#include "capstan/capi/names.h"
#include "capstan/handlers/addons/decide.h"
#include "capstan/handlers/survey.h"

#include <string.h>

/* How long work waits for a kind that does not list, for lack of a permission say, before it goes on without it. */
#define WARM_UP_LIMIT_MS (20 * SECOND_MS)
#define SURVEY_KEY "survey"

void fleet_request_survey(struct fleet *fleet)
{
    queue_add(fleet->surveys, SURVEY_KEY);
}

struct installation fleet_installation(struct fleet *fleet)
{
    pthread_mutex_lock(&fleet->lock);
    const struct installation installation = fleet->installation;
    pthread_mutex_unlock(&fleet->lock);
    return installation;
}

const struct options *fleet_peek_options(const struct fleet *fleet)
{
    return fleet->options;
}

struct pass fleet_pass(struct fleet *fleet, const char *namespace, const char *name)
{
    return (struct pass){
        .api = fleet->api,
        .fleet = fleet,
        .config_cache = fleet->config_cache,
        .options = fleet->options,
        .installation = fleet_installation(fleet),
        .namespace = namespace,
        .name = name,
    };
}

static bool outside_served(const struct fleet *fleet, const char *namespace)
{
    return fleet->options->namespace && !text_equal(namespace, fleet->options->namespace);
}

struct store *fleet_peek_store(struct fleet *fleet, enum kind kind, const char *namespace)
{
    if (kind == KIND_CONFIG_MAP && outside_served(fleet, namespace))
        return fleet->feeds[FEED_CATALOG_CONFIG_MAPS].store;
    return fleet->feeds[kind].store;
}

struct store *fleet_peek_control_planes(struct fleet *fleet, const char *crd)
{
    pthread_mutex_lock(&fleet->lock);
    const struct feed *feed = g_hash_table_lookup(fleet->control_planes, crd);
    pthread_mutex_unlock(&fleet->lock);
    return feed ? feed->store : NULL;
}

/* What is done with each feed: feed_follow or feed_list. */
typedef void feed_action(struct feed *feed, const struct resource *resource, const char *namespace);

static struct selector feed_selector(const struct feed *feed, const char *namespace)
{
    const bool cluster_scoped = feed->kind == KIND_CRD || feed->kind == KIND_EXTENSION_CONFIG;
    return (struct selector){
        .namespace = cluster_scoped ? NULL : namespace,
        .labels = feed->kind == KIND_SECRET ? LABEL_COPY "=true" : NULL,
    };
}

/* Starts the feed's watch, or moves it to another API version. */
static void feed_follow(struct feed *feed, const struct resource *resource, const char *namespace)
{
    if (feed->left_out || text_equal(feed->api_version, resource->api_version))
        return;

    const struct selector selector = feed_selector(feed, namespace);
    g_clear_pointer(&feed->watch, watch_stop);
    text_set(&feed->api_version, "%s", resource->api_version);
    feed->watch = watch_start(feed->fleet->api, resource, &selector, feed->store, fleet_listener(feed));
}

static void follow_fixed_kinds(struct fleet *fleet, const struct installation *installation, feed_action *act)
{
    const struct options *options = fleet->options;
    const size_t count = outside_served(fleet, options->catalog_namespace) ? FEED_COUNT : KIND_COUNT;
    for (size_t i = 0; i < count; i++) {
        const struct resource resource = kind_resource(fleet->feeds[i].kind, installation);
        act(&fleet->feeds[i], &resource, i < KIND_COUNT ? options->namespace : options->catalog_namespace);
    }
}

static void follow_control_plane(struct fleet *fleet, const struct cluster *cluster,
                                 const struct installation *installation, feed_action *act)
{
    g_autofree char *name = crd_name(cluster->control_plane_group, cluster->control_plane_kind);
    g_autoptr(record_t) crd = store_get(fleet->feeds[KIND_CRD].store, "", name);
    g_autofree char *api_version = crd ? crd_api_version((const struct crd *)crd, installation) : NULL;
    if (!api_version)
        return;

    struct feed *feed = g_hash_table_lookup(fleet->control_planes, name);
    if (!feed) {
        feed = g_new(struct feed, 1);
        *feed = (struct feed){ .fleet = fleet, .kind = KIND_COUNT, .store = store_new() };
        pthread_mutex_lock(&fleet->lock);
        g_hash_table_insert(fleet->control_planes, g_strdup(name), feed);
        pthread_mutex_unlock(&fleet->lock);
    }
    g_autofree char *plural = g_strndup(name, strcspn(name, "."));
    const struct resource resource = { api_version, cluster->control_plane_kind, plural, &control_plane_type, false };
    act(feed, &resource, fleet->options->namespace);
}

static void follow_control_planes(struct fleet *fleet, const struct installation *installation, feed_action *act)
{
    g_autoptr(GPtrArray) clusters = store_all(fleet->feeds[KIND_CLUSTER].store, NULL);
    EACH (const struct cluster, cluster, clusters)
        if (cluster->control_plane_group && cluster->control_plane_kind)
            follow_control_plane(fleet, cluster, installation, act);
}

/* The feeds whose watch has been started. */
static GPtrArray *running_feeds(struct fleet *fleet)
{
    GPtrArray *feeds = g_ptr_array_new();
    for (size_t i = 0; i < FEED_COUNT; i++)
        if (fleet->feeds[i].watch)
            g_ptr_array_add(feeds, &fleet->feeds[i]);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, fleet->control_planes);
    for (void *feed; g_hash_table_iter_next(&iterator, NULL, &feed);)
        g_ptr_array_add(feeds, feed);
    return feeds;
}

static void append_crd_version(GString *versions, struct fleet *fleet, const char *name)
{
    g_autoptr(record_t) crd = store_get(fleet->feeds[KIND_CRD].store, "", name);
    g_string_append_printf(versions, "%s,", crd ? crd->resource_version : "");
}

/* The CRDs are large, so they are read again only when they change. */
static bool refresh_version(struct fleet *fleet, struct installation *installation, GError **error)
{
    g_autoptr(GString) versions = g_string_new(NULL);
    append_crd_version(versions, fleet, CLASS_CRD);
    append_crd_version(versions, fleet, DEPLOYMENT_CRD);
    if (text_equal(versions->str, fleet->surveyed_crds))
        return true;
    if (!survey_version(fleet->api, fleet->options, installation, error))
        return false;
    text_set(&fleet->surveyed_crds, "%s", versions->str);
    return true;
}

static bool same_installation(const struct installation *a, const struct installation *b)
{
    return a->known == b->known && a->v1beta2 == b->v1beta2 && a->minor == b->minor && a->provider == b->provider &&
           a->step_hook_listed == b->step_hook_listed && a->in_place_hooks_listed == b->in_place_hooks_listed;
}

static void publish(struct fleet *fleet, const struct installation *installation)
{
    pthread_mutex_lock(&fleet->lock);
    const bool changed = !same_installation(&fleet->installation, installation);
    fleet->installation = *installation;
    pthread_mutex_unlock(&fleet->lock);
    if (changed)
        fleet_enqueue_all(fleet, NULL);
}

static void turn_warm(struct fleet *fleet, const GPtrArray *feeds)
{
    const int64_t now_ms = clock_monotonic_ms();
    if (fleet->warm_by_ms == 0)
        fleet->warm_by_ms = now_ms + WARM_UP_LIMIT_MS;

    EACH (const struct feed, feed, feeds) {
        if (!store_synced(feed->store) && now_ms < fleet->warm_by_ms) {
            queue_add_after(fleet->surveys, SURVEY_KEY, fleet->warm_by_ms - now_ms);
            return;
        }
    }
    log_info(NULL, "watching the management cluster");
    atomic_store(&fleet->warm, true);
    fleet_enqueue_all(fleet, NULL);
}

static bool survey(struct fleet *fleet, GError **error)
{
    if (!store_synced(fleet->feeds[KIND_CRD].store))
        return true; /* its watch asks again, and tells of any trouble */

    struct installation installation = fleet_installation(fleet);
    if (!refresh_version(fleet, &installation, error))
        return false;

    g_autoptr(GPtrArray) crds = store_all(fleet->feeds[KIND_CRD].store, NULL);
    g_autoptr(GPtrArray) configs = store_all(fleet->feeds[KIND_EXTENSION_CONFIG].store, NULL);
    installation_read_crds(&installation, crds);
    installation_read_extensions(&installation, configs);
    installation.known = true;
    publish(fleet, &installation);

    /* Asked first: the kinds of control plane that are followed next are then those of every Cluster. */
    const bool clusters_listed = store_synced(fleet->feeds[KIND_CLUSTER].store);
    follow_fixed_kinds(fleet, &installation, feed_follow);
    follow_control_planes(fleet, &installation, feed_follow);

    g_autoptr(GPtrArray) feeds = running_feeds(fleet);
    EACH (const struct feed, feed, feeds)
        watch_wake(feed->watch);
    if (clusters_listed && !atomic_load(&fleet->warm))
        turn_warm(fleet, feeds);
    return true;
}

static void *run_surveyor(void *context)
{
    struct fleet *fleet = context;
    for (char *key; (key = queue_next(fleet->surveys)) != NULL; g_free(key)) {
        g_autoptr(GError) error = NULL;
        if (survey(fleet, &error)) {
            queue_forget(fleet->surveys, key);
        } else {
            if (!text_equal(error->message, fleet->complaint))
                log_error(NULL, "cannot tell the version of Cluster API: %s", error->message);
            text_set(&fleet->complaint, "%s", error->message);
            queue_add_backoff(fleet->surveys, key);
        }
        queue_done(fleet->surveys, key);
    }
    return NULL;
}

static void feed_clear(struct feed *feed)
{
    store_free(feed->store);
    g_free(feed->api_version);
}

static void feed_free(void *feed)
{
    feed_clear(feed);
    g_free(feed);
}

struct fleet *fleet_new(struct api *api, const struct options *options, struct queue *work)
{
    struct fleet *fleet = g_new0(struct fleet, 1);
    fleet->api = api;
    fleet->options = options;
    fleet->work = work;
    fleet->config_cache = config_cache_new();
    fleet->installation.minor = options->cluster_api_minor ? options->cluster_api_minor : CAPI_OLDEST;
    fleet->control_planes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, feed_free);
    fleet->surveys = queue_new();
    pthread_mutex_init(&fleet->lock, NULL);

    for (size_t i = 0; i < FEED_COUNT; i++)
        fleet->feeds[i] = (struct feed){ .fleet = fleet, .kind = (enum kind)i, .store = store_new() };
    fleet->feeds[FEED_CATALOG_CONFIG_MAPS].kind = KIND_CONFIG_MAP;
    return fleet;
}

static void feed_list(struct feed *feed, const struct resource *resource, const char *namespace)
{
    struct fleet *fleet = feed->fleet;
    if (fleet->list_error || store_synced(feed->store))
        return;

    const struct selector selector = feed_selector(feed, namespace);
    const bool dispensable = feed->kind == KIND_SECRET || feed->kind == KIND_CLUSTER_CLASS ||
                             feed == &fleet->feeds[FEED_CATALOG_CONFIG_MAPS];
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) records = api_list(fleet->api, resource, &selector, &error);
    if (records || error_is(error, ERROR_NOT_FOUND))
        g_ptr_array_unref(store_replace(feed->store, records));
    else if (dispensable && error_is(error, ERROR_FORBIDDEN))
        feed->left_out = true;
    else
        fleet->list_error = g_steal_pointer(&error);
}

bool fleet_list(struct fleet *fleet, const struct installation *installation, GError **error)
{
    fleet->installation = *installation;
    follow_fixed_kinds(fleet, installation, feed_list);
    follow_control_planes(fleet, installation, feed_list);
    atomic_store(&fleet->warm, true);
    if (!fleet->list_error)
        return true;
    g_propagate_error(error, g_steal_pointer(&fleet->list_error));
    return false;
}

void fleet_start(struct fleet *fleet)
{
    const struct resource crds = kind_resource(KIND_CRD, &fleet->installation);
    feed_follow(&fleet->feeds[KIND_CRD], &crds, NULL);
    fleet->surveyor = thread_start("surveyor", run_surveyor, fleet);
}

void fleet_stop(struct fleet *fleet)
{
    queue_shut_down(fleet->surveys);
    if (fleet->feeds[KIND_CRD].watch)
        pthread_join(fleet->surveyor, NULL);

    g_autoptr(GPtrArray) feeds = running_feeds(fleet);
    EACH (const struct feed, feed, feeds)
        watch_stop(feed->watch);

    for (size_t i = 0; i < FEED_COUNT; i++)
        feed_clear(&fleet->feeds[i]);
    g_hash_table_unref(fleet->control_planes);
    config_cache_free(fleet->config_cache);
    queue_free(fleet->surveys);
    pthread_mutex_destroy(&fleet->lock);
    g_free(fleet->surveyed_crds);
    g_free(fleet->complaint);
    g_free(fleet);
}
