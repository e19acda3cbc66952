/* All that a decision may know of one Cluster. A snapshot tells absent from unread. */
#pragma once

#include "capstan/capi/cluster.h"
#include "capstan/capi/group.h"
#include "capstan/capi/machine.h"
#include "capstan/controller/pass.h"

struct addon_facts;
struct workload;
struct cluster_class;

typedef struct snapshot {
    enum source source;
    unsigned parts;
    struct installation installation;
    bool in_place_hooks; /* they are served, and Cluster API knows of them */
    struct resource cluster_resource;
    struct cluster *cluster;

    /* PART_MACHINES. If any of it could not be read, `unread` says why and the rest must not be trusted. */
    char *read_error;
    struct resource control_plane_resource; /* its strings are the next two and the Cluster's */
    char *control_plane_api_version;
    char *control_plane_plural;
    struct group *control_plane; /* NULL if there is none */
    GPtrArray *deployments;      /* in name order */
    GPtrArray *machines;         /* in name order */
    bool provider_lock;          /* Canonical Kubernetes' own orchestrator holds the control plane */

    struct cluster_class *cluster_class; /* PART_CLASS; NULL if absent or unread, as it only informers warnings */
    struct workload *workload;           /* PART_WORKLOAD; only for a pass that may call it */
    struct addon_facts *addons;          /* PART_ADDONS */
} snapshot_t;

enum part {
    PART_MACHINES = 1 << 0,
    PART_CLASS = 1 << 1,
    PART_WORKLOAD = 1 << 2,
    PART_ADDONS = 1 << 3,
};

/* Reads the Cluster. ERROR_NOT_FOUND if it is absent. */
struct snapshot *observe(struct pass *pass, enum source source, GError **error);

/* Adds the parts that the snapshot lacks, from the same source. What cannot be read is recorded in the part. */
void observe_parts(struct pass *pass, struct snapshot *snapshot, unsigned parts);

/* PART_WORKLOAD is read live whatever the source. This moves it on from an earlier snapshot of the same pass, if it was
 * read for the same claims. */
void snapshot_inherit_workload(struct snapshot *snapshot, struct snapshot *earlier);

void snapshot_free(struct snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(snapshot_t, snapshot_free)
