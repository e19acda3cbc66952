/* How a RolloutPolicy stands: by the status that the server wrote, or by deciding here on the Clusters. Pure. */
#pragma once

#include "capstan/model/status.h"

struct rollout_view {
    struct rollout_policy *policy;
    const char *namespace; /* the only one whose Clusters count, or NULL; borrowed */
    json_t *status;        /* in the form of the policy's own; NULL if there is none */

    /* For --wait, and only in a view that was decided here. */
    enum state state;
    char *why; /* NULL exactly when it is settled */
};

/* One view for each policy, with its own status. */
GPtrArray *rollout_views_stored(const GPtrArray *policies);

/* The same, with what the server will write once it has seen these Clusters, which are all of the namespace or of the
 * management cluster. `policies` are all that there are. */
GPtrArray *rollout_views_decide(const GPtrArray *policies, const GPtrArray *statuses, const char *namespace,
                                int64_t now_ms);

/* Whether the status is of an earlier generation of the policy. */
bool rollout_view_is_stale(const struct rollout_view *view);

/* What is amiss with a status that is absent or stale; or NULL. */
char *rollout_view_doubt(const struct rollout_view *view);

/* POLICY_STATE_COUNT if the object, a status or one of its changes, has no state that is known. */
enum policy_state rollout_state_of(const json_t *object);
