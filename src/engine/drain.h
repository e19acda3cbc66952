/* Cordon, evict, uncordon: as `kubectl drain` would, and with Cluster API's rules for pods. */
#pragma once

#include "engine.h"

/* If it is done without draining, the node's blocker says so, with REASON_DRAIN_SKIPPED. */
enum outcome drain_advance(struct engine *engine, struct node *node);

/* The write that does it, or NULL if the cordon is not ours. Takes a NULL node. */
struct write *drain_uncordon(struct engine *engine, const struct workload_node *node);
