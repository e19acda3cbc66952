#include "engine.h"

bool machine_in_group(const struct machine *machine, const struct group *group)
{
    if (group->control_plane || machine->control_plane)
        return group->control_plane && machine->control_plane;
    return text_equal(machine->deployment, group->record.name);
}

bool control_plane_hosted(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->control_plane)
            return false;
    return snapshot->control_plane && !snapshot->control_plane->has_machines;
}

struct skip skip_now(const struct snapshot *snapshot)
{
    const char *version = snapshot->cluster->topology_version;
    return skip_at(snapshot->cluster, version || !snapshot->control_plane ? version : snapshot->control_plane->version);
}

char *others_at_work(const struct snapshot *snapshot, const struct group *group)
{
    if (snapshot->installation.provider && group->progress.k8sd_to)
        return g_strdup_printf("the provider %s the request on %s",
                               text_equal(group->progress.status, STATUS_FAILED) ? "has failed at, and keeps retrying,"
                                                                                 : "is carrying out",
                               group->record.name);
    if (group->control_plane && snapshot->provider_lock)
        return g_strdup_printf("the provider holds the ConfigMap %s" PROVIDER_LOCK_SUFFIX
                               "; delete it if the provider's upgrade was abandoned",
                               snapshot->cluster->record.name);

    EACH (const struct machine, machine, snapshot->machines)
        if (machine->snap_to && !machine->claim && machine_in_group(machine, group))
            return g_strdup_printf("Machine %s has an upgrade request of its own", machine->record.name);
    return NULL;
}

static char *machine_short(const struct machine *machine, const char *version)
{
    const char *name = machine->record.name;
    if (machine->claim) {
        g_autoptr(claim_t) claim = claim_parse(machine->claim);
        return g_strdup_printf("control-plane Machine %s %s", name,
                               claim->phase == PHASE_FAILED ? "has failed to upgrade" : "is being upgraded");
    }
    if (!machine->node || !machine->kubelet)
        return g_strdup_printf("control-plane Machine %s has no node yet", name);
    if (version && !version_text_at_least(machine->kubelet, version))
        return g_strdup_printf("control-plane Machine %s runs kubelet %s, not %s", name, machine->kubelet, version);
    if (machine->paused || machine->frozen)
        return g_strdup_printf("control-plane Machine %s is paused, so its status may be stale", name);
    if (!machine->node_ready)
        return g_strdup_printf("the node of control-plane Machine %s is not ready", name);
    if (machine->sick_component)
        return g_strdup_printf("control-plane Machine %s has %s", name, machine->sick_component);
    if (machine->updating)
        return g_strdup_printf("control-plane Machine %s is being updated in place", name);
    return NULL;
}

/* KubeadmControlPlane reports its kubelets' version, so after a hand-over is given up Cluster API takes it for done
 * just as it begins to replace its Machines. */
static char *about_to_be_replaced(const struct group *control_plane, const struct machine *machine)
{
    if (!control_plane->kubeadm || !machine->version || !control_plane->version ||
        version_text_at_least(machine->version, control_plane->version))
        return NULL;
    return g_strdup_printf("control-plane Machine %s has spec.version %s, so its provider will replace it",
                           machine->record.name, machine->version);
}

static char *replacement_due(const struct snapshot *snapshot)
{
    char *reason = NULL;
    EACH (const struct machine, machine, snapshot->machines)
        if (!reason && machine->control_plane)
            reason = about_to_be_replaced(snapshot->control_plane, machine);
    return reason;
}

static char *machines_short(const struct snapshot *snapshot, const char *version)
{
    int count = 0;
    EACH (const struct machine, machine, snapshot->machines) {
        char *reason = machine->control_plane ? machine_short(machine, version) : NULL;
        if (reason)
            return reason;
        count += machine->control_plane && !machine->record.deleting;
    }
    const int wanted = MAX(snapshot->control_plane->replicas, 1);
    return count < wanted ? g_strdup_printf("the control plane has %d of its %d Machines", count, wanted) : NULL;
}

static char *hosted_short(const struct group *control_plane, const char *version)
{
    if (!control_plane->status_version)
        return g_strdup_printf("control plane %s reports no status.version", control_plane->record.name);
    if (version && !version_text_at_least(control_plane->status_version, version))
        return g_strdup_printf("control plane %s reports version %s, not %s", control_plane->record.name,
                               control_plane->status_version, version);
    return NULL;
}

char *gate_shut_by_machines(const struct snapshot *snapshot, const char *version)
{
    const struct group *control_plane = snapshot->control_plane;
    if (snapshot->read_error)
        return g_strdup_printf("the control plane cannot be read: %s", snapshot->read_error);
    if (!control_plane)
        return g_strdup("the Cluster has no control plane object");

    char *reason =
        control_plane_hosted(snapshot) ? hosted_short(control_plane, version) : machines_short(snapshot, version);
    if (reason)
        return reason;
    if (control_plane->hand_over || snapshot->cluster->progress.step) {
        const char *message = snapshot->cluster->progress.message;
        return g_strconcat("the control plane's new version is being handed over", message ? ": " : NULL, message,
                           NULL);
    }
    reason = replacement_due(snapshot);
    return reason ? reason : others_at_work(snapshot, control_plane);
}

char *gate_shut(const struct snapshot *snapshot, const char *version)
{
    char *reason = gate_shut_by_machines(snapshot, version);
    if (reason)
        return reason;

    const struct cluster *cluster = snapshot->cluster;
    g_autoptr(run_t) whole = run_requested(&cluster->progress, true, cluster->retry, 0);
    if (run_active(whole))
        return g_strdup_printf("the Cluster is being upgraded to %s", whole->value);

    g_autoptr(run_t) own =
        run_requested(&snapshot->control_plane->progress, !snapshot->installation.provider, cluster->retry, 0);
    return run_active(own) ? g_strdup_printf("the control plane is being upgraded to %s", own->value) : NULL;
}
