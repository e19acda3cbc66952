/* What the hooks ask of the engine's checks. Each is pure, and returns why the hook holds, or NULL to let it pass. */
#pragma once

#include "capstan/model/changes.h"
#include "capstan/model/snapshot.h"

/* These want PART_MACHINES. */

/* While an annotated upgrade or a maintenance is under way. */
struct blocker *hold_for_requests(const struct snapshot *snapshot);

/* Until the control plane runs `version` and is ready to be handed over. The changes may get the step's record. */
struct blocker *hold_for_step(const struct snapshot *snapshot, const char *version, struct changes *changes);

/* The gate: until the control plane is done and healthy at `version`. */
struct blocker *hold_for_workers(const struct snapshot *snapshot, const char *version);

/* For the user's windows, hold and checks at one of the three points that concern no Machine. */
struct blocker *hold_for_safeguards(const struct snapshot *snapshot, enum check_point point, int64_t now_ms);

/* Until the Machine is healthy, with its kubelet at the Machine's version. */
struct blocker *hold_for_machine(const struct snapshot *snapshot, const char *name);

/* Until Capstan has taken back its marks. */
struct blocker *hold_for_marks(const struct snapshot *snapshot);

/* Why the control plane cannot go to this version in place, however long it waits. */
struct blocker *step_refusal(const struct snapshot *snapshot, const char *version);

/* Whether the control plane's own rollout upgrades it in place, through UpdateMachine, so that no step is recorded. */
bool step_left_to_rollout(const struct snapshot *snapshot);

/* These need only the Cluster. */

/* Why a rollout from one version to another is not for Capstan to do in place. */
struct blocker *rollout_declined(const struct snapshot *snapshot, bool control_plane, const char *from, const char *to);

/* For a control plane's rollout that is held because `part` has changed too. */
struct blocker *rollout_held_by(const struct snapshot *snapshot, const char *part);
