/* Whether Cluster API may begin an upgrade, and whether a step of the control plane may be recorded. */
#include "../executors/executor.h"
#include "../report.h"
#include "check.h"

/* The request is a hint: the step must be one that Cluster API could be asking for. */
struct blocker *check_step_plausible(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    if (!snapshot->control_plane)
        return blocker_new(REASON_NO_CONTROL_PLANE, "the Cluster has no control plane object");

    const char *topology = snapshot->cluster->topology_version;
    const char *current = snapshot->control_plane->version;
    struct version from;
    struct version to;
    if (!version_parse(query->version, &to) || !version_parse(current, &from))
        return blocker_new(REASON_INVALID_REQUEST,
                           "the request, or the control plane's spec.version, names no Kubernetes version");
    if (!version_text_at_least(topology, query->version))
        return blocker_new(REASON_INVALID_REQUEST, "%s is beyond the topology's version, %s", query->version, topology);
    if (version_compare(to, from) < 0)
        return blocker_new(REASON_VERSION_SKEW, "%s is below the control plane's version, %s", query->version, current);
    if (version_minors_between(from, to) > 1)
        return blocker_new(REASON_VERSION_SKEW,
                           "%s is more than one minor ahead of the control plane's %s; a chain needs the "
                           "BeforeControlPlaneUpgrade handler in the ExtensionConfig's status",
                           query->version, current);
    return NULL;
}

struct blocker *check_cluster_at_rest(const struct query *query)
{
    const struct cluster *cluster = query->engine->snapshot->cluster;
    if (cluster->paused)
        return blocker_new(REASON_CLUSTER_PAUSED, "the Cluster is paused");
    if (cluster->record.deleting)
        return blocker_new(REASON_CLUSTER_DELETING, "the Cluster is being deleted");
    if (cluster->upgrade_holder)
        return blocker_new(REASON_HELD_BY_ANNOTATION, "the Cluster has the annotation %s", cluster->upgrade_holder);

    static const char *const earlier[] = { "AfterControlPlaneUpgrade", "BeforeWorkersUpgrade", "AfterWorkersUpgrade" };
    for (size_t i = 0; i < G_N_ELEMENTS(earlier); i++)
        if (text_list_has(cluster->pending_hooks, earlier[i]))
            return blocker_new(REASON_WAITING_FOR_CLUSTER_API, "%s is still pending for the previous version",
                               earlier[i]);
    return NULL;
}

static struct blocker *request_on_group(const struct engine *engine, const struct subject *group)
{
    /* Workers that wait for the control plane must not keep it from upgrading. */
    const struct operation *request = group->request;
    const char *minor = request && !group->group->control_plane ? request->goal.version : NULL;
    const bool gated =
        minor && engine->control_plane && !version_text_at_least(engine->control_plane->group->version, minor);

    if (operation_is_active(request) && !gated)
        return SUBJECT_BLOCKER(group, REASON_OTHER_UPGRADE, "%s is being upgraded in place to %s", group->record->name,
                               request->record->value);

    /* A step would be refused for a Machine that is still behind, and would then keep the catch-up from it. */
    if (group->group->control_plane && (operation_is_active(group->catch_up) || operation_has_failed(group->catch_up)))
        return SUBJECT_BLOCKER(group, REASON_OTHER_UPGRADE, "a control-plane Machine has to catch up to %s first",
                               group->catch_up->record->value);
    return check_nobody_else(&(struct query){ engine, .group = group });
}

struct blocker *check_no_maintenance(const struct query *query)
{
    const struct operation *maintenance = query->engine->maintenance;
    if (!operation_is_open(maintenance))
        return NULL;
    return SUBJECT_BLOCKER(maintenance->subject, REASON_MAINTENANCE_UNDER_WAY, "the maintenance %s %s",
                           maintenance->record->value,
                           operation_has_failed(maintenance) ? "has failed; retry or cancel it" : "has to end first");
}

struct blocker *check_no_request(const struct query *query)
{
    const struct engine *engine = query->engine;
    const struct subject *cluster = engine->cluster;
    if (cluster->step)
        return NULL; /* it came first, and requests wait for it */
    if (operation_is_active(cluster->request))
        return SUBJECT_BLOCKER(cluster, REASON_OTHER_UPGRADE, "the Cluster is being upgraded in place to %s",
                               cluster->request->record->value);

    EACH (const struct node, node, engine->nodes) {
        const bool failed = node->state == NODE_FAILED;
        if (node->claim)
            return MACHINE_BLOCKER(
                node->machine, failed ? REASON_UPGRADE_FAILED : REASON_MACHINE_UPGRADING, "the %s of Machine %s %s",
                node->claim->maintenance ? "maintenance" : "in-place upgrade", node->machine->record.name,
                failed ? "has failed; retry or cancel it" : "is under way");
    }

    struct blocker *blocker = NULL;
    EACH (const struct subject, group, engine->groups)
        if (!blocker)
            blocker = request_on_group(engine, group);
    return blocker;
}

struct blocker *check_step_settings(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    struct goal goal = goal_of_version(query->version);
    struct blocker *refusal = executor_choose(snapshot, snapshot->cluster->settings, &goal, NULL);
    goal_clear(&goal);
    return refusal;
}

/* The step would be refused for it, and would then keep a catch-up from it. */
struct blocker *check_none_left_behind(const struct query *query)
{
    const struct subject *control_plane = query->engine->control_plane;
    const struct goal goal = { .version = (char *)query->version };
    EACH (const struct node, node, control_plane && !control_plane->catch_up ? control_plane->nodes : NULL) {
        const struct machine *machine = node->machine;
        if (!machine->record.deleting && !machine->updating && goal_is_far(&goal, machine) &&
            !goal_reached(machine->version, machine->kubelet))
            return MACHINE_BLOCKER(machine, REASON_VERSION_SKEW,
                                   "Machine %s has joined behind, at kubelet %s, so %s would skip a minor version; set "
                                   "upgrade.inPlace.catchUp to true, or replace it",
                                   machine->record.name, machine->kubelet, query->version);
    }
    return NULL;
}

/* Judged by where a chain ends, so that none is begun that cannot be finished. */
struct blocker *check_feature_gate(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    const struct group *control_plane = snapshot->control_plane;
    const struct settings *settings = snapshot->cluster->settings;
    if (!control_plane || !control_plane->kubeadm || (settings && settings->kubeadm) ||
        !crosses_local_mode(control_plane->version, snapshot->cluster->topology_version))
        return NULL;

    g_autofree char *skip = report_skip_command(snapshot);
    return blocker_new(REASON_FEATURE_GATE_CHANGES,
                       "from %s to %s KubeadmControlPlane changes the kubeadm feature gate " LOCAL_MODE_GATE
                       " and replaces its Machines, so none is touched; upgrade.inPlace.kubeadm keeps them, and %s "
                       "lets it replace them",
                       control_plane->version, snapshot->cluster->topology_version, skip);
}
