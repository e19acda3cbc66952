/* One addon's settings as one layer gives them, checked field by field. Immutable once parsed. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

enum {
    ENTRY_SIZE_LIMIT = 512 * 1024,      /* roughly the bytes of an entry, without comments and with aliases expanded */
    LAYER_SIZE_LIMIT = 4 * 1024 * 1024, /* the same, of all the entries of a ConfigMap */
    VALUES_LIMIT = 200 * 1024, /* as a JSON string: the proxy's annotations repeat them, and may hold 256 KiB */
    ENTRY_LIST_LIMIT = 32,     /* items in DependsOn, Secrets and NamespaceLabels */
    ADDON_COUNT_LIMIT = 100,   /* entries in one layer */
    SMALL_ENTRY_SIZE = 4096,   /* below it, working something out again costs less than remembering it */
    RELEASE_NAME_LIMIT = 53,   /* Helm's own */
};

/* A later layer overrides an earlier one. */
enum layer {
    LAYER_CATALOG,
    LAYER_CONFIG_MAP,
    LAYER_CHARTS,
    LAYER_COUNT,
};

enum field {
    FIELD_CHART_NAME,
    FIELD_CHART_VERSION,
    FIELD_REPOSITORY_URL,
    FIELD_RELEASE_NAME,
    FIELD_NAMESPACE,
    FIELD_VALUES, /* kept as JSON text, which is far smaller than its tree */
    FIELD_VALUES_TEMPLATE,
    FIELD_OPTIONS,
    FIELD_DEPENDS_ON,
    FIELD_MIN_CONTROL_PLANE_VERSION,
    FIELD_MIN_NODE_VERSION,
    FIELD_SECRETS, /* kept as a mapping from Name to From */
    FIELD_NAMESPACE_LABELS,
    FIELD_CREDENTIALS_SECRET,
    FIELD_CA_SECRET,
    FIELD_ENABLED,
    FIELD_ALLOW_REINSTALL,
    FIELD_ADOPT,
    FIELD_COUNT,
};

extern const char *const field_names[FIELD_COUNT + 1]; /* ends in NULL */

struct problem {
    enum layer layer;
    int line; /* within the entry, or 0 for the whole of it */
    bool warning;
    char *text; /* what is wrong; and the fix */
};

GPtrArray *problems_new(void);
void problems_add_take(GPtrArray *problems, struct problem problem);
const struct problem *problems_peek_error(const GPtrArray *problems);

struct entry {
    char *name;
    json_t *fields[FIELD_COUNT]; /* NULL where not given, or wrong */
    int lines[FIELD_COUNT];
    GPtrArray *problems; /* or NULL */
    size_t size;         /* as ENTRY_SIZE_LIMIT counts */
    GChecksum *digest;   /* the part of entry_inputs that all its Clusters share; or NULL */
};

/* Neither fails: what is wrong is in `problems`. The second reads a member of the variable's addons.charts. */
struct entry *entry_parse(const char *name, const json_t *text, bool catalog);
struct entry *entry_from_chart(const char *name, const json_t *chart);
void entry_free(struct entry *entry);

/* A hash of what a cluster itself says of an addon, and of its Kubernetes version. Any of them may be NULL. It is the
 * same for every way of writing the same settings. */
char *entry_inputs(const struct entry *own, const struct entry *chart, const char *version);
