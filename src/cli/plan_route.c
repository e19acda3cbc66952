/* What Cluster API makes of an edit of spec.topology.version: whether its webhook lets it in, and by which steps it
 * then takes the control plane there. */
#include "plan_private.h"

static const json_t *listed_versions(const struct proposal *proposal)
{
    return json_peek(proposal->cluster_class, "spec.kubernetesVersions");
}

static const char *planning_extension(const struct proposal *proposal)
{
    return json_peek_text(proposal->cluster_class, "spec.upgrade.external.generateUpgradePlanExtension");
}

static bool is_listed(const struct proposal *proposal, const char *version)
{
    size_t i;
    const json_t *listed;
    json_array_foreach (listed_versions(proposal), i, listed)
        if (text_equal(json_string_value(listed), version))
            return true;
    return false;
}

/* Cluster API takes such a worker for one that is still upgrading. It compares the versions as text. */
static struct blocker *stray_worker(const struct snapshot *snapshot)
{
    EACH (const struct group, deployment, snapshot->deployments)
        EACH (const struct machine, machine, deployment->topology_owned ? snapshot->machines : NULL)
            if (machine_in_group(machine, deployment) && machine->kubelet &&
                !text_equal(machine->kubelet, deployment->version))
                return blocker_about("Machine", machine->record.name, REASON_REJECTED_BY_CLUSTER_API,
                                     "Cluster API rejects a new version while Machine %s runs kubelet %s rather than "
                                     "its MachineDeployment's %s; replace that Machine",
                                     machine->record.name, machine->kubelet, deployment->version);
    return NULL;
}

static struct blocker *too_early(const struct snapshot *snapshot, const char *before)
{
    const struct group *control_plane = snapshot->control_plane;
    if (text_list_has(snapshot->cluster->pending_hooks, "AfterClusterUpgrade") ||
        snapshot_lacks_version(snapshot, before))
        return blocker_new(REASON_REJECTED_BY_CLUSTER_API,
                           "Cluster API rejects a new version until the upgrade to %s has finished", before);
    if (!control_plane || !control_plane->status_version)
        return blocker_new(REASON_REJECTED_BY_CLUSTER_API,
                           "Cluster API rejects a new version until the control plane reports its status.version");
    return snapshot->installation.minor >= CAPI_WATCHES_KUBELETS ? stray_worker(snapshot) : NULL;
}

static struct blocker *too_far(const struct proposal *proposal, struct version from, struct version wanted)
{
    if (version_compare(wanted, from) >= 0 && version_minors_between(from, wanted) <= 1)
        return NULL;
    return blocker_new(REASON_VERSION_SKEW,
                       "the control plane is at %s, and goes only up, one minor version at a time; "
                       "%s is no such step",
                       proposal->version_before, proposal->to);
}

struct blocker *edit_rejected(const struct proposal *proposal)
{
    const char *to = proposal->to;
    const char *before = proposal->version_before;
    struct version from;
    struct version wanted;
    if (!to || target_is_option(to) || version_text_equal(before, to) || !version_parse(to, &wanted))
        return NULL;
    if (!version_parse(before, &from))
        return blocker_new(REASON_INVALID_REQUEST,
                           "the Cluster has no ClusterClass, so it has no spec.topology.version to raise; ask for "
                           "a snap instead, as in --to channel=%d.%d-classic/stable",
                           wanted.major, wanted.minor);
    if (!proposal->snapshot->cluster->topology_version)
        return too_far(proposal, from, wanted);

    const char *class = proposal->snapshot->cluster->class_name;
    const bool has_list = json_array_size(listed_versions(proposal)) > 0;
    if (version_compare(wanted, from) < 0)
        return blocker_new(REASON_REJECTED_BY_CLUSTER_API,
                           "%s is below the topology's %s, and Cluster API rejects a downgrade", to, before);
    if (has_list && !is_listed(proposal, to))
        return blocker_new(REASON_REJECTED_BY_CLUSTER_API,
                           "Cluster API rejects %s, which is not in spec.kubernetesVersions of ClusterClass %s", to,
                           class);
    if (version_minors_between(from, wanted) > 1 && proposal->cluster_class && !has_list &&
        !planning_extension(proposal))
        return blocker_new(REASON_REJECTED_BY_CLUSTER_API,
                           "Cluster API rejects an edit from %s to %s, which skips a minor version; go to %d.%d "
                           "first, or (from Cluster API 1.12) list the steps in spec.kubernetesVersions of "
                           "ClusterClass %s",
                           before, to, from.major, from.minor + 1, class);
    return too_early(proposal->snapshot, before);
}

/* Cluster API takes the last version that the class lists of each minor on the way. */
static char *step_in_minor(const struct proposal *proposal, struct version minor)
{
    const char *chosen = NULL;
    size_t i;
    const json_t *listed;
    struct version version;
    json_array_foreach (listed_versions(proposal), i, listed)
        if (version_parse(json_string_value(listed), &version) && version_minors_between(minor, version) == 0)
            chosen = json_string_value(listed);
    return chosen && !planning_extension(proposal) ? g_strdup(chosen) : NULL;
}

GPtrArray *route_of(struct plan *plan)
{
    enum {
        LONGEST_ROUTE = 100
    };
    const struct proposal *proposal = &plan->proposal;
    const char *topology = proposal->snapshot->cluster->topology_version;
    GPtrArray *route = g_ptr_array_new_with_free_func(g_free);
    struct version at;
    struct version goal;
    const bool chain = version_parse(proposal->snapshot->control_plane->version, &at) &&
                       version_parse(topology, &goal) && version_minors_between(at, goal) <= LONGEST_ROUTE;

    while (chain && version_minors_between(at, goal) > 1) {
        at.minor++;
        char *step = step_in_minor(proposal, at);
        if (!step)
            blockers_add_take(
                plan->notes[NOTE_WARNING],
                blocker_new(
                    REASON_WAITING_FOR_CLUSTER_API,
                    "The patch versions on the way, and when workers move, are for the ClusterClass to choose, and "
                    "cannot be told from here"));
        g_ptr_array_add(route, step ? step : g_strdup_printf("v%d.%d", at.major, at.minor));
    }
    g_ptr_array_add(route, g_strdup(topology));
    return route;
}
