/* A fixed number of places for passes that may have to wait long. No thread waits for one: a key that finds none goes
 * back into the work queue once it has been given one. Thread-safe.
 *
 * A namespace gets a place only while it holds fewer than are free. So one alone takes half of them, the next half of
 * the rest, and it takes many to fill the lane. */
#pragma once

#include "capstan/kube/queue.h"

#include <stdbool.h>

/* Borrows the queue. */
struct lane *lane_new(unsigned places, struct queue *work);
void lane_free(struct lane *lane);

/* Whether the key has a place now. If not, it waits for one. */
bool lane_enter(struct lane *lane, const char *key);

/* Frees the key's place, if it has one. A pass must end with this unless it was refused one, as the key may have been
 * given one unasked. */
void lane_leave(struct lane *lane, const char *key);
