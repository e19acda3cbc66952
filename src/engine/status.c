/* How the Cluster's nodes stand as a whole. */
#include "status.h"

#include "checks/check.h"
#include "courses.h"
#include "foresight.h"
#include "report.h"
#include "triggers/trigger.h"

#define WORKER_AHEAD                                                                                                   \
    "a worker's kubelet is ahead of the topology. Capstan leaves it there, but Cluster API ends no "                   \
    "upgrade, and accepts no new version, until you replace that Machine"

#define PROVIDER_NOTE                                                                                                  \
    "The Canonical Kubernetes provider itself carries out v1beta2.k8sd.io/in-place-upgrade-to on a group, with no "    \
    "gate or drain. Capstan's promises cover only requests on the Cluster and capstan/in-place-upgrade-to"

static bool any_request_active(const struct engine *engine)
{
    EACH (const struct subject, group, engine->groups)
        if (operation_is_active(group->request))
            return true;
    return operation_is_active(engine->cluster->request);
}

/* A request that was refused touched nothing and holds nothing, so it must not hide the upgrade that follows it. */
static bool failure_is_overtaken(const struct engine *engine, const struct subject *subject)
{
    return subject->state == SUBJECT_FAILED && !subject->owner && operation_has_failed(subject->request) &&
           !subject->step && !engine_has_failed_node(engine) &&
           (snapshot_topology_pending(engine->snapshot) || any_request_active(engine));
}

static struct blocker *failure_of(const struct subject *subject)
{
    return blocker_prefix(blocker_copy(subject->blocker), "the %s of %s %s has failed: ",
                          subject->owner && subject->owner->goal.maintenance ? "maintenance" : "upgrade",
                          subject->resource.kind, subject->record->name);
}

static void weigh_subject(struct upgrade_status *status, const struct engine *engine, const struct subject *subject)
{
    if (subject->state <= SUBJECT_DONE)
        return;
    if (failure_is_overtaken(engine, subject)) {
        blockers_add_take(status->warnings, failure_of(subject));
        return;
    }
    verdict_raise(&status->operations, engine_state_of(subject),
                  subject->group ? subject_quote(subject) : blocker_copy(subject->blocker));

    const struct operation *own =
        subject->owner && subject->owner->subject == subject ? subject->owner : subject->request;
    if (own && own->refusal)
        blockers_add_take(status->refusals, blocker_copy(own->refusal));
    else if (own && subject->state == SUBJECT_FAILED)
        blockers_add_take(status->refusals, failure_of(subject));
    else if (operation_is_active(own) && subject->state == SUBJECT_HELD)
        blockers_add_take(status->waits, blocker_copy(subject->blocker));
}

/* Such a wait ends with another's, so it is as intended as that one. */
static bool follows_from_another(enum reason reason)
{
    return reason == REASON_OTHER_UPGRADE || reason == REASON_MAINTENANCE_UNDER_WAY ||
           reason == REASON_MACHINE_UPGRADING || reason == REASON_KUBELET_BEHIND ||
           reason == REASON_WAITING_FOR_CLUSTER_API;
}

/* A window or a hold of one operation must not hide that another is stuck. */
static bool is_intended(const struct engine *engine)
{
    bool intended = false;
    for (guint i = 0; i <= engine->groups->len; i++) {
        const struct subject *subject =
            i < engine->groups->len ? g_ptr_array_index(engine->groups, i) : engine->cluster;
        if (subject->state != SUBJECT_HELD || follows_from_another(subject->blocker->reason))
            continue;
        if (!reason_is_intended(subject->blocker->reason))
            return false;
        intended = true;
    }
    return intended;
}

static void weigh_operations(struct upgrade_status *status, const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    if (cluster->upgrade_holder && snapshot->control_plane && cluster->topology_version &&
        !version_text_equal(snapshot->control_plane->version, cluster->topology_version))
        verdict_raise(&status->operations, STATE_HELD,
                      SUBJECT_BLOCKER(engine->cluster, REASON_HELD_BY_ANNOTATION, "the Cluster has the annotation %s",
                                      cluster->upgrade_holder));

    weigh_subject(status, engine, engine->cluster);
    EACH (const struct subject, group, engine->groups)
        weigh_subject(status, engine, group);
    EACH (const struct operation, operation, engine->operations) {
        if (status->operations.state == STATE_SETTLED)
            verdict_raise(&status->operations, STATE_HELD, blocker_copy(operation->awaited));
        if (!operation->trigger->annotates || operation->subject->owner)
            blockers_add_take(status->waits, blocker_copy(operation->awaited));
    }
    status->intended = status->operations.state == STATE_HELD && !cluster->paused && is_intended(engine);

    if (cluster->paused && !engine->dry_run && status->operations.state != STATE_SETTLED &&
        status->operations.state != STATE_FAILED) {
        status->operations.state = STATE_HELD;
        blocker_set_take(&status->operations.blocker, blocker_new(REASON_CLUSTER_PAUSED, "the Cluster is paused"));
    }
}

/* Cluster API takes a MachineDeployment with such a Machine for one that is still upgrading. */
static struct blocker *worker_ahead(const struct upgrade_status *status, const struct snapshot *snapshot)
{
    EACH (const struct group_status, group,
          snapshot->installation.minor >= CAPI_WATCHES_KUBELETS ? status->groups : NULL)
        EACH (const struct machine_status, machine, group->machines)
            if (machine->ahead && !group->group->control_plane && group->group->topology_owned)
                return MACHINE_BLOCKER(machine->machine, REASON_KUBELET_AHEAD, WORKER_AHEAD);
    return NULL;
}

static bool wants_control_plane(const struct cluster *cluster)
{
    return cluster->topology_version || cluster->control_plane_name;
}

static void raise_to(struct verdict *verdict, const struct verdict *other)
{
    verdict_raise(verdict, other->state, blocker_copy(other->blocker));
}

static bool passes_by_itself(enum reason reason)
{
    return reason == REASON_ADDON_DEPLOYING || reason == REASON_PREREQUISITES_PENDING ||
           reason == REASON_ADDON_PROXY_DELETED || reason == REASON_DEPENDENCY_NOT_DEPLOYED;
}

/* Every hook of an upgrade waits for the addons. */
static struct blocker *held_by_addons(const struct upgrade_status *status, const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    if (!cluster->has_addons || engine->skip.addons || engine->dry_run || !snapshot_topology_pending(snapshot) ||
        !snapshot->control_plane || cluster->progress.step)
        return NULL;
    const bool at_hook = snapshot_at_gate(snapshot)
                             ? !status->gate || status->gate_skipped
                             : !version_text_equal(snapshot->control_plane->version, cluster->topology_version) ||
                                   (snapshot->installation.minor >= CAPI_STEP_HOOKS && topology_has_arrived(engine));
    engine->changes->wants_addons |= at_hook && !snapshot->addons_judged;
    const struct blocker *waiting = at_hook ? snapshot->addons_waiting : NULL;
    return waiting && !passes_by_itself(waiting->reason)
               ? blocker_prefix(blocker_copy(waiting), "the upgrade waits for its addons: ")
               : NULL;
}

static void weigh_versions(struct upgrade_status *status, const struct engine *engine, const struct verdict *of_groups)
{
    const struct snapshot *snapshot = engine->snapshot;
    struct verdict *versions = &status->versions;
    verdict_raise(versions, STATE_FAILED, blocker_copy(engine->step_refusal));
    verdict_raise(versions, STATE_FAILED, blocker_copy(engine->maintenance_refusal));
    raise_to(versions, &status->operations);
    raise_to(versions, of_groups);
    if (wants_control_plane(snapshot->cluster) && !snapshot->control_plane)
        verdict_raise(versions, STATE_IN_PROGRESS,
                      blocker_new(REASON_NO_CONTROL_PLANE, "waiting for the control plane to be created"));
    if (wants_control_plane(snapshot->cluster) && !snapshot->cluster->control_plane_initialized)
        verdict_raise(versions, STATE_IN_PROGRESS,
                      blocker_new(REASON_NO_CONTROL_PLANE, "waiting for the control plane to be initialized"));
    if (snapshot->cluster->paused && versions->state == STATE_IN_PROGRESS)
        verdict_raise(versions, STATE_HELD, blocker_new(REASON_CLUSTER_PAUSED, "the Cluster is paused"));
    if (versions->state == STATE_IN_PROGRESS)
        verdict_raise(versions, STATE_HELD, held_by_addons(status, engine));
}

static void weigh_health(struct upgrade_status *status, const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    struct verdict *health = &status->health;
    if (cluster->record.deleting)
        verdict_raise(health, STATE_IN_PROGRESS, blocker_new(REASON_CLUSTER_DELETING, "the Cluster is being deleted"));
    raise_to(health, &status->versions);

    EACH (const struct group_status, group, status->groups)
        if (group->verdict.state == STATE_IN_PROGRESS)
            verdict_raise(health, STATE_IN_PROGRESS,
                          blocker_prefix(blocker_copy(group->verdict.blocker), "%s %s: ", group->kind,
                                         group->group->record.name));
        else if (group->verdict.state == STATE_HELD)
            raise_to(health, &group->verdict);
    if (wants_control_plane(cluster) && status->managed && !status->gate_skipped)
        verdict_raise(health, STATE_IN_PROGRESS, blocker_copy(status->gate));
    if (!snapshot_topology_pending(snapshot))
        return;

    if (health->state == STATE_SETTLED)
        verdict_raise(health, STATE_HELD, worker_ahead(status, snapshot));
    verdict_raise(health, STATE_IN_PROGRESS,
                  blocker_new(REASON_WAITING_FOR_CLUSTER_API, "Cluster API has yet to get %s %s",
                              cluster->pending_hooks ? "past" : "to",
                              cluster->pending_hooks ? cluster->pending_hooks : cluster->topology_version));
}

/* The version that workers go to next. While Cluster API is at the gate, that is the control plane's own. */
static const char *gate_version(const struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    const struct group *control_plane = engine->snapshot->control_plane;
    const bool at_gate = snapshot_at_gate(engine->snapshot);
    if (operation_is_active(engine->cluster->step))
        return engine->cluster->step->goal.version;
    return control_plane && (at_gate || !cluster->topology_version) ? control_plane->version
                                                                    : cluster->topology_version;
}

/* A Cluster's own request lets its workers by as soon as it is done with the control plane. */
static struct blocker *gate_of(const struct engine *engine)
{
    const struct subject *control_plane = engine->control_plane;
    const struct operation *request = engine->cluster->request;
    const bool past = control_plane && control_plane->owner == request && control_plane->state == SUBJECT_DONE;
    return checks_run(POINT_GATE, &(struct query){ engine, past ? request : NULL, .version = gate_version(engine) });
}

static const char *oldest_version(const struct snapshot *snapshot, bool control_plane_only)
{
    const char *oldest = snapshot_is_hosted(snapshot) ? snapshot->control_plane->status_version : NULL;
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->kubelet && (machine->control_plane || !control_plane_only) &&
            (!oldest || !goal_reached(oldest, machine->kubelet)))
            oldest = machine->kubelet;
    return oldest;
}

static const char *target_of(const struct engine *engine, const char *oldest)
{
    const char *topology = engine->snapshot->cluster->topology_version;
    if (operation_is_active(engine->cluster->request))
        return engine->cluster->request->record->value;
    return topology && (!goal_reached(topology, oldest) || snapshot_lacks_version(engine->snapshot, topology))
               ? topology
               : NULL;
}

static void add_warnings(struct upgrade_status *status, const GPtrArray *events)
{
    EACH (const struct event, event, events)
        if (event->type == EVENT_WARNING && !g_str_has_suffix(event->name, "Failed"))
            blockers_add_take(status->warnings, blocker_copy(event->blocker));
}

static void gather_warnings(struct upgrade_status *status, const struct engine *engine)
{
    if (engine->dry_run)
        add_warnings(status, engine->changes->events);
    add_warnings(status, engine->changes->notices);
    EACH (const struct group_status, group, status->groups)
        if (group->by_provider)
            blockers_add_take(status->warnings, blocker_new(REASON_PROVIDER_UPGRADING, PROVIDER_NOTE));
    blockers_add_take(status->warnings, worker_ahead(status, engine->snapshot));
    blockers_add_take(status->refusals, blocker_copy(engine->step_refusal));
    blockers_add_take(status->refusals, blocker_copy(engine->maintenance_refusal));
    if (engine->snapshot->cluster->safeguards_error)
        blockers_add_take(status->refusals,
                          blocker_new(REASON_INVALID_SETTINGS, "%s", engine->snapshot->cluster->safeguards_error));
}

struct upgrade_status *engine_status(const struct engine *engine, bool managed)
{
    const struct snapshot *snapshot = engine->snapshot;
    struct upgrade_status *status = upgrade_status_new();
    status->managed = managed;
    status->version = oldest_version(snapshot, false);
    status->control_plane_version = oldest_version(snapshot, true);
    status->target = g_strdup(target_of(engine, status->version));
    status->gate = gate_of(engine);
    status->gate_skipped = status->gate && engine->skip.gate;
    if (snapshot->read_error) {
        verdict_raise(&status->versions, STATE_UNKNOWN,
                      blocker_new(REASON_READ_ERROR, "cannot read its Machines: %s", snapshot->read_error));
        raise_to(&status->health, &status->versions);
        return status;
    }

    struct verdict of_groups = { 0 };
    EACH (const struct subject, group, engine->groups)
        engine_status_add_group(status, engine, group, &of_groups);
    EACH (const struct node, node, engine->nodes)
        if (!node->group)
            g_ptr_array_add(status->other_machines, engine_status_of_ungrouped(engine, node));

    weigh_operations(status, engine);
    weigh_versions(status, engine, &of_groups);
    weigh_health(status, engine);
    gather_warnings(status, engine);
    foresee(status, engine);
    courses_of_nodes(status, engine);
    if (operation_is_active(engine->maintenance) || operation_has_failed(engine->maintenance))
        status->maintenance = snapshot->cluster->maintenance ? snapshot->cluster->maintenance->id
                                                             : snapshot->cluster->progress.maintenance->value;
    blocker_free(of_groups.blocker);
    return status;
}
