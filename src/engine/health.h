/* The one definition of healthy. It decides whether a Machine is done, whether a peer may start, whether the hand-over
 * begins, whether the gate opens and what `status` calls ready. Each message names the Machine as "`role` NAME". */
#pragma once

#include "engine.h"

/* Why the Machine is not healthy by its status, or NULL. */
struct blocker *health_problem(const struct machine *machine, const char *role);

/* The same, for what must be proved: a status that Cluster API is not keeping up proves nothing. The kubelet must also
 * have reached `version`, unless that is NULL. */
struct blocker *health_doubt(const struct machine *machine, const char *role, const char *version);

/* Once its request is gone the provider no longer follows a snap refresh, so one that timed out may still be running,
 * or may have succeeded. */
bool health_refresh_is_lost(const struct machine *machine);
struct blocker *health_lost_refresh(const struct machine *machine); /* NULL unless it is */

/* Whether `health_doubt` has none. */
bool health_proved(const struct machine *machine, const char *version);
