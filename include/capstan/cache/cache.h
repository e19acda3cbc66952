/* The management cluster in memory: a watch and a store for each kind, and which Cluster each change concerns. */
#pragma once

#include "capstan/cache/config_cache.h"
#include "capstan/cache/hold_memo.h"
#include "capstan/cache/options.h"
#include "capstan/capi/installation.h"
#include "capstan/kube/api.h"
#include "capstan/kube/queue.h"
#include "capstan/kube/store.h"

struct cache;

/* The key of all RolloutPolicies together. No Cluster has it. */
#define ROLLOUTS_KEY "/"

/* The key ("namespace/name") of each Cluster that needs reconciling goes to `work`.
 * So does "namespace/name/owners" for each ConfigMap whose owners may, in a server. All three are borrowed until
 * cache_stop. */
struct cache *cache_new(struct api *api, const struct options *options, struct queue *work);

/* For the command line: fills the stores by one list of each kind, and starts nothing. A kind that few decisions need
 * stays unlisted if its list is forbidden. cache_start may follow. */
bool cache_list(struct cache *cache, const struct installation *installation, GError **error);

/* Starts the watches and returns at once. */
void cache_start(struct cache *cache);

/* Stops them, if they were started, and frees. */
void cache_stop(struct cache *cache);

struct installation cache_installation(struct cache *cache);

/* Sets its `minor` from a live read, for a caller that cannot wait until it is known. Returns whether that worked. */
bool cache_read_version(struct cache *cache);
const struct options *cache_peek_options(const struct cache *cache);
struct api *cache_peek_api(const struct cache *cache);
struct config_cache *cache_peek_configs(const struct cache *cache);
struct hold_memo *cache_peek_holds(const struct cache *cache);

/* Queues a Cluster for reconciling, if there is one of that name. */
void cache_enqueue_known(struct cache *cache, const char *namespace, const char *name);

/* The store that watches this kind in this namespace. */
struct store *cache_peek_store(struct cache *cache, enum kind kind, const char *namespace);

/* NULL until a Cluster has named a control plane of this CRD. */
struct store *cache_peek_control_planes(struct cache *cache, const char *crd);
