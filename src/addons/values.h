/* From the layers' Values and ValuesTemplate to the single text that CAAPH renders and hands to Helm. */
#pragma once

#include "capstan/addons/entry.h"

typedef struct values {
    char *text;    /* NULL if they are refused */
    char *problem; /* why; beside a text, a warning; or NULL */
} values_t;

void values_clear(struct values *values);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(values_t, values_clear)

/* Any entry may be NULL. */
struct values values_compose(const struct entry *const entries[LAYER_COUNT]);

/* values_memo.c: a thousand Clusters that share their entries compose them once. Thread-safe. */

struct values_memo *values_memo_new(void);
void values_memo_free(struct values_memo *memo);

/* The memo is that of the ConfigMap, or else the catalog's, or NULL. `key` tells the addon and the catalog. */
struct values values_recall(struct values_memo *memo, const char *key, const struct entry *const entries[LAYER_COUNT]);

/* values_diff.c: both take texts for CAAPH. */

/* For people: "ipam.mode, size". NULL if they render alike. */
char *values_list_changes(const char *before, const char *after);

/* Whether the second gives each top-level key that the first does. */
bool values_cover(const char *before, const char *after);
