/* What each Cluster's addons hold up, as last decided from the cache, until something that concerns the Cluster
 * changes. A hook that is held is called again and again, and deciding costs as much as the entries are long.
 * Thread-safe. */
#pragma once

#include "capstan/model/blocker.h"

typedef struct addon_holds {
    struct blocker *wrong; /* these two as in addons_status */
    struct blocker *waiting;
    bool unread; /* the addons' state could not be read */
    bool needs_live;
} addon_holds_t;

void addon_holds_clear(struct addon_holds *holds);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(addon_holds_t, addon_holds_clear)

struct hold_memo *hold_memo_new(void);
void hold_memo_free(struct hold_memo *memo);

/* These two are for one thread. After a miss it reads the cache, decides, and offers the result, which is dropped if
 * the Cluster has been forgotten since the miss. */
bool hold_memo_recall(struct hold_memo *memo, const char *key, struct addon_holds *out);
void hold_memo_offer(struct hold_memo *memo, const char *key, const struct addon_holds *holds);

/* NULL forgets all. */
void hold_memo_forget(struct hold_memo *memo, const char *key);
