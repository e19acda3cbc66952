/* Capstan's two conditions on a Cluster, as renderings of what was decided. */
#pragma once

#include "capstan/model/status.h"

/* Adds a write if the Cluster's conditions say anything else. A NULL verdict leaves its condition as it is. */
void conditions_update(struct changes *changes, const struct snapshot *snapshot,
                       const struct verdict *const verdicts[CONDITION_COUNT], int64_t now_ms);

/* Whether the Cluster has either. They are kept true even once Capstan has nothing more to do with it. */
bool conditions_present(const struct cluster *cluster);
