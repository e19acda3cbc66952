#include "lane.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>

/* One namespace's. Exists while any of its keys has a ticket. */
struct share {
    char *namespace;
    unsigned held;
    GQueue waiting; /* of tickets */
};

struct ticket {
    char *key;
    struct share *share;
    bool admitted;
};

struct lane {
    struct queue *work;
    pthread_mutex_t lock; /* for the rest */
    unsigned vacant;
    GHashTable *tickets; /* by key */
    GHashTable *shares;  /* by namespace */
    GQueue turns;        /* the shares in which some key waits, the one served last at the end */
};

static void share_free(void *element)
{
    struct share *share = element;
    g_queue_clear(&share->waiting);
    g_free(share->namespace);
    g_free(share);
}

static void ticket_free(void *element)
{
    struct ticket *ticket = element;
    g_free(ticket->key);
    g_free(ticket);
}

struct lane *lane_new(unsigned places, struct queue *work)
{
    struct lane *lane = g_new0(struct lane, 1);
    lane->work = work;
    lane->vacant = places;
    lane->tickets = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, ticket_free);
    lane->shares = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, share_free);
    pthread_mutex_init(&lane->lock, NULL);
    return lane;
}

void lane_free(struct lane *lane)
{
    g_queue_clear(&lane->turns);
    g_hash_table_unref(lane->shares);
    g_hash_table_unref(lane->tickets);
    pthread_mutex_destroy(&lane->lock);
    g_free(lane);
}

static struct share *share_for(struct lane *lane, const char *key)
{
    g_autofree char *namespace = g_strndup(key, strcspn(key, "/"));
    struct share *share = g_hash_table_lookup(lane->shares, namespace);
    if (!share) {
        share = g_new0(struct share, 1);
        share->namespace = g_steal_pointer(&namespace);
        g_hash_table_insert(lane->shares, share->namespace, share);
    }
    return share;
}

static bool has_room(const struct lane *lane, const struct share *share)
{
    return share->held < lane->vacant;
}

static void admit(struct lane *lane, struct ticket *ticket)
{
    ticket->admitted = true;
    ticket->share->held++;
    lane->vacant--;
}

/* It cannot overtake a key of its own namespace: while one waits, that namespace has no room. */
static struct ticket *issue(struct lane *lane, const char *key)
{
    struct share *share = share_for(lane, key);
    struct ticket *ticket = g_new(struct ticket, 1);
    *ticket = (struct ticket){ .key = g_strdup(key), .share = share };
    g_hash_table_insert(lane->tickets, ticket->key, ticket);
    if (has_room(lane, share)) {
        admit(lane, ticket);
        return ticket;
    }
    if (g_queue_is_empty(&share->waiting))
        g_queue_push_tail(&lane->turns, share);
    g_queue_push_tail(&share->waiting, ticket);
    return ticket;
}

bool lane_enter(struct lane *lane, const char *key)
{
    pthread_mutex_lock(&lane->lock);
    const struct ticket *ticket = g_hash_table_lookup(lane->tickets, key);
    const bool admitted = (ticket ? ticket : issue(lane, key))->admitted;
    pthread_mutex_unlock(&lane->lock);
    return admitted;
}

/* Of those that wait, the first that holds the fewest places; or NULL. */
static struct share *neediest(const struct lane *lane)
{
    struct share *found = NULL;
    for (const GList *link = lane->turns.head; link && (!found || found->held > 0); link = link->next) {
        struct share *share = link->data;
        if (!found || share->held < found->held)
            found = share;
    }
    return found;
}

static void admit_waiting(struct lane *lane)
{
    for (struct share *share; (share = neediest(lane)) != NULL && has_room(lane, share);) {
        struct ticket *ticket = g_queue_pop_head(&share->waiting);
        g_queue_remove(&lane->turns, share);
        if (!g_queue_is_empty(&share->waiting))
            g_queue_push_tail(&lane->turns, share);
        admit(lane, ticket);
        queue_add(lane->work, ticket->key);
    }
}

void lane_leave(struct lane *lane, const char *key)
{
    pthread_mutex_lock(&lane->lock);
    const struct ticket *ticket = g_hash_table_lookup(lane->tickets, key);
    if (ticket && ticket->admitted) {
        struct share *share = ticket->share;
        g_hash_table_remove(lane->tickets, key);
        lane->vacant++;
        if (--share->held == 0 && g_queue_is_empty(&share->waiting))
            g_hash_table_remove(lane->shares, share->namespace);
        admit_waiting(lane);
    }
    pthread_mutex_unlock(&lane->lock);
}
