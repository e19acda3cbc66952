/* What the upgrade hooks answer about in-place upgrades. Each is pure, wants PART_MACHINES, and returns why the hook
 * holds, or NULL to let it pass. */
#pragma once

#include "capstan/model/changes.h"
#include "capstan/model/snapshot.h"

/* While an annotated upgrade is under way. */
char *hold_for_requests(const struct snapshot *snapshot);

/* Until the control plane runs `version` and is ready to be handed over. The plan may get the step's record. */
char *hold_for_step(const struct snapshot *snapshot, const char *version, struct changes *changes);

/* Until the Machine's kubelet is at the Machine's version. */
char *hold_for_machine(const struct snapshot *snapshot, const char *name);

/* Why the control plane cannot go to this version in place. */
char *step_obstacle(const struct snapshot *snapshot, const char *version);

/* Whether the control plane's own rollout upgrades it in place, through UpdateMachine, so that no step is recorded. */
bool step_left_to_rollout(const struct snapshot *snapshot);

/* Why a rollout from one version to another is not for Capstan to do in place. Needs only the Cluster. */
char *rollout_declined(const struct snapshot *snapshot, bool control_plane, const char *from, const char *to);

/* What to say of a control plane's rollout that is held because `part` has changed too. Needs only the Cluster. */
#define ROLLOUT_HELD "its rollout is held: "
char *rollout_held_by(const struct snapshot *snapshot, const char *part);
