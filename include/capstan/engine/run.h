/* A run is one upgrade of a Cluster or a group, from its request to its end. Its record is an annotation there. */
#pragma once

#include "capstan/capi/cluster.h"

#include <stdint.h>

enum way {
    WAY_K8SD,     /* k8sd/in-place-upgrade-to */
    WAY_CAPSTAN,  /* capstan/in-place-upgrade-to */
    WAY_TOPOLOGY, /* a hook recorded a step of the control plane */
    WAY_ROLLOUT,  /* Cluster API's rollout is updating the group's Machines in place */
};

enum run_state {
    RUN_ACTIVE,
    RUN_FAILED,
    RUN_DONE,
};

/* How the run differs from its record. */
enum turn {
    TURN_NONE,
    TURN_BEGIN,
    TURN_RESUME,
    TURN_CANCEL,
};

typedef struct run {
    enum way way;
    enum run_state state;
    enum turn turn;
    char *id;
    char *value; /* the option, or the version */
    char *retry; /* the value that capstan/retry had when it failed */
    char *spent; /* the capstan/in-place-upgrade-to that this request replaced, which must not run after it */
} run_t;

/* The annotated request of a Cluster or group, or NULL if it has none or that is done. `k8sd_is_ours` is false on a
 * group where the provider acts on that key. */
struct run *run_requested(const struct progress *progress, bool k8sd_is_ours, const char *retry, int64_t now_ms);

/* The recorded step of a Cluster or group, or NULL. */
struct run *run_of_step(const struct progress *progress, const char *retry);
struct run *run_begin_step(enum way way, const char *version);

/* The record to store for the run as it stands, or NULL if there is to be none. */
char *run_format(const struct run *run);

/* Whether capstan/retry has a new value since a failure. */
bool retry_asked(const char *retry, const char *at_failure);

/* Whether the run wants Machines upgraded now. Takes NULL. */
bool run_active(const struct run *run);

static inline bool run_is_step(const struct run *run)
{
    return run->way == WAY_TOPOLOGY || run->way == WAY_ROLLOUT;
}

void run_free(struct run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(run_t, run_free)
