/* A Cluster's turn in a rollout: which policy places it where, whether it may start a change, and how far it has come.
 */
#pragma once

#include "capstan/capi/cluster.h"
#include "capstan/capi/rollout_policy.h"
#include "capstan/model/blocker.h"

struct placement {
    GPtrArray *policies;     /* those that select it. NULL if they cannot be read */
    struct blocker *problem; /* what holds every change, whatever the waves say; or NULL */
    bool follows_catalog;
};

/* NULL if none of the policies selects the Cluster. */
struct placement *placement_new(const struct cluster *cluster, const GPtrArray *policies,
                                const json_t *namespace_labels);

/* For policies that cannot be read. Without an error, it goes by what the Cluster has stored, and may be NULL. */
struct placement *placement_new_unread(const struct cluster *cluster, const char *error);

void placement_free(struct placement *placement);

/* Why the Cluster may not start on this edition, going by what is stored; or NULL. The placement may be NULL. */
struct blocker *turn_hold(const struct cluster *cluster, const struct placement *placement, const char *track,
                          const struct edition *wanted);

enum course_state {
    COURSE_UNKNOWN,
    COURSE_REACHED,
    COURSE_EXEMPT, /* a new Cluster, or a first install */
    COURSE_PARKED, /* it could not use a slot now: it waits for a window, say */
    COURSE_ASKING, /* nothing but its turn stands in the way */
    COURSE_GOING,  /* it is under way, or waits for something that is no concern of the rollout's */
    COURSE_FAILED,
};

/* How a Cluster stands towards what Git asks of it on one track, as the engine or the addons found it. */
struct course {
    char *track;
    enum course_state state;
    struct edition target; /* empty if nothing is asked */
    char *runs;            /* the version that it comes from, if that shows */
    bool moving;           /* something is being changed at this moment */

    /* While it asks or is parked: how it stands with what it was given before, which may be under way or have failed.
     */
    enum course_state earlier;
};

/* Whether a slot would be given up for this course. Only a live read may say that nothing has just started. */
bool course_frees_slot(const struct course *course, const struct cluster *cluster);

/* An empty array that owns its courses, and a new one in it. */
GPtrArray *courses_new(void);
struct course *courses_add(GPtrArray *courses, const char *track);
