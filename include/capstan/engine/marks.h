/* What makes a Cluster Capstan's. */
#pragma once

#include "capstan/model/snapshot.h"

/* An object that carries a mark of Capstan's or the record of a step, as "Machine cp-1"; or NULL. */
char *marked_object(const struct snapshot *snapshot);

/* Whether the group has a release that Capstan wrote, and that the provider would take for a standing order. */
bool release_left_behind(const struct snapshot *snapshot, const struct group *group);

/* Whether the Cluster has the variable, an upgrade request or a mark. */
bool cluster_is_ours(const struct snapshot *snapshot);
