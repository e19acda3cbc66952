#include "verify.h"

#include "checks/check.h"
#include "drain.h"
#include "executors/executor.h"
#include "health.h"
#include "safeguards.h"

/* A kubelet that starts renews its Lease at once, and reports its Node within about this. */
#define REPORT_LAG_MS (2 * SECOND_MS)

int64_t verify_soak_ms(const struct engine *engine)
{
    const struct safeguards *safeguards = engine->snapshot->cluster->safeguards;
    return safeguards ? safeguards->soak_ms : 0;
}

/* One that starts while the API server is down leaves the old kubelet's renewal standing. Its own first would then pass
 * for its second, before it has restarted the static pods. Both times are by the node's clock. */
static bool lease_may_be_old(const struct node *node, const struct node_view *view)
{
    return node->machine->reported && view->node->reported_ms &&
           clock_parse(view->heartbeat->renewed) < view->node->reported_ms - REPORT_LAG_MS;
}

/* What later passes compare with: the Lease as it stood once the node was ready at its goal or, while the node cannot
 * be read, since when its Machine has shown as healthy. Beside a Lease, the mark is when such an outage ended. */
static void note_evidence(const struct engine *engine, const struct node *node, const struct node_view *view)
{
    struct claim *claim = node->claim;
    const bool was_cut_off = claim->mark_ms && !claim->heartbeat;

    /* After an outage a kubelet may renew its Lease before it reports its pods. */
    if (view->read_error || !view->node || !view->node->ready || !goal_reached(claim->version, view->node->kubelet))
        g_clear_pointer(&claim->heartbeat, g_free);
    else if (!claim->heartbeat && view->heartbeat && !lease_may_be_old(node, view))
        claim->heartbeat = g_strdup(view->heartbeat->renewed);

    const bool is_cut_off = view->read_error != NULL;
    const bool timed =
        is_cut_off ? health_proved(node->machine, claim->version) : claim->heartbeat && node->machine->reported;
    if (!timed)
        claim->mark_ms = 0;
    else if (is_cut_off != was_cut_off)
        claim->mark_ms = engine->now_ms;
}

bool verify_undo_marks(struct engine *engine, struct node *node)
{
    const struct executor *executor = executor_of_claim(node->claim);
    const struct node_view *view = NULL;
    if ((node->claim->drain || executor->reads) &&
        !(view = node_read_workload(engine, node, READ_NODE | executor->reads)))
        return false;
    if (view)
        drain_uncordon(engine, view->node);
    if (node->state != NODE_FAILED)
        executor->clean_up(engine, node, view);
    return true;
}

/* The soak and the checks are of a node that is back in service: Ceph, say, recovers only then. */
static enum outcome prove(struct engine *engine, struct node *node)
{
    struct claim *claim = node->claim;
    const struct occasion occasion = occasion_of_claim(engine, node);
    claim->installed = true;
    if (claim->healthy_ms == 0)
        claim->healthy_ms = engine->now_ms;
    if (!verify_undo_marks(engine, node))
        return OUTCOME_WAITING;

    struct blocker *blocker = safeguards_pass(engine, &occasion);
    if (!blocker)
        return OUTCOME_DONE;
    if (blocker->reason == REASON_SOAKING)
        changes_again(engine->changes, WORKLOAD_RETRY_MS);
    node_wait_take(node, blocker);
    return blocker->reason == REASON_CHECK_FAILED ? OUTCOME_FAILED : OUTCOME_WAITING;
}

bool verify_awaits_person(const struct node *node, enum reason reason)
{
    return node->state == NODE_VERIFYING && (reason == REASON_AWAITING_APPROVAL || reason == REASON_INVALID_SETTINGS);
}

static bool still_awaits_person(const struct engine *engine, struct node *node)
{
    const struct occasion occasion = occasion_of_claim(engine, node);
    g_autoptr(blocker_t) blocker = safeguards_ask(engine, &occasion);
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, &occasion);
    const struct user_check *check = checkpoint ? occasion_find_check(engine, &occasion, checkpoint->check) : NULL;
    if (!blocker || !verify_awaits_person(node, blocker->reason) || !health_proved(node->machine, NULL) ||
        (blocker->reason == REASON_AWAITING_APPROVAL &&
         (!check || check->kind != CHECK_APPROVAL || occasion_is_approved(engine, &occasion, check))))
        return false;
    node_wait_take(node, g_steal_pointer(&blocker));
    return true;
}

static enum outcome examine(struct engine *engine, struct node *node)
{
    struct claim *claim = node->claim;
    const struct node_view *view = node_read(engine, node, checks_reads(POINT_DONE) | executor_of_claim(claim)->reads);
    if (!view)
        return OUTCOME_WAITING;

    note_evidence(engine, node, view);
    struct blocker *doubt = checks_run(POINT_DONE, &(struct query){ engine, .group = node->group, .node = node,
                                                                    .view = view, .version = claim->version });
    if (!doubt)
        return prove(engine, node);
    claim->healthy_ms = 0;
    changes_again(engine->changes, view->read_error ? WORKLOAD_RETRY_MS : WORKLOAD_POLL_MS);
    return node_wait_take(node, doubt);
}

/* Neither a person nor a check's Job, which has a timeout of its own, uses up the Machine's time. */
enum outcome verify_advance(struct engine *engine, struct node *node)
{
    const enum reason before = node->blocker->reason;
    if (verify_awaits_person(node, before) && still_awaits_person(engine, node))
        return OUTCOME_WAITING;

    const enum outcome outcome = examine(engine, node);
    if (verify_awaits_person(node, before) || (before == REASON_CHECK_RUNNING && node->blocker->reason != before))
        node->claim->since_ms = engine->now_ms;
    return outcome;
}
