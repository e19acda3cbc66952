#include "capstan/kube/limiter.h"

#include "capstan/base/clock.h"
#include "capstan/base/text.h"
#include "wait.h"

#define BURST_MS (2 * SECOND_MS)

/* Only the first of each namespace books a time, so that a newcomer finds one booking for each, however many wait. */
struct waiter {
    const char *namespace;
    pthread_cond_t is_first;
};

struct limiter {
    double interval_ms;
    pthread_mutex_t lock; /* for the rest */
    double free_from_ms;  /* the earliest time that is not booked */
    GQueue waiters;
};

struct limiter *limiter_new(int per_second)
{
    struct limiter *limiter = g_new0(struct limiter, 1);
    limiter->interval_ms = (double)SECOND_MS / per_second;
    pthread_mutex_init(&limiter->lock, NULL);
    return limiter;
}

void limiter_free(struct limiter *limiter)
{
    if (!limiter)
        return;
    pthread_mutex_destroy(&limiter->lock);
    g_free(limiter);
}

static struct waiter *first_of(const struct limiter *limiter, const char *namespace)
{
    for (const GList *link = limiter->waiters.head; link; link = link->next)
        if (text_equal(((const struct waiter *)link->data)->namespace, namespace))
            return link->data;
    return NULL;
}

/* Returns the delay until the time that it has booked, which may have passed. */
static int64_t book(struct limiter *limiter)
{
    const int64_t now_ms = clock_monotonic_ms();
    const double at_ms = MAX(limiter->free_from_ms, (double)(now_ms - BURST_MS));
    limiter->free_from_ms = at_ms + limiter->interval_ms;
    return (int64_t)at_ms - now_ms;
}

void limiter_wait(struct limiter *limiter, const char *namespace, const struct flag *cancel)
{
    struct waiter self = { .namespace = namespace };
    pthread_cond_init(&self.is_first, NULL);
    pthread_mutex_lock(&limiter->lock);
    g_queue_push_tail(&limiter->waiters, &self);
    while (first_of(limiter, namespace) != &self)
        pthread_cond_wait(&self.is_first, &limiter->lock);
    const int64_t delay_ms = book(limiter);
    pthread_mutex_unlock(&limiter->lock);

    flag_wait(cancel, delay_ms);

    pthread_mutex_lock(&limiter->lock);
    g_queue_remove(&limiter->waiters, &self);
    struct waiter *next = first_of(limiter, namespace);
    if (next)
        pthread_cond_signal(&next->is_first);
    pthread_mutex_unlock(&limiter->lock);
    pthread_cond_destroy(&self.is_first);
}
