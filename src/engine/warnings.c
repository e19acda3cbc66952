#include "warnings.h"

#include "capstan/engine/holds.h"
#include "checks/check.h"
#include "report.h"
#include "triggers/trigger.h"

#define EVENT_WILL_REPLACE "MachinesWillBeReplaced"
#define EVENT_INVALID "InvalidSettings"

static void warn_take(struct engine *engine, const char *name, struct blocker *blocker)
{
    if (blocker)
        subject_notice_take(engine, engine->cluster, EVENT_WARNING, name, blocker);
}

static void hold_if_idle(struct subject *subject, const struct blocker *blocker)
{
    if (blocker && subject->state == SUBJECT_IDLE)
        subject_set_take(subject, SUBJECT_HELD, blocker_copy(blocker));
}

/* Work that no operation reports: a Machine that finishes after a cancel, what the provider does by itself, and a
 * Machine that Cluster API's rollout waits for in vain. */
static void describe_other_work(struct engine *engine, struct subject *group)
{
    if (group->state != SUBJECT_IDLE || group->owner)
        return;
    if (provider_has_request(engine, group))
        subject_set_take(group, text_equal(group->progress->status, STATUS_FAILED) ? SUBJECT_FAILED : SUBJECT_WORKING,
                         SUBJECT_BLOCKER(group, REASON_PROVIDER_UPGRADING,
                                         "the provider itself is upgrading this group to %s, ungated",
                                         group->progress->k8sd_to));
    EACH (const struct node, node, group->nodes)
        if (node_is_under_way(node) || node->state == NODE_FAILED)
            subject_set_take(group, node->state == NODE_FAILED ? SUBJECT_FAILED : SUBJECT_WORKING,
                             blocker_prefix(blocker_copy(node->blocker), "Machine %s: ", node->machine->record.name));

    EACH (const struct node, node, engine->snapshot->in_place_hooks ? group->nodes : NULL) {
        if (group->state != SUBJECT_IDLE || !node->machine->update_due || node->machine->record.deleting)
            continue;
        g_autoptr(blocker_t) stranded = rollout_stranded(engine->snapshot, node->machine);
        hold_if_idle(group, stranded);
        warn_take(engine, EVENT_HELD, g_steal_pointer(&stranded));
    }
}

static struct blocker *replaces_machines(const struct snapshot *snapshot, const struct subject *deployment)
{
    const char *strategy = snapshot->installation.v1beta2 ? "rollout.strategy" : "strategy";
    const char *name = deployment->record->name;
    g_autoptr(blocker_t) declined =
        rollout_declined(snapshot, false, deployment->group->version, snapshot->cluster->topology_version);
    if (declined)
        return SUBJECT_BLOCKER(deployment, REASON_WILL_BE_REPLACED,
                               "MachineDeployment %s may have its Machines replaced: %s", name, declined->message);
    if (deployment->group->rollout == ROLLOUT_ON_DELETE)
        return SUBJECT_BLOCKER(deployment, REASON_WILL_BE_REPLACED,
                               "MachineDeployment %s is not upgraded in place: set its %s.type to RollingUpdate", name,
                               strategy);
    if (deployment->group->rollout == ROLLOUT_SURGES)
        return SUBJECT_BLOCKER(deployment, REASON_WILL_BE_REPLACED,
                               "MachineDeployment %s will create a Machine before it upgrades any in place: set its "
                               "%s.rollingUpdate.maxUnavailable to 1 or more",
                               name, strategy);
    return NULL;
}

static void warn_of_control_plane(struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const char *topology = snapshot->cluster->topology_version;
    struct version from;
    struct version to;
    if (!version_parse(snapshot->control_plane->version, &from) || !version_parse(topology, &to))
        return;

    /* In a chain the next step's patch is Cluster API's to choose, and no refusal depends on it. */
    g_autofree char *next = version_minors_between(from, to) > 1
                                ? g_strdup_printf("v%d.%d.0", from.major, from.minor + 1)
                                : g_strdup(topology);
    if (!snapshot->cluster->progress.step)
        engine->step_refusal = checks_run(POINT_STEP_ADMIT, &(struct query){ engine, .version = next });
    hold_if_idle(engine->cluster, engine->step_refusal);
    warn_take(engine, EVENT_HELD, blocker_copy(engine->step_refusal));

    const struct cluster_class *class = snapshot->cluster_class;
    if (class && class->version_patches)
        warn_take(engine, EVENT_WILL_REPLACE,
                  blocker_about("ClusterClass", class->record.name, REASON_WILL_BE_REPLACED,
                                "ClusterClass %s writes the Kubernetes version into a template, in the patch %s. "
                                "Machines made from that "
                                "template cannot be kept; take the version out of the patch",
                                class->record.name, class->version_patches));
}

/* Why CanUpdateMachine fails for the control plane, going by what its provider reports; or NULL. */
static struct blocker *rollout_held(const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct group *control_plane = snapshot->control_plane;
    if (!snapshot->in_place_hooks || control_plane->rollout != ROLLOUT_IN_PLACE)
        return NULL;

    EACH (const struct node, node, engine->control_plane->nodes) {
        g_autoptr(blocker_t) declined =
            rollout_declined(snapshot, true, node->machine->version, control_plane->version);

        /* Where the feature gate comes or goes, a KubeadmConfig differs by that, and only the hook sees if by more. */
        const struct settings *settings = snapshot->cluster->settings;
        const bool explained = text_equal(node->machine->outdated_part, "KubeadmConfig") && settings &&
                               settings->kubeadm && crosses_local_mode(node->machine->version, control_plane->version);
        if (node->machine->outdated_part && !declined && !explained)
            return rollout_held_by(snapshot, node->machine->outdated_part);
    }
    return NULL;
}

/* Taking the message off again also wakes the provider, which by then waits minutes between its calls. */
static void tell_of_held_rollout(struct engine *engine)
{
    const struct subject *subject = engine->control_plane;
    const struct progress *progress = subject->progress;
    g_autoptr(blocker_t) held = rollout_held(engine);

    /* No other message stands without a status or an operation, so that is how this one is known later. */
    if (!subject->owner && !subject->request && !provider_has_request(engine, subject) && (held || !progress->status)) {
        subject_annotate(engine, subject, CAPSTAN_MESSAGE, progress->message, held ? held->message : NULL);
        subject_annotate(engine, subject, K8SD_STATUS, progress->status, NULL);
    }
    blocker_prefix(held, "%s %s: ", subject->resource.kind, subject->record->name);
    hold_if_idle(engine->cluster, held);
    warn_take(engine, EVENT_HELD, g_steal_pointer(&held));
}

static void tell_of_gate(struct engine *engine)
{
    if (engine->skip.gate || !snapshot_at_gate(engine->snapshot))
        return;

    g_autoptr(blocker_t) shut =
        checks_run(POINT_GATE, &(struct query){ engine, .version = engine->control_plane->group->version });
    if (!shut)
        return;
    subject_notice_take(engine, engine->cluster, EVENT_NORMAL, "WorkersHeld",
                        blocker_prefix(blocker_copy(shut), "Workers wait: "));
    hold_if_idle(engine->cluster, blocker_prefix(shut, "workers wait: "));
}

static void warn_of_topology(struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    tell_of_gate(engine);
    if (!snapshot_in_place(snapshot))
        return;

    if (!version_text_equal(snapshot->control_plane->version, cluster->topology_version) &&
        !snapshot_is_hosted(snapshot))
        warn_of_control_plane(engine);
    EACH (const struct subject, group, snapshot->in_place_hooks ? engine->groups : NULL)
        if (!group->group->control_plane && group->group->topology_owned &&
            !version_text_equal(group->group->version, cluster->topology_version))
            warn_take(engine, EVENT_WILL_REPLACE, replaces_machines(snapshot, group));
}

/* Without a topology no hook comes before the rollout, so this can only be said once that has begun. */
static void warn_of_rollout(struct engine *engine, const struct subject *group)
{
    const bool in_place = engine->snapshot->in_place_hooks && group->group->rollout == ROLLOUT_IN_PLACE;
    EACH (const struct node, node, in_place || !group->group->version ? NULL : group->nodes) {
        if (!node->machine->version || version_text_at_least(node->machine->version, group->group->version))
            continue;
        warn_take(
            engine, EVENT_WILL_REPLACE,
            SUBJECT_BLOCKER(
                group, REASON_WILL_BE_REPLACED,
                "%s %s replaces Machines to reach %s. Without a ClusterClass it upgrades them in place only with %s",
                group->resource.kind, group->record->name, group->group->version,
                !engine->snapshot->in_place_hooks ? "the in-place hooks"
                : group->group->control_plane     ? "maxSurge 0"
                                                  : "a rolling update whose maxUnavailable is 1 or more"));
        return;
    }
}

static void warn_of_settings(struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    const char *settings_error = snapshot_in_place(engine->snapshot) ? cluster->settings_error : NULL;
    if (settings_error)
        warn_take(engine, EVENT_INVALID, blocker_new(REASON_INVALID_SETTINGS, "%s", settings_error));
    if (cluster->safeguards_error && !text_equal(cluster->safeguards_error, settings_error))
        warn_take(engine, EVENT_INVALID, blocker_new(REASON_INVALID_SETTINGS, "%s", cluster->safeguards_error));
    if (!cluster->config_error)
        warn_take(engine, EVENT_INVALID, blocker_copy(engine->maintenance_refusal));
}

static void note_skip(struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (text_equal(cluster->skip_noted, cluster->skip_text))
        return;

    subject_annotate(engine, engine->cluster, CAPSTAN_SKIP_NOTED, cluster->skip_noted, cluster->skip_text);
    if (cluster->skip_error)
        subject_event_take(engine, engine->cluster, EVENT_WARNING, EVENT_INVALID,
                           blocker_new(REASON_INVALID_SETTINGS, CAPSTAN_SKIP " is ignored: %s", cluster->skip_error));
    else if (cluster->skip_text)
        subject_event_take(engine, engine->cluster, EVENT_WARNING, "ChecksSkipped",
                           blocker_new(REASON_CHECKS_SKIPPED,
                                       CAPSTAN_SKIP "=%s: these checks are off while the Cluster names that version",
                                       cluster->skip_text));
}

void warnings_add(struct engine *engine)
{
    note_skip(engine);
    hold_if_idle(engine->cluster, engine->not_understood);
    warn_take(engine, EVENT_HELD, blocker_copy(engine->not_understood));
    warn_of_settings(engine);
    const bool has_topology = engine->snapshot->cluster->topology_version != NULL;
    if (engine->control_plane && (has_topology || engine->snapshot->cluster->in_place))
        tell_of_held_rollout(engine);
    if (engine->control_plane && has_topology)
        warn_of_topology(engine);
    EACH (struct subject, group, engine->groups) {
        describe_other_work(engine, group);
        if (!has_topology && snapshot_in_place(engine->snapshot))
            warn_of_rollout(engine, group);
    }
}

void warnings_add_for_any(struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    for (char **warning = cluster->warnings; warning && *warning; warning++)
        warn_take(engine, EVENT_INVALID, blocker_new(REASON_INVALID_SETTINGS, "%s", *warning));
    EACH (struct subject, group, engine->groups)
        warn_take(engine, EVENT_WARNED, blocker_copy(group->behind));
}
