/* The control-plane provider. It reports its version and its Machines' components, and replaces a Machine whose
 * spec.version is not its own. While it is paused it does none of this. */
#include "judge.h"

#include <string.h>

static struct {
    struct timer reconcile, inspect;
    bool paused;
    int status_minor;
} provider;

bool control_plane_paused(void)
{
    return provider.paused;
}

static int lowest_minor(bool of_kubelets)
{
    int lowest = sim.groups[0].minor;
    EACH (const struct node, node, sim.nodes)
        if (node->group->control_plane && (!of_kubelets || node->status.minor))
            lowest = MIN(lowest, of_kubelets ? node->status.minor : node->spec_minor);
    return lowest;
}

/* From 1.14 KubeadmControlPlane goes by the kubelets, so it can look upgraded while it is still paused. */
bool control_plane_upgrading(void)
{
    const bool by_kubelets = sim.scenario.kubeadm && sim.scenario.capi_minor >= 14;
    return (by_kubelets ? lowest_minor(true) : provider.status_minor) < sim.groups[0].minor;
}

static enum health components_of(const struct node *node)
{
    if (!node->shown_ready)
        return HEALTH_UNKNOWN;
    return node->shown_services && node->mirror_missing_until_ms <= schedule.now_ms ? HEALTH_TRUE : HEALTH_FALSE;
}

static void inspect(void *context)
{
    (void)context;
    const int64_t kept_ms = sim.connection_lost_ms + 5 * MINUTE_MS - schedule.now_ms;
    if (provider.paused)
        return;
    if (sim.connection_lost_ms && kept_ms > 0) {
        timer_wake(&provider.inspect, kept_ms);
        return;
    }
    EACH (struct node, node, sim.nodes) {
        struct machine_status status = node->status;
        status.components = sim.connection_lost_ms ? HEALTH_UNKNOWN : components_of(node);
        if (node->group->control_plane)
            machine_show(node, status);
    }
}

static bool ready_to_roll(void)
{
    EACH (const struct node, node, sim.nodes)
        if (node->group->control_plane && (node->updating || node->unwell_since_ms))
            return false;
    return !sim.groups[0].replacing;
}

static void roll(struct node *node)
{
    const enum offer offer = sim.scenario.control_plane_rollout ? topology_offer_update(node) : OFFER_DECLINED;
    if (offer == OFFER_UNANSWERED)
        timer_wake(&provider.reconcile, 10 * SECOND_MS);
    if (offer != OFFER_DECLINED)
        return;
    breach(RULE_REPLACED, "the provider would replace %s, which it sees at another version than its own", node->name);
    sim.over = true;
}

static void reconcile(void *context)
{
    (void)context;
    const struct group *group = &sim.groups[0];
    const bool paused = sim.paused_ms || annotation_of(group->object->json, ANNOTATION_PAUSED);
    const int status_minor = paused ? provider.status_minor : lowest_minor(false);
    if (paused != provider.paused || status_minor != provider.status_minor) {
        TELL("provider", "the control plane is %s, at 1.%d", paused ? "paused" : "not paused", status_minor);
        provider.paused = paused;
        provider.status_minor = status_minor;
        /* Canonical's does not acknowledge a pause. */
        json_t *status = sim.scenario.kubeadm
                             ? status_with_take(json_pack("[o]", condition_new("Paused", paused ? "True" : "False")))
                             : json_object();
        json_object_set_new(status, "version", json_string(version_of(MAX(status_minor, OLD_MINOR))));
        object_patch(group->object, "{so}", "status", status);
    }
    if (paused || group->minor == OLD_MINOR || (sim.scenario.control_plane_rollout && !ready_to_roll()))
        return;

    EACH (struct node, node, sim.nodes) {
        const bool stale = schedule.now_ms < node->spec_seen_ms && !sim.scenario.control_plane_rollout;
        if (node->group == group && !node->status.deleting && (node->spec_minor != group->minor || stale)) {
            roll(node);
            return;
        }
    }
}

void control_plane_wake(void)
{
    if (!provider.reconcile.due_ms)
        timer_set(&provider.reconcile, lag_ms(100, SECOND_MS));
    if (sim.scenario.kubeadm && (!provider.inspect.due_ms || provider.inspect.due_ms > schedule.now_ms + MINUTE_MS))
        timer_set(&provider.inspect, lag_ms(4 * SECOND_MS, 30 * SECOND_MS));
}

void control_plane_begin(void)
{
    memset(&provider, 0, sizeof provider);
    provider.reconcile.fire = reconcile;
    provider.inspect.fire = inspect;
}
