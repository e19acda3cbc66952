/* Walking one group's Machines, in name order, towards an operation's goal. */
#pragma once

#include "engine.h"

/* Marks each unclaimed node as pending or done. */
void group_queue(struct engine *engine, const struct operation *operation, struct subject *group);

/* Which of a group's Machines may start. */
enum starters {
    START_NONE,
    START_FAILED,
    START_ANY,
};

/* Starts what can start, and sets how the group stands. */
void group_walk(struct engine *engine, const struct operation *operation, struct subject *group,
                enum starters starters);

/* Whether a Machine has yet to start, or to start again. */
bool group_has_waiting_node(const struct subject *group);

/* What a group says of the node whose failure stops it. */
struct blocker *group_failure(const struct node *node);
