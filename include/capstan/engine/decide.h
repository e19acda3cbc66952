/* The engine: from a snapshot and the time to the changes to make on nodes, and to how everything stands. Pure. */
#pragma once

#include "capstan/model/status.h"

/* The snapshot has PART_MACHINES. Where the changes ask for reads, deciding again with those tells more; without them
 * a Machine shows as the server last stored it. */
struct upgrade_status *engine_decide(const struct snapshot *snapshot, int64_t now_ms);

/* The first part of that decision alone: the changes for the Machines that are under way. It starts none, so the other
 * workers do not matter. NULL for a Cluster that is paused, is being deleted or cannot be read. */
struct changes *engine_advance_claims(const struct snapshot *snapshot, int64_t now_ms);

/* What it would decide if the Cluster were not paused and its requests were recorded, as was a step of the control
 * plane to `step` unless that is NULL. */
struct upgrade_status *engine_dry_run(const struct snapshot *snapshot, int64_t now_ms, const char *step);

/* Whether the Cluster has the variable, an upgrade request or a mark. */
bool engine_manages(const struct snapshot *snapshot);

/* Whether a step to this version would upgrade the Machine. */
bool engine_would_upgrade(const struct machine *machine, const char *version);

/* For people, how a version or a snap option is installed: "drain, then a Job on the node". */
char *engine_describe_means(const struct settings *settings, const char *version);
