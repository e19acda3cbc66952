/* What would happen to a Cluster, in order: what `capstan plan` shows, made from the server's own decisions. */
#pragma once

#include "screen.h"

#include "capstan/model/status.h"

enum plan_topic {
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
    enum plan_topic topic;
    char *name; /* of the group, or NULL */
    char *summary;
    GPtrArray *items;
};

enum note {
    NOTE_WAIT,
    NOTE_WARNING,
    NOTE_REFUSAL,
    NOTE_COUNT,
};

/* A Cluster as it would be after the user's edit. */
struct proposal {
    const char *to;                  /* a version, an option or NULL */
    const struct snapshot *snapshot; /* with PART_MACHINES, PART_CLASS and PART_ADDONS */
    const char *version_before;      /* the topology's, or NULL */
    const json_t *cluster_class;     /* NULL if it could not be read */
    bool unregistered;               /* Cluster API calls no hook of Capstan's for this namespace */
    int64_t now_ms;
};

typedef struct plan {
    const struct proposal *proposal; /* borrowed */
    const char *target;              /* the version or option, or NULL */
    GPtrArray *sections;
    GPtrArray *notes[NOTE_COUNT]; /* of blockers */
} plan_t;

/* Whether what follows --to is a snap option rather than a version. */
bool target_is_option(const char *to);

/* Makes the user's edit in a Cluster's JSON, and puts the result in the snapshot: raises the topology's version, or
 * sets the request. */
void snapshot_propose(struct snapshot *snapshot, json_t *cluster, const char *to);

/* Pure. */
struct plan *plan_new(const struct proposal *proposal);
void plan_free(struct plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(plan_t, plan_free)

bool plan_changes_something(const struct plan *plan);

/* plan_print.c. `command` is what would set it going, or NULL. */
void plan_show(struct screen *screen, const struct plan *plan, const char *command);
json_t *plan_to_json(const struct plan *plan);
