/* The claim that a Machine starts with: what it is to reach, and what a retry takes over from the attempt that failed.
 */
#pragma once

#include "engine.h"

/* Replaces the node's claim. It has no phase yet. */
void claim_make(const struct engine *engine, const struct operation *operation, struct node *node);
