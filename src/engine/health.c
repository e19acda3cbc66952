#include "health.h"

struct blocker *health_problem(const struct machine *machine, const char *role)
{
    const char *name = machine->record.name;
    if (machine->record.deleting)
        return MACHINE_BLOCKER(machine, REASON_MACHINE_DELETING, "%s %s is being deleted", role, name);
    if (!machine->node || !machine->kubelet)
        return MACHINE_BLOCKER(machine, REASON_NO_NODE, "%s %s has no node yet", role, name);
    if (!machine->node_ready)
        return MACHINE_BLOCKER(machine, REASON_NODE_NOT_READY, "the node of %s %s is not ready", role, name);
    if (machine->sick_component)
        return MACHINE_BLOCKER(machine, REASON_COMPONENT_UNHEALTHY, "%s %s has %s", role, name,
                               machine->sick_component);
    if (machine->remediating)
        return MACHINE_BLOCKER(machine, REASON_MARKED_FOR_REMEDIATION, "%s %s is marked for remediation", role, name);
    return NULL;
}

struct blocker *health_doubt(const struct machine *machine, const char *role, const char *version)
{
    const char *name = machine->record.name;
    if (machine->kubelet && !goal_reached(version, machine->kubelet))
        return MACHINE_BLOCKER(machine, REASON_KUBELET_BEHIND, "%s %s runs kubelet %s, not %s", role, name,
                               machine->kubelet, version);
    if (machine->paused || machine->frozen)
        return MACHINE_BLOCKER(machine, REASON_MACHINE_PAUSED, "%s %s is paused, so its health is unknown", role, name);
    return health_problem(machine, role);
}

bool health_proved(const struct machine *machine, const char *version)
{
    g_autoptr(blocker_t) doubt = health_doubt(machine, "Machine", version);
    return !doubt;
}

bool health_refresh_is_lost(const struct machine *machine)
{
    return machine->snap_change && *machine->snap_change && !machine->snap_to && !machine->record.deleting;
}

struct blocker *health_lost_refresh(const struct machine *machine)
{
    if (!health_refresh_is_lost(machine))
        return NULL;
    return MACHINE_BLOCKER(machine, REASON_SNAP_REFRESHING,
                           "a snap refresh of Machine %s was never seen to end; once `snap changes` on its node shows "
                           "that it has, remove its annotation " K8SD_CHANGE_ID,
                           machine->record.name);
}
