/* Handing a version over to the control-plane provider, so that it replaces no Machine.
 *
 * The provider replaces each Machine whose spec.version differs from its own, and Cluster API writes the provider's
 * version even while that is paused. So: pause it; let the hook go; when the new version is there, and nothing else has
 * changed, copy it to the Machines; unpause. The Cluster is never paused, as that would stop Cluster API too. */
#pragma once

#include "engine.h"

/* handover.c has the table. The state is not stored: it follows from the control plane and its Machines. */
enum hand_over_state {
    HAND_OVER_PENDING,  /* the provider runs, at the old version */
    HAND_OVER_PAUSED,   /* it is paused, and the hook may let Cluster API write the version */
    HAND_OVER_CHANGED,  /* it has the version, and another change too */
    HAND_OVER_COPYING,  /* it has the version, and a Machine has not */
    HAND_OVER_SETTLING, /* they all have, and it is given time to see that */
    HAND_OVER_OVER,     /* it runs again, at the new version */
};

/* Both want a control plane. */
enum hand_over_state hand_over_state(const struct engine *engine, const char *version);

/* After the control plane's group has been walked. It stays SUBJECT_DONE only once the hand-over is over. */
void hand_over_advance(struct engine *engine, const char *version);

/* Removes the record, and the pause if that is ours. */
void hand_over_end(struct engine *engine);
