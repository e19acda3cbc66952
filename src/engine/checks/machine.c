/* Whether one Machine may start, and whether it is done. */
#include "../health.h"
#include "check.h"

#define LEAST_RENEWAL_GAP_MS (9 * SECOND_MS)

/* A kubelet tries this often to report the pods' status that an outage kept back. It may renew its Lease sooner. */
#define POD_REPORT_INTERVAL_MS (10 * SECOND_MS)

/* Cluster API keeps a Machine's NodeReady for five minutes after it loses the workload cluster. One that still shows as
 * healthy after this long has been seen alive. */
#define STATUS_LAG_MS (6 * MINUTE_MS)

enum {
    SMALLEST_WITH_MARGIN = 3, /* the fewest etcd members that outlast one going down */
};

struct blocker *check_can_start(const struct query *query)
{
    const struct machine *machine = query->node->machine;
    if (query->node->released)
        return MACHINE_BLOCKER(machine, REASON_OTHER_UPGRADE, "it is finishing an earlier upgrade");
    if (!machine->node || !machine->kubelet)
        return MACHINE_BLOCKER(machine, REASON_NO_NODE, "it has no node yet");
    if (machine->paused)
        return MACHINE_BLOCKER(machine, REASON_MACHINE_PAUSED,
                               "it is paused; remove its " ANNOTATION_PAUSED " annotation");
    if (machine->frozen)
        return MACHINE_BLOCKER(machine, REASON_MACHINE_PAUSED, "Cluster API has not resumed it after a pause");
    if (machine->remediating)
        return MACHINE_BLOCKER(machine, REASON_MARKED_FOR_REMEDIATION, "it is marked for remediation");

    /* One that has just joined may still be setting itself up. */
    const struct goal *goal = &query->operation->goal;
    struct blocker *unready = !machine->claim && (goal->maintenance || goal->scope == SCOPE_CATCH_UP)
                                  ? health_problem(machine, "Machine")
                                  : NULL;
    if (unready)
        return unready;

    /* Without its claim nothing tells where that refresh went. It may be a minor past what the Machine shows. */
    if (!machine->claim && health_refresh_is_lost(machine) && version_text_at_least(machine->kubelet, goal->version))
        return health_lost_refresh(machine);
    return machine->snap_to ? MACHINE_BLOCKER(machine, REASON_OTHER_UPGRADE, "it has an upgrade request of its own")
                            : NULL;
}

struct blocker *check_rollout_order(const struct query *query)
{
    const struct machine *machine = query->node->machine;
    if (query->operation->goal.maintenance)
        return NULL; /* Cluster API's rollout has come later, and waits for it */
    if (query->operation->pace.max_unavailable > 0)
        return machine->updating ? MACHINE_BLOCKER(machine, REASON_OTHER_UPGRADE, "Cluster API is updating it in place")
                                 : NULL;

    /* Cluster API counts a Machine that is catching up as available. */
    EACH (const struct node, other, query->group->nodes)
        if (node_is_under_way(other) && !other->machine->updating)
            return MACHINE_BLOCKER(other->machine, REASON_OTHER_UPGRADE, "Machine %s has to finish first",
                                   other->machine->record.name);
    if ((machine->update_due || machine->claim) && text_equal(machine->version, query->version))
        return NULL; /* one that has failed to catch up is not Cluster API's to choose */
    return MACHINE_BLOCKER(machine, REASON_WAITING_FOR_CLUSTER_API, "Cluster API's rollout has not chosen it yet");
}

/* One too few leaves no margin for etcd's quorum; with one too many the provider is about to remove another. */
static struct blocker *count_differs(const struct subject *group, const struct machine *machine)
{
    const int count = (int)group->nodes->len;
    const int replicas = group->group->replicas;

    /* A provider that is paused, or is waiting for this Machine, will not change the count. */
    const bool count_is_fixed = group->group->paused || machine->update_due;
    if (replicas <= 0 || count == replicas || (count_is_fixed && count >= MIN(replicas, SMALLEST_WITH_MARGIN)))
        return NULL;
    return SUBJECT_BLOCKER(group, REASON_REPLICAS_DIFFER,
                           "the control plane has %d Machines, and its spec.replicas is %d", count, replicas);
}

struct blocker *check_quorum(const struct query *query)
{
    if (!query->node->machine->control_plane)
        return NULL;

    EACH (const struct node, other, query->engine->nodes) {
        const struct machine *peer = other->machine;
        if (other == query->node || !peer->control_plane)
            continue;
        if (!peer->record.deleting && !other->released && (other->claim || peer->snap_to))
            return MACHINE_BLOCKER(peer, REASON_MACHINE_UPGRADING, "the upgrade of its peer %s has not ended",
                                   peer->record.name);
        if (other->released && other->state != NODE_DONE)
            return MACHINE_BLOCKER(peer, REASON_MACHINE_UPGRADING, "its peer %s is being let go", peer->record.name);
        if (peer->reported && query->group && query->group->group->paused)
            return SUBJECT_BLOCKER(query->group, REASON_MACHINE_PAUSED,
                                   "its provider is paused, so the health of etcd on its peers is unknown");
        struct blocker *doubt = health_doubt(peer, "its peer", NULL);
        if (doubt || (doubt = health_lost_refresh(peer)))
            return doubt;
    }
    return query->group ? count_differs(query->group, query->node->machine) : NULL;
}

struct blocker *check_goal_and_health(const struct query *query)
{
    const struct machine *machine = query->node->machine;
    if (!goal_reached(query->version, machine->kubelet))
        return MACHINE_BLOCKER(machine, REASON_KUBELET_BEHIND, "waiting for its kubelet to go from %s to %s",
                               machine->kubelet ? machine->kubelet : "none", query->version);
    if (!machine->node_ready)
        return MACHINE_BLOCKER(machine, REASON_NODE_NOT_READY, "waiting for its node to be ready");
    return blocker_prefix(health_doubt(machine, "Machine", NULL), "waiting for it to be healthy: ");
}

/* A Machine's status may date from before the executor ended, and a node shows as ready for most of a minute after it
 * dies. So the next three want evidence from the node itself. Where none can be had, time stands in for it. */
struct blocker *check_live_node(const struct query *query)
{
    const struct machine *machine = query->node->machine;
    const struct node_view *view = query->view;
    if (view->read_error) {
        const int64_t fresh_ms = MAX(query->node->claim->mark_ms, machine->resumed_ms) + STATUS_LAG_MS;
        if (view->no_kubeconfig || query->engine->now_ms >= fresh_ms)
            return NULL;
        struct blocker *blocker = MACHINE_BLOCKER(machine, REASON_WORKLOAD_UNREACHABLE,
                                                  "waiting for the workload cluster: %s", view->read_error);
        blocker->until_ms = fresh_ms;
        return blocker;
    }
    if (!view->node)
        return MACHINE_BLOCKER(machine, REASON_NODE_MISSING, "its node is missing from the workload cluster");
    if (!view->node->ready || !goal_reached(query->version, view->node->kubelet))
        return MACHINE_BLOCKER(machine, REASON_NODE_NOT_READY, "waiting for its node to be ready");
    return NULL;
}

/* The renewTime has to change, so that no two clocks are compared. A node without a Lease has no such sign to give. */
/* A kubelet renews its Lease every ten seconds, and at once when it starts. So a renewal that comes early may be from
 * one that has started again, and has yet to restart the static pods. Both times are by the node's clock. */
static bool is_next_heartbeat(const struct machine *machine, const char *noted, const char *renewed)
{
    const int64_t gap_ms = clock_parse(renewed) - clock_parse(noted);
    return !text_equal(renewed, noted) && !(machine->reported && gap_ms > 0 && gap_ms < LEAST_RENEWAL_GAP_MS);
}

struct blocker *check_heartbeat(const struct query *query)
{
    const struct node_view *view = query->view;
    const char *noted = query->node->claim->heartbeat;
    const int64_t outage_ended_ms = query->node->claim->mark_ms;
    const bool pods_reported = !outage_ended_ms || query->engine->now_ms >= outage_ended_ms + POD_REPORT_INTERVAL_MS;
    if (view->read_error || !view->heartbeat || !view->heartbeat->renewed ||
        (noted && pods_reported && is_next_heartbeat(query->node->machine, noted, view->heartbeat->renewed)))
        return NULL;
    return MACHINE_BLOCKER(query->node->machine, REASON_AWAITING_HEARTBEAT, "waiting for a heartbeat from its node");
}

static bool has_ready_pod(const struct node_view *view, const char *component)
{
    g_autofree char *name = g_strconcat(component, "-", view->node->record.name, NULL);
    EACH (const struct pod, pod, view->static_pods)
        if (pod->ready && text_equal(pod->record.name, name))
            return true;
    return false;
}

/* A new kubelet restarts etcd and the API server while its node stays ready, and the provider may notice late. By its
 * next heartbeat it has done so, and from then on the pods tell the truth. */
struct blocker *check_static_pods(const struct query *query)
{
    const struct machine *machine = query->node->machine;
    for (unsigned i = 0; i < COMPONENT_COUNT && !query->view->read_error; i++)
        if ((machine->reported & 1U << i) && components[i].pod && !has_ready_pod(query->view, components[i].pod))
            return MACHINE_BLOCKER(machine, REASON_STATIC_POD_NOT_READY, "waiting for its %s pod to be ready",
                                   components[i].pod);
    return NULL;
}
