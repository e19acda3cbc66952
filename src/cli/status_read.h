/* Reading statuses: one Cluster's live, or many from a cache's memory. */
#pragma once

#include "session.h"

#include "capstan/cache/cache.h"

/* A cache that has listed each kind once, and watches nothing yet. Borrows the session and the queue. */
struct cache *status_cache_open(const struct session *session, struct queue *work, GError **error);

/* NULL if the cache has no such Cluster, or the session does not select it. */
struct cluster_status *status_recall(const struct session *session, struct cache *cache, const char *namespace,
                                     const char *name);

/* Read afresh: the named Cluster's, or for NULL those of all in the session's namespace. */
GPtrArray *statuses_read(const struct session *session, const char *name, GError **error);

/* By namespace, then name. */
void statuses_sort(GPtrArray *statuses);
