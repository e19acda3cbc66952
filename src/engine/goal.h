/* What an operation brings Machines to: a Kubernetes version, or a release of the snap. */
#pragma once

#include "capstan/capi/machine.h"

struct goal {
    const char *id;  /* its operation's, which a Machine keeps once that has finished there */
    char *version;   /* the least kubelet version that counts, or NULL if the option names none */
    char *option;    /* the snap's; for a version, the executor may set it */
    bool declared;   /* a version that Cluster API asks for, and that later Machines will be made at */
    bool local_path; /* the same option can be another build each time */
};

/* Borrows the version, which is also its id. */
struct goal goal_of_version(const char *version);

/* Borrows the id. */
bool goal_of_option(const char *id, const char *option, struct goal *out, GError **error);

void goal_clear(struct goal *goal);

/* Whether there is something to install on the Machine. */
bool goal_needs(const struct goal *goal, const struct machine *machine);
bool goal_version_needs(const char *version, const struct machine *machine);

/* Whether a kubelet of this version shows success. A NULL `version` asks for none. */
bool goal_reached(const char *version, const char *kubelet);
