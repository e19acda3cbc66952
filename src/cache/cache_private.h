/* The cache's insides, shared by cache.c, which runs the watches, and route.c, which hears from them. */
#pragma once

#include "capstan/cache/cache.h"
#include "capstan/kube/watch.h"

#include <pthread.h>

/* One watch and its store. */
struct informer {
    struct cache *cache;
    enum kind kind;    /* KIND_COUNT for a control plane */
    char *api_version; /* the one being watched */
    struct store *store;
    struct watch *watch;
    bool left_out; /* cache_list was forbidden it, so it is not watched either */
};

enum {
    /* With --namespace, the catalog may lie outside the namespace that is served. */
    INFORMER_CATALOG_CONFIG_MAPS = KIND_COUNT,
    INFORMER_COUNT,
};

struct cache {
    struct api *api;
    const struct options *options;
    struct queue *work;
    struct config_cache *config_cache;
    struct hold_memo *holds;
    struct informer informers[INFORMER_COUNT];
    atomic_bool warm; /* the first lists are in, so that decisions need not go to the API server */

    pthread_mutex_t lock; /* for the next two */
    struct installation installation;
    GHashTable *control_planes; /* CRD name to informer; only the discovery thread adds, and nothing is removed */

    /* The discovery thread starts watches as CRDs and Clusters call for them. */
    pthread_t discovery;
    struct queue *discoveries;
    char *discovered_crds; /* the resourceVersions from which the version was read */
    char *complaint;       /* the last one logged */
    int64_t warm_by_ms;

    GError *list_error; /* the first of cache_list */
};

void cache_request_discovery(struct cache *cache);
void cache_enqueue_all(struct cache *cache, const char *namespace);
struct watch_listener cache_listener(struct informer *informer);
