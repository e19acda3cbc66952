/* The job executor: the user's own privileged Job on the node. */
#include "../job.h"
#include "node_job.h"

static struct blocker *accept(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal)
{
    (void)snapshot;
    (void)settings;
    return node_job_refuse_snap(goal, "job");
}

static char *describe(const struct cluster *cluster, const struct goal *goal)
{
    (void)cluster;
    (void)goal;
    return g_strdup("a Job on the node");
}

static void claim(const struct engine *engine, const struct node *node, const struct goal *goal,
                  const struct claim *failed)
{
    (void)failed;
    node->claim->job = job_name("upgrade", node->machine->record.name, goal->id, engine->now_ms);
}

static enum outcome start(struct engine *engine, struct node *node)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (!cluster->settings)
        return NODE_WAIT(node, REASON_INVALID_SETTINGS, "%s", cluster->settings_error);
    if (cluster->settings->job)
        return node_job_start(engine, node, cluster->settings->job);
    NODE_WAIT(node, REASON_INVALID_SETTINGS, "upgrade.inPlace.job was removed before its Job was created");
    return OUTCOME_FAILED;
}

const struct executor job_executor = { READ_JOB,      accept, describe,          claim, node_job_announce, start,
                                       node_job_poll, NULL,   node_job_clean_up, 0 };
