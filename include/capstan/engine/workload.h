/* What an upgrade reads of the workload cluster: only for Machines that are drained, run a Job or owe a heartbeat. */
#pragma once

#include "capstan/capi/machine.h"
#include "capstan/capi/workload.h"
#include "capstan/controller/pass.h"
#include "capstan/engine/claim.h"

/* One claimed Machine's part. */
struct node_view {
    struct workload_node *node; /* NULL if it is gone */
    GPtrArray *pods;            /* while it drains: those on the node */
    struct job *job;            /* NULL if there is none */
    GPtrArray *job_pods;
    struct heartbeat *heartbeat; /* while one is owed; NULL if the node has no Lease */
    GPtrArray *static_pods;      /* of a control-plane node that has run a Job */
};

struct workload {
    char *read_error;   /* why nothing here can be trusted, or NULL */
    bool no_kubeconfig; /* ... and that is for lack of one that can be used */
    char *read_for;     /* the claimed Machines, with their resourceVersions */
    GPtrArray *nodes;   /* while any Machine drains: all of them */
    GHashTable *views;  /* by Machine name */
};

/* Whether the Machine gets a view. Takes a NULL claim. */
bool workload_concerns(const struct machine *machine, const struct claim *claim);

struct workload *workload_observe(struct pass *pass, const GPtrArray *machines);

/* Whether it holds what workload_observe would read for these Machines. */
bool workload_serves(const struct workload *workload, const GPtrArray *machines);

struct workload *workload_new(void);
struct node_view *workload_add_view(struct workload *workload, const char *machine);
void workload_free(struct workload *workload);
