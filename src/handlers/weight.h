/* Which Clusters' addons the event loop may judge. While it does, it answers nobody else. */
#pragma once

#include "capstan/controller/pass.h"

/* Whether the Cluster's own entries are too large for that. It reads the cache alone. */
bool weight_needs_worker(struct pass *pass, const struct cluster *cluster);
