/* Leader election on a Lease, by client-go's rules: it lasts 15 s, is renewed every 2 s and counts as lost after 10 s
 * without a renewal. */
#pragma once

#include "capstan/kube/api.h"

struct lease;

/* Both run on the lease's thread, at most once. */
struct lease_listener {
    void (*acquired)(void *context);
    void (*lost)(void *context);
    void *context;
};

struct lease *lease_start(struct api *api, const char *namespace, const char *name, const char *identity,
                          struct lease_listener listener);

/* Judged by the clock, so that a process thawed after a freeze learns the truth before its next write. */
bool lease_held(struct lease *lease);

/* Gives the Lease up if it is held, and frees. */
void lease_stop(struct lease *lease);
