/* The gate that holds workers until the control plane is done. Pure, and from the management cluster alone. */
#pragma once

#include "capstan/engine/request.h"
#include "capstan/model/snapshot.h"

/* Why the gate is shut for this version, or NULL if it is open. A NULL version asks only for a settled control plane.
 * The snapshot has PART_MACHINES. */
char *gate_shut(const struct snapshot *snapshot, const char *version);

/* The same, leaving out requests that have yet to touch a Machine. */
char *gate_shut_by_machines(const struct snapshot *snapshot, const char *version);

/* What shows that the provider, or someone else, is upgrading the group; or NULL. */
char *others_at_work(const struct snapshot *snapshot, const struct group *group);

/* Whether the control plane has no Machines by design. */
bool control_plane_hosted(const struct snapshot *snapshot);

bool machine_in_group(const struct machine *machine, const struct group *group);

/* What capstan/skip lets go now: at the topology's version or, without a topology, the control plane's. */
struct skip skip_now(const struct snapshot *snapshot);
