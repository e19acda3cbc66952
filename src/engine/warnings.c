/* What users should hear of though no run is at work on it. */
#include "engine.h"

#include "capstan/capi/cluster_class.h"
#include "capstan/engine/step.h"

#define EVENT_WILL_REPLACE "MachinesWillBeReplaced"

static void warn(struct upgrade *upgrade, const char *reason, const char *message)
{
    changes_notice(upgrade->changes, &upgrade->cluster->resource, upgrade->cluster->record, EVENT_WARNING, reason, "%s",
                   message);
}

static void warn_of_rollout(struct upgrade *upgrade, const struct group *deployment)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    const char *strategy = snapshot->installation.v1beta2 ? "rollout.strategy" : "strategy";
    const char *name = deployment->record.name;
    g_autofree char *declined =
        rollout_declined(snapshot, false, deployment->version, snapshot->cluster->topology_version);
    g_autofree char *message = NULL;

    if (declined)
        message = g_strdup_printf("MachineDeployment %s may have its Machines replaced: %s", name, declined);
    else if (deployment->rollout == ROLLOUT_ON_DELETE)
        message = g_strdup_printf("MachineDeployment %s is not upgraded in place: set its %s.type to RollingUpdate",
                                  name, strategy);
    else if (deployment->rollout == ROLLOUT_SURGES)
        message = g_strdup_printf("MachineDeployment %s will create a Machine before it upgrades any in place: set its "
                                  "%s.rollingUpdate.maxUnavailable to 1 or more",
                                  name, strategy);
    if (message)
        warn(upgrade, EVENT_WILL_REPLACE, message);
}

static void warn_of_control_plane(struct upgrade *upgrade)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    const char *topology = snapshot->cluster->topology_version;
    struct version from;
    struct version to;
    if (!version_parse(snapshot->control_plane->version, &from) || !version_parse(topology, &to))
        return;

    /* In a chain the next step's patch is Cluster API's to choose, and no obstacle depends on it. */
    g_autofree char *next = version_minors_between(from, to) > 1
                                ? g_strdup_printf("v%d.%d.0", from.major, from.minor + 1)
                                : g_strdup(topology);
    g_autofree char *obstacle = snapshot->cluster->progress.step ? NULL : step_obstacle(snapshot, next);
    if (obstacle) {
        upgrade->refusal = g_strdup(obstacle);
        warn(upgrade, EVENT_HELD, obstacle);
        if (upgrade->cluster->standing == STANDING_IDLE)
            holder_tell(upgrade->cluster, STANDING_HELD, "%s", obstacle);
    }

    const struct cluster_class *class = snapshot->cluster_class;
    if (class && class->version_patches) {
        g_autofree char *message = g_strdup_printf(
            "ClusterClass %s writes the Kubernetes version into a template, in the patch %s. Machines made from that "
            "template cannot be kept; take the version out of the patch",
            class->record.name, class->version_patches);
        warn(upgrade, EVENT_WILL_REPLACE, message);
    }
}

/* Why CanUpdateMachine fails for the control plane, going by what its provider reports; or NULL. */
static char *rollout_held(const struct upgrade *upgrade)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    const struct group *control_plane = snapshot->control_plane;
    if (!snapshot->in_place_hooks || control_plane->rollout != ROLLOUT_IN_PLACE)
        return NULL;

    EACH (const struct machine_state, state, upgrade->control_plane->machines) {
        const struct machine *machine = state->machine;
        g_autofree char *declined = rollout_declined(snapshot, true, machine->version, control_plane->version);
        if (machine->outdated_part && !declined)
            return rollout_held_by(snapshot, machine->outdated_part);
    }
    return NULL;
}

/* Taking the message off again also wakes the provider, which by then waits minutes between its calls. */
static void tell_of_held_rollout(struct upgrade *upgrade)
{
    struct holder *holder = upgrade->control_plane;
    g_autofree char *held = rollout_held(upgrade);
    const char *message = holder->progress->message;
    if (held)
        changes_notice(upgrade->changes, &upgrade->cluster->resource, upgrade->cluster->record, EVENT_WARNING,
                       EVENT_HELD, "%s %s: %s", holder->resource.kind, holder->record->name, held);
    if (held && upgrade->cluster->standing == STANDING_IDLE)
        holder_tell(upgrade->cluster, STANDING_HELD, "%s %s: %s", holder->resource.kind, holder->record->name, held);
    if (!holder->owner && (held || (message && g_str_has_prefix(message, ROLLOUT_HELD))))
        holder_annotate(upgrade, holder, CAPSTAN_MESSAGE, message, held);
}

static void tell_of_gate(struct upgrade *upgrade)
{
    const struct cluster *cluster = upgrade->snapshot->cluster;
    if (upgrade->skip.gate || !(text_list_has(cluster->pending_hooks, "AfterControlPlaneUpgrade") ||
                                text_list_has(cluster->pending_hooks, "BeforeWorkersUpgrade")))
        return;

    g_autofree char *reason = gate_shut(upgrade->snapshot, upgrade->snapshot->control_plane->version);
    if (!reason)
        return;
    changes_notice(upgrade->changes, &upgrade->cluster->resource, &cluster->record, EVENT_NORMAL, "WorkersHeld",
                   "Workers wait: %s", reason);
    if (upgrade->cluster->standing == STANDING_IDLE)
        holder_tell(upgrade->cluster, STANDING_HELD, "workers wait: %s", reason);
}

void warn_of_topology(struct upgrade *upgrade)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    const char *topology = snapshot->cluster->topology_version;
    if (!topology || !snapshot->control_plane)
        return;

    tell_of_held_rollout(upgrade);
    tell_of_gate(upgrade);
    if (!wants_in_place(snapshot->cluster) || upgrade->skip.in_place)
        return;

    if (!upgrade->settings)
        warn(upgrade, "InvalidSettings", upgrade->settings_problem);
    if (!version_text_equal(snapshot->control_plane->version, topology) && !control_plane_hosted(snapshot))
        warn_of_control_plane(upgrade);
    EACH (const struct group, deployment, snapshot->deployments)
        if (snapshot->in_place_hooks && deployment->topology_owned &&
            !version_text_equal(deployment->version, topology))
            warn_of_rollout(upgrade, deployment);
}

void note_skip(struct upgrade *upgrade)
{
    const struct cluster *cluster = upgrade->snapshot->cluster;
    const struct holder *holder = upgrade->cluster;
    g_autofree char *value = cluster->skip ? text_one_line(cluster->skip, OPTION_LIMIT) : NULL;
    if (!changes_annotate(upgrade->changes, &holder->resource, holder->record, CAPSTAN_SKIP_NOTED, cluster->skip_noted,
                          value) ||
        !value)
        return;

    struct skip skip;
    g_autoptr(GError) error = NULL;
    if (skip_parse(cluster->skip, &skip, &error))
        changes_event(upgrade->changes, &holder->resource, holder->record, EVENT_WARNING, "ChecksSkipped",
                      CAPSTAN_SKIP "=%s: these checks are off while the Cluster names that version", value);
    else
        changes_event(upgrade->changes, &holder->resource, holder->record, EVENT_WARNING, "InvalidSettings",
                      CAPSTAN_SKIP " is ignored: %s", error->message);
}
