/* The Cluster controller: one pass over one Cluster, and the workers that run such passes. Only the leader runs them.
 */
#pragma once

#include "capstan/controller/apply.h"

/* What is kept of a Cluster from one pass to the next. Freeing it takes the Cluster out of the gauges. */
struct reconcile_memory *reconcile_memory_new(void);
void reconcile_memory_free(struct reconcile_memory *memory);

struct reconcile_result {
    bool gone;        /* the cache has no such Cluster */
    bool failed;      /* try again, with a backoff */
    int64_t again_ms; /* or after this long, unless it is 0 */
};

struct reconcile_result reconcile_cluster(struct cache *cache, const struct actor *actor,
                                          struct reconcile_memory *memory, const char *namespace, const char *name);

/* Sets the owners of an addon ConfigMap. It needs its memory only after a failure, and is `gone` otherwise. */
struct reconcile_result reconcile_config_map(struct cache *cache, const struct actor *actor,
                                             struct reconcile_memory *memory, const char *namespace, const char *name);

struct reconciler;

/* Borrows everything until reconciler_stop. */
struct reconciler *reconciler_start(struct cache *cache, struct queue *work, struct actor actor);

/* Waits for the passes under way. The queue must have been shut down. */
void reconciler_stop(struct reconciler *reconciler);
