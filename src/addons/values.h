/* From the layers' Values and ValuesTemplate to the single text that CAAPH renders and hands to Helm. */
#pragma once

#include "capstan/addons/resolution.h"

typedef struct values {
    char *text;    /* NULL if they are refused */
    char *problem; /* why; beside a text, a warning; or NULL */
} values_t;

void values_clear(struct values *values);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(values_t, values_clear)

/* Any entry may be NULL. */
struct values values_compose(const struct entry *const entries[LAYER_COUNT]);

/* The revision of a spec that has no valuesTemplate yet, and is to have this one. */
char *values_revision(const char *text, const json_t *spec);

/* values_memo.c: a thousand Clusters that share their entries compose them once, and a pass that writes no values
 * holds none. Thread-safe. A memo is that of the ConfigMap, or else the catalog's, or NULL. */

struct values_memo *values_memo_new(void);
void values_memo_free(struct values_memo *memo);

/* Under which the memo knows what these entries compose. */
char *values_key(const char *addon, const struct config *catalog, const struct entry *const entries[LAYER_COUNT]);

/* Whether an addon's values are accepted. *out_problem is as in struct values. */
bool values_check(const struct addon *addon, char **out_problem);

/* The revision of a spec that has no valuesTemplate yet, and is to have the addon's values. */
char *values_recall_revision(const struct addon *addon, const json_t *spec);

/* values_diff.c: both take texts for CAAPH. */

/* For people: "ipam.mode, size". NULL if they render alike. */
char *values_list_changes(const char *before, const char *after);

/* Whether the second gives each top-level key that the first does. */
bool values_cover(const char *before, const char *after);
