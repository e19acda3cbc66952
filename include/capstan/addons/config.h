/* The entries of one ConfigMap: immutable and reference-counted, so that threads share them. */
#pragma once

#include "capstan/addons/entry.h"
#include "capstan/capi/addon_kinds.h"

typedef struct config {
    GPtrArray *entries; /* in name order */
    bool too_many;      /* it has more than ADDON_COUNT_LIMIT, and none was read */
    bool too_large;     /* they come to more than LAYER_SIZE_LIMIT, and none was kept */
    size_t size;        /* of the entries, as LAYER_SIZE_LIMIT counts */
    char *digest;
    struct values_memo *memo; /* what was composed of its entries: the one part that changes, under its own lock */
} config_t;

/* `data` is a ConfigMap's, or NULL. */
struct config *config_parse(const json_t *data, bool catalog);
struct config *config_ref(const struct config *config);
void config_unref(struct config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(config_t, config_unref)

/* Equal for equal data. */
char *config_digest(const json_t *data);

/* Takes NULL. */
const struct entry *config_peek(const struct config *config, const char *name);
