/* One Machine's way through an operation. */
#pragma once

#include "engine.h"

/* Claims the Machine and exempts it from remediation. The checks of POINT_MACHINE have passed. */
void node_start(struct engine *engine, const struct operation *operation, struct node *node, bool first);

/* Takes a node that is under way as far as it can go now. */
void node_advance(struct engine *engine, struct node *node);

/* Lets go of a Machine that has failed and is no longer asked for. It waits for the workload cluster, to uncordon. */
void node_withdraw(struct engine *engine, struct node *node);

/* Lets go of a Machine that is being deleted, or whose Cluster is. It waits for nothing. */
void node_abandon(struct engine *engine, struct node *node);
