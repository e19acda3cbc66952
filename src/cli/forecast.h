/* What would happen to a Cluster, in order: what `capstan plan` shows, made from the server's own decisions. */
#pragma once

#include "screen.h"

#include "capstan/engine/decide.h"

enum topic {
    TOPIC_ADDONS,
    TOPIC_CONTROL_PLANE,
    TOPIC_HAND_OVER,
    TOPIC_GATE,
    TOPIC_WORKERS,
};

enum action {
    ACTION_CHANGE, /* of an addon */
    ACTION_UPGRADE,
    ACTION_REPLACE,
    ACTION_SKIP,
    ACTION_WAIT,
    ACTION_REFUSE,
};

struct item {
    char *name; /* of an addon or a Machine */
    enum action action;
    char *detail;
};

struct section {
    enum topic topic;
    char *name; /* of the group, or NULL */
    char *summary;
    GPtrArray *items;
};

typedef struct forecast {
    const struct cluster *cluster; /* borrowed */
    char *target;                  /* the version or option, or NULL */
    GPtrArray *sections;
    GPtrArray *waits; /* this and the next two hold strings */
    GPtrArray *warnings;
    GPtrArray *refusals;
} forecast_t;

/* A Cluster as it would be after the user's edit. */
struct proposal {
    const char *to;                  /* a version, an option or NULL */
    const struct snapshot *snapshot; /* with PART_MACHINES, PART_CLASS and PART_ADDONS */
    const json_t *cluster;           /* what the snapshot's Cluster was parsed from */
    const char *version_before;      /* the topology's, or NULL */
    const json_t *cluster_class;     /* NULL if it could not be read */
    bool unregistered;               /* Cluster API calls no hook of Capstan's for this namespace */
    int64_t now_ms;
};

/* Whether what follows --to is a snap option rather than a version. */
bool target_is_option(const char *to);

/* Makes the user's edit in a Cluster's JSON: raises the topology's version, or sets the request. */
void cluster_propose(json_t *cluster, const char *to);

/* Pure. */
struct forecast *forecast_new(const struct proposal *proposal);
void forecast_free(struct forecast *forecast);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(forecast_t, forecast_free)

bool forecast_changes_something(const struct forecast *forecast);

/* forecast_print.c. `command` is what would set it going, or NULL. */
void forecast_show(struct screen *screen, const struct forecast *forecast, const char *command);
json_t *forecast_to_json(const struct forecast *forecast);
