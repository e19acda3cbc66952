#include "capstan/handlers/upgrade/marks.h"

#include "engine.h"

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
    if (snapshot->control_plane && has_request(&snapshot->control_plane->progress))
        return true;
    EACH (const struct group, deployment, snapshot->deployments)
        if (has_request(&deployment->progress))
            return true;

    g_autofree char *marked = marked_object(snapshot);
    return marked != NULL;
}
