/* Nothing here asks whether a node is ready: in a new cluster none can be until the addons are installed. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

bool due_check_initialized(struct task *task)
{
    task->expected = !task->cluster->control_plane_initialized;
    return !task->expected || CONCLUDE(task, ADDON_WAITING, REASON_CONTROL_PLANE_NOT_INITIALIZED,
                                       "waiting for the control plane to be initialized");
}

/* A Machine gets its node only once the cloud provider, itself an addon, runs. Until then its spec has to do. */
static const struct machine *peek_behind(const struct snapshot *snapshot, bool control_plane_only, const char *minimum)
{
    EACH (const struct machine, machine, snapshot->machines)
        if ((machine->control_plane || !control_plane_only) &&
            !version_text_at_least(machine->kubelet ? machine->kubelet : machine->version, minimum))
            return machine;
    return NULL;
}

static bool has_control_plane_machines(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->control_plane)
            return true;
    return false;
}

/* A MachinePool's nodes may have no Machines. Cluster API does see them, and ends an upgrade only after them. */
static bool pools_may_be_behind(const struct snapshot *snapshot, const char *minimum)
{
    const struct cluster *cluster = snapshot->cluster;
    const char *begun = snapshot->control_plane ? snapshot->control_plane->version : NULL;
    return cluster->has_machine_pools &&
           (!version_text_at_least(begun, minimum) || text_list_has(cluster->pending_hooks, "AfterClusterUpgrade"));
}

static bool check_minimum(struct task *task, bool control_plane_only, const char *minimum)
{
    if (!minimum)
        return true;
    const struct snapshot *snapshot = task->snapshot;
    if (snapshot->read_error) {
        task->holds = true;
        task->changes->needs_live |= snapshot->source == SOURCE_CACHE;
        return CONCLUDE(task, ADDON_WAITING, REASON_READ_ERROR, "cannot tell which Kubernetes version runs: %s",
                        snapshot->read_error);
    }

    const char *field = field_names[control_plane_only ? FIELD_MIN_CONTROL_PLANE_VERSION : FIELD_MIN_NODE_VERSION];
    const struct machine *behind = peek_behind(snapshot, control_plane_only, minimum);
    if (behind)
        return task_conclude_take(task, ADDON_WAITING,
                                  blocker_about("Machine", behind->record.name, REASON_MINIMUM_VERSION_NOT_REACHED,
                                                "waiting for Machine %s to run Kubernetes %s (%s)", behind->record.name,
                                                minimum, field));
    if (!control_plane_only && pools_may_be_behind(snapshot, minimum))
        return CONCLUDE(task, ADDON_WAITING, REASON_MINIMUM_VERSION_NOT_REACHED,
                        "waiting for the upgrade to end, as nodes of MachinePools may not run Kubernetes %s yet (%s)",
                        minimum, field);

    const struct group *control_plane = snapshot->control_plane;
    const char *hosted = control_plane ? control_plane->status_version : NULL;
    if (has_control_plane_machines(snapshot) || version_text_at_least(hosted, minimum))
        return true;
    task->expected = !hosted && control_plane && version_text_at_least(control_plane->version, minimum);
    return CONCLUDE(task, ADDON_WAITING, REASON_MINIMUM_VERSION_NOT_REACHED,
                    "waiting for the control plane to run Kubernetes %s (%s)", minimum, field);
}

bool due_check_versions(struct task *task)
{
    return check_minimum(task, true, task->addon->min_control_plane_version) &&
           check_minimum(task, false, task->addon->min_node_version);
}
