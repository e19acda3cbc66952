/* An occasion is one of the five points of the user's checks, as one operation or the topology's upgrade comes to it.
 */
#pragma once

#include "engine.h"

struct occasion {
    enum check_point point;
    const char *id;     /* what its checks run once for */
    const char *target; /* what an approval names: a version, an option or a maintenance's id */
    const char *step;   /* a version on the way to that, which an approval may name too; or NULL */
    struct node *node;  /* at the two points that concern a Machine */
    const char *track;  /* the one whose turn it has to wait for; or NULL */
    struct skip skip;
    bool maintenance;
    bool handing_over; /* a hand-over has begun, and is finished at any hour */
    bool orphaned;     /* its operation is gone, so there is nothing left to approve */
};

struct occasion occasion_of_operation(const struct engine *engine, const struct operation *operation,
                                      enum check_point point, struct node *node);

/* The track of a rollout that it belongs to. NULL for a catch-up, which never waits for a turn. */
const char *occasion_track_of(const struct operation *operation);

/* AFTER_MACHINE, for a claimed Machine. */
struct occasion occasion_of_claim(const struct engine *engine, struct node *node);

/* What a hook holds for. It is the same occasion as that of the operations which carry out the topology's upgrade. */
struct occasion occasion_of_topology(const struct engine *engine, enum check_point point);

/* Whether Cluster API's hooks at the gate stand before workers, as opposed to the control plane's next step. */
bool occasion_workers_are_next(const struct engine *engine);

/* Whether this is one of its checks, and whether it has any. */
bool occasion_applies(const struct occasion *occasion, const struct user_check *check);
bool occasion_has_checks(const struct engine *engine, const struct occasion *occasion);
const struct user_check *occasion_find_check(const struct engine *engine, const struct occasion *occasion,
                                             const char *name);

bool occasion_is_approved(const struct engine *engine, const struct occasion *occasion, const struct user_check *check);

/* How far its checks have come, as the changes leave that; or NULL. */
struct checkpoint *occasion_peek_checkpoint(const struct engine *engine, const struct occasion *occasion);

/* Whether one of its checks has failed, and waits for a retry. */
bool occasion_has_failed(const struct engine *engine, const struct occasion *occasion);

/* All of the Cluster's checks, or NULL. */
const GPtrArray *engine_user_checks(const struct engine *engine);
