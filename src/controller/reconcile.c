#include "capstan/controller/reconcile.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"
#include "capstan/base/thread.h"
#include "memo.h"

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
    pthread_mutex_t lock; /* for the table; a memo belongs to the worker that has its key */
    GHashTable *memos;
};

/* One pass of the reconciler over one Cluster. */
struct visit {
    const struct actor *actor;
    struct pass pass;
    struct memo *memo;
    struct snapshot *cached;
    struct snapshot *live; /* NULL until a plan wants it */
    int64_t again_ms;
    GError *error; /* the first */
};

static void note_error(struct visit *visit, GError *error)
{
    if (!visit->error)
        visit->error = error;
    else if (error)
        g_error_free(error);
}

/* A cache may say no; only a live read says yes. NULL if there is none to be had. */
static struct snapshot *observe_live(struct visit *visit, unsigned parts)
{
    GError *error = NULL;
    if (!visit->live)
        visit->live = observe(&visit->pass, SOURCE_LIVE, &error);
    if (visit->live)
        observe_parts(&visit->pass, visit->live, parts);
    if (visit->live && visit->live->read_error)
        fail(&error, ERROR_UNAVAILABLE, "%s", visit->live->read_error);
    note_error(visit, error);
    return visit->live;
}

static void carry_out(struct visit *visit, enum topic topic, const struct changes *changes)
{
    GError *error = NULL;
    changes_apply(&visit->pass, changes, visit->actor, &error);
    note_error(visit, error);
    if (changes->again_ms > 0)
        visit->again_ms = visit->again_ms > 0 ? MIN(visit->again_ms, changes->again_ms) : changes->again_ms;
    if (changes->writes->len > 0)
        g_clear_pointer(&visit->live, snapshot_free);
    if (!visit->cached->cluster->paused)
        memo_notice(visit->memo, topic, &visit->pass, changes, visit->actor);
}

static struct upgrade *decide_upgrade(struct pass *pass, struct snapshot *snapshot)
{
    struct upgrade *upgrade = upgrade_decide(snapshot, clock_now_ms());
    if (!upgrade->changes->needs_live)
        return upgrade;
    upgrade_free(upgrade);
    observe_parts(pass, snapshot, PART_WORKLOAD);
    return upgrade_decide(snapshot, clock_now_ms());
}

static void visit_upgrade(struct visit *visit)
{
    /* A Job is looked at every second for minutes. Until that calls for a write, the caches do for the rest. */
    g_autoptr(upgrade_t) upgrade = decide_upgrade(&visit->pass, visit->cached);
    if (changes_wants_live(upgrade->changes)) {
        g_clear_pointer(&upgrade, upgrade_free);
        struct snapshot *live = observe_live(visit, PART_MACHINES | PART_CLASS);
        if (!live || live->read_error)
            return;
        snapshot_inherit_workload(live, visit->cached);
        upgrade = decide_upgrade(&visit->pass, live);
    }

    memo_count_upgrade(visit->memo, upgrade_foremost(upgrade)->standing);
    carry_out(visit, TOPIC_UPGRADE, upgrade->changes);
}

static void visit_addons(struct visit *visit)
{
    addons_fetch_configs(&visit->pass, visit->cached->cluster);
    observe_parts(&visit->pass, visit->cached, PART_ADDONS);
    g_autoptr(addons_decision_t) addons = addons_decide(visit->cached);
    if (changes_wants_live(addons->changes)) {
        const struct snapshot *live = observe_live(visit, PART_MACHINES | PART_ADDONS);
        if (!live)
            return;
        addons_decision_free(addons);
        addons = addons_decide(live);
    }
    memo_count_addons(visit->memo, addons->reports);
    carry_out(visit, TOPIC_ADDONS, addons->changes);
}

/* Losing a race for an object is no trouble: the next pass sees what won. */
static void tell_of_error(struct visit *visit, const char *key)
{
    const GError *error = visit->error;
    const struct snapshot *snapshot = visit->cached;
    if (error)
        log_debug(key, "the pass failed: %s", error->message);
    if (error_is(error, ERROR_CONFLICT) || error_is(error, ERROR_NOT_FOUND) || snapshot->cluster->paused ||
        api_interrupted(visit->pass.api))
        return;

    g_autoptr(changes_t) changes = changes_new();
    if (error_is(error, ERROR_UNAVAILABLE) && visit->memo->noticed[TOPIC_ERRORS])
        return; /* its text differs from try to try */
    if (error)
        changes_notice(changes, &snapshot->cluster_resource, &snapshot->cluster->record, EVENT_WARNING, "RequestFailed",
                       "%s; Capstan keeps trying%s", error->message,
                       error_is(error, ERROR_FORBIDDEN) ? ": grant it that permission, or mend its credentials" : "");
    memo_notice(visit->memo, TOPIC_ERRORS, &visit->pass, changes, visit->actor);
}

static struct memo *memo_of(struct reconciler *reconciler, const char *key)
{
    pthread_mutex_lock(&reconciler->lock);
    struct memo *memo = g_hash_table_lookup(reconciler->memos, key);
    if (!memo) {
        memo = g_new0(struct memo, 1);
        g_hash_table_insert(reconciler->memos, g_strdup(key), memo);
    }
    pthread_mutex_unlock(&reconciler->lock);
    return memo;
}

static void forget(struct reconciler *reconciler, const char *key)
{
    pthread_mutex_lock(&reconciler->lock);
    g_hash_table_remove(reconciler->memos, key);
    pthread_mutex_unlock(&reconciler->lock);
    queue_forget(reconciler->work, key);
}

static void reconcile(struct reconciler *reconciler, const char *key)
{
    g_auto(GStrv) name = g_strsplit(key, "/", 2);
    struct visit visit = { .actor = &reconciler->actor, .pass = cache_pass(reconciler->cache, name[0], name[1]) };
    visit.pass.may_call_workload = true;

    g_autoptr(snapshot_t) cached = visit.cached = observe(&visit.pass, SOURCE_CACHE, NULL);
    if (!cached) {
        forget(reconciler, key);
        return;
    }
    observe_parts(&visit.pass, cached, PART_MACHINES | PART_CLASS);
    visit.memo = memo_of(reconciler, key);
    if (!cached->read_error) /* else the watch that is behind asks for a pass when it has caught up */
        visit_upgrade(&visit);
    visit_addons(&visit);
    tell_of_error(&visit, key);

    if (visit.error)
        queue_add_backoff(reconciler->work, key);
    else
        queue_forget(reconciler->work, key);
    if (visit.again_ms > 0)
        queue_add_after(reconciler->work, key, visit.again_ms);

    g_clear_error(&visit.error);
    snapshot_free(visit.live);
    pass_clear(&visit.pass);
}

static void *run_worker(void *context)
{
    struct reconciler *reconciler = context;
    for (char *key; (key = queue_next(reconciler->work)) != NULL; g_free(key)) {
        metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, (double)queue_depth(reconciler->work));
        reconcile(reconciler, key);
        queue_done(reconciler->work, key);
    }
    return NULL;
}

static void free_memo(void *memo)
{
    memo_free(memo);
}

struct reconciler *reconciler_start(struct cache *cache, struct queue *work, struct actor actor)
{
    struct reconciler *reconciler = g_new(struct reconciler, 1);
    *reconciler = (struct reconciler){
        .cache = cache,
        .work = work,
        .actor = actor,
        .memos = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_memo),
    };
    pthread_mutex_init(&reconciler->lock, NULL);
    memo_declare_gauges();
    metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, 0);

    for (size_t i = 0; i < WORKER_COUNT; i++)
        reconciler->workers[i] = thread_start("reconciler", run_worker, reconciler);
    return reconciler;
}

void reconciler_stop(struct reconciler *reconciler)
{
    for (size_t i = 0; i < WORKER_COUNT; i++)
        pthread_join(reconciler->workers[i], NULL);
    g_hash_table_unref(reconciler->memos);
    pthread_mutex_destroy(&reconciler->lock);
    g_free(reconciler);
}
