/* One decision, in order: the nodes that are claimed, the operations, then what belongs to none of them. */
#include "capstan/engine/decide.h"

#include "handover.h"
#include "marks.h"
#include "node.h"
#include "operation.h"
#include "report.h"
#include "safeguards.h"
#include "status.h"
#include "triggers/trigger.h"
#include "warnings.h"

/* A new operation takes over a failed Machine, still cordoned, rather than put it back into service in between. */
static bool is_still_wanted(const struct engine *engine, const struct node *node)
{
    const struct operation *own = engine_operation_of(engine, node->claim, node->group);
    if (own && own->goal.maintenance && !engine->maintenance_refusal &&
        !g_ptr_array_find(own->groups, node->group, NULL))
        return engine->not_understood != NULL; /* its group has been taken off the list */
    if (engine->not_understood || own)
        return true;
    EACH (const struct operation, operation, engine->operations)
        if (operation_is_active(operation) && !operation->goal.maintenance == !node->claim->maintenance &&
            g_ptr_array_find(operation->groups, node->group, NULL) &&
            (operation->goal.scope != SCOPE_CATCH_UP || goal_covers(&operation->goal, node->machine)))
            return true;
    return false;
}

static void advance_nodes(struct engine *engine)
{
    EACH (struct node, node, engine->nodes) {
        if (!node->claim)
            continue;
        if (node->machine->record.deleting || engine->cluster->record->deleting)
            node_abandon(engine, node);
        else if (node_is_under_way(node))
            node_advance(engine, node);
        else if (!is_still_wanted(engine, node))
            node_withdraw(engine, node);
    }
}

/* The pause stays until no Machine is in our hands, lest two go down. */
static void end_orphaned_hand_over(struct engine *engine)
{
    const struct operation *step = engine->cluster->step;
    if (engine->control_plane && (!step || step->transition == TRANSITION_CANCEL) &&
        !group_node_under_way(engine->control_plane) && (!engine->not_understood || engine->cluster->record->deleting))
        hand_over_end(engine);
}

/* `clusterctl move` pauses the Cluster and then waits for block-move to go, so that is the one write allowed. */
static void withhold_for_pause(struct engine *engine)
{
    g_autoptr(changes_t) withheld = engine->changes;
    engine->changes = changes_new();
    if (!text_equal(engine->snapshot->cluster->block_move, MARK_OURS))
        return;

    EACH (const struct node_read, read, withheld->reads)
        g_ptr_array_add(engine->changes->reads, g_memdup2(read, sizeof *read));
    bool executing = false;
    EACH (const struct node, node, engine->nodes) /* by the claim as stored, whose clock these changes cannot restart */
        executing |= node->executing && engine->now_ms < node_time_up_ms(node->machine, node->machine->claim);
    if (executing)
        changes_again(engine->changes, MAX(withheld->again_ms, WORKLOAD_RETRY_MS));
    marks_set_block_move(engine, executing);
}

static struct upgrade_status *decide(const struct snapshot *snapshot, int64_t now_ms, bool dry_run, const char *step)
{
    g_assert(!snapshot->for_claims);
    g_autoptr(engine_t) engine = triggers_read(snapshot, now_ms, step);
    engine->changes = changes_new();
    engine->dry_run = dry_run;

    const bool managed = engine_manages(snapshot);
    if (managed && !snapshot->read_error) {
        advance_nodes(engine);
        end_orphaned_hand_over(engine);
        EACH (struct operation, operation, engine->operations)
            operation_advance(engine, operation);
        marks_update(engine);
        warnings_add(engine);
        safeguards_serve_hooks(engine);
        topology_report(engine);
        safeguards_tidy(engine);
    }
    if (!snapshot->read_error) {
        EACH (struct subject, group, engine->groups)
            group->behind = catch_up_missed(engine, group, managed);
        warnings_add_for_any(engine);
        if (snapshot->cluster->paused && !dry_run)
            withhold_for_pause(engine);
    }

    struct upgrade_status *status = engine_status(engine, managed);
    status->changes = g_steal_pointer(&engine->changes);
    return status;
}

struct upgrade_status *engine_decide(const struct snapshot *snapshot, int64_t now_ms)
{
    return decide(snapshot, now_ms, false, NULL);
}

struct changes *engine_advance_claims(const struct snapshot *snapshot, int64_t now_ms)
{
    if (snapshot->read_error || snapshot->cluster->paused || snapshot->cluster->record.deleting)
        return NULL;
    g_autoptr(engine_t) engine = triggers_read(snapshot, now_ms, NULL);
    engine->changes = changes_new();
    EACH (struct node, node, engine->nodes)
        if (node_is_under_way(node) && !node->machine->record.deleting)
            node_advance(engine, node);
    return g_steal_pointer(&engine->changes);
}

struct upgrade_status *engine_dry_run(const struct snapshot *snapshot, int64_t now_ms, const char *step)
{
    return decide(snapshot, now_ms, true, step);
}

bool engine_would_upgrade(const struct machine *machine, const char *version)
{
    return goal_version_needs(version, machine);
}
