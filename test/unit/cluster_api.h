/* For a story: Cluster API with every upgrade hook, as its topology controller calls them before and since 1.12, and
 * groups that replace their Machines or roll them out in place. A Machine that is replaced keeps its name, and shows in
 * the story's installs as "new-NAME". */
#pragma once

#include "story.h"

/* While the Cluster has this annotation, a MachinePool that has been given the version is still upgrading. */
#define POOL_UPGRADING "test/pool-upgrading"

/* One turn. The version is the world's, and a version two minors ahead is a chain. */
void cluster_api_act(struct story *story);
