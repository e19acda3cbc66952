/* The writes of a rollout: a Cluster's standing, and a policy's status. */
#pragma once

#include "capstan/model/changes.h"
#include "capstan/rollout/advance.h"

/* Both write only a difference, locked to the resourceVersion that was read. A NULL standing removes the record. */
void publish_standing(struct changes *changes, const struct snapshot *snapshot, const struct standing *standing,
                      int64_t now_ms);
void publish_status(struct changes *changes, const struct rollout_policy *policy, json_t *status);

/* One of the counts of a status, over all its changes and waves. */
int publish_sum(const json_t *status, const char *count);
