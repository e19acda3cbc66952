/* A host as it really is, and what its kubelet and the node controller show of that. */
#include "sim.h"

#define GRACE_PERIOD_MS (40 * SECOND_MS) /* for which a silent node still shows as ready */

enum {
    API_SERVER_POD = 1,
};
static const char *const static_pod_names[STATIC_PODS] = { "etcd", "kube-apiserver", "kube-controller-manager",
                                                           "kube-scheduler" };

bool node_up(const struct node *node)
{
    return node->joined_ms && !node->dead && !node->restarting;
}

bool node_well(const struct node *node)
{
    return node_up(node) && !node->services_down;
}

/* Renewals are worked out when they matter, instead of costing a turn every ten seconds. */
void nodes_renew_leases(void)
{
    EACH (struct node, node, sim.nodes) {
        const int64_t latest_ms = schedule.now_ms - (schedule.now_ms - node->renewed_ms) % LEASE_INTERVAL_MS;
        if (node_up(node) && sim.quorum && latest_ms >= sim.quorum_ms)
            node->renewed_ms = latest_ms;
    }
}

int64_t node_show_lease(struct node *node)
{
    nodes_renew_leases();
    if (node->renewal_shown_ms != node->renewed_ms) {
        g_autofree char *time = clock_format(node->renewal_shown_ms = node->renewed_ms);
        object_patch(node->lease, "{s{ss}}", "spec", "renewTime", time);
    }
    return LEASE_INTERVAL_MS - (schedule.now_ms - node->renewed_ms) % LEASE_INTERVAL_MS;
}

static json_t *ready_conditions(const char *status)
{
    return json_pack("[o]", condition_new("Ready", status));
}

static void show_static_pods(struct node *node, bool ready)
{
    const int64_t missing_ms = node->mirror_missing_until_ms - schedule.now_ms;
    if (missing_ms > 0)
        timer_wake(&node->report, missing_ms);

    for (size_t i = 0; i < STATIC_PODS; i++) {
        struct object **pod = &node->static_pods[i];
        if (i == API_SERVER_POD && missing_ms > 0) {
            object_delete(g_steal_pointer(pod));
        } else if (!*pod) {
            g_autofree char *name = g_strconcat(static_pod_names[i], "-", node->name, NULL);
            *pod = object_add_take(PODS, "kube-system", name, NULL,
                                   json_pack("{s{s{ss}} s{ss} s{so}}", "metadata", "annotations",
                                             "kubernetes.io/config.mirror", "", "spec", "nodeName", node->name,
                                             "status", "conditions", ready_conditions(ready ? "True" : "False")));
        } else if (i <= API_SERVER_POD && ready != node->shown_services) {
            object_patch(*pod, "{s{so}}", "status", "conditions", ready_conditions(ready ? "True" : "False"));
        }
    }
    node->shown_services = ready;
    control_plane_wake();
}

static void show(struct node *node, bool ready, int minor)
{
    const bool mirror_due = schedule.now_ms >= node->mirror_missing_until_ms;
    const bool services = ready && !node->services_down;
    if (sim.scenario.kubeadm && node->group->control_plane &&
        (services != node->shown_services || !mirror_due || !node->static_pods[API_SERVER_POD]))
        show_static_pods(node, services);
    const int boot = ready ? node->boot : node->shown_boot;
    if (ready == node->shown_ready && minor == node->shown_minor && boot == node->shown_boot)
        return;

    TELL("node", "%s shows as %s at %s, boot %d", node->name, ready ? "ready" : "not ready", version_of(minor), boot);
    node->shown_boot = boot;
    node->shown_ready = ready;
    node->shown_minor = minor;
    json_t *conditions = ready_conditions(ready ? "True" : "Unknown");
    json_object_set_new(json_array_get(conditions, 0), "lastHeartbeatTime", timestamp_new(schedule.now_ms));
    object_patch(node->object, "{s{s{ss so} so}}", "status", "nodeInfo", "kubeletVersion", version_of(minor), "bootID",
                 json_sprintf("%d", boot), "conditions", conditions);
    machine_wake(node);
}

void node_report(struct node *node)
{
    if (!sim.quorum || !node->object->json)
        return;
    const int64_t grace_left_ms = MAX(node->renewed_ms, sim.quorum_ms) + GRACE_PERIOD_MS - schedule.now_ms;
    if (node_up(node))
        show(node, true, node->minor);
    else if (grace_left_ms <= 0)
        show(node, false, node->shown_minor);
    else
        timer_wake(&node->report, grace_left_ms);
}

void node_changed(struct node *node)
{
    if (node->harmed && node_well(node) && !node->services.due_ms) {
        node->harmed = false;
        node->returned_ms = schedule.now_ms;
    }
    world_shifted();
}

void node_kill(struct node *node, int64_t duration_ms)
{
    TELL("truth", "%s dies", node->name);
    nodes_renew_leases();
    node->dead = true;
    install_abort(node);
    tasks_lose_host(node);
    timer_set(&node->mend, duration_ms);
    node_changed(node);
}

void node_stop_services(struct node *node, int64_t duration_ms)
{
    TELL("truth", "%s: etcd and the API server go down", node->name);
    node->services_down = true;
    timer_set(&node->mend, MAX(duration_ms, node->mend.due_ms - schedule.now_ms));
    node_changed(node);
}

/* The kubelet reports its node as ready before etcd and the API server are. */
static void boot(struct node *node)
{
    node->powered_off = node->needs_reboot = false;
    node->boot++;
    node->services_down = sim.scenario.kubeadm && node->group->control_plane;
    if (node->services_down)
        timer_set(&node->mend, dice_between(&node->luck, 2 * SECOND_MS, 30 * SECOND_MS));
}

void node_mend(struct node *node)
{
    if ((!node->dead && !node->services_down) || node->status.deleting)
        return;
    TELL("truth", "%s is well again", node->name);
    const bool was_dead = node->dead;
    nodes_renew_leases();
    node->dead = node->services_down = false;
    timer_stop(&node->mend);
    if (node->powered_off)
        boot(node);
    node_changed(node);
    if (was_dead && node_up(node) && sim.quorum)
        node->renewed_ms = schedule.now_ms;
}

static void on_report(void *node)
{
    node_report(node);
}

static void on_mend(void *node)
{
    node_mend(node);
}

void node_join(struct node *node)
{
    node->joined_ms = schedule.now_ms;
    node->minor = sim.scenario.joins_behind ? OLD_MINOR : node->spec_minor;
    node->needs_reboot = sim.scenario.upkeep.asked && dice_one_in(&node->luck, 3);
    node->snap = channel_of(node->minor);
    node->renewed_ms = schedule.now_ms - dice_between(&node->luck, 0, LEASE_INTERVAL_MS - 1);
    node->report = (struct timer){ .fire = on_report, .context = node };
    node->mend = (struct timer){ .fire = on_mend, .context = node };

    json_t *spec = node->group->control_plane
                       ? json_pack("{s[{ss ss}]}", "taints", "key", "node-role.kubernetes.io/control-plane", "effect",
                                   "NoSchedule")
                       : json_object();
    node->object = object_add_take(NODES, "", node->name, node, json_pack("{so}", "spec", spec));
    node->lease = object_add_take(LEASES, "kube-node-lease", node->name, node, json_object());
    show(node, true, node->minor);
}

void node_leave(struct node *node)
{
    object_delete(node->object);
    object_delete(node->lease);
    for (size_t i = 0; i < STATIC_PODS; i++)
        object_delete(node->static_pods[i]);
}
