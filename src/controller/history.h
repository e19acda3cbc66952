/* Keeping a Cluster's history in its ConfigMap. Nothing that happens here fails the pass. */
#pragma once

#include "capstan/controller/apply.h"

/* What is known of the ConfigMap, and has yet to be written. Losing it costs the times of the last few Machines. */
struct history_memory;

/* `cached` has PART_MACHINES, and may have PART_ADDONS. *memory starts as NULL. Returns when to call again, or 0. */
int64_t history_keep(struct history_memory **memory, struct pass *pass, const struct actor *actor,
                     const struct snapshot *cached, int64_t now_ms);

void history_memory_free(struct history_memory *memory); /* takes NULL */
