/* What becomes of a Cluster's addons. */
#pragma once

#include "capstan/model/status.h"

/* Pure. The snapshot has PART_MACHINES and PART_ADDONS. */
struct addons_status *addons_decide(const struct snapshot *snapshot);
