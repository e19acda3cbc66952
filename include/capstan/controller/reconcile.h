/* The workers that take Clusters from the queue and bring each one pass further. Only the leader runs them. */
#pragma once

#include "capstan/cache/cache.h"
#include "capstan/controller/apply.h"

struct reconciler;

/* Borrows everything until reconciler_stop. */
struct reconciler *reconciler_start(struct cache *cache, struct queue *work, struct actor actor);

/* Waits for the passes under way. The queue must have been shut down. */
void reconciler_stop(struct reconciler *reconciler);
