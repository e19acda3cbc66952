/* What an operation brings Machines to: a Kubernetes version, a release of the snap, or a maintenance that has run
 * there. */
#pragma once

#include "capstan/capi/machine.h"

/* Which Machines of a group a goal is for. */
enum scope {
    SCOPE_ALL,
    SCOPE_ROLLOUT,  /* not one that was made at the version and joined behind: Cluster API will never choose it */
    SCOPE_CATCH_UP, /* only those that are meant to run the version already */
};

struct goal {
    const char *id;          /* its operation's, which a Machine keeps once that has finished there */
    char *version;           /* the least kubelet version that counts, or NULL if the option names none */
    char *option;            /* the snap's; for a version, the executor may set it */
    const char *maintenance; /* its id; then the two above are NULL */
    enum scope scope;
    bool declared;   /* a version that Cluster API asks for, and that later Machines will be made at */
    bool local_path; /* the same option can be another build each time */
};

/* Borrows the version, which is also its id. */
struct goal goal_of_version(const char *version);

/* Borrows the id. */
bool goal_of_option(const char *id, const char *option, struct goal *out, GError **error);

void goal_clear(struct goal *goal);

bool goal_covers(const struct goal *goal, const struct machine *machine);

/* Whether the Machine's kubelet is more than one minor short of it. */
bool goal_is_far(const struct goal *goal, const struct machine *machine);

/* The same goal, but for the minor after the kubelet's. It wants a Machine that is far from it. */
struct goal goal_next_minor(const struct goal *goal, const struct machine *machine);

/* Whether there is something to install on the Machine. */
bool goal_needs(const struct goal *goal, const struct machine *machine);
bool goal_version_needs(const char *version, const struct machine *machine);

/* Whether a kubelet of this version shows success. A NULL `version` asks for none. */
bool goal_reached(const char *version, const char *kubelet);
