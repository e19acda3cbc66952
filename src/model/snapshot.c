#include "capstan/model/snapshot.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    record_unref((struct record *)snapshot->cluster);
    record_unref((struct record *)snapshot->control_plane);
    record_unref((struct record *)snapshot->cluster_class);
    g_clear_pointer(&snapshot->deployments, g_ptr_array_unref);
    g_clear_pointer(&snapshot->machines, g_ptr_array_unref);
    g_clear_pointer(&snapshot->node_views, g_ptr_array_unref);
    g_clear_pointer(&snapshot->check_views, g_ptr_array_unref);
    g_clear_pointer(&snapshot->policies, g_ptr_array_unref);
    placement_free(snapshot->placement);
    blocker_free(snapshot->addons_waiting);
    if (snapshot->addons)
        snapshot->free_addons(snapshot->addons);
    g_free(snapshot->control_plane_api_version);
    g_free(snapshot->control_plane_plural);
    g_free(snapshot->read_error);
    g_free(snapshot);
}

/* k0s runs its control plane on Machines that have no kubelet, and says so in its status. */
bool snapshot_is_hosted(const struct snapshot *snapshot)
{
    const struct group *control_plane = snapshot->control_plane;
    if (!control_plane || (control_plane->has_machines && !control_plane->external))
        return false;
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->control_plane && (machine->node || !control_plane->external))
            return false;
    return true;
}

struct skip snapshot_skip(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    const char *version = cluster->topology_version;
    return skip_at(cluster->skip, version || !snapshot->control_plane ? version : snapshot->control_plane->version);
}

bool snapshot_in_place(const struct snapshot *snapshot)
{
    return snapshot->cluster->in_place && !snapshot_skip(snapshot).in_place;
}

bool snapshot_lacks_version(const struct snapshot *snapshot, const char *version)
{
    EACH (const struct group, deployment, snapshot->deployments)
        if (deployment->topology_owned && !version_text_equal(deployment->version, version))
            return true;
    return snapshot->control_plane && !version_text_equal(snapshot->control_plane->version, version);
}

bool snapshot_topology_pending(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    return cluster->topology_version && snapshot->control_plane &&
           (snapshot_lacks_version(snapshot, cluster->topology_version) || cluster->pending_hooks);
}

bool snapshot_at_gate(const struct snapshot *snapshot)
{
    const char *pending = snapshot->cluster->pending_hooks;
    return text_list_has(pending, "AfterControlPlaneUpgrade") || text_list_has(pending, "BeforeWorkersUpgrade");
}

bool machine_in_group(const struct machine *machine, const struct group *group)
{
    if (group->control_plane || machine->control_plane)
        return group->control_plane && machine->control_plane;
    return text_equal(machine->deployment, group->record.name);
}
