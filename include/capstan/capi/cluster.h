/* A Cluster, from v1beta1 or v1beta2. Any string may be NULL. */
#pragma once

#include "capstan/capi/progress.h"

struct cluster {
    struct record record; /* indexed by the name of the addon ConfigMap */
    struct progress progress;
    json_t *labels;

    bool paused; /* by spec or by annotation */
    bool control_plane_initialized;
    char *control_plane_group;
    char *control_plane_kind;
    char *control_plane_name;

    char *topology_version;
    bool has_machine_pools;
    char *class_namespace;
    char *class_name;
    const char *variable_name; /* "capstan" if it has that variable, else "clusterConfig" */
    json_t *addons;            /* the variable's .addons, if it has helmChartConfig or charts */
    json_t *upgrade;           /* the variable's .upgrade */

    char *pending_hooks;  /* the hooks that Cluster API owes a call, with commas between */
    char *upgrade_holder; /* the key of a before-upgrade.hook annotation */
    char *block_move;
    char *retry;
    char *settings;
    char *skip;
    char *skip_noted;
};

extern const struct record_type cluster_type;

/* Picks Capstan's variable from a list of {name, value}: `capstan` wins over `clusterConfig`. */
const json_t *variable_peek(const json_t *variables, const char **out_name);
