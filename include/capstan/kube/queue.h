/* A work queue of keys. A burst collapses to one pass, no key is with two workers at once, and a key that is added
 * during its pass gets one more. Namespaces take turns, a key's namespace being what precedes its first slash.
 * Thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* No pass begins while this many have run for less than this long. So a burst of short passes takes a few threads and
 * connections, which cost memory, and passes that hang still make way for others. */
enum {
    QUEUE_YOUNG_LIMIT = 8,
    QUEUE_YOUNG_MS = 50,
};

struct queue;

struct queue *queue_new(void);
void queue_free(struct queue *queue);

void queue_add(struct queue *queue, const char *key);

/* Of several delays for one key, the one that ends first counts. */
void queue_add_after(struct queue *queue, const char *key, int64_t delay_ms);

/* Adds the key after a delay that doubles with each failure, with jitter, until queue_forget. */
void queue_add_backoff(struct queue *queue, const char *key);
void queue_forget(struct queue *queue, const char *key);

/* Blocks for the next key, which goes back through queue_done and is then the caller's to free. NULL once shut down.
 * A worker that has given a key back must come for another, as none is woken in its place. */
char *queue_next(struct queue *queue);
void queue_done(struct queue *queue, const char *key);

void queue_shut_down(struct queue *queue);
size_t queue_depth(struct queue *queue);
