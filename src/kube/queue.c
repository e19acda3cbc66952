#include "capstan/kube/queue.h"

#include "capstan/base/clock.h"
#include "capstan/base/thread.h"
#include "wait.h"

#include <glib.h>
#include <string.h>

#define FIRST_BACKOFF_MS 50
#define BACKOFF_LIMIT_MS (30 * SECOND_MS)

/* Exists while anything is known of its key. */
struct queue_entry {
    char *key;
    bool wanted; /* a pass is owed: the entry is in its line, or goes there once it is no longer active */
    bool active; /* with a worker */
    unsigned failures;
    int64_t taken_ms; /* when its pass began */
    int64_t due_ms;
    GSequenceIter *delay; /* its place in `delayed`, or NULL */
};

/* The ready keys of one namespace. Exists while there are any. */
struct line {
    char *namespace;
    GQueue ready;
};

struct queue {
    pthread_mutex_t lock;
    GQueue idle;                   /* the conditions of the workers that wait, the last to finish first */
    GQueue young;                  /* the active entries that count towards QUEUE_YOUNG_LIMIT, the oldest first */
    pthread_cond_t earliest_moved; /* for the timer alone */
    pthread_t timer;
    GHashTable *entries;
    GHashTable *lines; /* by namespace */
    GQueue turns;      /* the same lines, the one that is served next first */
    size_t depth;
    GSequence *delayed; /* by due_ms */
    bool shut_down;
};

static void entry_free(void *element)
{
    struct queue_entry *entry = element;
    g_free(entry->key);
    g_free(entry);
}

static void line_free(void *element)
{
    struct line *line = element;
    g_queue_clear(&line->ready);
    g_free(line->namespace);
    g_free(line);
}

static struct queue_entry *entry_for(struct queue *queue, const char *key)
{
    struct queue_entry *entry = g_hash_table_lookup(queue->entries, key);
    if (!entry) {
        entry = g_new0(struct queue_entry, 1);
        entry->key = g_strdup(key);
        g_hash_table_insert(queue->entries, entry->key, entry);
    }
    return entry;
}

static void drop_if_idle(struct queue *queue, const struct queue_entry *entry)
{
    if (!entry->wanted && !entry->active && !entry->delay && entry->failures == 0)
        g_hash_table_remove(queue->entries, entry->key);
}

/* A thread keeps the stack and the malloc cache that it once needed, so the few that have worked last go again. */
static void wake_worker(struct queue *queue)
{
    pthread_cond_t *woken = g_queue_pop_head(&queue->idle);
    if (woken)
        pthread_cond_signal(woken);
}

static bool can_serve(const struct queue *queue)
{
    return queue->depth > 0 && queue->young.length < QUEUE_YOUNG_LIMIT;
}

static void wait_until_woken(struct queue *queue)
{
    pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
    g_queue_push_head(&queue->idle, &woken);
    pthread_cond_wait(&woken, &queue->lock);
    g_queue_remove(&queue->idle, &woken); /* a wait can end unasked */
    pthread_cond_destroy(&woken);
}

static void offer(struct queue *queue, struct queue_entry *entry)
{
    g_autofree char *namespace = g_strndup(entry->key, strcspn(entry->key, "/"));
    struct line *line = g_hash_table_lookup(queue->lines, namespace);
    if (!line) {
        line = g_new0(struct line, 1);
        line->namespace = g_steal_pointer(&namespace);
        g_hash_table_insert(queue->lines, line->namespace, line);
        g_queue_push_tail(&queue->turns, line);
    }
    g_queue_push_tail(&line->ready, entry);
    if (++queue->depth == 1 && can_serve(queue)) /* that worker wakes the next */
        wake_worker(queue);
}

static struct queue_entry *take_turn(struct queue *queue)
{
    struct line *line = g_queue_pop_head(&queue->turns);
    struct queue_entry *entry = g_queue_pop_head(&line->ready);
    queue->depth--;
    if (g_queue_is_empty(&line->ready))
        g_hash_table_remove(queue->lines, line->namespace);
    else
        g_queue_push_tail(&queue->turns, line);
    return entry;
}

static void want(struct queue *queue, struct queue_entry *entry)
{
    if (!entry->wanted && !entry->active)
        offer(queue, entry);
    entry->wanted = true;
}

static int compare_due(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    const struct queue_entry *left = a;
    const struct queue_entry *right = b;
    return (left->due_ms > right->due_ms) - (left->due_ms < right->due_ms);
}

static void want_after(struct queue *queue, struct queue_entry *entry, int64_t delay_ms)
{
    const int64_t due_ms = clock_monotonic_ms() + CLAMP(delay_ms, 0, INT64_MAX / 2);
    if (entry->delay && entry->due_ms <= due_ms)
        return;

    g_clear_pointer(&entry->delay, g_sequence_remove);
    entry->due_ms = due_ms;
    entry->delay = g_sequence_insert_sorted(queue->delayed, entry, compare_due, NULL);
    if (g_sequence_iter_is_begin(entry->delay))
        pthread_cond_signal(&queue->earliest_moved);
}

/* The entry whose pass has to end or age before another may begin; or NULL. */
static const struct queue_entry *peek_obstacle(struct queue *queue)
{
    return queue->young.length == QUEUE_YOUNG_LIMIT ? g_queue_peek_head(&queue->young) : NULL;
}

static void *run_timer(void *argument)
{
    struct queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->shut_down) {
        GSequenceIter *first = g_sequence_get_begin_iter(queue->delayed);
        struct queue_entry *entry = g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
        const struct queue_entry *obstacle = peek_obstacle(queue);
        const int64_t due_ms = entry ? entry->due_ms : INT64_MAX;
        const int64_t aged_ms = obstacle ? obstacle->taken_ms + QUEUE_YOUNG_MS : INT64_MAX;
        const int64_t now_ms = clock_monotonic_ms();
        if (obstacle && aged_ms <= now_ms) {
            g_queue_pop_head(&queue->young);
            if (can_serve(queue))
                wake_worker(queue);
        } else if (entry && due_ms <= now_ms) {
            g_clear_pointer(&entry->delay, g_sequence_remove);
            want(queue, entry);
        } else if (entry || obstacle) {
            condition_wait_until(&queue->earliest_moved, &queue->lock, MIN(due_ms, aged_ms));
        } else {
            pthread_cond_wait(&queue->earliest_moved, &queue->lock);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

struct queue *queue_new(void)
{
    struct queue *queue = g_new0(struct queue, 1);
    pthread_mutex_init(&queue->lock, NULL);
    condition_init(&queue->earliest_moved);
    queue->entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_free);
    queue->lines = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, line_free);
    queue->delayed = g_sequence_new(NULL);
    queue->timer = thread_start("queue", run_timer, queue);
    return queue;
}

void queue_free(struct queue *queue)
{
    if (!queue)
        return;

    queue_shut_down(queue);
    pthread_join(queue->timer, NULL);
    g_sequence_free(queue->delayed);
    g_queue_clear(&queue->turns);
    g_queue_clear(&queue->young);
    g_hash_table_unref(queue->lines);
    g_hash_table_unref(queue->entries);
    pthread_cond_destroy(&queue->earliest_moved);
    pthread_mutex_destroy(&queue->lock);
    g_free(queue);
}

void queue_add(struct queue *queue, const char *key)
{
    pthread_mutex_lock(&queue->lock);
    want(queue, entry_for(queue, key));
    pthread_mutex_unlock(&queue->lock);
}

void queue_add_after(struct queue *queue, const char *key, int64_t delay_ms)
{
    pthread_mutex_lock(&queue->lock);
    want_after(queue, entry_for(queue, key), delay_ms);
    pthread_mutex_unlock(&queue->lock);
}

void queue_add_backoff(struct queue *queue, const char *key)
{
    pthread_mutex_lock(&queue->lock);
    struct queue_entry *entry = entry_for(queue, key);
    want_after(queue, entry, backoff_ms(entry->failures++, FIRST_BACKOFF_MS, BACKOFF_LIMIT_MS));
    pthread_mutex_unlock(&queue->lock);
}

void queue_forget(struct queue *queue, const char *key)
{
    pthread_mutex_lock(&queue->lock);
    struct queue_entry *entry = entry_for(queue, key);
    entry->failures = 0;
    drop_if_idle(queue, entry);
    pthread_mutex_unlock(&queue->lock);
}

char *queue_next(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->shut_down && !can_serve(queue))
        wait_until_woken(queue);

    char *key = NULL;
    if (!queue->shut_down) {
        struct queue_entry *entry = take_turn(queue);
        entry->wanted = false;
        entry->active = true;
        entry->taken_ms = clock_monotonic_ms();
        g_queue_push_tail(&queue->young, entry);
        key = g_strdup(entry->key);
    }
    if (can_serve(queue))
        wake_worker(queue);
    else if (peek_obstacle(queue))
        pthread_cond_signal(&queue->earliest_moved);
    pthread_mutex_unlock(&queue->lock);
    return key;
}

void queue_done(struct queue *queue, const char *key)
{
    pthread_mutex_lock(&queue->lock);
    struct queue_entry *entry = entry_for(queue, key);
    g_queue_remove(&queue->young, entry);
    if (entry->active && entry->wanted)
        offer(queue, entry);
    entry->active = false;
    drop_if_idle(queue, entry);
    pthread_mutex_unlock(&queue->lock);
}

void queue_shut_down(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->shut_down = true;
    while (!g_queue_is_empty(&queue->idle))
        wake_worker(queue);
    pthread_cond_signal(&queue->earliest_moved);
    pthread_mutex_unlock(&queue->lock);
}

size_t queue_depth(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const size_t depth = queue->depth;
    pthread_mutex_unlock(&queue->lock);
    return depth;
}
