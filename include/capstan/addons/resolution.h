/* From the three layers to what each addon should be. Pure, and shared by the server and `capstan validate`. */
#pragma once

#include "capstan/addons/config.h"

struct layers {
    const struct config *catalog; /* any of these three may be NULL */
    const struct config *config_map;
    const json_t *charts;
    const char *cluster;
    const char *topology_version; /* without a topology, see addons_kubernetes_version */
};

struct registry_secret {
    const char *name; /* or NULL */
    bool of_catalog;  /* it lies in the catalog's namespace, not the Cluster's */
};

/* If `problems` holds an error, only the name, `enabled` and `depends_on` may be trusted. */
struct addon {
    char *name;
    const struct entry *entries[LAYER_COUNT];
    GPtrArray *problems;
    bool enabled;
    char *inputs; /* a hash of the cluster's own entry and its Kubernetes version */

    struct release release;
    bool names_version;       /* the cluster does, not the catalog */
    bool names_values;        /* likewise */
    struct values_memo *memo; /* this and the next are for addon_values */
    char *values_key;
    const json_t *options;
    GPtrArray *depends_on; /* addons */
    const char *min_control_plane_version;
    const char *min_node_version;
    char *prerequisites; /* its namespace labels and Secrets as JSON, or NULL */
    struct registry_secret credentials;
    struct registry_secret ca;
    bool allow_reinstall;
    bool adopt;
};

typedef struct resolution {
    GPtrArray *addons; /* dependencies first, then by name */
    char *problem;     /* with a layer as a whole, in which case there are no addons; or NULL */
    struct config *catalog;
    struct config *config_map;
    GPtrArray *charts;
} resolution_t;

struct resolution *resolution_new(const struct layers *layers);
void resolution_free(struct resolution *resolution);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(resolution_t, resolution_free)

const struct addon *resolution_peek(const struct resolution *resolution, const char *name);

/* A template for CAAPH. Only for an addon that is enabled and has no error. It may have to be composed anew. */
char *addon_values(const struct addon *addon);

/* By semantic versioning, with missing numbers as 0. False if either is no version. */
bool chart_version_compare(const char *a, const char *b, int *out_order);

/* Whether going to `wanted` could be a downgrade. Helm takes a version such as 1.19 for the newest 1.19.x. */
bool chart_version_may_lower(const char *wanted, const char *installed);
