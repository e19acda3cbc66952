/* The gate, which holds workers until the control plane is done. It reads the management cluster alone. */
#include "../health.h"
#include "check.h"

#define ROLE "control-plane Machine"

static struct blocker *too_few(const struct subject *control_plane)
{
    const int count = (int)control_plane->nodes->len;
    const int wanted = MAX(control_plane->group->replicas, 1);
    return count < wanted ? SUBJECT_BLOCKER(control_plane, REASON_REPLICAS_DIFFER,
                                            "the control plane has %d of its %d Machines", count, wanted)
                          : NULL;
}

struct blocker *check_control_plane_healthy(const struct query *query)
{
    const struct engine *engine = query->engine;
    const struct node *own = query->node;
    if (own &&
        (own->machine->control_plane || engine_skip(engine, engine_operation_of(engine, own->claim, own->group)).gate))
        return NULL; /* the first has the quorum check */

    struct blocker *doubt = NULL;
    EACH (const struct node, node, snapshot_is_hosted(engine->snapshot) ? NULL : engine->nodes)
        if (!doubt && node->machine->control_plane)
            doubt = health_doubt(node->machine, ROLE, NULL);

    /* A provider that is short of a Machine is about to make one, at the old version, as it is being paused. */
    return doubt || own || engine->control_plane->group->paused || snapshot_is_hosted(engine->snapshot)
               ? doubt
               : too_few(engine->control_plane);
}

/* A rollout that has come later waits for a maintenance, so that must not wait for the rollout. */
static bool is_for_maintenance(const struct query *query)
{
    return query->operation && query->operation->goal.maintenance;
}

static struct blocker *machine_short(const struct query *query, const struct node *node)
{
    const struct machine *machine = node->machine;
    const char *name = machine->record.name;
    if (node->state == NODE_FAILED)
        return MACHINE_BLOCKER(machine, REASON_UPGRADE_FAILED, ROLE " %s has failed %s", name,
                               node->claim->maintenance ? "its maintenance" : "to upgrade");
    if (node->claim || node->released)
        return MACHINE_BLOCKER(machine, REASON_MACHINE_UPGRADING, ROLE " %s is being %s", name,
                               node->claim && node->claim->maintenance ? "maintained" : "upgraded");

    struct blocker *doubt = health_doubt(machine, ROLE, query->version);
    if (!doubt && machine->updating && !is_for_maintenance(query))
        return MACHINE_BLOCKER(machine, REASON_MACHINE_UPGRADING, ROLE " %s is being updated in place", name);
    return doubt ? doubt : health_lost_refresh(machine);
}

static struct blocker *hosted_short(const struct subject *control_plane, const char *version)
{
    const char *name = control_plane->record->name;
    const char *reported = control_plane->group->status_version;
    if (!reported)
        return SUBJECT_BLOCKER(control_plane, REASON_CONTROL_PLANE_BEHIND, "control plane %s reports no status.version",
                               name);
    if (!goal_reached(version, reported))
        return SUBJECT_BLOCKER(control_plane, REASON_CONTROL_PLANE_BEHIND,
                               "control plane %s reports version %s, not %s", name, reported, version);
    return NULL;
}

/* The checks after this one can count on there being a control plane. */
struct blocker *check_control_plane_done(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    const struct subject *control_plane = query->engine->control_plane;
    if (snapshot->read_error)
        return blocker_new(REASON_READ_ERROR, "the control plane cannot be read: %s", snapshot->read_error);
    if (!control_plane)
        return blocker_new(REASON_NO_CONTROL_PLANE, "the Cluster has no control plane object");
    if (snapshot_is_hosted(snapshot))
        return hosted_short(control_plane, query->version);

    EACH (const struct node, node, control_plane->nodes) {
        struct blocker *blocker = machine_short(query, node);
        if (blocker)
            return blocker;
    }
    return too_few(control_plane);
}

struct blocker *check_handed_over(const struct query *query)
{
    const struct subject *control_plane = query->engine->control_plane;
    const struct progress *cluster = query->engine->cluster->progress;
    if (!control_plane->group->hand_over && !cluster->step)
        return NULL;
    const char *message = cluster->step ? cluster->message : NULL;
    return SUBJECT_BLOCKER(control_plane, REASON_HANDING_OVER,
                           "the control plane's new version is being handed over%s%s", message ? ": " : "",
                           text_or_empty(message));
}

/* KubeadmControlPlane reports its kubelets' version, so after a hand-over is given up Cluster API takes it for done
 * just as it begins to replace its Machines. */
struct blocker *check_not_to_be_replaced(const struct query *query)
{
    const struct subject *control_plane = query->engine->control_plane;
    EACH (const struct node, node,
          control_plane->group->kubeadm && !is_for_maintenance(query) ? control_plane->nodes : NULL) {
        const struct machine *machine = node->machine;
        if (machine->version && !goal_reached(control_plane->group->version, machine->version))
            return MACHINE_BLOCKER(machine, REASON_WILL_BE_REPLACED,
                                   ROLE " %s has spec.version %s, so its provider will replace it",
                                   machine->record.name, machine->version);
    }
    return NULL;
}

struct blocker *check_nobody_else_on_control_plane(const struct query *query)
{
    return check_nobody_else(&(struct query){ query->engine, .group = query->engine->control_plane });
}

/* A request that has yet to begin waits for the operations that do not yield, so they must not wait for it. */
struct blocker *check_no_control_plane_request(const struct query *query)
{
    const struct subject *cluster = query->engine->cluster;
    const struct subject *control_plane = query->engine->control_plane;
    if (query->operation && !query->operation->pace.yields)
        return NULL;
    if (operation_is_active(cluster->request))
        return SUBJECT_BLOCKER(cluster, REASON_OTHER_UPGRADE, "the Cluster is being upgraded to %s",
                               cluster->request->record->value);
    if (operation_is_active(control_plane->request))
        return SUBJECT_BLOCKER(control_plane, REASON_OTHER_UPGRADE, "the control plane is being upgraded to %s",
                               control_plane->request->record->value);

    /* A request on the Cluster that was refused never reached the control plane's own status. */
    const char *status = control_plane->progress->status;
    const bool failed = text_equal(status, STATUS_FAILED) ||
                        (operation_has_failed(cluster->request) && !text_equal(status, STATUS_DONE));
    return query->operation && failed
               ? SUBJECT_BLOCKER(control_plane, REASON_UPGRADE_FAILED, "the control plane's upgrade has failed")
               : NULL;
}

/* A discovery that came before Capstan knew Cluster API's version lists none of them, and the workers would roll. */
struct blocker *check_hooks_discovered(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    if (!snapshot->in_place_hooks_served || snapshot->in_place_hooks ||
        snapshot->installation.minor < CAPI_STEP_HOOKS || !snapshot_in_place(snapshot))
        return NULL;
    return blocker_new(REASON_HOOKS_NOT_DISCOVERED, "Cluster API has not discovered the in-place hooks yet; it looks "
                                                    "again every 10 minutes, and when the ExtensionConfig changes");
}
