/* What becomes of a Cluster's addons. */
#pragma once

#include "capstan/model/status.h"

/* Pure. The snapshot has PART_MACHINES and PART_ADDONS. */
struct addons_status *addons_decide(const struct snapshot *snapshot);

/* The version whose change has the addons take the catalog's edits: the topology's, or else the control plane's, or the
 * later minor that its nodes run, as an upgrade by annotation changes no spec. NULL if there is none. */
char *addons_kubernetes_version(const struct snapshot *snapshot);
