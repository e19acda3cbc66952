/* One pass over one Cluster: decide from the cache, decide again live if that would write, apply, report. */
#include "capstan/addons/decide.h"
#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/log.h"
#include "capstan/controller/observe.h"
#include "capstan/controller/rollouts.h"
#include "capstan/engine/decide.h"
#include "capstan/model/conditions.h"
#include "history.h"
#include "memory.h"

struct reconciliation {
    const struct actor *actor;
    struct pass pass;
    struct reconcile_memory *memory;
    struct snapshot *cached;
    struct snapshot *live; /* NULL until a decision wants it */
    struct verdict verdicts[CONDITION_COUNT];
    const struct verdict *decided[CONDITION_COUNT]; /* those of the above that this pass has come to */
    GPtrArray *node_courses; /* this and the next: NULL until they are decided, and without a policy */
    GPtrArray *addon_courses;
    bool nodes_healthy;
    int64_t again_ms;
    GError *error; /* the first */
};

static void note_error(struct reconciliation *r, GError *error)
{
    if (!r->error)
        r->error = error;
    else if (error)
        g_error_free(error);
}

static void note_verdict(struct reconciliation *r, enum own_condition type, const struct verdict *verdict)
{
    r->verdicts[type] = (struct verdict){ verdict->state, blocker_copy(verdict->blocker) };
    r->decided[type] = &r->verdicts[type];
}

/* A cache may say no; only a live read says yes. NULL if there is none to be had. */
static struct snapshot *observe_live(struct reconciliation *r, unsigned parts)
{
    GError *error = NULL;
    if (!r->live)
        r->live = observe(&r->pass, SOURCE_LIVE, &error);
    if (r->live)
        observe_parts(&r->pass, r->live, parts);
    if (r->live && r->live->read_error)
        fail(&error, ERROR_UNAVAILABLE, "%s", r->live->read_error);
    note_error(r, error);
    return r->live;
}

static void look_again(struct reconciliation *r, int64_t after_ms)
{
    if (after_ms > 0)
        r->again_ms = r->again_ms > 0 ? MIN(r->again_ms, after_ms) : after_ms;
}

static void apply(struct reconciliation *r, const struct changes *changes)
{
    GError *error = NULL;
    changes_apply(&r->pass, changes, r->actor, &error);
    note_error(r, error);
    look_again(r, changes->again_ms);
    if (changes->writes->len > 0)
        g_clear_pointer(&r->live, snapshot_free);
}

static bool must_await_lane(struct reconciliation *r, const struct changes *changes)
{
    bool calls_workload = changes->reads->len > 0 || changes->check_reads->len > 0;
    EACH (const struct write, write, changes->writes)
        calls_workload |= write->site == API_WORKLOAD;
    return calls_workload && !pass_enter_lane(&r->pass);
}

static void carry_out(struct reconciliation *r, enum topic topic, const struct changes *changes)
{
    if (must_await_lane(r, changes))
        return;
    apply(r, changes);
    if (!r->cached->cluster->paused)
        memory_notice(r->memory, topic, &r->pass, changes, r->actor);
}

/* Returns whether the changes ask for anything. */
static bool observe_asked(struct reconciliation *r, struct snapshot *snapshot, const struct changes *changes)
{
    if (changes->wants_addons) {
        observe_addon_configs(&r->pass, snapshot->cluster);
        observe_parts(&r->pass, snapshot, PART_ADDONS);
        addons_status_free(observe_addons_verdict(snapshot));
    } else if (changes->reads->len > 0) {
        observe_nodes(&r->pass, snapshot, changes->reads, r->memory->evictions);
    } else if (changes->check_reads->len > 0) {
        observe_checks(&r->pass, snapshot, changes->check_reads, memory_peek_plurals(r->memory));
    } else {
        return false;
    }
    return true;
}

/* Every read is answered with a view, if only of an error, so this ends. NULL if it has to await the lane. */
static struct upgrade_status *decide_upgrade(struct reconciliation *r, struct snapshot *snapshot)
{
    for (;;) {
        g_autoptr(upgrade_status_t) upgrade = engine_decide(snapshot, clock_now_ms());
        if (must_await_lane(r, upgrade->changes))
            return NULL;
        if (!observe_asked(r, snapshot, upgrade->changes))
            return g_steal_pointer(&upgrade);
    }
}

static void reconcile_nodes(struct reconciliation *r)
{
    /* A Job is looked at every second for minutes. Until that calls for a write, the cache does for the rest. A kind
     * that the cache lacks is read live, which either works or says what is wrong. */
    g_autoptr(upgrade_status_t) upgrade = decide_upgrade(r, r->cached);
    if (upgrade && (changes_want_live(upgrade->changes) || (r->cached->read_error && upgrade->managed))) {
        g_clear_pointer(&upgrade, upgrade_status_free);
        struct snapshot *live = observe_live(r, PART_MACHINES | PART_CLASS);
        if (!live)
            return;
        live->node_views = g_steal_pointer(&r->cached->node_views);
        live->check_views = g_steal_pointer(&r->cached->check_views);
        upgrade = decide_upgrade(r, live);
    }
    if (!upgrade)
        return;

    note_verdict(r, CONDITION_NODES_UP_TO_DATE, &upgrade->versions);
    r->node_courses = g_steal_pointer(&upgrade->courses);
    r->nodes_healthy = upgrade->nodes_healthy;
    if (upgrade->versions.state != STATE_UNKNOWN)
        memory_count_upgrade(r->memory, upgrade);
    carry_out(r, TOPIC_UPGRADE, upgrade->changes);
}

static void reconcile_addons(struct reconciliation *r)
{
    observe_addon_configs(&r->pass, r->cached->cluster);
    observe_parts(&r->pass, r->cached, PART_ADDONS);
    int64_t recheck_ms = r->memory->recheck_ms;
    r->cached->addons->recheck = recheck_next(&recheck_ms, r->pass.options->secret_check_ms, clock_monotonic_ms());
    g_autoptr(addons_status_t) addons = addons_decide(r->cached);
    if (addons->reads->len > 0 && !pass_enter_lane(&r->pass))
        return;
    r->memory->recheck_ms = recheck_ms;
    if (changes_want_live(addons->changes)) {
        struct snapshot *live = observe_live(r, PART_MACHINES | PART_ADDONS);
        if (!live)
            return;
        live->addons->recheck = r->cached->addons->recheck;
        addons_status_free(addons);
        addons = addons_decide(live);
        if (addons->reads->len > 0 && !pass_enter_lane(&r->pass))
            return;
        if (observe_prerequisites(&r->pass, live, addons->reads)) {
            addons_status_free(addons);
            addons = addons_decide(live);
        }
    }
    note_verdict(r, CONDITION_ADDONS_READY, &addons->verdict);
    r->addon_courses = g_steal_pointer(&addons->courses);
    memory_count_addons(r->memory, addons->addons);
    carry_out(r, TOPIC_ADDONS, addons->changes);
}

/* What this pass could not decide, for want of a lane too, is reported as unknown: an old proof must not stand. */
static void reconcile_standing(struct reconciliation *r)
{
    g_autoptr(GPtrArray) nodes = g_steal_pointer(&r->node_courses);
    g_autoptr(GPtrArray) addons = g_steal_pointer(&r->addon_courses);
    if (!r->actor->rollouts)
        return;
    GError *error = NULL;
    g_autoptr(changes_t) changes = changes_new();
    rollouts_report(r->actor->rollouts, &r->pass, r->cached, &(struct courses){ nodes, addons, r->nodes_healthy },
                    changes, &error);
    note_error(r, error);
    apply(r, changes);
}

/* They are locked to the Cluster as cached. If this pass has changed it, or has lost a race and so decided in vain, the
 * next pass writes them. */
static void reconcile_conditions(struct reconciliation *r)
{
    const struct cluster *cluster = r->cached->cluster;
    if (cluster->paused || cluster->record.deleting || r->pass.cluster_written || error_is(r->error, ERROR_CONFLICT) ||
        !(conditions_present(cluster) || engine_manages(r->cached)))
        return;
    g_autoptr(changes_t) changes = changes_new();
    conditions_update(changes, r->cached, r->decided, clock_now_ms());
    apply(r, changes);
}

/* Losing a race for an object is no trouble: the next pass sees what won. */
static void tell_of_error(struct reconciliation *r)
{
    const GError *error = r->error;
    const struct snapshot *snapshot = r->cached;
    g_autofree char *key = error ? g_strconcat(r->pass.namespace, "/", r->pass.name, NULL) : NULL;
    if (error)
        log_debug(key, "the pass failed: %s", error->message);
    if (error_is(error, ERROR_CONFLICT) || error_is(error, ERROR_NOT_FOUND) || snapshot->cluster->paused ||
        api_interrupted(r->pass.api))
        return;
    if (error_is(error, ERROR_UNAVAILABLE) && r->memory->noticed[TOPIC_ERRORS])
        return; /* its text differs from try to try */

    g_autoptr(changes_t) changes = changes_new();
    if (error)
        changes_notice_take(
            changes, &snapshot->cluster_resource, &snapshot->cluster->record, EVENT_WARNING, "RequestFailed",
            blocker_new(REASON_REQUEST_FAILED, "%s; Capstan keeps trying%s", error->message,
                        error_is(error, ERROR_FORBIDDEN) ? ": grant it that permission, or fix its credentials" : ""));
    memory_notice(r->memory, TOPIC_ERRORS, &r->pass, changes, r->actor);
}

static void reconcile_history(struct reconciliation *r)
{
    if (r->pass.options->keeps_history)
        look_again(r, history_keep(&r->memory->history, &r->pass, r->actor, r->cached, clock_now_ms()));
}

struct reconcile_result reconcile_cluster(struct cache *cache, const struct actor *actor,
                                          struct reconcile_memory *memory, const char *namespace, const char *name)
{
    struct reconciliation r = { .actor = actor, .pass = pass_begin(cache, namespace, name), .memory = memory };
    r.pass.may_call_workload = true;
    r.pass.link = actor->link;
    g_autoptr(snapshot_t) cached = r.cached = observe(&r.pass, SOURCE_CACHE, NULL);
    if (!cached)
        return (struct reconcile_result){ .gone = true };

    observe_parts(&r.pass, cached, PART_MACHINES | PART_CLASS);
    if (!memory->history) /* what the last process has left on the objects, before this one changes it */
        reconcile_history(&r);
    reconcile_nodes(&r);
    reconcile_addons(&r);
    reconcile_standing(&r);
    reconcile_conditions(&r);
    if (r.pass.options->cluster_metrics)
        memory_show_cluster(memory, cached, r.decided);
    tell_of_error(&r);
    reconcile_history(&r);

    const struct reconcile_result result = { .failed = r.error != NULL, .again_ms = r.again_ms };
    if (!r.pass.awaits_lane) {
        g_clear_pointer(&memory->evictions, g_hash_table_unref);
        memory->evictions = g_steal_pointer(&r.pass.evictions);
    }
    if (!r.pass.workload && !r.pass.awaits_lane)
        g_clear_pointer(&memory->plurals, g_hash_table_unref);
    for (size_t i = 0; i < CONDITION_COUNT; i++)
        blocker_free(r.verdicts[i].blocker);
    g_clear_error(&r.error);
    snapshot_free(r.live);
    pass_clear(&r.pass);
    return result;
}
