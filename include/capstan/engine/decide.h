/* The upgrade engine: from a snapshot and the time to a plan, and to how everything stands. Pure. */
#pragma once

#include "capstan/engine/claim.h"
#include "capstan/engine/request.h"
#include "capstan/engine/run.h"
#include "capstan/model/changes.h"
#include "capstan/model/snapshot.h"

/* In rising order of how much they call for attention. */
enum standing {
    STANDING_IDLE,
    STANDING_DONE,
    STANDING_HELD,
    STANDING_WORKING,
    STANDING_FAILED,
};

enum stage {
    STAGE_IDLE,   /* no run concerns it */
    STAGE_QUEUED, /* a run will upgrade it */
    STAGE_UNDER_WAY,
    STAGE_DONE, /* it is at its run's target */
    STAGE_FAILED,
};

struct machine_state {
    const struct machine *machine;
    struct holder *group; /* NULL if it is in none */
    struct claim *claim;  /* as the plan leaves it, except that a released one stays here; or NULL */
    enum stage stage;
    char *detail;   /* what it does, waits for or failed on; or NULL */
    bool released;  /* the plan takes its claim off */
    bool executing; /* its executor may be changing the node at this moment */
};

/* The Cluster or one of its groups: what can hold a request. */
struct holder {
    struct resource resource;
    const struct record *record;
    const struct progress *progress;
    const struct group *group; /* NULL for the Cluster */
    GPtrArray *machines;       /* a group's machine_states, in name order */
    struct run *step;          /* or NULL */
    struct run *request;       /* or NULL */
    const struct run *owner;   /* the run that it is reporting, which may be the Cluster's; or NULL */
    enum standing standing;
    char *message; /* or NULL */
};

typedef struct upgrade {
    const struct snapshot *snapshot; /* borrowed, as are all records here */
    int64_t now_ms;
    struct changes *changes;
    struct holder *cluster;
    struct holder *control_plane; /* or NULL */
    GPtrArray *groups;            /* in the order of upgrading: the control plane, then MachineDeployments by name */
    GPtrArray *machines;          /* every machine_state */
    struct settings *settings;    /* NULL if they are wrong */
    char *settings_problem;
    char *refusal; /* why the topology's version cannot be installed in place, or NULL */
    struct skip skip;
    bool cordoning; /* the plan cordons a node, which the snapshot does not show yet */
} upgrade_t;

/* The snapshot has PART_MACHINES. If the plan says `needs_live`, it wants PART_WORKLOAD too. */
struct upgrade *upgrade_decide(const struct snapshot *snapshot, int64_t now_ms);
void upgrade_free(struct upgrade *upgrade);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(upgrade_t, upgrade_free)

/* The Cluster or group whose standing calls for the most attention. */
const struct holder *upgrade_foremost(const struct upgrade *upgrade);

const char *standing_name(enum standing standing);
