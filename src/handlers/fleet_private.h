/* The fleet's insides, shared by fleet.c, which runs the watches, and fleet_route.c, which hears from them. */
#pragma once

#include "capstan/handlers/fleet.h"
#include "capstan/kube/watch.h"

#include <pthread.h>

/* One watch and its store. */
struct feed {
    struct fleet *fleet;
    enum kind kind;    /* KIND_COUNT for a control plane */
    char *api_version; /* the one being watched */
    struct store *store;
    struct watch *watch;
    bool left_out; /* fleet_list was forbidden it, so it is not watched either */
};

enum {
    /* With --namespace, the catalog may lie outside the namespace that is served. */
    FEED_CATALOG_CONFIG_MAPS = KIND_COUNT,
    FEED_COUNT,
};

struct fleet {
    struct api *api;
    const struct options *options;
    struct queue *work;
    struct config_cache *config_cache;
    struct feed feeds[FEED_COUNT];
    atomic_bool warm; /* the first lists are in, so that decisions need not go to the API server */

    pthread_mutex_t lock; /* for the next two */
    struct installation installation;
    GHashTable *control_planes; /* CRD name to feed; only the surveyor adds, and nothing is removed */

    /* The surveyor: the thread that starts watches as CRDs and Clusters call for them. */
    pthread_t surveyor;
    struct queue *surveys;
    char *surveyed_crds; /* the resourceVersions from which the version was read */
    char *complaint;     /* the last one logged */
    int64_t warm_by_ms;

    GError *list_error; /* the first of fleet_list */
};

void fleet_request_survey(struct fleet *fleet);
void fleet_enqueue_all(struct fleet *fleet, const char *namespace);
struct watch_listener fleet_listener(struct feed *feed);
