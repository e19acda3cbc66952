/* From what a Cluster has stored and what has been found since, to how it stands now. */
#pragma once

#include "capstan/base/clock.h"
#include "capstan/model/snapshot.h"
#include "capstan/model/turn.h"

/* Git's edits of many Clusters arrive in any order. If a failure ended with the revert of its own Cluster, the rest
 * could start on the bad change before their reverts came. */
#define FAILURE_OUTLASTS_MS (5 * MINUTE_MS)

/* What the engine and the addons have found. Either list is NULL if nothing could be told. */
struct courses {
    const GPtrArray *nodes; /* of courses */
    const GPtrArray *addons;
    bool nodes_healthy;
};

/* NULL if nothing is known of the track. */
const struct course *courses_peek(const struct courses *courses, const char *track);

/* It admits only what was under way before there was a policy. The rest is the ledger's to admit. */
struct standing *standing_advance(const struct cluster *cluster, const struct courses *courses, int64_t now_ms);

/* When it changes by itself, or 0 for never. */
int64_t standing_expiry_ms(const struct standing *standing);
