/* One pass over one Cluster: its nodes, its addons, and then what is reported of both. */
#include "reconciliation.h"

#include "capstan/base/clock.h"
#include "capstan/base/log.h"
#include "capstan/controller/rollouts.h"
#include "capstan/engine/decide.h"
#include "capstan/model/conditions.h"
#include "history.h"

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
    reconciliation_note_error(r, error);
    reconciliation_apply(r, changes);
}

/* They are locked to the Cluster as cached. If Capstan has changed it since, or this pass has lost a race and so
 * decided in vain, the next pass writes them. */
static void reconcile_conditions(struct reconciliation *r)
{
    const struct cluster *cluster = r->cached->cluster;
    if (cluster->paused || cluster->record.deleting || r->pass.cluster_written || error_is(r->error, ERROR_CONFLICT) ||
        !(conditions_present(cluster) || engine_manages(r->cached)))
        return;
    g_autoptr(changes_t) changes = changes_new();
    conditions_update(changes, r->cached, r->decided, clock_now_ms());
    reconciliation_apply(r, changes);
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
        reconciliation_look_again(r, history_keep(&r->memory->history, &r->pass, r->actor, r->cached, clock_now_ms()));
}

struct reconcile_result reconcile_cluster(struct cache *cache, const struct actor *actor,
                                          struct reconcile_memory *memory, const char *namespace, const char *name)
{
    struct reconciliation r = { .actor = actor, .pass = pass_begin(cache, namespace, name), .memory = memory };
    r.pass.may_call_workload = true;
    r.pass.link = actor->link;
    r.pass.own_writes = &memory->own_writes;
    g_autoptr(snapshot_t) cached = r.cached = observe(&r.pass, SOURCE_CACHE, NULL);
    if (!cached)
        return (struct reconcile_result){ .gone = true };

    r.pass.cluster_written = own_writes_outdate_cluster(&memory->own_writes, &cached->cluster->record);
    if (r.pass.cluster_written)
        reconciliation_look_again(&r, MINUTE_MS); /* a restore of etcd may undo that write before a watch tells of it */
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
