#include "group.h"

#include "checkpoint.h"
#include "checks/check.h"
#include "executors/executor.h"
#include "health.h"
#include "node.h"
#include "report.h"
#include "safeguards.h"

void group_queue(struct engine *engine, const struct operation *operation, struct subject *group)
{
    const bool hosted = group->group->control_plane && snapshot_is_hosted(engine->snapshot);
    EACH (struct node, node, hosted ? NULL : group->nodes) {
        if (node->machine->record.deleting || node->claim ||
            !(node->released || goal_covers(&operation->goal, node->machine)))
            continue;
        /* A Machine that another operation lets go in these changes is judged in the next, by what it shows then. */
        const bool finished =
            node->state == NODE_DONE && node_claimed_by(node, operation) && !node->machine->claim->interim;
        const bool needed = node->released ? !finished : goal_needs(&operation->goal, node->machine);
        node->state = needed ? NODE_PENDING : NODE_DONE;
    }
}

/* One group's walk in one decision. */
struct walk {
    struct engine *engine;
    const struct operation *operation;
    struct subject *group;
    int room;             /* for more Machines to be out of service */
    struct blocker *held; /* why the first that could not start did not */
};

static struct blocker *ask(const struct walk *walk, enum point point, const struct node *node)
{
    return checks_run(point, &(struct query){ walk->engine, walk->operation, walk->group, node,
                                              .version = walk->operation->goal.version });
}

static struct blocker *group_held(const struct walk *walk)
{
    struct blocker *held = ask(walk, POINT_GROUP, NULL);
    if (held || walk->group->group->control_plane || engine_skip(walk->engine, walk->operation).gate)
        return held;
    return blocker_prefix(ask(walk, POINT_GATE, NULL), "the gate is shut: ");
}

static struct blocker *pass(const struct walk *walk, enum check_point point, struct node *node)
{
    const struct occasion occasion = occasion_of_operation(walk->engine, walk->operation, point, node);
    return safeguards_pass(walk->engine, &occasion);
}

static bool has_begun(const struct walk *walk)
{
    EACH (const struct node, node, walk->group->nodes)
        if (node_claimed_by(node, walk->operation) ||
            text_equal(node->machine->last_upgrade, walk->operation->record->id))
            return true;
    return false;
}

/* After all else, so that a check runs only when nothing but the checks stands in the way. */
static struct blocker *safeguards_held(const struct walk *walk)
{
    struct blocker *held = walk->operation->pace.awaits_addons && !has_begun(walk)
                               ? safeguards_await_addons(walk->engine, walk->operation)
                               : NULL;
    if (held || (held = pass(walk, BEFORE_UPGRADE, NULL)) || walk->group->group->control_plane)
        return held;
    return pass(walk, BEFORE_WORKERS, NULL);
}

static void interrupt_checks(const struct walk *walk)
{
    const struct occasion before_workers = occasion_of_operation(walk->engine, walk->operation, BEFORE_WORKERS, NULL);
    if (!walk->group->group->control_plane)
        checkpoint_interrupt(walk->engine, &before_workers, false);
    EACH (struct node, node, walk->group->nodes) {
        const struct occasion occasion = occasion_of_operation(walk->engine, walk->operation, BEFORE_MACHINE, node);
        if (node->state == NODE_PENDING)
            checkpoint_interrupt(walk->engine, &occasion, false);
    }
}

/* Exactly one control-plane Machine of an operation is its first, however often that one is tried. */
static bool is_first(const struct walk *walk, const struct node *node)
{
    const struct goal *goal = &walk->operation->goal;
    const bool others_count = goal->maintenance || goal->scope == SCOPE_CATCH_UP; /* however they got there */
    EACH (const struct node, other, walk->group->nodes)
        if (other != node && (text_equal(other->machine->last_upgrade, walk->operation->record->id) ||
                              node_claimed_by(other, walk->operation) || (others_count && other->state == NODE_DONE)))
            return false;
    return walk->group->group->control_plane;
}

/* API servers may differ by one minor, so a control-plane Machine that is further behind goes before the rest. */
static bool is_overtaking(const struct walk *walk, const struct node *node)
{
    EACH (const struct node, other, node->machine->control_plane ? walk->group->nodes : NULL)
        if (other->state == NODE_PENDING && executor_needs_interim(walk->operation, other->machine))
            return !executor_needs_interim(walk->operation, node->machine);
    return false;
}

/* It keeps its turn while its checks run. They are not asked again on a retry, when it may itself be what they miss. */
static void start_if_checked(struct walk *walk, struct node *node)
{
    struct blocker *unchecked = node_claimed_by(node, walk->operation) ? NULL : pass(walk, BEFORE_MACHINE, node);
    walk->room--;
    if (!unchecked) {
        node_start(walk->engine, walk->operation, node, is_first(walk, node));
        return;
    }

    blocker_prefix(unchecked,
                   unchecked->reason == REASON_CHECK_FAILED ? "Machine %s has not started: " : "Machine %s waits: ",
                   node->machine->record.name);
    if (walk->held && walk->held->reason == REASON_CHECK_FAILED)
        blocker_free(unchecked);
    else
        blocker_set_take(&walk->held, unchecked);
    if (walk->held->reason == REASON_CHECK_FAILED)
        walk->room = 0;
}

/* The order in which Machines start. */
enum turn {
    TURN_FAILED,
    TURN_LOST,     /* its peers wait for a refresh that may still run there */
    TURN_CHECKING, /* or its checks would date from before another's turn */
    TURN_OTHER,
    TURN_NONE,
};

static enum turn turn_of(const struct walk *walk, const struct node *node)
{
    if (node->state == NODE_FAILED)
        return TURN_FAILED;
    if (node->state != NODE_PENDING || is_overtaking(walk, node))
        return TURN_NONE;
    return health_refresh_is_lost(node->machine) ? TURN_LOST : node->machine->checkpoints ? TURN_CHECKING : TURN_OTHER;
}

static void start_those(struct walk *walk, enum turn turn)
{
    const bool led = walk->operation->pace.max_unavailable == 0;
    EACH (struct node, node, walk->group->nodes) {
        const struct machine *machine = node->machine;
        if (walk->room <= 0 || turn_of(walk, node) != turn)
            continue;

        g_autoptr(blocker_t) unfit = ask(walk, POINT_MACHINE, node);
        if (!unfit) {
            start_if_checked(walk, node);
            continue;
        }
        if (!walk->held || machine->update_due)
            blocker_set_take(&walk->held,
                             blocker_prefix(g_steal_pointer(&unfit), "Machine %s waits: ", machine->record.name));

        /* A failed Machine is still out of service. The control plane keeps its order, unless a rollout sets one. */
        if (turn == TURN_FAILED)
            walk->room--;
        else if (machine->control_plane && (!led || machine->update_due))
            walk->room = 0;
    }
}

/* A worker that turns unhealthy after it was let go takes up room, or the walk would go on to break the whole group. */
static void count_relapses(struct walk *walk)
{
    EACH (const struct node, node, walk->group->nodes) {
        g_autoptr(blocker_t) problem = node->state == NODE_DONE ? health_problem(node->machine, "Machine") : NULL;
        walk->room -= problem != NULL;
        if (problem && !walk->held)
            walk->held = blocker_append(g_steal_pointer(&problem), " after its %s; fix it, or delete the Machine",
                                        walk->operation->goal.maintenance ? "maintenance" : "upgrade");
    }
}

static void start_machines(struct walk *walk, int under_way, enum starters starters)
{
    const int most = walk->operation->pace.max_unavailable;
    const bool control_plane = walk->group->group->control_plane;
    walk->room = (control_plane ? 1 : most > 0 ? most : G_MAXINT) - under_way;
    if (!control_plane && most > 0)
        count_relapses(walk);
    for (enum turn turn = TURN_FAILED; turn <= (starters == START_FAILED ? TURN_FAILED : TURN_OTHER); turn++)
        start_those(walk, turn);
}

struct tally {
    int total;
    int done;
    int under_way;
    int waiting; /* pending, or failed and to be tried again */
};

static struct tally count(const struct subject *group)
{
    struct tally tally = { 0 };
    EACH (const struct node, node, group->nodes) {
        tally.total += node->state != NODE_IDLE;
        tally.done += node->state == NODE_DONE;
        tally.under_way += node_is_under_way(node);
        tally.waiting += node->state == NODE_PENDING || node->state == NODE_FAILED;
    }
    return tally;
}

bool group_has_waiting_node(const struct subject *group)
{
    return count(group).waiting > 0;
}

struct blocker *group_failure(const struct node *node)
{
    return blocker_prefix(blocker_copy(node->blocker), "Machine %s failed: ", node->machine->record.name);
}

void group_walk(struct engine *engine, const struct operation *operation, struct subject *group, enum starters starters)
{
    const struct node *failed = group_failed_node(engine, operation, group);
    if (failed) {
        subject_set_take(group, SUBJECT_FAILED, group_failure(failed));
        return;
    }

    const struct tally tally = count(group);
    struct walk walk = { engine, operation, group, 0, NULL };
    walk.held = tally.waiting == 0 ? ask(&walk, POINT_GROUP_DONE, NULL) : group_held(&walk);
    if (tally.waiting > 0 && !walk.held && starters != START_NONE && !(walk.held = safeguards_held(&walk)))
        start_machines(&walk, tally.under_way, starters);
    else if (walk.held && (walk.held->reason == REASON_ON_HOLD || walk.held->reason == REASON_OUTSIDE_WINDOW))
        interrupt_checks(&walk);
    if (walk.held && walk.held->until_ms > engine->now_ms)
        changes_again(engine->changes, walk.held->until_ms - engine->now_ms);

    g_autoptr(blocker_t) held = walk.held;
    const struct node *foremost = group_node_under_way(group);
    if (held && (!foremost || held->reason == REASON_CHECK_FAILED)) {
        const enum subject_state state = safeguards_state(held);
        subject_set_take(group, state, g_steal_pointer(&held));
        return;
    }
    if (foremost)
        subject_set_take(
            group, reason_is_intended(foremost->blocker->reason) ? SUBJECT_HELD : SUBJECT_WORKING,
            blocker_prefix(blocker_copy(foremost->blocker), "Machine %s: ", foremost->machine->record.name));
    else if (tally.waiting > 0)
        subject_set_take(group, SUBJECT_WORKING, blocker_new(REASON_STARTING, "starting"));
    else
        subject_set_take(group, SUBJECT_DONE, report_done(operation));
    blocker_append(group->blocker, " (%d of %d done)", tally.done, tally.total);
}
