/* The state Verifying: from the executor's end until the node is healthy, back in service, soaked and checked. */
#pragma once

#include "engine.h"

enum outcome verify_advance(struct engine *engine, struct node *node);

/* Uncordons and cleans up, before the claim goes, since the claim is what remembers these. False while the workload
 * cluster is not at hand. */
bool verify_undo_marks(struct engine *engine, struct node *node);

/* Whether a node with this reason waits for a person, which takes no reads and has no deadline. */
bool verify_awaits_person(const struct node *node, enum reason reason);

int64_t verify_soak_ms(const struct engine *engine);
