/* One pass over one Cluster, while it is being made. */
#pragma once

#include "capstan/controller/observe.h"
#include "memory.h"

struct reconciliation {
    const struct actor *actor;
    struct pass pass;
    struct reconcile_memory *memory;
    struct snapshot *cached;
    struct snapshot *live; /* NULL until a decision wants it */
    struct verdict verdicts[CONDITION_COUNT];
    const struct verdict *decided[CONDITION_COUNT]; /* those of the above that this pass has come to */
    GPtrArray *node_courses; /* this and the next: NULL until they are decided, and without a policy */
    GPtrArray *addon_courses;
    bool nodes_healthy;
    int64_t again_ms;
    GError *error; /* the first */
};

/* reconcile_nodes.c and reconcile_addons.c: decide from the cache, confirm what would be written, and apply it. */

void reconcile_nodes(struct reconciliation *r);
void reconcile_addons(struct reconciliation *r);

/* reconciliation.c: what they share. */

void reconciliation_note_error(struct reconciliation *r, GError *error); /* takes it, or NULL */
void reconciliation_note_verdict(struct reconciliation *r, enum own_condition type, const struct verdict *verdict);
void reconciliation_look_again(struct reconciliation *r, int64_t after_ms);

/* A cache may say no; only a live read says yes. Borrowed, and NULL if there is none to be had. */
struct snapshot *reconciliation_observe_live(struct reconciliation *r, unsigned parts);

/* Whether these call the workload cluster, and the pass has no place in a lane for that. */
bool reconciliation_must_await_lane(struct reconciliation *r, const struct changes *changes);

void reconciliation_apply(struct reconciliation *r, const struct changes *changes);

/* Applies them if the lanes allow, and sends their notices. */
void reconciliation_carry_out(struct reconciliation *r, enum topic topic, const struct changes *changes);
