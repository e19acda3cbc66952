/* The contents of ConfigMaps by resourceVersion, since only their metadata is watched. Thread-safe. */
#pragma once

#include "capstan/addons/config.h"

struct config_cache *config_cache_new(void);
void config_cache_forget(struct config_cache *cache, const char *namespace, const char *name);
void config_cache_free(struct config_cache *cache);

/* The contents of the ConfigMap that this metadata is of, or NULL if that version has not been read. */
struct config *config_cache_get(struct config_cache *cache, const struct record *metadata, bool catalog);

/* Parses the ConfigMap unless its data is known already, and remembers it. The cache may be NULL. */
struct config *config_cache_put(struct config_cache *cache, const struct config_map *map, bool catalog);

enum config_read {
    CONFIG_READ_OWN,     /* its contents, as a Cluster's own */
    CONFIG_READ_CATALOG, /* the same, as the catalog */
    CONFIG_READ_ALL,     /* it and all that goes with it, to confirm them */
    CONFIG_READ_COUNT,
};

/* Around a read of the ConfigMap, so that of all who need it one asks and the others wait for that. Returns whether
 * the caller has waited for the same read, begun after that time. It then makes none, whatever that one has found, or
 * all who wait would fail in turn. Any other read says nothing. */
bool config_cache_lock(struct config_cache *cache, const struct record *metadata, enum config_read read,
                       int64_t after_ms);
void config_cache_unlock(struct config_cache *cache, const struct record *metadata, bool has_read);

/* Notes what a live read that began at this time has found of the ConfigMap and of all that goes with it: "" if
 * it has failed. */
void config_cache_confirm(struct config_cache *cache, const struct record *metadata, const char *found,
                          int64_t began_ms);

/* Whether the last such read found this, and began after that time. */
bool config_cache_is_confirmed(struct config_cache *cache, const struct record *metadata, const char *expected,
                               int64_t after_ms);

/* For a preview: every pass that has this cache observes as if the ConfigMap were there with this data, which may be
 * NULL. The catalog is the one that the options name. */
void config_cache_suppose(struct config_cache *cache, const char *namespace, const char *name, const json_t *data,
                          bool catalog);

/* NULL if nothing is supposed of it. The cache may be NULL. */
struct config *config_cache_get_supposed(struct config_cache *cache, const char *namespace, const char *name,
                                         bool catalog);
