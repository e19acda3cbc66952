#include "marks.h"

#include "capstan/engine/decide.h"
#include "report.h"

#define WAKE_INTERVAL_MS (15 * SECOND_MS)
#define KUBEADM_SKIPS_ADDONS "v1.32.0"

char *marks_find(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->claim || machine->checkpoints || machine->woken_ms ||
            text_equal(machine->skip_remediation, MARK_OURS))
            return g_strconcat("Machine ", machine->record.name, NULL);

    const struct group *control_plane = snapshot->control_plane;
    if (control_plane && (control_plane->hand_over || text_equal(control_plane->paused, MARK_OURS) ||
                          text_equal(control_plane->skip_kube_proxy, MARK_OURS)))
        return g_strconcat("control plane ", control_plane->record.name, NULL);

    const struct cluster *cluster = snapshot->cluster;
    if (cluster->progress.step || text_equal(cluster->block_move, MARK_OURS))
        return g_strconcat("Cluster ", cluster->record.name, NULL);
    return NULL;
}

/* A release that Capstan wrote while it had not detected the provider, which takes that for a standing order. Format 1
 * has no proof of it but the message that names it, or the same release on the Cluster. The provider writes neither. */
static bool has_release_of_ours(const struct snapshot *snapshot, const struct progress *group)
{
    if (!snapshot->installation.provider || !group->release || !group->message || group->k8sd_to)
        return false;
    g_autofree char *done = g_strdup_printf("upgraded to %s", group->release);
    g_autofree char *counted = g_strconcat(done, " (", NULL);
    return text_equal(group->message, done) || g_str_has_prefix(group->message, counted) ||
           text_equal(snapshot->cluster->progress.release, group->release);
}

static bool has_request(const struct progress *progress)
{
    const struct operation_record *request = progress->request;
    return progress->k8sd_to || progress->capstan_to || progress->step || progress->maintenance || progress->catch_up ||
           progress->checkpoints || progress->wait ||
           (request && (!request->stored.understood || request->state != OPERATION_DONE));
}

static bool concerns_us(const struct snapshot *snapshot, const struct group *group)
{
    return group && (has_request(&group->progress) || has_release_of_ours(snapshot, &group->progress));
}

bool engine_manages(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    if (cluster->has_addons || cluster->upgrade || cluster->maintenance || cluster->maintenance_error ||
        cluster->config_error || cluster->hold || cluster->standing ||
        (snapshot->placement && snapshot->placement->policies) || has_request(&cluster->progress) ||
        concerns_us(snapshot, snapshot->control_plane))
        return true;
    EACH (const struct group, deployment, snapshot->deployments)
        if (concerns_us(snapshot, deployment))
            return true;

    g_autofree char *marked = marks_find(snapshot);
    return marked != NULL || (cluster->settings && cluster->settings->catch_up == CATCH_UP_ON);
}

static bool at_work(const struct engine *engine)
{
    EACH (const struct node, node, engine->nodes)
        if (node_is_under_way(node))
            return true;
    EACH (const struct operation, operation, engine->operations)
        if (operation_is_active(operation))
            return true;
    return false;
}

void marks_set_block_move(struct engine *engine, bool wanted)
{
    const char *current = engine->snapshot->cluster->block_move;
    if (wanted ? !current : text_equal(current, MARK_OURS))
        subject_annotate(engine, engine->cluster, ANNOTATION_BLOCK_MOVE, current, wanted ? MARK_OURS : NULL);
}

/* After a Cluster's pause, Cluster API can leave a Machine Paused=True, and its status stale, until it next changes. */
static void wake(struct engine *engine, const struct node *node, bool awaited)
{
    const struct machine *machine = node->machine;
    if (!awaited || !machine->frozen || machine->paused || engine->cluster->record->deleting) {
        if (machine->woken_ms)
            patch_annotate(node_patch(engine, node), CAPSTAN_WOKEN, NULL);
    } else if (engine->now_ms < machine->woken_ms + WAKE_INTERVAL_MS) {
        changes_again(engine->changes, machine->woken_ms + WAKE_INTERVAL_MS - engine->now_ms);
    } else {
        g_autofree char *now = clock_format(engine->now_ms);
        patch_annotate(node_patch(engine, node), CAPSTAN_WOKEN, now);
    }
}

/* An older kubeadm cannot leave kube-proxy alone. KubeadmControlPlane, which is still at the old version during a step,
 * would set it back, and raise it once more after the hand-over. */
static void keep_provider_off_kube_proxy(struct engine *engine)
{
    const struct subject *control_plane = engine->control_plane;
    const struct operation *step = engine->cluster->step;
    const char *current = control_plane->group->skip_kube_proxy;
    const bool wanted = operation_is_open(step) && control_plane->group->kubeadm &&
                        !version_text_at_least(step->goal.version, KUBEADM_SKIPS_ADDONS) &&
                        (current || (step->settings && step->settings->kubeadm));
    if (wanted ? !current
               : text_equal(current, MARK_OURS) && (!engine->not_understood || engine->cluster->record->deleting))
        subject_annotate(engine, control_plane, ANNOTATION_SKIP_KUBE_PROXY, current, wanted ? MARK_OURS : NULL);
}

void marks_update(struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const bool deleting = snapshot->cluster->record.deleting;
    const bool working = at_work(engine);
    const bool awaited = working || snapshot_topology_pending(snapshot);
    EACH (const struct node, node, engine->nodes) {
        /* If someone has removed a claim by hand, its exemption is still ours to take back. */
        if (!node->claim && text_equal(node->machine->skip_remediation, MARK_OURS))
            patch_annotate(node_patch(engine, node), ANNOTATION_SKIP_REMEDIATION, NULL);
        wake(engine, node, awaited || !node->machine->kubelet); /* a new one may be behind, or due a maintenance */
    }
    EACH (const struct subject, group, engine->groups)
        if (has_release_of_ours(snapshot, group->progress))
            subject_annotate(engine, group, K8SD_RELEASE, group->progress->release, NULL);

    if (engine->control_plane)
        keep_provider_off_kube_proxy(engine);

    /* A step that is not understood has no operation to cancel it. */
    const struct operation_record *step = snapshot->cluster->progress.step;
    if (deleting && step)
        subject_annotate(engine, engine->cluster, CAPSTAN_STEP, step->stored.text, NULL);
    if (working || deleting || !engine->not_understood)
        marks_set_block_move(engine, working);
}
