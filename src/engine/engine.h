/* The engine's working state for one decision: the snapshot sorted into groups, and what is being made of it.
 *
 * Calls go one way. decide.c and holds.c ask triggers/ for the operations. An operation (operation.c) walks its groups
 * (group.c), whose nodes (node.c) are drained (drain.c) and handed to executors/. All of them ask checks/ whether it is
 * safe to go on. */
#pragma once

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/model/status.h"
#include "goal.h"

#define EVENT_OF(maintenance, what) ((maintenance) ? "Maintenance" what : "InPlaceUpgrade" what)
#define EVENT_DONE "InPlaceUpgradeDone"
#define EVENT_HELD "InPlaceUpgradeHeld"
#define EVENT_WARNED "InPlaceUpgradeWarning"

#define STATUS_IN_PROGRESS "in-progress"
#define STATUS_DONE "done"
#define STATUS_FAILED "failed"

/* Workload clusters are not watched, so a node that is being worked on is read this often. */
#define WORKLOAD_POLL_MS SECOND_MS
#define WORKLOAD_RETRY_MS (5 * SECOND_MS)

/* A provider reads from a cache, and offers no way to ask what it has seen. So it gets this long. */
#define PROVIDER_CATCH_UP_MS (3 * SECOND_MS)

/* node.c has the table. */
enum node_state {
    NODE_IDLE, /* no operation concerns it */
    NODE_PENDING,
    NODE_DRAINING,
    NODE_EXECUTING,
    NODE_VERIFYING,
    NODE_DONE,
    NODE_FAILED,
    NODE_UNKNOWN, /* its claim is not understood */
};

/* A Machine's place in an operation. */
struct node {
    const struct machine *machine;
    struct subject *group; /* NULL if it is in none */
    struct claim *claim;   /* as the changes leave it; or NULL */
    enum node_state state;
    struct checkpoints *checkpoints; /* likewise, once they are changed; until then NULL */
    struct blocker *blocker;         /* what it does, waits for or failed on; or NULL */
    bool released;                   /* the changes take its claim off */
    bool awaits_read; /* nothing more can be said of it until the reconciler has read what it asked for */
    bool executing;   /* its executor may be changing it at this moment */
};

/* In rising order of how much they call for attention. */
enum subject_state {
    SUBJECT_IDLE,
    SUBJECT_DONE,
    SUBJECT_HELD,
    SUBJECT_WORKING,
    SUBJECT_FAILED,
};

/* The Cluster or one of its groups: what an operation is asked of, and reported on. */
struct subject {
    struct resource resource;
    const struct record *record;
    const struct progress *progress;
    const struct group *group;     /* NULL for the Cluster */
    GPtrArray *nodes;              /* a group's, in name order */
    struct operation *step;        /* for a version that Cluster API asks for; or NULL */
    struct operation *request;     /* for an annotation; or NULL */
    struct operation *catch_up;    /* a group's; or NULL */
    const struct operation *owner; /* the one that it is reporting, which may be the Cluster's; or NULL */
    struct blocker *behind;        /* of a Machine that has joined behind, and that nothing will upgrade; or NULL */
    enum subject_state state;
    struct blocker *blocker; /* its message, with REASON_NONE once it is done; or NULL */
};

/* How an operation differs from its record. */
enum transition {
    TRANSITION_NONE,
    TRANSITION_BEGIN,
    TRANSITION_RESUME,
    TRANSITION_CANCEL,
};

struct pace {
    int max_unavailable; /* of a group's workers; 0 where Cluster API's rollout chooses each Machine */
    bool yields;         /* its workers also wait for requests on the control plane that have yet to begin */
    bool hands_over;     /* it ends by handing the version to the control plane's provider */
    bool concludes;      /* nothing of the Cluster's upgrade comes after it, so the afterUpgrade checks are its own */
    bool awaits_addons;  /* no hook does that for it */
};

/* One upgrade or maintenance, from its trigger to its end. */
struct operation {
    struct operation_record *record; /* as the changes leave it */
    enum transition transition;
    struct subject *subject;
    const struct trigger *trigger;
    struct goal goal;
    const struct settings *settings; /* NULL if they are wrong */
    const struct executor *executor; /* NULL until it is advanced */
    GPtrArray *groups;               /* of subjects, in the order of upgrading */
    struct pace pace;
    struct blocker *awaited; /* what has to end before it can go on, or NULL */
    struct blocker *refusal; /* why it cannot be carried out, or NULL */
};

typedef struct engine {
    const struct snapshot *snapshot; /* borrowed, as are all records here */
    int64_t now_ms;
    struct changes *changes;
    struct subject *cluster;
    struct subject *control_plane; /* or NULL */
    GPtrArray *groups;             /* the control plane, then MachineDeployments by name */
    GPtrArray *nodes;
    GPtrArray *operations;           /* in order of precedence: where two want one group, the later waits */
    struct operation *maintenance;   /* or NULL */
    struct checkpoints *checkpoints; /* the Cluster's, once they are changed; until then NULL */
    struct skip skip;
    struct blocker *not_understood;       /* the first stored record that is not, or NULL */
    struct blocker *step_refusal;         /* why the topology's version cannot be installed in place, or NULL */
    struct blocker *maintenance_refusal;  /* why the one that is asked for cannot run, or NULL */
    bool concluding;                      /* the topology's upgrade waits for nothing but its afterUpgrade checks */
    enum reason turned_back[TRACK_ADDON]; /* by what, work on each track was last kept from starting */
    bool dry_run;
    bool cordoning; /* the changes cordon a node, which the snapshot does not show yet */
} engine_t;

/* How one part of a node's upgrade stands. The node's blocker says why it waits or has failed. */
enum outcome {
    OUTCOME_WAITING,
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_NOT_STARTED, /* only from an executor */
};

struct engine *engine_new(const struct snapshot *snapshot, int64_t now_ms);
void engine_free(struct engine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(engine_t, engine_free)

/* Takes the record. The trigger goes on to set the goal, the groups and the pace. */
struct operation *operation_new_take(struct subject *subject, const struct trigger *trigger,
                                     struct operation_record *record, enum transition transition);
void operation_free(struct operation *operation);

/* Whether it wants Machines upgraded now. Takes NULL. */
static inline bool operation_is_active(const struct operation *operation)
{
    return operation && operation->record->state == OPERATION_ACTIVE && operation->transition != TRANSITION_CANCEL;
}

/* Whether it has failed and is still asked for. Takes NULL. */
static inline bool operation_has_failed(const struct operation *operation)
{
    return operation && operation->record->state == OPERATION_FAILED && operation->transition != TRANSITION_CANCEL;
}

/* Whether it is active and recorded, or has failed. Takes NULL. */
static inline bool operation_is_open(const struct operation *operation)
{
    return operation_has_failed(operation) ||
           (operation_is_active(operation) && operation->transition != TRANSITION_BEGIN);
}

/* What capstan/skip lets go for an operation, or for the topology if that is NULL. */
struct skip engine_skip(const struct engine *engine, const struct operation *operation);

/* Whether capstan/retry has a new value since a failure. */
bool engine_retry_asked(const struct engine *engine, const char *at_failure);

/* The operation that made the node's claim, unless that is gone or being cancelled. */
const struct operation *engine_operation_of(const struct engine *engine, const struct claim *claim,
                                            const struct subject *group);

/* When machineTimeout ends for the claim's phase. A pause freezes the Machine's status, so it starts again after one.
 */
int64_t node_time_up_ms(const struct machine *machine, const struct claim *claim);

bool node_is_under_way(const struct node *node);

/* Whether the Machine had or has a claim of this operation's, in this decision. */
bool node_claimed_by(const struct node *node, const struct operation *operation);

/* The first node of the operation's groups that is under way, or whose failure stops it; or NULL. */
const struct node *operation_node_under_way(const struct operation *operation);
const struct node *group_failed_node(const struct engine *engine, const struct operation *operation,
                                     const struct subject *group);
const struct node *group_node_under_way(const struct subject *group);

/* Whether Canonical Kubernetes' own orchestrator has a request on this group. */
bool provider_has_request(const struct engine *engine, const struct subject *subject);

#define MACHINE_BLOCKER(machine, ...) blocker_about("Machine", (machine)->record.name, __VA_ARGS__)
#define SUBJECT_BLOCKER(subject, ...) blocker_about((subject)->resource.kind, (subject)->record->name, __VA_ARGS__)

/* Sets the node's blocker, and gives OUTCOME_WAITING. */
enum outcome node_wait_take(struct node *node, struct blocker *blocker);
#define NODE_WAIT(node, ...) node_wait_take(node, MACHINE_BLOCKER((node)->machine, __VA_ARGS__))

/* The Machine's one patch. */
json_t *node_patch(struct engine *engine, const struct node *node);

/* These parts of the node, read live; or NULL, having asked for them. The view may hold a read error. */
const struct node_view *node_read(struct engine *engine, struct node *node, unsigned parts);

/* The same, but on a read error it sets the node's blocker and gives NULL. */
const struct node_view *node_read_workload(struct engine *engine, struct node *node, unsigned parts);
