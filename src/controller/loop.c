/* The workers that take Clusters from the queue. */
#include "capstan/base/metrics.h"
#include "capstan/base/thread.h"
#include "capstan/controller/rollouts.h"
#include "memory.h"

enum {
    /* Far more than the work needs. A worker waits out each workload cluster that hangs, and those must leave enough
     * for the rest; an idle one costs a few pages of stack. */
    WORKER_COUNT = 32,
};

struct reconciler {
    struct cache *cache;
    struct queue *work;
    struct actor actor;
    pthread_t workers[WORKER_COUNT];
    pthread_mutex_t lock; /* for the table; a memory belongs to the worker that has its key */
    GHashTable *memories;
};

static struct reconcile_memory *memory_of(struct reconciler *reconciler, const char *key)
{
    pthread_mutex_lock(&reconciler->lock);
    struct reconcile_memory *memory = g_hash_table_lookup(reconciler->memories, key);
    if (!memory) {
        memory = reconcile_memory_new();
        g_hash_table_insert(reconciler->memories, g_strdup(key), memory);
    }
    pthread_mutex_unlock(&reconciler->lock);
    return memory;
}

static void forget(struct reconciler *reconciler, const char *key)
{
    pthread_mutex_lock(&reconciler->lock);
    g_hash_table_remove(reconciler->memories, key);
    pthread_mutex_unlock(&reconciler->lock);
    rollouts_forget(reconciler->actor.rollouts, key);
}

static void work_on(struct reconciler *reconciler, const char *key)
{
    g_auto(GStrv) name = g_strsplit(key, "/", 3);
    const struct reconcile_result result =
        g_str_equal(key, ROLLOUTS_KEY)
            ? rollouts_reconcile(reconciler->actor.rollouts, &reconciler->actor)
            : (name[2] ? reconcile_config_map : reconcile_cluster)(reconciler->cache, &reconciler->actor,
                                                                   memory_of(reconciler, key), name[0], name[1]);
    if (result.gone)
        forget(reconciler, key);
    if (result.failed)
        queue_add_backoff(reconciler->work, key);
    else
        queue_forget(reconciler->work, key);
    if (result.again_ms > 0)
        queue_add_after(reconciler->work, key, result.again_ms);
}

static void *run_worker(void *context)
{
    struct reconciler *reconciler = context;
    for (char *key; (key = queue_next(reconciler->work)) != NULL; g_free(key)) {
        metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, (double)queue_depth(reconciler->work));
        work_on(reconciler, key);
        queue_done(reconciler->work, key);
    }
    return NULL;
}

struct reconciler *reconciler_start(struct cache *cache, struct queue *work, struct actor actor)
{
    struct reconciler *reconciler = g_new(struct reconciler, 1);
    *reconciler = (struct reconciler){
        .cache = cache,
        .work = work,
        .actor = actor,
        .memories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)reconcile_memory_free),
    };
    reconciler->actor.rollouts = rollouts_new(cache, work);
    pthread_mutex_init(&reconciler->lock, NULL);
    memory_declare_gauges();
    metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, 0);

    for (size_t i = 0; i < WORKER_COUNT; i++)
        reconciler->workers[i] = thread_start("reconciler", run_worker, reconciler);
    return reconciler;
}

void reconciler_stop(struct reconciler *reconciler)
{
    for (size_t i = 0; i < WORKER_COUNT; i++)
        pthread_join(reconciler->workers[i], NULL);
    g_hash_table_unref(reconciler->memories);
    rollouts_free(reconciler->actor.rollouts);
    pthread_mutex_destroy(&reconciler->lock);
    g_free(reconciler);
}
