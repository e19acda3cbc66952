/* The entries of one ConfigMap: immutable and reference-counted, so that threads share them. */
#pragma once

#include "capstan/addons/entry.h"
#include "capstan/capi/addon_kinds.h"

typedef struct config {
    GPtrArray *entries; /* in name order */
    bool too_many;      /* it has more than ADDON_COUNT_LIMIT, and none was read */
    char *digest;
} config_t;

/* `data` is a ConfigMap's, or NULL. */
struct config *config_parse(const json_t *data, bool catalog);
struct config *config_ref(const struct config *config);
void config_unref(struct config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(config_t, config_unref)

/* Takes NULL. */
const struct entry *config_peek(const struct config *config, const char *name);

struct config_cache;

/* The contents of the ConfigMap that this metadata is of, or NULL if that version has not been read. */
struct config *config_cache_get(struct config_cache *cache, const struct record *metadata, bool catalog);

/* Parses the ConfigMap unless its data is known already, and remembers it. The cache may be NULL. */
struct config *config_cache_put(struct config_cache *cache, const struct config_map *map, bool catalog);
