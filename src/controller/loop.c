/* The workers that take keys from the queue, and the bounds on each pass. */
#include "capstan/base/clock.h"
#include "capstan/base/metrics.h"
#include "capstan/base/thread.h"
#include "capstan/controller/rollouts.h"
#include "link.h"
#include "memory.h"

enum {
    /* Even with all lanes full, some are left for the passes that call no workload cluster. */
    WORKER_LIMIT = QUICK_PLACES + PROMPT_PLACES + SLOW_PLACES + 8,
};

struct reconciler {
    struct cache *cache;
    struct queue *work;
    struct actor actor;
    struct lanes *lanes;
    struct limiter *limiter; /* or NULL */
    pthread_mutex_t lock;    /* for adding a worker, and for the table */
    pthread_t workers[WORKER_LIMIT];
    atomic_size_t worker_count;
    atomic_size_t busy_count;
    GHashTable *states; /* each belongs to the worker that has its key */
};

/* What lasts from one pass over a key to the next. */
struct key_state {
    char *key;
    struct reconcile_memory *memory;
    struct link link;
};

static void state_free(void *element)
{
    struct key_state *state = element;
    link_disconnect(&state->link);
    reconcile_memory_free(state->memory);
    g_free(state->key);
    g_free(state);
}

static struct key_state *state_of(struct reconciler *reconciler, const char *key)
{
    pthread_mutex_lock(&reconciler->lock);
    struct key_state *state = g_hash_table_lookup(reconciler->states, key);
    if (!state) {
        state = g_new(struct key_state, 1);
        state->key = g_strdup(key);
        state->memory = reconcile_memory_new();
        state->link = (struct link){ .lanes = reconciler->lanes, .key = state->key };
        g_hash_table_insert(reconciler->states, state->key, state);
    }
    pthread_mutex_unlock(&reconciler->lock);
    return state;
}

static void forget(struct reconciler *reconciler, const char *key)
{
    pthread_mutex_lock(&reconciler->lock);
    g_hash_table_remove(reconciler->states, key);
    pthread_mutex_unlock(&reconciler->lock);
    rollouts_forget(reconciler->actor.rollouts, key);
}

static struct reconcile_result reconcile(struct reconciler *reconciler, struct key_state *state)
{
    g_auto(GStrv) name = g_strsplit(state->key, "/", 3);
    struct actor actor = reconciler->actor;
    actor.link = &state->link;
    own_writes_await(&state->memory->own_writes);
    struct allowance allowance = {
        .deadline_ms = clock_monotonic_ms() + link_patience_ms(&state->link),
        .limiter = reconciler->limiter,
        .namespace = name[0],
    };
    api_allow(&allowance);
    const enum kind kind = g_str_equal(state->key, ROLLOUTS_KEY) ? KIND_ROLLOUT_POLICY
                           : name[2]                             ? KIND_CONFIG_MAP
                                                                 : KIND_CLUSTER;
    const struct reconcile_result result =
        kind == KIND_ROLLOUT_POLICY ? rollouts_reconcile(actor.rollouts, &actor)
        : kind == KIND_CONFIG_MAP   ? reconcile_config_map(reconciler->cache, &actor, state->memory, name[0], name[1])
                                    : reconcile_cluster(reconciler->cache, &actor, state->memory, name[0], name[1]);
    api_allow(NULL);
    metric_add(METRIC_RECONCILES,
               LABELS(kind_resource(kind, &(struct installation){ 0 }).kind, result.failed ? "failed" : "done"), 1);
    link_leave(&state->link, &allowance, result.again_ms);
    return result;
}

static void work_on(struct reconciler *reconciler, const char *key)
{
    const struct reconcile_result result = reconcile(reconciler, state_of(reconciler, key));
    if (result.gone)
        forget(reconciler, key);
    if (result.failed)
        queue_add_backoff(reconciler->work, key);
    else
        queue_forget(reconciler->work, key);
    if (result.again_ms > 0)
        queue_add_after(reconciler->work, key, result.again_ms);
}

static void *run_worker(void *context);

/* Even an idle thread costs some pages, so one is started only when no other is left to take the next key. */
static void keep_one_idle(struct reconciler *reconciler)
{
    pthread_mutex_lock(&reconciler->lock);
    if (reconciler->busy_count == reconciler->worker_count && reconciler->worker_count < WORKER_LIMIT) {
        reconciler->workers[reconciler->worker_count] = thread_start("reconciler", run_worker, reconciler);
        reconciler->worker_count++; /* only now may reconciler_stop join it */
    }
    pthread_mutex_unlock(&reconciler->lock);
}

static void *run_worker(void *context)
{
    struct reconciler *reconciler = context;
    for (char *key; (key = queue_next(reconciler->work)) != NULL; g_free(key)) {
        metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, (double)queue_depth(reconciler->work));
        reconciler->busy_count++;
        keep_one_idle(reconciler);
        work_on(reconciler, key);
        reconciler->busy_count--;
        queue_done(reconciler->work, key);
    }
    return NULL;
}

struct reconciler *reconciler_start(struct cache *cache, struct queue *work, struct actor actor)
{
    const int rate = cache_peek_options(cache)->requests_per_second;
    struct reconciler *reconciler = g_new(struct reconciler, 1);
    *reconciler = (struct reconciler){
        .cache = cache,
        .work = work,
        .actor = actor,
        .lanes = lanes_new(work),
        .limiter = rate > 0 ? limiter_new(rate) : NULL,
        .states = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, state_free),
    };
    reconciler->actor.rollouts = rollouts_new(cache, work);
    pthread_mutex_init(&reconciler->lock, NULL);
    memory_declare_gauges();
    metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, 0);

    keep_one_idle(reconciler);
    return reconciler;
}

void reconciler_stop(struct reconciler *reconciler)
{
    for (size_t i = 0; i < reconciler->worker_count; i++) /* one that is still at work may add another */
        pthread_join(reconciler->workers[i], NULL);
    g_hash_table_unref(reconciler->states);
    rollouts_free(reconciler->actor.rollouts);
    lanes_free(reconciler->lanes);
    limiter_free(reconciler->limiter);
    pthread_mutex_destroy(&reconciler->lock);
    g_free(reconciler);
}
