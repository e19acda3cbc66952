/* From the engine's working state to the typed status. */
#pragma once

#include "engine.h"

/* All of it but the changes. */
struct upgrade_status *engine_status(const struct engine *engine, bool managed);

/* group_status.c. It also raises `versions` if a Machine of the group is short of its target. */
void engine_status_add_group(struct upgrade_status *status, const struct engine *engine, const struct subject *subject,
                             struct verdict *versions);
struct machine_status *engine_status_of_ungrouped(const struct engine *engine, const struct node *node);

enum state engine_state_of(const struct subject *subject);
bool engine_has_failed_node(const struct engine *engine);
