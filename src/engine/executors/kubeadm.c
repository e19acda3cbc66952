/* The kubeadm executor: a Job that runs `capstan node upgrade`. */
#include "../job.h"
#include "node_job.h"

static struct blocker *accept(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal)
{
    (void)settings;
    struct blocker *refusal = node_job_refuse_snap(goal, "kubeadm");
    return refusal ? refusal : node_job_lacks_image(snapshot, "upgrade.inPlace.kubeadm");
}

static char *describe(const struct cluster *cluster, const struct goal *goal)
{
    (void)cluster;
    (void)goal;
    return g_strdup("kubeadm upgrade");
}

static void claim(const struct engine *engine, const struct node *node, const struct goal *goal,
                  const struct claim *failed)
{
    (void)failed;
    node->claim->job = job_name("upgrade", node->machine->record.name, goal->id, engine->now_ms);
    node->claim->kubeadm = true;
}

static json_t *arguments(const struct kubeadm_settings *kubeadm, const struct group *control_plane)
{
    g_autofree char *url = g_strconcat("--binaries-url=", kubeadm->binaries_url, NULL);
    g_autofree char *bin_dir = g_strconcat("--bin-dir=", kubeadm->bin_dir, NULL);
    json_t *args = json_pack("[ss oo s* s]", "node", "upgrade", job_literal(url), job_literal(bin_dir),
                             control_plane && control_plane->skips_coredns ? "--skip-coredns" : NULL, "--");
    size_t i;
    const json_t *arg;
    json_array_foreach (kubeadm->args, i, arg)
        json_array_append_new(args, job_literal(json_string_value(arg)));
    return args;
}

static enum outcome start(struct engine *engine, struct node *node)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (!cluster->settings)
        return NODE_WAIT(node, REASON_INVALID_SETTINGS, "%s", cluster->settings_error);
    const struct kubeadm_settings *kubeadm = cluster->settings->kubeadm;
    if (kubeadm)
        return node_job_start_own(engine, node, arguments(kubeadm, engine->snapshot->control_plane), kubeadm->env,
                                  kubeadm->image_pull_secrets);
    NODE_WAIT(node, REASON_INVALID_SETTINGS, "upgrade.inPlace.kubeadm was removed before its Job was created");
    return OUTCOME_FAILED;
}

const struct executor kubeadm_executor = { READ_JOB,      accept, describe,          claim, node_job_announce, start,
                                           node_job_poll, NULL,   node_job_clean_up, 0 };
