/* Running the user's checks at an occasion, and storing how far they have come.
 *
 * They run one at a time, as listed. A Job runs once; an approval counts while it stands; and every object is read once
 * more at the end, since a later check can take days. */
#pragma once

#include "occasion.h"

/* Takes them a step further. It may ask for reads, and then leaves the checkpoint as it is. */
void checkpoint_advance(struct engine *engine, const struct occasion *occasion);

/* For a hook, which may pass long after the checks have: the objects are read until it does. */
void checkpoint_keep_fresh(struct engine *engine, const struct occasion *occasion);

/* While a window or a hold is awaited no check is looked at, and none uses up its timeout. */
void checkpoint_interrupt(struct engine *engine, const struct occasion *occasion, bool undo);

/* Its Machine has failed. If a check's Job fails too, that is no failure of the next attempt's. */
void checkpoint_end_attempt(struct engine *engine, const struct occasion *occasion);

/* Notes that the occasion is to come. */
void checkpoint_open(struct engine *engine, const struct occasion *occasion);

/* Removes all of a Machine's, or of the Cluster's if `node` is NULL. */
void checkpoint_remove_all(struct engine *engine, struct node *node);
