/* All that a decision may know of one Cluster. A snapshot tells what is absent from what could not be read. */
#pragma once

#include "capstan/capi/cluster.h"
#include "capstan/capi/cluster_class.h"
#include "capstan/capi/group.h"
#include "capstan/capi/installation.h"
#include "capstan/capi/machine.h"
#include "capstan/model/blocker.h"
#include "capstan/model/check_view.h"
#include "capstan/model/node_view.h"
#include "capstan/model/turn.h"

enum source {
    SOURCE_CACHE, /* from memory: no I/O */
    SOURCE_LIVE,
};

enum part {
    PART_MACHINES = 1 << 0,
    PART_CLASS = 1 << 1,
    PART_ADDONS = 1 << 2,
};

struct addon_facts;

typedef struct snapshot {
    enum source source;
    bool for_claims; /* live, but for the workers that have no claim: fit only for engine_advance_claims */
    unsigned parts;
    struct installation installation;
    bool in_place_hooks_served;
    bool in_place_hooks; /* ... and Cluster API knows of them */
    bool onlooker;       /* this and the next: as in the options */
    const char *node_image;
    struct resource cluster_resource;
    struct cluster *cluster;

    /* PART_MACHINES. If any of it could not be read, `read_error` says why and the rest must not be trusted. */
    char *read_error;
    struct resource control_plane_resource; /* its strings are the next two and the Cluster's */
    char *control_plane_api_version;
    char *control_plane_plural;
    struct group *control_plane; /* NULL if there is none */
    GPtrArray *deployments;      /* in name order */
    GPtrArray *machines;         /* in name order */
    bool provider_lock;          /* Canonical Kubernetes' own orchestrator holds the control plane */

    /* These come with PART_MACHINES, whatever `read_error` says. */
    GPtrArray *policies;         /* every RolloutPolicy, in name order; NULL if they cannot be read */
    struct placement *placement; /* NULL if none selects the Cluster */

    struct cluster_class *cluster_class; /* PART_CLASS; NULL if absent or unreadable, as it only feeds warnings */
    GPtrArray *node_views;               /* those that a decision has asked the reconciler for; or NULL */
    GPtrArray *check_views;              /* likewise */

    /* What is decided for the addons, once the engine has asked for that. */
    bool addons_judged;
    struct blocker *addons_waiting;

    struct addon_facts *addons; /* PART_ADDONS */
    void (*free_addons)(struct addon_facts *facts);
} snapshot_t;

void snapshot_free(struct snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(snapshot_t, snapshot_free)

/* The rest want PART_MACHINES. */

/* Whether the control plane has no nodes by design. */
bool snapshot_is_hosted(const struct snapshot *snapshot);

/* What capstan/skip lets go now: at the topology's version or, without a topology, the control plane's. */
struct skip snapshot_skip(const struct snapshot *snapshot);

/* Whether a new topology version is installed in place: the variable asks for that, and no skip says otherwise. */
bool snapshot_in_place(const struct snapshot *snapshot);

/* Whether the control plane, or a MachineDeployment of the topology, has not been given this version. */
bool snapshot_lacks_version(const struct snapshot *snapshot, const char *version);

/* Whether a group has yet to be given the topology's version, or Cluster API still owes a hook a call. */
bool snapshot_topology_pending(const struct snapshot *snapshot);

/* Whether Cluster API owes a call to one of the two hooks before the workers. */
bool snapshot_at_gate(const struct snapshot *snapshot);

bool machine_in_group(const struct machine *machine, const struct group *group);
