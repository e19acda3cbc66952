/* The RolloutPolicy controller. Each Cluster's pass reports to its ledger and takes its answers from there. Its own
 * pass, under ROLLOUTS_KEY, wakes the Clusters whose answers have changed, and writes each policy's status. */
#pragma once

#include "capstan/controller/reconcile.h"
#include "capstan/rollout/advance.h"

/* Borrows both. */
struct rollouts *rollouts_new(struct cache *cache, struct queue *work);
void rollouts_free(struct rollouts *rollouts);

struct reconcile_result rollouts_reconcile(struct rollouts *rollouts, const struct actor *actor);

/* Adds the write of the Cluster's standing to the changes. The snapshot is the cached one. */
bool rollouts_report(struct rollouts *rollouts, struct pass *pass, const struct snapshot *snapshot,
                     const struct courses *courses, struct changes *changes, GError **error);

void rollouts_forget(struct rollouts *rollouts, const char *key);
