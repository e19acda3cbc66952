/* What follows a new spec.topology.version: each step of the control plane, the gate, and the workers. */
#include "forecast_private.h"

#include "capstan/engine/step.h"

enum {
    KUBELET_SKEW_MINORS = 3, /* Cluster API moves workers within a chain only as they would fall further behind */
};

/* A group that Cluster API or the provider rolls out, rather than the engine. */
struct leg {
    const struct holder *group;
    const char *from; /* the version of an earlier leg, or NULL for the Machines as they are */
    const char *to;
};

static void add_machines(struct section *section, const struct leg *leg, enum action action)
{
    EACH (const struct machine_state, state, leg->group->machines) {
        const struct machine *machine = state->machine;
        const char *name = machine->record.name;
        const bool moved = leg->from && !version_text_at_least(machine->kubelet, leg->from);
        const char *kubelet = moved ? leg->from : machine->kubelet ? machine->kubelet : "no version yet";
        const bool there = action == ACTION_REPLACE ? version_text_equal(machine->version, leg->to)
                                                    : version_text_at_least(machine->kubelet, leg->to);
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

static struct section *add_leg(struct forecast *forecast, const struct leg *leg, const char *how, const char *why)
{
    return add_section(forecast, leg->group->group->control_plane ? TOPIC_CONTROL_PLANE : TOPIC_WORKERS,
                       leg->group->record->name, "%s to %s%s", how, leg->to, why);
}

/* Machines that an earlier leg has made have no names yet. */
static void add_rolled(struct forecast *forecast, const struct leg *leg, const char *reason)
{
    g_autofree char *why = g_strconcat(": ", reason, NULL);
    struct section *section = add_leg(forecast, leg, "rolled onto new Machines", why);
    if (!leg->from)
        add_machines(section, leg, ACTION_REPLACE);
}

static void add_in_place(struct forecast *forecast, const struct leg *leg, const struct upgrade *upgrade,
                         const char *pace)
{
    g_autofree char *means = upgrade->settings ? describe_means(upgrade->settings, leg->to) : NULL;
    g_autofree char *why = g_strconcat(", ", pace, means ? ": " : NULL, means, NULL);
    add_machines(add_leg(forecast, leg, "in place", why), leg, ACTION_UPGRADE);
}

static const char *why_not_in_place(const struct trial *trial)
{
    const struct snapshot *snapshot = &trial->snapshot;
    if (trial->proposal->unregistered)
        return "Cluster API does not call Capstan";
    if (!wants_in_place(snapshot->cluster))
        return "the Cluster's variable has no upgrade.inPlace";
    return skip_now(snapshot).in_place ? CAPSTAN_SKIP " turns in-place upgrades off" : NULL;
}

static void add_hand_over(struct forecast *forecast, const struct leg *leg)
{
    add_section(forecast, TOPIC_HAND_OVER, leg->group->record->name,
                "it is paused while its Machines get spec.version %s, so that it replaces none", leg->to);
}

/* The next step is put to the hook's own check, then recorded in the trial and put to the engine. */
static bool add_next_step(struct forecast *forecast, struct trial *trial, const struct leg *leg)
{
    const char *topology = trial->snapshot.cluster->topology_version;
    g_autoptr(changes_t) changes = changes_new();
    if (!trial->snapshot.installation.step_hook_listed && !text_equal(leg->to, topology)) {
        add_once_take(forecast->refusals, hold_for_step(&trial->snapshot, topology, changes));
        return false;
    }

    if (!trial->upgrade->cluster->step || !text_equal(trial->upgrade->cluster->step->value, leg->to)) {
        g_autofree char *hold = hold_for_step(&trial->snapshot, leg->to, changes);
        if (hold && changes->writes->len == 0)
            add_once(forecast->waits, hold);
        g_autoptr(run_t) step = run_begin_step(WAY_TOPOLOGY, leg->to);
        g_autofree char *record = run_format(step);
        trial_annotate(trial, CAPSTAN_STEP, record);
        trial_decide(trial, forecast);
    }

    const struct holder *group = trial->upgrade->control_plane;
    if (!run_active(group->owner) || !run_is_step(group->owner))
        return false;
    if (group->standing == STANDING_HELD && forecast->waits->len == 0)
        add_once(forecast->waits, group->message);
    add_walk(forecast, trial->upgrade, group);
    add_hand_over(forecast, &(struct leg){ group, NULL, leg->to });
    return true;
}

/* False if the upgrade would get no further. */
static bool add_control_plane(struct forecast *forecast, struct trial *trial, const char *from, const char *to)
{
    const struct snapshot *snapshot = &trial->snapshot;
    const struct leg leg = { trial->upgrade->control_plane, from, to };
    const bool recorded = !from && snapshot->cluster->progress.step;
    const char *off = why_not_in_place(trial);
    if (control_plane_hosted(snapshot)) {
        add_leg(forecast, &leg, "hosted; its provider takes it", "");
        return true;
    }
    if (off) {
        add_rolled(forecast, &leg, off);
        return true;
    }

    char *obstacle = recorded ? NULL : step_obstacle(snapshot, to);
    if (obstacle) {
        add_once_take(forecast->refusals, obstacle);
        return false;
    }
    if (!recorded && step_left_to_rollout(snapshot)) {
        add_in_place(forecast, &leg, trial->upgrade, "by its own rollout");
    } else if (!recorded && version_text_equal(snapshot->control_plane->version, to)) {
        add_rolled(forecast, &leg, "the provider has been given the version");
    } else if (!from) {
        return add_next_step(forecast, trial, &leg);
    } else {
        add_in_place(forecast, &leg, trial->upgrade, "1 at a time");
        add_hand_over(forecast, &leg);
    }
    return true;
}

/* A version that the group, or one of its Machines, has yet to leave for this one; or NULL. An update in place sets a
 * Machine's spec.version before it begins. */
static const char *version_to_leave(const struct holder *group, const char *version)
{
    if (!version_text_equal(group->group->version, version))
        return group->group->version;
    EACH (const struct machine_state, state, group->machines) {
        const struct machine *machine = state->machine;
        if (machine->record.deleting)
            continue;
        if (!version_text_equal(machine->version, version))
            return machine->version;
        if (machine->updating && !version_text_at_least(machine->kubelet, version))
            return machine->kubelet;
    }
    return NULL;
}

/* Cluster API's rollout chooses the Machines, and the engine then refuses what the hook of a step would. */
static void add_updated(struct forecast *forecast, const struct trial *trial, const struct leg *leg)
{
    char *obstacle = step_obstacle(&trial->snapshot, leg->to);
    if (obstacle)
        add_once_take(forecast->refusals, obstacle);
    else
        add_in_place(forecast, leg, trial->upgrade, "by Cluster API's rollout");
}

static void add_deployment(struct forecast *forecast, const struct trial *trial, const struct leg *leg)
{
    const struct snapshot *snapshot = &trial->snapshot;
    const char *off = why_not_in_place(trial);
    g_autofree char *declined =
        rollout_declined(snapshot, false, leg->from ? leg->from : version_to_leave(leg->group, leg->to), leg->to);

    if (leg->group->group->rollout == ROLLOUT_ON_DELETE)
        add_rolled(forecast, leg, "its strategy is OnDelete, so each Machine waits for you to delete it");
    else if (off)
        add_rolled(forecast, leg, off);
    else if (!snapshot->in_place_hooks)
        add_rolled(forecast, leg, "workers go in place only with `capstan serve --in-place-hooks`");
    else if (declined)
        add_rolled(forecast, leg, declined);
    else
        add_updated(forecast, trial, leg);
}

static bool workers_behind(const struct holder *group, const char *version)
{
    return !group->group->control_plane && group->group->topology_owned && version_to_leave(group, version);
}

/* The oldest version among the topology's MachineDeployments that are behind, or NULL. */
static const char *oldest_workers(const struct upgrade *upgrade, const char *version)
{
    const char *oldest = NULL;
    EACH (const struct holder, group, upgrade->groups)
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
static bool add_workers(struct forecast *forecast, const struct trial *trial, const char *from, const char *to)
{
    const char *topology = trial->snapshot.cluster->topology_version;
    const char *oldest = oldest_workers(trial->upgrade, topology);
    if (!oldest || (!text_equal(to, topology) && !at_skew_limit(from ? from : oldest, to)))
        return false;

    if (!trial->proposal->unregistered)
        add_gate(forecast, &trial->snapshot, to);
    EACH (const struct holder, group, trial->upgrade->groups)
        if (workers_behind(group, to))
            add_deployment(forecast, trial, &(struct leg){ group, from, to });
    return true;
}

static void note_holds(struct forecast *forecast, const struct snapshot *snapshot)
{
    const char *holder = snapshot->cluster->upgrade_holder;
    char *request = hold_for_requests(snapshot);
    if (request)
        add_once_take(forecast->waits, request);
    if (holder)
        add_once_take(forecast->waits, g_strconcat("the Cluster has the annotation ", holder, NULL));
}

void forecast_topology(struct forecast *forecast, struct trial *trial)
{
    const struct proposal *proposal = trial->proposal;
    const char *topology = proposal->snapshot->cluster->topology_version;
    if (!topology || !trial->upgrade->control_plane)
        return;
    const bool control_plane_moves =
        version_to_leave(trial->upgrade->control_plane, topology) || trial->snapshot.cluster->progress.step;
    if (!control_plane_moves && !oldest_workers(trial->upgrade, topology))
        return;

    if (!forecast->target)
        forecast->target = g_strdup(topology);
    if (proposal->unregistered)
        add_once(forecast->warnings, "No ExtensionConfig lists Capstan's hooks for this namespace, so nothing holds "
                                     "the upgrade or keeps its Machines; see kubectl get extensionconfigs");
    if (!version_text_equal(trial->snapshot.control_plane->version, topology))
        note_holds(forecast, &trial->snapshot);

    g_autoptr(GPtrArray) route = route_of(proposal, forecast);
    const char *control_plane_at = NULL;
    const char *workers_at = NULL;
    EACH (const char, version, route) {
        if (control_plane_moves && !add_control_plane(forecast, trial, control_plane_at, version))
            return;
        control_plane_at = version;
        if (add_workers(forecast, trial, workers_at, version))
            workers_at = version;
    }
}
