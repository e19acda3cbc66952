/* A Cluster, from v1beta1 or v1beta2. Any string may be NULL. */
#pragma once

#include "capstan/capi/maintenance.h"
#include "capstan/capi/option.h"
#include "capstan/capi/progress.h"
#include "capstan/capi/safeguards.h"
#include "capstan/capi/standing.h"
#include "capstan/capi/variable.h"

enum own_condition {
    CONDITION_ADDONS_READY,
    CONDITION_NODES_UP_TO_DATE,
    CONDITION_COUNT,
};
extern const char *const own_condition_types[CONDITION_COUNT];

/* One of a Cluster's lists of conditions: status.conditions, and in v1beta1 status.v1beta2.conditions too. */
struct condition_list {
    bool exists;
    struct {
        unsigned index;
        guint digest; /* see condition_digest; 0 if the list lacks it */
        bool is_true;
        int64_t since_ms;
    } own[CONDITION_COUNT];
};

/* Of all that a condition says, but for its time. Never 0. */
guint condition_digest(const json_t *condition);

struct cluster {
    struct record record; /* indexed by the name of the addon ConfigMap */
    struct progress progress;
    json_t *labels;
    int64_t generation;
    struct condition_list conditions;
    struct condition_list v1beta2_conditions;

    bool paused; /* by spec or by annotation */
    bool control_plane_initialized;
    char *control_plane_group;
    const char *control_plane_kind;
    char *control_plane_name;

    const char *topology_version;
    bool has_machine_pools;
    const char *class_namespace;
    const char *class_name;
    const char *variable_name; /* a literal: "capstan" if it has that variable, else "clusterConfig" */
    bool uses_config;          /* it has neither, and the annotation capstan/config stands for the variable */
    bool has_addons;           /* the variable's .addons has helmChartConfig or charts */
    bool has_chart_config;     /* ... and helmChartConfig is an object */
    json_t *charts;            /* the variable's .addons.charts */
    json_t *upgrade;           /* the variable's .upgrade */
    bool in_place;             /* ... has inPlace */
    struct settings *settings; /* those, else the annotation's, else the defaults. NULL if they are wrong */
    char *settings_error;
    struct safeguards *safeguards; /* NULL if it has none, or they are wrong */
    char *safeguards_error;
    struct maintenance *maintenance; /* likewise */
    char *maintenance_error;
    char *config_error; /* capstan/config cannot be read. Then in_place and the three errors above are set too */
    char **warnings;    /* of what is ignored, such as an unknown annotation; or NULL */

    char *pending_hooks;  /* the hooks that Cluster API owes a call, with commas between; never empty */
    char *upgrade_holder; /* the key of a before-upgrade.hook annotation */
    char *block_move;
    char *retry;
    char *hold;       /* the reason, as one short line; it may be empty */
    char *approve;    /* TARGET:NAME, with commas between */
    struct skip skip; /* nothing, if it is malformed */
    char *skip_text;
    char *skip_error;
    char *skip_noted;
    struct standing *standing; /* or NULL */
};

extern const struct record_type cluster_type;
