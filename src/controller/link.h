/* A Cluster's link to its workload cluster, from pass to pass: which lane it takes, and the connection that is kept. */
#pragma once

#include "capstan/kube/allowance.h"
#include "capstan/kube/api.h"
#include "capstan/kube/queue.h"

enum {
    QUICK_PLACES = 16, /* for the clusters that answered at once last time, so that no others hold up those */
    PROMPT_PLACES = 32,
    SLOW_PLACES = 8, /* for the clusters that were slow last time, so that those hold up no others */
    KEPT_CONNECTION_LIMIT = 64,
};

/* What all links share. */
struct lanes *lanes_new(struct queue *work);
void lanes_free(struct lanes *lanes);

/* It belongs to the worker that has its key. */
struct link {
    struct lanes *lanes;
    const char *key;
    bool quick;
    bool slow;
    int doublings;    /* of its patience, for slow passes that have run out */
    struct api *api;  /* or NULL */
    char *kubeconfig; /* a hash of the one that it was made from */
    bool kept;        /* it counts towards KEPT_CONNECTION_LIMIT */

    /* Of the pass under way. */
    bool entered;
    bool used;
    bool refused;
};

void link_disconnect(struct link *link);

/* How long the next pass may take. */
int64_t link_patience_ms(const struct link *link);

/* Whether this pass may call the workload cluster. If not, the key is queued again when it may. */
bool link_enter(struct link *link);

/* The kept connection if it was made from this kubeconfig, else NULL. */
struct api *link_peek_api(struct link *link, const char *kubeconfig);
void link_set_api_take(struct link *link, const char *kubeconfig, struct api *api);

/* Ends every pass. `again_ms` is when the next is due, or 0. */
void link_leave(struct link *link, const struct allowance *spent, int64_t again_ms);
