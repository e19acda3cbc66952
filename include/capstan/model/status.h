/* How a Cluster stands, as deciding found it. Conditions, metrics, `status` and `plan` only render this.
 * A status borrows from the snapshot that it was decided on. */
#pragma once

#include "capstan/model/changes.h"
#include "capstan/model/snapshot.h"

/* In rising order of how much they call for attention. */
enum state {
    STATE_SETTLED,
    STATE_IN_PROGRESS,
    STATE_HELD,
    STATE_UNKNOWN, /* something could not be read */
    STATE_FAILED,
};

const char *state_name(enum state state);

struct verdict {
    enum state state;
    struct blocker *blocker; /* NULL exactly when it is settled */
};

/* Takes the blocker, which may be NULL for no change. Of several for one state, the first is kept. */
void verdict_raise(struct verdict *verdict, enum state state, struct blocker *blocker);

enum activity {
    ACTIVITY_READY,
    ACTIVITY_NOT_READY,
    ACTIVITY_PROVISIONING,
    ACTIVITY_DELETING,
    ACTIVITY_OUTDATED, /* Cluster API or the provider has yet to bring it to its group's version */
    ACTIVITY_QUEUED,
    ACTIVITY_DRAINING,
    ACTIVITY_UPGRADING,
    ACTIVITY_UPGRADED,
    ACTIVITY_MAINTAINING,
    ACTIVITY_MAINTAINED,
    ACTIVITY_FAILED,
};

const char *activity_name(enum activity activity);

struct machine_status {
    const struct machine *machine;
    enum activity activity;
    struct blocker *blocker; /* what it is doing, waits for or failed on; or NULL */
    bool at_goal;            /* its group's operation has nothing to do on it, healthy or not */
    bool ahead;              /* its kubelet is above the topology's version */
    bool differs;            /* its kubelet is not its spec.version */
};

/* The operation that is at work on a group, or will come to it. */
struct operation_status {
    char *means;         /* for people: "drain, then a Job on the node". NULL if there is no such operation */
    char *version;       /* the least kubelet version that it brings, or NULL if it names none */
    int max_unavailable; /* 0 where Cluster API's rollout sets the pace */
    bool maintenance;    /* it is one, and the group's target is its id */
    bool catch_up;       /* it is for Machines that have joined behind */
    bool declared;       /* Cluster API has asked for the version, as opposed to an annotation for a snap */
};

struct group_status {
    const char *kind;
    const struct group *group;
    struct verdict verdict;
    struct operation_status operation;
    char *target; /* the option or version that `done` counts towards, or NULL */
    int done;
    int total;
    bool hosted;
    bool by_provider;    /* Canonical Kubernetes' own orchestrator is upgrading it */
    GPtrArray *machines; /* of machine_status */
};

/* An approval that an open operation waits for, or will. */
struct approval {
    char *target;
    const char *name;
    bool awaited; /* now */
};

/* What the engine decides. */
typedef struct upgrade_status {
    struct changes *changes;
    bool managed; /* the Cluster has Capstan's variable, a request or a mark */

    /* Three questions, each wider than the last. */
    struct verdict operations; /* is an upgrade open? */
    struct verdict versions;   /* ... or a Machine short of its target? */
    struct verdict health;     /* ... or one unhealthy, or a group short of Machines? */

    const char *version;               /* the oldest that runs, or NULL */
    const char *control_plane_version; /* the same, of the control plane alone */
    char *target;                      /* the option or version that it is going to, or NULL */
    struct blocker *gate;              /* why workers wait, or NULL */
    bool gate_skipped;                 /* ... but capstan/skip lets them by */

    GPtrArray *groups;         /* of group_status: the control plane, then MachineDeployments by name */
    GPtrArray *other_machines; /* of machine_status: those in no group, such as a MachinePool's */

    bool intended;           /* what holds `operations` is a window, a hold or an approval */
    const char *maintenance; /* the id of one that has yet to end, or NULL */
    GPtrArray *approvals;    /* that have not been given */

    GPtrArray *courses; /* NULL unless a policy selects the Cluster, and its Machines could be read */
    bool nodes_healthy; /* likewise */

    /* Of blockers. */
    GPtrArray *foreseen; /* the windows, holds, soak and checks that lie ahead, in order; only in a dry run */
    GPtrArray *waits;    /* of each operation that is held */
    GPtrArray *refusals; /* what is refused, or has failed and stands in the way */
    GPtrArray *warnings;
} upgrade_status_t;

struct upgrade_status *upgrade_status_new(void);
struct group_status *upgrade_status_add_group(struct upgrade_status *status);
void upgrade_status_free(struct upgrade_status *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(upgrade_status_t, upgrade_status_free)

enum addon_state {
    ADDON_DEPLOYED,
    ADDON_DEPLOYING, /* due, and not yet proved deployed */
    ADDON_WAITING,   /* not due: for the control plane, a version or a dependency */
    ADDON_FAILED,    /* due, and CAAPH reports a failure */
    ADDON_REFUSED,   /* wrong, refused or conflicting */
    ADDON_REMOVING,
    ADDON_ORPHANED, /* installed, with no entry anywhere */
    ADDON_STATE_COUNT,
};

const char *addon_state_name(enum addon_state state);

struct addon_status {
    char *name;
    enum addon_state state;
    char *wanted;            /* chart version, or NULL */
    char *deployed;          /* likewise */
    struct blocker *blocker; /* what it waits for or what is wrong, or NULL */
    char *change;            /* what the changes do to it, for people: "upgrade from 1.0.0 to 1.1.0"; or NULL */
    char *catalog_version;   /* the chart version that the catalog has for it, or NULL */

    /* Not in the server. Values are YAML with a template's actions left in, and never hold what a Secret does. */
    char *values_now;    /* of its proxy, or of the one that it adopts; NULL if there is none */
    char *values_wanted; /* what the layers give by now; NULL if it is disabled, or its entry is wrong or gone */
    char *pending;       /* like `change`: what an edit of the catalog does once the addon takes it; or NULL */
};

/* What writes to HelmChartProxies rest on, besides those proxies, whose resourceVersions lock them. */
enum basis {
    BASIS_CLUSTER, /* the Cluster alone */
    BASIS_ENTRIES, /* also its ConfigMap and the catalog, and that no policy selects it */
    BASIS_ALL,
};

/* What is decided for the addons. */
typedef struct addons_status {
    struct changes *changes; /* no writes for a Cluster that is paused or being deleted */
    enum basis basis;        /* the widest of any of those writes */
    struct verdict verdict;  /* settled once every addon that is due is deployed */
    GPtrArray *addons;       /* of addon_status: dependencies first, then by name */
    struct blocker *wrong;   /* why BeforeClusterCreate and BeforeClusterUpgrade hold, or NULL */
    struct blocker *waiting; /* why every upgrade hook holds: something due is not deployed, or that is unknown */
    GPtrArray *refusals;     /* of blockers: each thing that is wrong, once */
    GPtrArray *warnings;     /* of blockers: those that no addon's own status repeats */
    GPtrArray *reads;        /* the prerequisites that are due, and whose Secrets the snapshot lacks */
    GPtrArray *courses;      /* NULL unless a policy selects the Cluster, and its addons could be told */
} addons_status_t;

struct addons_status *addons_status_new(void);
void addons_status_free(struct addons_status *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(addons_status_t, addons_status_free)

typedef struct cluster_status {
    struct snapshot *snapshot;
    struct upgrade_status *upgrade;
    struct addons_status *addons;
    struct verdict verdict; /* of the whole: `capstan status --wait` returns when this is settled or failed */
    GPtrArray *warnings;    /* of blockers */
} cluster_status_t;

/* Takes a snapshot and what was decided on it. */
struct cluster_status *cluster_status_new_take(struct snapshot *snapshot, struct upgrade_status *upgrade,
                                               struct addons_status *addons);
void cluster_status_free(struct cluster_status *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(cluster_status_t, cluster_status_free)
