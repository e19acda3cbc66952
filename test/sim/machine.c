/* Cluster API's Machine controller, and the coming and going of Machines. */
#include "judge.h"

#define STATUS_KEPT_MS (5 * MINUTE_MS) /* after the workload cluster is lost */
#define RESYNC_MS (10 * MINUTE_MS)

static const char *const health_names[] = { "True", "False", "Unknown" };

static struct {
    struct timer reconnect, resync;
    uint32_t created;
    bool writing;
} controller;

static json_t *conditions_of(const struct node *node)
{
    static const char *const components[] = { "EtcdMemberHealthy", "EtcdPodHealthy", "APIServerPodHealthy" };
    const struct machine_status *status = &node->status;
    json_t *paused = condition_new("Paused", status->frozen ? "True" : "False");
    json_object_set_new(paused, "lastTransitionTime", timestamp_new(status->frozen_changed_ms));
    json_t *conditions = json_pack("[oo]", condition_new("NodeReady", health_names[status->ready]), paused);

    for (size_t i = 0; sim.scenario.kubeadm && node->group->control_plane && i < G_N_ELEMENTS(components); i++)
        json_array_append_new(conditions, condition_new(components[i], health_names[status->components]));
    if (status->condemned) {
        json_array_append_new(conditions, condition_new("HealthCheckSucceeded", "False"));
        json_array_append_new(conditions, condition_new("OwnerRemediated", "False"));
    }
    return conditions;
}

void machine_show(struct node *node, struct machine_status status)
{
    const struct machine_status before = node->status;
    if (status.minor == before.minor && status.ready == before.ready && status.components == before.components &&
        status.frozen == before.frozen && status.condemned == before.condemned && status.deleting == before.deleting)
        return;

    node->status = status;
    if (!before.minor)
        node->first_shown_ms = schedule.now_ms;
    const bool well = status.minor && status.ready == HEALTH_TRUE && status.components == HEALTH_TRUE &&
                      !status.condemned && !status.deleting;
    if (well && node->unwell_since_ms)
        judge_recovery(node);
    if (well || !node->unwell_since_ms)
        node->unwell_since_ms = well ? 0 : schedule.now_ms;
    TELL("machine", "%s shows kubelet 1.%d, NodeReady=%s, components=%s%s%s%s", node->name, status.minor,
         health_names[status.ready], health_names[status.components], status.frozen ? ", Paused" : "",
         status.condemned ? ", to be remediated" : "", status.deleting ? ", being deleted" : "");

    json_t *shown = status_with_take(conditions_of(node));
    if (status.minor) {
        json_object_set_new(shown, "nodeRef", json_pack("{ss}", "name", node->name));
        json_object_set_new(shown, "nodeInfo", json_pack("{ss}", "kubeletVersion", version_of(status.minor)));
    }
    object_patch(node->machine, "{so}", "status", shown);
}

static void copy_status(void *context)
{
    struct node *node = context;
    struct machine_status status = node->status;
    if (status.frozen != (sim.paused_ms != 0)) {
        status.frozen = !status.frozen;
        status.frozen_changed_ms = schedule.now_ms;
    }

    const int64_t kept_ms = sim.connection_lost_ms + STATUS_KEPT_MS - schedule.now_ms;
    if (!status.frozen && !sim.connection_lost_ms) {
        status.minor = node->shown_minor;
        status.ready = node->shown_ready ? HEALTH_TRUE : HEALTH_UNKNOWN;
    } else if (!status.frozen && kept_ms <= 0) {
        status.ready = HEALTH_UNKNOWN;
    } else if (!status.frozen) {
        timer_wake(&node->copy_status, kept_ms);
    }
    controller.writing = true;
    machine_show(node, status);
    controller.writing = false;
}

void machine_wake(struct node *node)
{
    timer_wake(&node->copy_status, lag_ms(SECOND_MS, 15 * SECOND_MS));
}

void machine_changed(struct node *node)
{
    const int spec_minor = minor_of_version(json_peek_text(node->machine->json, "spec.version"));
    if (spec_minor != node->spec_minor)
        node->spec_seen_ms = schedule.now_ms + lag_ms(100, 2 * SECOND_MS);
    node->spec_minor = spec_minor;

    if (node->status.frozen && !controller.writing)
        machine_wake(node);
    if (node->group->control_plane)
        control_plane_wake();
    snap_wake(node);
    snap_wake_group(node->group);
}

static void wake_all(void)
{
    EACH (struct node, node, sim.nodes)
        machine_wake(node);
    control_plane_wake();
}

static void reconnect(void *context)
{
    (void)context;
    sim.connection_lost_ms = 0;
    wake_all();
}

void machines_follow_connection(void)
{
    const bool reachable = sim.quorum && !sim.partitioned;
    if (reachable && sim.connection_lost_ms && !controller.reconnect.due_ms)
        timer_set(&controller.reconnect, lag_ms(10 * SECOND_MS, 30 * SECOND_MS));
    if (reachable)
        return;
    timer_stop(&controller.reconnect);
    if (!sim.connection_lost_ms) {
        sim.connection_lost_ms = schedule.now_ms;
        wake_all();
    }
}

static void resync(void *context)
{
    (void)context;
    const bool unhindered = !sim.paused_ms && !sim.management_down && sim.hindered_ms < schedule.now_ms - MINUTE_MS;
    EACH (const struct node, node, sim.nodes)
        if (unhindered && node->status.frozen && machine_under_way(node->machine->json))
            breach(RULE_LEFT_FROZEN, "%s still had Paused=True ten minutes after the pause", node->name);
    wake_all();
}

/* The end of a pause often wakes no Machine: each keeps Paused=True until something touches it. */
void machines_follow_pause(void)
{
    timer_set(&controller.resync, RESYNC_MS);
    control_plane_wake();
    if (sim.paused_ms || dice_one_in(&sim.jitter, 3))
        wake_all();
}

static bool owner_paused(const struct group *group)
{
    return sim.paused_ms || (group->control_plane && control_plane_paused());
}

/* A successor's name may sort anywhere among its peers'. */
static void create_successor(void *context)
{
    struct group *group = context;
    if (owner_paused(group)) {
        timer_set(&group->join, 15 * SECOND_MS);
        return;
    }
    g_autofree char *name = g_strdup_printf("%s-%d%u", group->name, dice_below(&sim.jitter, 8), controller.created);
    struct node *node = machine_create(group, name);
    TELL("machine", "%s is created at %s", name, version_of(node->spec_minor));
    timer_set(&node->life, dice_between(&node->luck, 10 * SECOND_MS, 40 * SECOND_MS));
}

static void remove_machine(struct node *node)
{
    TELL("machine", "%s is gone", node->name);
    verdict.sights[SIGHT_MACHINE_REPLACED]++;
    struct timer *timers[] = { &node->report, &node->copy_status, &node->provider, &node->update, &node->mend };
    for (size_t i = 0; i < G_N_ELEMENTS(timers); i++)
        timer_stop(timers[i]);
    json_decref(g_steal_pointer(&node->provider_copy));
    g_ptr_array_remove(sim.nodes, node);
    node_leave(node);
    object_delete(node->machine);
    world_shifted();
    control_plane_wake();

    node->group->join.fire = create_successor;
    node->group->join.context = node->group;
    timer_set(&node->group->join, lag_ms(SECOND_MS, 20 * SECOND_MS));
}

static void live(void *context)
{
    struct node *node = context;
    if (node->joined_ms ? owner_paused(node->group) : !sim.quorum) {
        timer_set(&node->life, 15 * SECOND_MS);
    } else if (!node->joined_ms) {
        node_join(node);
        node->group->replacing = false;
        world_shifted();
    } else if (node->status.deleting) {
        remove_machine(node);
    } else {
        machine_delete(node);
    }
}

void machine_delete(struct node *node)
{
    struct machine_status status = node->status;
    status.deleting = node->group->replacing = true;
    EACH (struct node, other, sim.scenario.joins_behind ? sim.nodes : NULL)
        other->dealings.claimed_in_calm = false; /* a catch-up may need this one, for its pods or its checks */
    object_patch(node->machine, "{s{so}}", "metadata", "deletionTimestamp", timestamp_new(schedule.now_ms));
    machine_show(node, status);
    node_kill(node, HOUR_MS);
    timer_set(&node->life, dice_between(&node->luck, 2 * SECOND_MS, 20 * SECOND_MS));
}

/* A MachineHealthCheck marks it, and its owner deletes it a little later, even if the node has recovered. */
void machine_condemn(struct node *node)
{
    struct machine_status status = node->status;
    status.condemned = node->group->replacing = true;
    machine_show(node, status);
    timer_set(&node->life, dice_between(&node->luck, 5 * SECOND_MS, MINUTE_MS));
}

struct node *machine_create(struct group *group, const char *name)
{
    struct node *node = history_allocate(sizeof *node);
    g_strlcpy(node->name, name, sizeof node->name);
    node->group = group;
    node->luck = dice_new(sim.seed, 1000 + controller.created++);
    node->created_ms = node->unwell_since_ms = schedule.now_ms;
    node->spec_minor = group->minor;
    node->status = (struct machine_status){ .ready = HEALTH_UNKNOWN, .frozen_changed_ms = schedule.now_ms };
    if (sim.scenario.kubeadm && group->control_plane)
        node->status.components = HEALTH_UNKNOWN;
    node->copy_status = (struct timer){ .fire = copy_status, .context = node };
    node->life = (struct timer){ .fire = live, .context = node };
    snap_begin(node);
    g_ptr_array_add(sim.nodes, node);

    node->machine =
        object_add_take(MACHINES, NAMESPACE, name, node,
                        json_pack("{s{s{ss ss}} s{ss ss}}", "metadata", "labels", LABEL_CLUSTER_NAME, CLUSTER_NAME,
                                  group->control_plane ? LABEL_CONTROL_PLANE : LABEL_DEPLOYMENT_NAME,
                                  group->control_plane ? "" : group->name, "spec", "clusterName", CLUSTER_NAME,
                                  "version", version_of(group->minor)));
    return node;
}

void machines_begin(void)
{
    controller.reconnect = (struct timer){ .fire = reconnect };
    controller.resync = (struct timer){ .fire = resync };
    controller.created = 0;
}
