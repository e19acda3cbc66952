/* How a group and its Machines stand. */
#include "executors/executor.h"
#include "health.h"
#include "status.h"

/* What a group's progress is measured against: an operation, else the provider's option, else a version. */
struct measure {
    const struct operation *operation;
    const char *option;
    const char *version;
    bool hosted;
};

enum state engine_state_of(const struct subject *subject)
{
    static const enum state states[] = {
        [SUBJECT_HELD] = STATE_HELD, [SUBJECT_WORKING] = STATE_IN_PROGRESS, [SUBJECT_FAILED] = STATE_FAILED
    };
    return states[subject->state];
}

bool engine_has_failed_node(const struct engine *engine)
{
    EACH (const struct node, node, engine->nodes)
        if (node->state == NODE_FAILED)
            return true;
    return false;
}

static struct measure measure_of(const struct engine *engine, const struct subject *subject)
{
    const char *topology = engine->snapshot->cluster->topology_version;
    const struct group *group = subject->group;
    struct measure measure = {
        .version = topology && (group->control_plane || group->topology_owned) ? topology : group->version,
        .hosted = group->control_plane && snapshot_is_hosted(engine->snapshot),
    };
    if (provider_has_request(engine, subject))
        measure.option = subject->progress->k8sd_to;
    else if (subject->owner)
        measure.operation = subject->owner;
    else if (operation_has_failed(subject->request))
        measure.operation = subject->request;
    else if (operation_has_failed(engine->cluster->request) && engine_has_failed_node(engine))
        measure.operation = engine->cluster->request;
    return measure;
}

static bool is_outdated(const struct machine *machine, const char *version)
{
    return version && (!version_text_equal(machine->version, version) ||
                       (machine->kubelet && !goal_reached(version, machine->kubelet)));
}

static bool is_at_goal(const struct node *node, const struct measure *measure)
{
    const struct operation *operation = measure->operation;
    if (measure->option)
        return text_equal(node->machine->snap_release, measure->option);
    if (!operation || node->claim ||
        !(operation->goal.version || operation->goal.option || operation->goal.maintenance))
        return false;
    return node->state == NODE_IDLE ? !goal_needs(&operation->goal, node->machine) : node->state == NODE_DONE;
}

static enum activity activity_of(const struct node *node, const struct measure *measure,
                                 const struct blocker *unhealthy, bool at_goal)
{
    const struct machine *machine = node->machine;
    if (machine->record.deleting)
        return ACTIVITY_DELETING;
    if (node->state == NODE_FAILED)
        return ACTIVITY_FAILED;
    if (node->claim && machine->claim)
        return node->state == NODE_DRAINING ? ACTIVITY_DRAINING
               : node->claim->maintenance   ? ACTIVITY_MAINTAINING
                                            : ACTIVITY_UPGRADING;
    if (node->claim || node->state == NODE_PENDING) /* a claim that is only in the changes has not been made yet */
        return ACTIVITY_QUEUED;
    if (measure->hosted)
        return ACTIVITY_READY;
    if (!machine->node || !machine->kubelet)
        return ACTIVITY_PROVISIONING;
    if ((machine->snap_to || machine->updating) && node->state != NODE_DONE)
        return ACTIVITY_UPGRADING;
    if (unhealthy)
        return ACTIVITY_NOT_READY;
    if (measure->operation && measure->operation->goal.maintenance)
        return at_goal ? ACTIVITY_MAINTAINED : ACTIVITY_QUEUED;
    if (measure->operation || measure->option)
        return at_goal ? ACTIVITY_UPGRADED : ACTIVITY_QUEUED;
    return is_outdated(machine, measure->version) ? ACTIVITY_OUTDATED : ACTIVITY_READY;
}

static struct machine_status *machine_status_new(const struct engine *engine, const struct node *node,
                                                 const struct measure *measure)
{
    const struct machine *machine = node->machine;
    const char *topology = engine->snapshot->cluster->topology_version;
    g_autoptr(blocker_t) unhealthy = health_problem(machine, "Machine");
    struct machine_status *status = g_new(struct machine_status, 1);
    *status = (struct machine_status){
        .machine = machine,
        .at_goal = is_at_goal(node, measure),
        .ahead = version_text_at_least(machine->kubelet, topology) && !version_text_same(machine->kubelet, topology),
        .differs = machine->kubelet && machine->version && !version_text_same(machine->kubelet, machine->version),
    };
    const enum activity activity = status->activity = activity_of(node, measure, unhealthy, status->at_goal);

    if (activity == ACTIVITY_NOT_READY || activity == ACTIVITY_PROVISIONING || activity == ACTIVITY_DELETING)
        status->blocker = g_steal_pointer(&unhealthy);
    else if (machine->claim && activity != ACTIVITY_QUEUED)
        status->blocker = blocker_copy(node->blocker);
    else if (activity == ACTIVITY_UPGRADING && machine->snap_to)
        status->blocker = MACHINE_BLOCKER(machine, REASON_OTHER_UPGRADE, "asked for %s", machine->snap_to);
    else if (activity == ACTIVITY_UPGRADING)
        status->blocker =
            MACHINE_BLOCKER(machine, REASON_WAITING_FOR_CLUSTER_API, "Cluster API is updating it in place");
    return status;
}

struct machine_status *engine_status_of_ungrouped(const struct engine *engine, const struct node *node)
{
    return machine_status_new(engine, node, &(struct measure){ 0 });
}

/* What a group that no operation concerns has yet to get, or NULL. */
static struct blocker *behind(const struct subject *subject, const struct measure *measure)
{
    const struct group *group = subject->group;
    const char *version = measure->version;
    if (version && group->version && !version_text_equal(group->version, version))
        return SUBJECT_BLOCKER(subject, REASON_WAITING_FOR_CLUSTER_API, "waiting for Cluster API to give it %s",
                               version);
    if (measure->hosted && !goal_reached(version, group->status_version))
        return SUBJECT_BLOCKER(subject, REASON_CONTROL_PLANE_BEHIND, "waiting for it to report %s", version);

    EACH (const struct node, node, measure->hosted ? NULL : subject->nodes) {
        const struct machine *machine = node->machine;
        if (machine->snap_to || machine->updating)
            return MACHINE_BLOCKER(machine, REASON_MACHINE_UPGRADING, "Machine %s is being upgraded",
                                   machine->record.name);
        if (is_outdated(machine, version))
            return MACHINE_BLOCKER(machine, REASON_KUBELET_BEHIND, "Machine %s has yet to go to %s",
                                   machine->record.name, version);
    }
    return NULL;
}

static struct blocker *unwell(const struct subject *subject, const struct group_status *group)
{
    EACH (const struct machine_status, machine, group->machines)
        if (machine->blocker)
            return blocker_copy(machine->blocker);
    const int replicas = subject->group->replicas;
    if (!group->hosted && replicas >= 0 && group->machines->len != (guint)replicas)
        return SUBJECT_BLOCKER(subject, REASON_REPLICAS_DIFFER, "it has %u Machines, and wants %d",
                               group->machines->len, replicas);
    return NULL;
}

static void judge(struct group_status *group, const struct subject *subject, const struct measure *measure,
                  struct verdict *versions)
{
    const bool open = subject->state > SUBJECT_DONE || (subject->state == SUBJECT_IDLE && subject->blocker);
    if (open)
        verdict_raise(&group->verdict, MAX(engine_state_of(subject), STATE_IN_PROGRESS),
                      blocker_copy(subject->blocker));

    /* A failure that a later upgrade has overtaken is only a warning, so it must not hide that the group is behind. */
    if (operation_is_active(subject->owner) || (open && subject->state != SUBJECT_FAILED))
        return;
    verdict_raise(versions, STATE_HELD, blocker_copy(subject->behind));
    verdict_raise(&group->verdict, STATE_HELD, blocker_copy(subject->behind));
    struct blocker *lag = behind(subject, measure);
    verdict_raise(versions, STATE_IN_PROGRESS,
                  blocker_prefix(blocker_copy(lag), "%s %s: ", group->kind, subject->record->name));
    verdict_raise(&group->verdict, STATE_IN_PROGRESS, lag ? lag : unwell(subject, group));
}

void engine_status_add_group(struct upgrade_status *status, const struct engine *engine, const struct subject *subject,
                             struct verdict *versions)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    const struct measure measure = measure_of(engine, subject);
    const struct operation *operation = measure.operation;
    struct group_status *group = upgrade_status_add_group(status);
    group->kind = subject->resource.kind;
    group->group = subject->group;
    group->hosted = measure.hosted;
    group->by_provider = measure.option != NULL;
    group->target = g_strdup(operation ? operation->record->value : measure.option ? measure.option : measure.version);

    const bool at_work = operation && operation->record->state != OPERATION_FAILED && operation->executor;
    if (at_work)
        group->operation = (struct operation_status){
            executor_describe(operation->executor, cluster, operation->settings, &operation->goal),
            g_strdup(operation->goal.version),
            subject->group->control_plane ? MIN(operation->pace.max_unavailable, 1) : operation->pace.max_unavailable,
            operation->goal.maintenance != NULL,
            operation->goal.scope == SCOPE_CATCH_UP,
            operation->goal.declared
        };
    group->operation.maintenance = operation && operation->goal.maintenance; /* also of one that has failed */

    EACH (const struct node, node, subject->nodes) {
        struct machine_status *machine = machine_status_new(engine, node, &measure);
        g_ptr_array_add(group->machines, machine);
        group->total += machine->activity != ACTIVITY_DELETING;
        group->done += machine->activity == ACTIVITY_READY || machine->activity == ACTIVITY_UPGRADED ||
                       machine->activity == ACTIVITY_MAINTAINED;
    }
    if (!group->hosted && !at_work)
        group->total = MAX(group->total, subject->group->replicas);

    judge(group, subject, &measure, versions);
    if (cluster->paused && !engine->dry_run && group->verdict.state == STATE_IN_PROGRESS)
        verdict_raise(&group->verdict, STATE_HELD, blocker_new(REASON_CLUSTER_PAUSED, "the Cluster is paused"));
}
