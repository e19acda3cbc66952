/* What follows a new Kubernetes version: each step of the control plane, the gate, and the workers. */
#include "plan_private.h"

enum {
    KUBELET_SKEW_MINORS = 3, /* Cluster API moves workers within a chain only as they would fall further behind */
};

/* One group's move to one version. */
struct leg {
    const struct group_status *group;
    const char *from; /* the version of an earlier leg, or NULL for the Machines as they are */
    const char *to;
};

static void add_machines(struct section *section, const struct leg *leg, enum action action)
{
    EACH (const struct machine_status, status, leg->group->machines) {
        const struct machine *machine = status->machine;
        const char *name = machine->record.name;
        const bool moved = leg->from && engine_would_upgrade(machine, leg->from);
        const char *kubelet = moved ? leg->from : machine->kubelet ? machine->kubelet : "no version yet";
        const bool there = action == ACTION_REPLACE ? version_text_equal(machine->version, leg->to)
                                                    : !engine_would_upgrade(machine, leg->to);
        if (machine->record.deleting)
            add_item(section, name, ACTION_SKIP, "it is being deleted");
        else if (there && !machine->kubelet)
            add_item(section, name, ACTION_SKIP, "it is being created at that version");
        else if (there)
            add_item(section, name, ACTION_SKIP, "it runs %s already", kubelet);
        else
            add_item(section, name, action, "from %s", kubelet);
    }
}

/* Machines that an earlier leg has made have no names yet. */
static void add_rolled(struct plan *plan, const struct leg *leg, const char *why)
{
    struct section *section = add_section(plan, topic_of(leg->group), leg->group->group->record.name,
                                          "rolled onto new Machines to %s: %s", leg->to, why);
    if (!leg->from)
        add_machines(section, leg, ACTION_REPLACE);
}

static void add_in_place(struct plan *plan, const struct leg *leg, const char *pace)
{
    const struct settings *settings = plan->proposal.snapshot->cluster->settings;
    g_autofree char *means = settings ? engine_describe_means(settings, leg->to) : NULL;
    struct section *section =
        add_section(plan, topic_of(leg->group), leg->group->group->record.name, "in place to %s, %s%s%s", leg->to, pace,
                    means ? ": " : "", text_or_empty(means));
    add_machines(section, leg, ACTION_UPGRADE);
}

static const char *why_not_in_place(const struct proposal *proposal)
{
    if (proposal->unregistered)
        return "Cluster API does not call Capstan";
    if (!proposal->snapshot->cluster->in_place && proposal->snapshot->cluster->uses_config)
        return CAPSTAN_CONFIG " has no upgrade.inPlace";
    if (!proposal->snapshot->cluster->in_place)
        return "the Cluster's variable has no upgrade.inPlace";
    return snapshot_in_place(proposal->snapshot) ? NULL : CAPSTAN_SKIP " turns in-place upgrades off";
}

static void add_hand_over(struct plan *plan, const struct leg *leg)
{
    add_section(plan, TOPIC_HAND_OVER, leg->group->group->record.name,
                "it is paused while its Machines get spec.version %s, so that it replaces none", leg->to);
}

static bool add_refusal_take(struct plan *plan, struct blocker *refusal)
{
    const bool refused = refusal != NULL;
    blockers_add_take(plan->notes[NOTE_REFUSAL], refusal);
    return refused;
}

/* The next step is put to the hook's own check, and then to a dry run. */
static bool add_next_step(struct plan *plan, const struct leg *leg)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    const struct operation_record *step = snapshot->cluster->progress.step;
    const char *topology = snapshot->cluster->topology_version;
    g_autoptr(changes_t) changes = changes_new();
    if (!snapshot->installation.step_hook_listed && !text_equal(leg->to, topology)) {
        add_refusal_take(plan, hold_for_step(snapshot, topology, changes));
        return false;
    }

    const bool recorded = step && text_equal(step->value, leg->to);
    g_autoptr(blocker_t) hold = recorded ? NULL : hold_for_step(snapshot, leg->to, changes);
    if (changes->writes->len == 0)
        blockers_add_take(plan->notes[NOTE_WAIT], g_steal_pointer(&hold));

    g_autoptr(upgrade_status_t) dry_run = engine_dry_run(snapshot, plan->proposal.now_ms, recorded ? NULL : leg->to);
    if (plan->notes[NOTE_WAIT]->len == 0)
        add_notes(plan, NOTE_WAIT, dry_run->waits);
    add_notes(plan, NOTE_WARNING, dry_run->warnings);
    add_notes(plan, NOTE_REFUSAL, dry_run->refusals);

    const struct group_status *control_plane = g_ptr_array_index(dry_run->groups, 0);
    if (!control_plane->operation.means || !control_plane->operation.declared || control_plane->operation.catch_up)
        return false;
    add_operation(plan, control_plane);
    add_hand_over(plan, leg);
    return true;
}

/* False if the upgrade would get no further. */
static bool add_control_plane(struct plan *plan, const struct leg *leg)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    const bool recorded = !leg->from && snapshot->cluster->progress.step;
    const char *off = why_not_in_place(&plan->proposal);
    if (leg->group->hosted) {
        add_section(plan, TOPIC_CONTROL_PLANE, leg->group->group->record.name, "hosted; its provider takes it to %s",
                    leg->to);
    } else if (off) {
        add_rolled(plan, leg, off);
    } else if (!recorded && add_refusal_take(plan, step_refusal(snapshot, leg->to))) {
        return false;
    } else if (!recorded && step_left_to_rollout(snapshot)) {
        add_in_place(plan, leg, "by its own rollout");
    } else if (!recorded && version_text_equal(snapshot->control_plane->version, leg->to)) {
        add_rolled(plan, leg, "the provider has been given the version");
    } else if (!leg->from) {
        return add_next_step(plan, leg);
    } else {
        add_in_place(plan, leg, "1 at a time");
        add_hand_over(plan, leg);
    }
    return true;
}

/* A version that the group, or one of its Machines, has yet to leave for this one; or NULL. An update in place sets a
 * Machine's spec.version before it begins. */
static const char *version_to_leave(const struct group_status *group, const char *version)
{
    if (!version_text_equal(group->group->version, version))
        return group->group->version;
    EACH (const struct machine_status, status, group->machines) {
        const struct machine *machine = status->machine;
        if (machine->record.deleting)
            continue;
        if (!version_text_equal(machine->version, version))
            return machine->version;
        if (machine->updating && engine_would_upgrade(machine, version))
            return machine->kubelet;
    }
    return NULL;
}

/* Cluster API's rollout chooses the Machines, and the engine then refuses what the hook of a step would. */
static void add_deployment(struct plan *plan, const struct leg *leg)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    const char *off = why_not_in_place(&plan->proposal);
    g_autoptr(blocker_t) declined =
        rollout_declined(snapshot, false, leg->from ? leg->from : version_to_leave(leg->group, leg->to), leg->to);

    if (leg->group->group->rollout == ROLLOUT_ON_DELETE)
        add_rolled(plan, leg, "its strategy is OnDelete, so each Machine waits for you to delete it");
    else if (off)
        add_rolled(plan, leg, off);
    else if (!snapshot->in_place_hooks)
        add_rolled(plan, leg, "workers go in place only with `capstan serve --in-place-hooks`");
    else if (declined)
        add_rolled(plan, leg, declined->message);
    else if (!add_refusal_take(plan, step_refusal(snapshot, leg->to)))
        add_in_place(plan, leg, "by Cluster API's rollout");
}

static bool workers_behind(const struct group_status *group, const char *version)
{
    return !group->group->control_plane && group->group->topology_owned && version_to_leave(group, version);
}

/* The oldest version among the topology's MachineDeployments that are behind, or NULL. */
static const char *oldest_workers(const GPtrArray *groups, const char *version)
{
    const char *oldest = NULL;
    EACH (const struct group_status, group, groups)
        if (workers_behind(group, version) && (!oldest || !version_text_at_least(group->group->version, oldest)))
            oldest = group->group->version;
    return oldest;
}

static bool at_skew_limit(const char *workers, const char *control_plane)
{
    struct version low;
    struct version high;
    return version_parse(workers, &low) && version_parse(control_plane, &high) &&
           version_minors_between(low, high) >= KUBELET_SKEW_MINORS;
}

/* Returns whether the workers move after this step of the control plane. */
static bool add_workers(struct plan *plan, const GPtrArray *groups, const char *from, const char *to)
{
    const char *topology = plan->proposal.snapshot->cluster->topology_version;
    const char *oldest = oldest_workers(groups, topology);
    if (!oldest || (!text_equal(to, topology) && !at_skew_limit(from ? from : oldest, to)))
        return false;

    if (!plan->proposal.unregistered)
        add_gate(plan, to);
    EACH (const struct group_status, group, groups)
        if (workers_behind(group, to))
            add_deployment(plan, &(struct leg){ group, from, to });
    return true;
}

static void note_holds(struct plan *plan, const struct snapshot *snapshot)
{
    const char *annotation = snapshot->cluster->upgrade_holder;
    blockers_add_take(plan->notes[NOTE_WAIT], hold_for_requests(snapshot));
    if (annotation)
        blockers_add_take(plan->notes[NOTE_WAIT],
                          blocker_new(REASON_HELD_BY_ANNOTATION, "the Cluster has the annotation %s", annotation));
}

void add_topology(struct plan *plan, const struct upgrade_status *dry_run)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    const char *topology = snapshot->cluster->topology_version;
    if (!snapshot->control_plane)
        return;
    const struct group_status *control_plane = g_ptr_array_index(dry_run->groups, 0);
    const bool control_plane_moves = version_to_leave(control_plane, topology) || snapshot->cluster->progress.step;
    if (!control_plane_moves && !oldest_workers(dry_run->groups, topology))
        return;

    if (!plan->target)
        plan->target = topology;
    if (plan->proposal.unregistered)
        blockers_add_take(plan->notes[NOTE_WARNING],
                          blocker_new(REASON_HOOKS_NOT_DISCOVERED,
                                      "No ExtensionConfig lists Capstan's hooks for this namespace, so nothing holds "
                                      "the upgrade or keeps its Machines; see kubectl get extensionconfigs"));
    if (!version_text_equal(snapshot->control_plane->version, topology))
        note_holds(plan, snapshot);

    g_autoptr(GPtrArray) route = route_of(plan);
    const char *control_plane_at = NULL;
    const char *workers_at = NULL;
    EACH (const char, version, route) {
        if (control_plane_moves && !add_control_plane(plan, &(struct leg){ control_plane, control_plane_at, version }))
            return;
        control_plane_at = version;
        if (add_workers(plan, dry_run->groups, workers_at, version))
            workers_at = version;
    }
}

/* No lifecycle hook is called for it, so only its own rollout can keep its Machines. */
static void add_own_control_plane(struct plan *plan, const struct leg *leg)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    if (leg->group->hosted || why_not_in_place(&plan->proposal))
        add_control_plane(plan, leg);
    else if (!snapshot->in_place_hooks || !snapshot->control_plane->kubeadm)
        add_rolled(
            plan, leg,
            "without a ClusterClass only a KubeadmControlPlane goes in place, with `capstan serve --in-place-hooks`");
    else if (!add_refusal_take(plan, step_refusal(snapshot, leg->to)))
        add_in_place(plan, leg,
                     step_left_to_rollout(snapshot)
                         ? "by its own rollout"
                         : "by its own rollout, which replaces one Machine unless maxSurge is 0");
}

void add_own_versions(struct plan *plan, const struct upgrade_status *dry_run)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    bool gate_due = snapshot->in_place_hooks && !why_not_in_place(&plan->proposal);
    EACH (const struct group_status, group, dry_run->groups) {
        const struct leg leg = { group, NULL, group->group->version };
        const bool edited =
            group->hosted && plan->proposal.version_before && !text_equal(plan->proposal.version_before, leg.to);
        if (!leg.to || !(edited || version_to_leave(group, leg.to)))
            continue;
        if (group->group->control_plane) {
            add_own_control_plane(plan, &leg);
            continue;
        }
        if (gate_due)
            add_gate(plan, leg.to);
        gate_due = false;
        add_deployment(plan, &leg);
    }
}
