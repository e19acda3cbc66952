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

/* Around a read of the ConfigMap, so that of all who lack it one asks and the others wait for that. Returns whether
 * it had to wait for a read of that same one. */
bool config_cache_lock(struct config_cache *cache, const struct record *metadata);
void config_cache_unlock(struct config_cache *cache, const struct record *metadata);

/* Notes what a live read that began at this time has found of the ConfigMap and of all that goes with it: "" if
 * it has failed. */
void config_cache_confirm(struct config_cache *cache, const struct record *metadata, const char *found,
                          int64_t began_ms);

/* Whether the last such read began after that time. */
bool config_cache_was_read(struct config_cache *cache, const struct record *metadata, int64_t after_ms);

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
