#pragma once

#include "engine.h"

/* Adds what a rollout has to know: the course of each track of the nodes, and whether those are healthy. */
void courses_of_nodes(struct upgrade_status *status, const struct engine *engine);
