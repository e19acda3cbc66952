/* One pass over one Cluster, and the reads that it can make. The reconciler, the hooks, `plan` and `status` share it.
 */
#pragma once

#include "capstan/cache/cache.h"
#include "capstan/model/snapshot.h"

struct link;
struct own_writes;

typedef struct pass {
    struct api *api;
    struct cache *cache;               /* NULL in the command line, which reads only live */
    struct config_cache *config_cache; /* likewise */
    const struct options *options;
    struct installation installation;
    const char *namespace;
    const char *name;
    struct own_writes *own_writes; /* the reconciler's notes of them, or NULL */
    bool may_call_workload;        /* only the reconciler may */
    struct link *link;             /* the actor's, which then owns the next */
    struct api *workload;
    bool workload_silent; /* it has not answered a read, and is waited for once a pass */
    bool awaits_lane;     /* a step has been left out for that */
    bool cluster_written; /* since the version that the cache shows, so its watch is about to bring another pass */
    GHashTable
        *evictions; /* by pod uid: the answers by which its evictions failed, other than a budget's no; or NULL */
} pass_t;

/* Borrows the name. */
struct pass pass_begin(struct cache *cache, const char *namespace, const char *name);
void pass_clear(struct pass *pass);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pass_t, pass_clear)

/* Absent is ERROR_NOT_FOUND. Any other error, such as a cache that has not synced, is a read error. */
struct record *pass_get(struct pass *pass, enum source source, enum kind kind, const char *namespace, const char *name,
                        GError **error);

/* The same for a kind that is known only at run time. `store` may be NULL. */
struct record *pass_get_from(struct pass *pass, enum source source, const struct resource *resource,
                             struct store *store, const char *namespace, const char *name, GError **error);

/* The Cluster's objects of a kind in name order: by index, or live by their cluster-name label. NULL on a read error.
 */
GPtrArray *pass_list(struct pass *pass, enum source source, enum kind kind, GError **error);

/* The objects of a kind in the Cluster's namespace that have this index, which live the label selector must match. */
GPtrArray *pass_select(struct pass *pass, enum source source, enum kind kind, const char *index, const char *labels,
                       GError **error);

/* To be asked before a step that calls the workload cluster. If not, that step is left out, and a later pass comes. */
bool pass_enter_lane(struct pass *pass);

/* The workload cluster's API, from its kubeconfig Secret on first use. It lasts as long as the pass. ERROR_INVALID if
 * there is no such Secret, or none that can be used. */
struct api *pass_peek_workload(struct pass *pass, GError **error);

/* False for a Cluster outside --namespace. */
bool pass_serves(const struct pass *pass);
