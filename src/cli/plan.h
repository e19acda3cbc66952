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
    ACTION_CHANGE,  /* of an addon */
    ACTION_PENDING, /* an edit of the catalog that the addon does not take yet */
    ACTION_UPGRADE,
    ACTION_MAINTAIN,
    ACTION_REPLACE,
    ACTION_SKIP,
    ACTION_WAIT,
    ACTION_REFUSE,
};

struct item {
    char *name; /* of an addon or a Machine */
    enum action action;
    char *detail;
    GPtrArray *diff; /* of an addon's values, if that was asked for; or NULL */
};

struct section {
    enum plan_topic topic;
    char *name; /* of the group, or NULL */
    char *summary;
    GPtrArray *items;
};

enum note {
    NOTE_FORESEEN, /* a window, hold, soak or check on the way */
    NOTE_WAIT,
    NOTE_WARNING,
    NOTE_REFUSAL,
    NOTE_COUNT,
};

/* A Cluster as it would be after the user's edit. */
struct proposal {
    const char *to;            /* a version, an option or NULL; borrowed */
    struct snapshot *snapshot; /* with PART_MACHINES, PART_CLASS and PART_ADDONS */
    char *version_before;      /* the topology's, or NULL */
    json_t *cluster_class;     /* NULL if it was not read */
    bool given;                /* the Cluster itself is in the files */
    bool is_new;               /* ... and only there */
    bool diff;
    bool unregistered; /* Cluster API calls no hook of Capstan's for this namespace */
    int64_t now_ms;
};

typedef struct plan {
    struct proposal proposal;
    const char *target; /* the version or option, or NULL */
    GPtrArray *sections;
    GPtrArray *notes[NOTE_COUNT]; /* of blockers */
} plan_t;

/* Whether what follows --to is a snap option rather than a version. */
bool target_is_option(const char *to);

/* Makes the edit of --to in a Cluster's JSON: raises the topology's version, or sets the request. */
void cluster_propose(json_t *cluster, const char *to);

/* Pure. Takes what the proposal holds. Without a topology, it makes the edit of --to in the snapshot's groups. */
struct plan *plan_new_take(const struct proposal *proposal);
void plan_free(struct plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(plan_t, plan_free)

bool plan_changes_something(const struct plan *plan);

/* plan_print.c. `command` is what would set it going, or NULL. */
void plan_show(struct screen *screen, const struct plan *plan, const char *command);
json_t *plan_to_json(const struct plan *plan);

/* plan_fleet.c */
void plans_show(struct screen *screen, const GPtrArray *plans);
json_t *plans_to_json(const GPtrArray *plans);
