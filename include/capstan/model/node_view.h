/* What only a live read shows of a claimed Machine's node. A decision says what it wants read, and the reconciler reads
 * that and decides again, so observing needs to know nothing of deciding. */
#pragma once

#include "capstan/capi/drain_rule.h"
#include "capstan/capi/machine.h"
#include "capstan/capi/workload.h"

enum {
    READ_NODE = 1 << 0,
    READ_DRAIN = 1 << 1, /* its pods, the other Nodes and the MachineDrainRules */
    READ_JOB = 1 << 2,   /* the claim's Job and its pods */
    READ_HEARTBEAT = 1 << 3,
    READ_STATIC_PODS = 1 << 4,
    READ_SNAP_ERROR = 1 << 5, /* the provider's Events, which are in the management cluster */
};

struct node_read {
    const struct machine *machine;
    unsigned parts;
};

struct node_view {
    struct machine *machine; /* as it was when this was read */
    unsigned parts;
    char *read_error;   /* why nothing below can be trusted, or NULL */
    bool no_kubeconfig; /* ... and that is for lack of one that can be used */

    struct workload_node *node;  /* NULL if it is gone */
    struct job *job;             /* NULL if there is none */
    GPtrArray *job_pods;         /* unless it is complete */
    struct heartbeat *heartbeat; /* NULL if the node has no Lease */
    GPtrArray *static_pods;
    char *snap_error; /* the message of the provider's last Event of a failure, or NULL */

    GPtrArray *pods;
    GPtrArray *nodes;                /* only until Capstan has cordoned this one */
    GPtrArray *drain_rules;          /* in name order */
    struct labelled *machine_labels; /* this and the next only if there are rules */
    GPtrArray *namespaces;           /* of labelled */
    GHashTable *evictions;           /* by pod uid: how the API server refused its last one; or NULL */
};

void node_view_free(struct node_view *view);

/* The newest of the views that has these parts of this version of the Machine, or NULL. */
const struct node_view *node_view_peek(const GPtrArray *views, const struct machine *machine, unsigned parts);
