#include "capstan/cache/hold_memo.h"

#include "capstan/base/clock.h"

#include <pthread.h>

/* So that no hook is held for good by a change that was routed to no Cluster. */
#define LIFETIME_MS MINUTE_MS

struct remembered {
    struct addon_holds holds;
    int64_t until_ms; /* 0 until they are offered */
};

struct hold_memo {
    pthread_mutex_t lock;
    GHashTable *by_key;
};

void addon_holds_clear(struct addon_holds *holds)
{
    blocker_free(holds->wrong);
    blocker_free(holds->waiting);
}

static struct addon_holds addon_holds_copy(const struct addon_holds *holds)
{
    return (struct addon_holds){ .wrong = blocker_copy(holds->wrong), .waiting = blocker_copy(holds->waiting) };
}

static void remembered_free(void *element)
{
    struct remembered *remembered = element;
    addon_holds_clear(&remembered->holds);
    g_free(remembered);
}

struct hold_memo *hold_memo_new(void)
{
    struct hold_memo *memo = g_new(struct hold_memo, 1);
    pthread_mutex_init(&memo->lock, NULL);
    memo->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, remembered_free);
    return memo;
}

void hold_memo_free(struct hold_memo *memo)
{
    g_hash_table_unref(memo->by_key);
    pthread_mutex_destroy(&memo->lock);
    g_free(memo);
}

bool hold_memo_recall(struct hold_memo *memo, const char *key, struct addon_holds *out)
{
    pthread_mutex_lock(&memo->lock);
    const struct remembered *remembered = g_hash_table_lookup(memo->by_key, key);
    const bool known = remembered && clock_monotonic_ms() < remembered->until_ms;
    if (known)
        *out = addon_holds_copy(&remembered->holds);
    else
        g_hash_table_insert(memo->by_key, g_strdup(key), g_new0(struct remembered, 1));
    pthread_mutex_unlock(&memo->lock);
    return known;
}

void hold_memo_offer(struct hold_memo *memo, const char *key, const struct addon_holds *holds)
{
    pthread_mutex_lock(&memo->lock);
    struct remembered *remembered = g_hash_table_lookup(memo->by_key, key);
    if (remembered && remembered->until_ms == 0 && !holds->unread && !holds->needs_live)
        *remembered = (struct remembered){ addon_holds_copy(holds), clock_monotonic_ms() + LIFETIME_MS };
    pthread_mutex_unlock(&memo->lock);
}

void hold_memo_forget(struct hold_memo *memo, const char *key)
{
    pthread_mutex_lock(&memo->lock);
    if (key)
        g_hash_table_remove(memo->by_key, key);
    else
        g_hash_table_remove_all(memo->by_key);
    pthread_mutex_unlock(&memo->lock);
}
