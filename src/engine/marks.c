#include "capstan/engine/marks.h"

#include "engine.h"

/* A build that missed the provider wrote the release together with its own message, which names it, or with the same
 * release on the Cluster. The provider writes neither. */
bool release_left_behind(const struct snapshot *snapshot, const struct group *group)
{
    const struct progress *progress = &group->progress;
    if (!snapshot->installation.provider || !progress->release || !progress->message || progress->k8sd_to)
        return false;
    g_autofree char *done = g_strdup_printf("upgraded to %s (", progress->release);
    return g_str_has_prefix(progress->message, done) ||
           text_equal(snapshot->cluster->progress.release, progress->release);
}

char *marked_object(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->claim || text_equal(machine->skip_remediation, MARK_OURS))
            return g_strconcat("Machine ", machine->record.name, NULL);

    const struct group *control_plane = snapshot->control_plane;
    if (control_plane && (control_plane->hand_over || text_equal(control_plane->paused, MARK_OURS)))
        return g_strconcat("control plane ", control_plane->record.name, NULL);

    const struct cluster *cluster = snapshot->cluster;
    if (cluster->progress.step || text_equal(cluster->block_move, MARK_OURS))
        return g_strconcat("Cluster ", cluster->record.name, NULL);
    return NULL;
}

static bool has_request(const struct progress *progress)
{
    if (progress->k8sd_to || progress->capstan_to || progress->step)
        return true;
    g_autoptr(run_t) unfinished = run_requested(progress, false, NULL, 0);
    return unfinished != NULL;
}

bool cluster_is_ours(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    if (cluster->addons || cluster->upgrade || has_request(&cluster->progress))
        return true;
    const struct group *control_plane = snapshot->control_plane;
    if (control_plane && (has_request(&control_plane->progress) || release_left_behind(snapshot, control_plane)))
        return true;
    EACH (const struct group, deployment, snapshot->deployments)
        if (has_request(&deployment->progress) || release_left_behind(snapshot, deployment))
            return true;

    g_autofree char *marked = marked_object(snapshot);
    return marked != NULL;
}
