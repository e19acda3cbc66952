/* The part of a pass that applies addons. */
#include "reconciliation.h"

#include "capstan/addons/decide.h"
#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/model/conditions.h"

/* Since when the Cluster and its proxies have been seen as they are. */
static int64_t note_seen(struct reconciliation *r)
{
    uint64_t versions = record_version(&r->cached->cluster->record);
    EACH (const struct record, proxy, r->cached->addons->proxies)
        versions += record_version(proxy);
    if (versions != r->memory->seen.versions)
        r->memory->seen.since_ms = clock_monotonic_ms();
    r->memory->seen.versions = versions;
    return r->memory->seen.since_ms;
}

/* Whether the Cluster is as cached. The write of its conditions is locked to that, so where one is due it saves a
 * read. */
static bool confirm_cluster(struct reconciliation *r, const struct verdict *addons)
{
    const struct verdict *verdicts[CONDITION_COUNT] = {
        [CONDITION_ADDONS_READY] = addons,
        [CONDITION_NODES_UP_TO_DATE] = r->decided[CONDITION_NODES_UP_TO_DATE],
    };
    g_autoptr(changes_t) changes = changes_new();
    conditions_update(changes, r->cached, verdicts, clock_now_ms());
    if (changes->writes->len == 0) {
        g_autoptr(record_t) live = pass_get(&r->pass, SOURCE_LIVE, KIND_CLUSTER, r->pass.namespace, r->pass.name, NULL);
        return live && text_equal(live->resource_version, r->cached->cluster->record.resource_version);
    }
    EACH (struct write, write, changes->writes)
        write->harmless = 0;
    r->pass.cluster_written = changes_apply(&r->pass, changes, r->actor, NULL);
    return r->pass.cluster_written;
}

/* Whether all that the cached decision's writes rest on is confirmed, so that it need not be made again live. */
static bool confirm_basis(struct reconciliation *r, const struct addons_status *addons, int64_t seen_ms)
{
    if (addons->basis == BASIS_ALL || r->live || r->error || r->pass.cluster_written)
        return false;
    return (addons->basis == BASIS_CLUSTER || observe_entries_unchanged(&r->pass, r->cached, seen_ms)) &&
           confirm_cluster(r, &addons->verdict);
}

void reconcile_addons(struct reconciliation *r)
{
    observe_addon_configs(&r->pass, r->cached->cluster);
    observe_parts(&r->pass, r->cached, PART_ADDONS);
    int64_t recheck_ms = r->memory->recheck_ms;
    r->cached->addons->recheck = recheck_next(&recheck_ms, r->pass.options->secret_check_ms, clock_monotonic_ms());
    g_autoptr(addons_status_t) addons = addons_decide(r->cached);
    if (addons->reads->len > 0 && !pass_enter_lane(&r->pass))
        return;
    r->memory->recheck_ms = recheck_ms;
    const int64_t seen_ms = note_seen(r);
    const bool decides_live = changes_want_live(addons->changes) && !confirm_basis(r, addons, seen_ms);
    if (decides_live) {
        struct snapshot *live = reconciliation_observe_live(r, PART_MACHINES | PART_ADDONS);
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
    reconciliation_note_verdict(r, CONDITION_ADDONS_READY, &addons->verdict);
    r->addon_courses = g_steal_pointer(&addons->courses);
    memory_count_addons(r->memory, addons->addons);
    reconciliation_carry_out(r, TOPIC_ADDONS, addons->changes);
    if (decides_live && addons->changes->writes->len > 0)
        r->memory->own_writes.proxy_spec_version = 0; /* CAAPH may not have passed on the spec before that one yet */
}
