/* The part of a pass that upgrades and maintains nodes. */
#include "reconciliation.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/engine/decide.h"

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
        if (reconciliation_must_await_lane(r, upgrade->changes))
            return NULL;
        if (!observe_asked(r, snapshot, upgrade->changes))
            return g_steal_pointer(&upgrade);
    }
}

static void take_views(struct snapshot *to, struct snapshot *from)
{
    to->node_views = g_steal_pointer(&from->node_views);
    to->check_views = g_steal_pointer(&from->check_views);
}

static struct changes *decide_claims(struct reconciliation *r, struct snapshot *snapshot)
{
    for (;;) {
        g_autoptr(changes_t) changes = engine_advance_claims(snapshot, clock_now_ms());
        if (!changes || reconciliation_must_await_lane(r, changes))
            return NULL;
        if (!observe_asked(r, snapshot, changes))
            return g_steal_pointer(&changes);
    }
}

static bool writes_a_machine(const struct pass *pass, const struct changes *changes)
{
    const struct resource machines = kind_resource(KIND_MACHINE, &pass->installation);
    g_autofree char *collection = resource_path(&machines, pass->namespace, NULL);
    EACH (const struct write, write, changes->writes)
        if (write->site == API_MANAGEMENT && g_str_has_prefix(write->path, collection))
            return true;
    return false;
}

static bool has_a_claim(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->claim)
            return true;
    return false;
}

/* The changes for a large Cluster's Machines that are under way, confirmed with no list of all the others. They do for
 * this pass if there are no more, or if they write to a Machine, which dates the cached ones for the next pass. Else
 * NULL. The cached status stands, as it only says "not yet". */
static struct changes *confirm_claims(struct reconciliation *r, const struct upgrade_status *cached)
{
    const enum state state = cached->versions.state;
    if ((state != STATE_IN_PROGRESS && state != STATE_HELD) || cached->changes->needs_live || !has_a_claim(r->cached) ||
        own_writes_date_machines(r->pass.own_writes) || !observe_can_spare_workers(&r->pass, r->cached->machines))
        return NULL;
    g_autoptr(snapshot_t) snapshot = observe(&r->pass, SOURCE_LIVE, NULL);
    if (!snapshot)
        return NULL;
    snapshot->for_claims = true;
    observe_parts(&r->pass, snapshot, PART_MACHINES);
    take_views(snapshot, r->cached);
    g_autoptr(changes_t) changes = decide_claims(r, snapshot);
    take_views(r->cached, snapshot);
    if (!changes || !(writes_a_machine(&r->pass, changes) || changes->writes->len == cached->changes->writes->len))
        return NULL;

    g_ptr_array_unref(changes->notices);
    changes->notices = g_ptr_array_ref(cached->changes->notices);
    if (cached->changes->again_ms > 0)
        changes_again(changes, cached->changes->again_ms);
    return g_steal_pointer(&changes);
}

static struct upgrade_status *decide_live(struct reconciliation *r)
{
    struct snapshot *live = reconciliation_observe_live(r, PART_MACHINES | PART_CLASS);
    if (!live)
        return NULL;
    take_views(live, r->cached);
    return decide_upgrade(r, live);
}

void reconcile_nodes(struct reconciliation *r)
{
    /* A Job is looked at every second for minutes. Until that calls for a write, the cache does for the rest. A kind
     * that the cache lacks is read live, which either works or says what is wrong. */
    g_autoptr(upgrade_status_t) upgrade = decide_upgrade(r, r->cached);
    g_autoptr(changes_t) claims = NULL;
    if (upgrade && (changes_want_live(upgrade->changes) || (r->cached->read_error && upgrade->managed)) &&
        (r->memory->deferred || !(claims = confirm_claims(r, upgrade)))) {
        upgrade_status_free(upgrade);
        upgrade = decide_live(r);
    }
    r->memory->deferred = claims && writes_a_machine(&r->pass, claims);
    if (!upgrade)
        return;

    if (!r->memory->deferred) /* or it could tell of a start that has yet to be made */
        reconciliation_note_verdict(r, CONDITION_NODES_UP_TO_DATE, &upgrade->versions);
    r->node_courses = g_steal_pointer(&upgrade->courses);
    r->nodes_healthy = upgrade->nodes_healthy;
    if (upgrade->versions.state != STATE_UNKNOWN)
        memory_count_upgrade(r->memory, upgrade);
    reconciliation_carry_out(r, TOPIC_UPGRADE, claims ? claims : upgrade->changes);
}
