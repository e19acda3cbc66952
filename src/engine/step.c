#include "capstan/engine/step.h"

#include "engine.h"

/* KubeadmControlPlane sets the kubeadm feature gate ControlPlaneKubeletLocalMode for these minors alone. */
enum {
    LOCAL_MODE_FIRST_MINOR = 31,
    LOCAL_MODE_LAST_MINOR = 35,
};

static char *request_under_way(const struct snapshot *snapshot, const struct group *group)
{
    g_autoptr(run_t) run =
        run_requested(&group->progress, !snapshot->installation.provider, snapshot->cluster->retry, 0);

    /* Workers that wait for the control plane must not keep it from upgrading. */
    g_autofree char *minor = run_active(run) && !group->control_plane ? option_version(run->value) : NULL;
    const bool gated =
        minor && snapshot->control_plane && !version_text_at_least(snapshot->control_plane->version, minor);

    if (run_active(run) && !gated)
        return g_strdup_printf("%s is being upgraded in place to %s", group->record.name, run->value);
    return others_at_work(snapshot, group);
}

char *hold_for_requests(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    if (cluster->progress.step)
        return NULL; /* it came first, and requests wait for it */

    g_autoptr(run_t) whole = run_requested(&cluster->progress, true, cluster->retry, 0);
    if (run_active(whole))
        return g_strdup_printf("the Cluster is being upgraded in place to %s", whole->value);

    EACH (const struct machine, machine, snapshot->machines) {
        g_autoptr(claim_t) claim = claim_parse(machine->claim);
        if (claim)
            return g_strdup_printf("the in-place upgrade of Machine %s %s", machine->record.name,
                                   claim->phase == PHASE_FAILED ? "has failed; retry or cancel it" : "is under way");
    }

    char *reason = snapshot->control_plane ? request_under_way(snapshot, snapshot->control_plane) : NULL;
    EACH (const struct group, deployment, snapshot->deployments)
        if (!reason)
            reason = request_under_way(snapshot, deployment);
    return reason;
}

static bool local_mode_changes(const char *from_text, const char *to_text)
{
    struct version from;
    struct version to;
    return version_parse(from_text, &from) && version_parse(to_text, &to) &&
           ((from.minor < LOCAL_MODE_FIRST_MINOR && to.minor >= LOCAL_MODE_FIRST_MINOR) ||
            (from.minor <= LOCAL_MODE_LAST_MINOR && to.minor > LOCAL_MODE_LAST_MINOR));
}

char *step_obstacle(const struct snapshot *snapshot, const char *version)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(settings_t) settings = settings_of(snapshot->cluster, &error);
    if (!settings)
        return g_strdup(error->message);

    /* Judged by where a chain ends, so that none is begun that cannot be finished. */
    const struct group *control_plane = snapshot->control_plane;
    const char *topology = snapshot->cluster->topology_version;
    if (control_plane->kubeadm && local_mode_changes(control_plane->version, topology))
        return g_strdup_printf(
            "from %s to %s KubeadmControlPlane changes the kubeadm feature gate "
            "ControlPlaneKubeletLocalMode and replaces its Machines, so none is touched; annotate the "
            "Cluster " CAPSTAN_SKIP "=%s:in-place to let them roll",
            control_plane->version, topology, topology);
    return snap_option_mismatch(settings, version);
}

/* The request is a hint: the step must be one that Cluster API could be asking for. */
static char *step_implausible(const struct snapshot *snapshot, const char *version)
{
    const struct cluster *cluster = snapshot->cluster;
    const char *current = snapshot->control_plane->version;
    struct version from;
    struct version to;
    if (!version_parse(version, &to) || !version_parse(current, &from))
        return g_strdup("the request, or the control plane's spec.version, names no Kubernetes version");
    if (!version_text_at_least(cluster->topology_version, version))
        return g_strdup_printf("%s is beyond the topology's version, %s", version, cluster->topology_version);
    if (version_compare(to, from) < 0)
        return g_strdup_printf("%s is below the control plane's version, %s", version, current);
    if (version_minors_between(from, to) > 1)
        return g_strdup_printf("%s is more than one minor ahead of the control plane's %s; a chain needs the "
                               "BeforeControlPlaneUpgrade handler in the ExtensionConfig's status",
                               version, current);
    return NULL;
}

static char *step_too_early(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    if (cluster->paused || cluster->record.deleting)
        return g_strdup(cluster->paused ? "the Cluster is paused" : "the Cluster is being deleted");
    if (cluster->upgrade_holder)
        return g_strdup_printf("the Cluster has the annotation %s", cluster->upgrade_holder);

    static const char *const earlier[] = { "AfterControlPlaneUpgrade", "BeforeWorkersUpgrade", "AfterWorkersUpgrade" };
    for (size_t i = 0; i < G_N_ELEMENTS(earlier); i++)
        if (text_list_has(cluster->pending_hooks, earlier[i]))
            return g_strdup_printf("%s is still pending for the previous version", earlier[i]);
    return hold_for_requests(snapshot);
}

static char *record_step(const struct snapshot *snapshot, const char *version, struct changes *changes)
{
    const struct cluster *cluster = snapshot->cluster;
    g_autoptr(run_t) run = run_begin_step(WAY_TOPOLOGY, version);
    g_autofree char *record = run_format(run);
    json_t *patch = changes_patch(changes, API_MANAGEMENT, &snapshot->cluster_resource, &cluster->record);
    patch_annotate(patch, CAPSTAN_STEP, record);
    patch_annotate(patch, K8SD_STATUS, STATUS_IN_PROGRESS);
    patch_annotate(patch, CAPSTAN_MESSAGE, "starting");
    return g_strdup_printf("upgrading the control plane in place to %s: starting", version);
}

static bool ready_to_hand_over(const struct snapshot *snapshot, const struct run *step)
{
    if (!run_active(step) || !hand_over_begun(snapshot->control_plane, step->value))
        return false;
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->control_plane && !machine->record.deleting &&
            (machine->claim || !machine_ready_at(machine, step->value)))
            return false;
    return true;
}

static char *step_progress(const struct snapshot *snapshot, const struct run *step)
{
    const char *message = snapshot->cluster->progress.message;
    return g_strdup_printf("upgrading the control plane in place to %s: %s", step->value,
                           message ? message : "starting");
}

/* The provider may roll only when no Machine of its is in our hands. */
static char *hold_while_marked(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->control_plane && machine->claim)
            return g_strdup_printf("the in-place upgrade of Machine %s has to end first", machine->record.name);
    return snapshot->cluster->progress.step ? g_strdup("the in-place upgrade is being cancelled") : NULL;
}

bool step_left_to_rollout(const struct snapshot *snapshot)
{
    const struct group *control_plane = snapshot->control_plane;
    return snapshot->in_place_hooks && control_plane->kubeadm && control_plane->rollout == ROLLOUT_IN_PLACE;
}

char *hold_for_step(const struct snapshot *snapshot, const char *version, struct changes *changes)
{
    const struct group *control_plane = snapshot->control_plane;
    if (!wants_in_place(snapshot->cluster) || skip_now(snapshot).in_place || control_plane_hosted(snapshot))
        return hold_while_marked(snapshot);
    if (!control_plane)
        return g_strdup("the Cluster has no control plane object");

    char *reason = step_implausible(snapshot, version);
    if (reason || version_text_equal(control_plane->version, version))
        return reason;

    /* A step for another version gives way to this one, unless Cluster API has already taken it. */
    g_autoptr(run_t) step = run_of_step(&snapshot->cluster->progress, NULL);
    if (step && text_equal(step->value, version))
        return ready_to_hand_over(snapshot, step) ? NULL : step_progress(snapshot, step);
    if (step && version_taken(control_plane, step->value))
        return step_progress(snapshot, step);

    if ((reason = step_too_early(snapshot)) || (reason = step_obstacle(snapshot, version)))
        return reason;
    if (!step && step_left_to_rollout(snapshot))
        return NULL;
    return record_step(snapshot, version, changes);
}

static const struct group *group_of(const struct snapshot *snapshot, const struct machine *machine)
{
    EACH (const struct group, deployment, snapshot->deployments)
        if (machine_in_group(machine, deployment))
            return deployment;
    return machine->control_plane ? snapshot->control_plane : NULL;
}

static char *machine_not_updated(const struct snapshot *snapshot, const struct machine *machine)
{
    if (machine->version && !machine->claim && machine->node_ready && !machine->sick_component &&
        !step_wants(machine, machine->version))
        return NULL;

    const char *name = machine->record.name;
    if (!wants_in_place(snapshot->cluster) || skip_now(snapshot).in_place)
        return g_strdup_printf(
            "Machine %s is not ready at its version, and in-place upgrades are off for this Cluster; "
            "turn them on again, or delete the Machine",
            name);

    const struct group *group = group_of(snapshot, machine);
    const char *message = group && group->progress.step ? group->progress.message : NULL;
    return g_strdup_printf("Machine %s is not ready at %s yet%s%s", name,
                           machine->version ? machine->version : "any version", message ? ": " : "",
                           message ? message : "");
}

char *hold_for_machine(const struct snapshot *snapshot, const char *name)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (text_equal(machine->record.name, name))
            return machine_not_updated(snapshot, machine);
    return g_strdup_printf("the Cluster has no Machine %s", name);
}

char *rollout_held_by(const struct snapshot *snapshot, const char *part)
{
    return g_strdup_printf(ROLLOUT_HELD "%s changed beside the version, so the provider would replace every Machine. "
                                        "Undo that change, or annotate the Cluster " CAPSTAN_SKIP
                                        "=%s:in-place to let them roll",
                           part, snapshot->cluster->topology_version);
}

char *rollout_declined(const struct snapshot *snapshot, bool control_plane, const char *from, const char *to)
{
    if (!wants_in_place(snapshot->cluster) || skip_now(snapshot).in_place)
        return g_strdup("in-place upgrades are off for this Cluster");

    struct version current;
    struct version wanted;
    if (!version_parse(from, &current) || !version_parse(to, &wanted) || text_equal(from, to) ||
        version_compare(wanted, current) < 0)
        return g_strdup("the change is no upgrade of the Kubernetes version");

    /* With settings that are wrong it is claimed all the same, and held: a typing mistake must not replace Machines. */
    g_autoptr(settings_t) settings = settings_of(snapshot->cluster, NULL);
    if (settings && version_minors_between(current, wanted) > 1 && !may_skip_minors(settings, control_plane))
        return g_strdup("several minors at once go in place only on workers, with the job executor and a drain");
    return NULL;
}
