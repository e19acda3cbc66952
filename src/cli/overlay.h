/* What an apply makes of a Cluster, as far as Capstan reads it. */
#pragma once

#include <jansson.h>

/* Lays the labels, annotations and spec of `given` over `live`, which keeps its status and what others have set.
 * What an earlier apply set, and this one lacks, goes. `live` has its managedFields. */
void overlay_cluster(json_t *live, const json_t *given);
