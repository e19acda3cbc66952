/* Reading statuses: one Cluster's live, or many from a cache's memory. */
#pragma once

#include "session.h"

#include "capstan/cache/cache.h"

/* Lists each kind once, but for those whose store has been filled already. It watches nothing yet. */
bool status_cache_fill(const struct session *session, struct cache *cache, GError **error);

/* With every part. NULL if the cache has no such Cluster. */
struct snapshot *snapshot_recall(struct cache *cache, const char *namespace, const char *name);

/* NULL if the cache has no such Cluster, or the session does not select it. */
struct cluster_status *status_recall(const struct session *session, struct cache *cache, const char *namespace,
                                     const char *name);

/* Read afresh: the named Cluster's, or for NULL those of all in the session's namespace. */
GPtrArray *statuses_read(const struct session *session, const char *name, GError **error);

/* By namespace, then name. */
int cluster_compare(const struct cluster *a, const struct cluster *b);
void statuses_sort(GPtrArray *statuses);
