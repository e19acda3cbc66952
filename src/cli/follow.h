/* --watch and --wait: keeps the Clusters' statuses in step with the cache's watches, and shows frames. */
#pragma once

#include "screen.h"
#include "session.h"

#include "capstan/cache/cache.h"

enum {
    EXIT_TIMEOUT = 3,
    KEEP_GOING = -1,
};

typedef struct follower {
    const struct session *session;
    const char *name; /* of the only Cluster to follow, or NULL */
    bool json;
    /* Called after each burst of changes. It returns an exit status, or KEEP_GOING. */
    int (*on_frame)(struct follower *follower, const GPtrArray *statuses, bool timed_out);

    /* From the flags. */
    gboolean watch;
    gboolean wait;
    char *timeout;
    int64_t timeout_ms; /* 0 for none */

    struct queue *work;
    struct cache *cache;
    GHashTable *statuses; /* by key */
    char *shown;          /* the last frame or line of progress */
} follower_t;

/* The three flags, for flags_parse. Free the table with g_free. */
GOptionEntry *follower_flags_table(struct follower *follower);

/* Prints one line and returns false if they are wrong. */
bool follower_flags_check(struct follower *follower);

void follower_clear(struct follower *follower);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(follower_t, follower_clear)

int follower_run(struct follower *follower);

/* With --watch, only if it differs from the last. False if nobody reads any more. */
bool follower_show(struct follower *follower, const struct screen *screen, bool last);

/* Says on standard error what it waits for, unless that was the last thing said. */
void follower_tell(struct follower *follower, const char *text);

/* For a fresh read that has not ended the wait, with its error if it failed. Returns an exit status, or KEEP_GOING. */
int follower_retry(struct follower *follower, const GError *error, bool timed_out);

static inline bool state_is_final(enum state state)
{
    return state == STATE_SETTLED || state == STATE_FAILED;
}

/* The exit status of a wait that ends in this state. Unless it is settled, it complains with the text. */
int follower_conclude(enum state state, const char *text);
