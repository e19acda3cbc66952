/* Nothing here asks whether a node is ready: in a new cluster none can be until the addons are installed. */
#include "task.h"

#include "capstan/addons/decide.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

enum {
    MINORS_AHEAD = 20, /* of its spec, that upgrades by annotation may have taken a control plane */
};

static bool check_initialized(struct task *task)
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

static bool check_versions(struct task *task)
{
    return check_minimum(task, true, task->addon->min_control_plane_version) &&
           check_minimum(task, false, task->addon->min_node_version);
}

static bool check_dependencies(struct task *task)
{
    return !task->awaited || CONCLUDE(task, ADDON_WAITING, REASON_DEPENDENCY_NOT_DEPLOYED,
                                      "waiting for %s to be deployed (DependsOn)", task->awaited);
}

static bool followed_entry_at(const struct task *task, const char *version)
{
    const struct entry *const *entries = task->addon->entries;
    g_autofree char *inputs = entry_inputs(entries[LAYER_CONFIG_MAP], entries[LAYER_CHARTS], version);
    return text_equal(inputs, task->proxy->inputs);
}

/* Where there is no record: if the cluster's own entry is still the same, what differs came from the catalog. */
bool due_lacks_catalog(const struct task *task)
{
    const struct resolution *resolution = task->facts->resolution;
    if (!resolution || resolution->catalog || !task->proxy || task->adopting)
        return false;
    if (task->proxy->catalog != CATALOG_UNKNOWN || !task->addon)
        return task->proxy->catalog == CATALOG_USED;
    const struct group *control_plane = task->snapshot->control_plane;
    return followed_entry_at(task, task->cluster->topology_version) ||
           (control_plane && followed_entry_at(task, control_plane->version));
}

bool due_check_catalog(struct task *task)
{
    if (!due_lacks_catalog(task))
        return true;
    task->holds = true;
    return task_conclude_take(
        task, ADDON_WAITING,
        blocker_about("ConfigMap", task->facts->catalog_name, REASON_ADDON_CATALOG_MISSING,
                      "waiting for the catalog %s/%s, which it was installed with; restore that, empty if it is to do "
                      "without",
                      task->facts->catalog_namespace, task->facts->catalog_name));
}

bool due_check(struct task *task, const struct desired *desired)
{
    if (!desired)
        return check_versions(task);
    return due_check_catalog(task) && check_initialized(task) && check_versions(task) && check_dependencies(task);
}

/* Of a kubelet only the minor counts, since a snap takes new patches by itself. */
char *addons_kubernetes_version(const struct snapshot *snapshot)
{
    if (snapshot->cluster->topology_version)
        return g_strdup(snapshot->cluster->topology_version);
    struct version newest = { 0 };
    char *text = snapshot->control_plane ? g_strdup(snapshot->control_plane->version) : NULL;
    version_parse(text, &newest);
    EACH (const struct machine, machine, snapshot->machines) {
        struct version runs;
        if (!machine->control_plane || !version_parse(machine->kubelet, &runs) ||
            version_minors_between(newest, runs) <= 0)
            continue;
        newest = runs;
        text_set(&text, "v%d.%d", runs.major, runs.minor);
    }
    return text;
}

/* Without a topology the version can seem to fall: a move drops what the Machines say of their nodes, and a new Machine
 * joins at its spec's older version. That is no change of the Cluster's. */
bool due_follows_entry(const struct task *task)
{
    if (text_equal(task->proxy->inputs, task->addon->inputs))
        return true;

    /* A new Kubernetes version brings the catalog's edits with it, so those wait for its turn. */
    const char *held_at = course_kubernetes_held_at(task);
    if (held_at && followed_entry_at(task, held_at))
        return true;
    g_autofree char *now = task->cluster->topology_version ? NULL : addons_kubernetes_version(task->snapshot);
    struct version version;
    for (int ahead = 1; ahead <= MINORS_AHEAD && version_parse(now, &version); ahead++) {
        g_autofree char *higher = g_strdup_printf("v%d.%d", version.major, version.minor + ahead);
        if (followed_entry_at(task, higher))
            return true;
    }
    return false;
}
