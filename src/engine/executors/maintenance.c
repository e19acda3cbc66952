/* The executor of a maintenance: the user's Job, then a Job that runs `capstan node reboot`. Either may be left out. */
#include "../job.h"
#include "node_job.h"

#define ALWAYS "Always"
#define IF_REQUIRED "IfRequired"

enum {
    LAST_OWN_EXIT_CODE = 2, /* a higher one tells of a signal, as from the shutdown */
};

static struct blocker *accept(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal)
{
    (void)settings;
    (void)goal;
    return snapshot->cluster->maintenance->reboot == REBOOT_NEVER
               ? NULL
               : node_job_lacks_image(snapshot, "maintenance.reboot");
}

static char *describe(const struct cluster *cluster, const struct goal *goal)
{
    (void)goal;
    const struct maintenance *asked = cluster->maintenance;
    const char *reboot = asked->reboot == REBOOT_ALWAYS        ? "a reboot"
                         : asked->reboot == REBOOT_IF_REQUIRED ? "a reboot if it needs one"
                                                               : NULL;
    if (!asked->settings->job)
        return g_strdup(reboot);
    return g_strconcat("a Job on the node", reboot ? ", then " : NULL, reboot, NULL);
}

static void name_job(const struct engine *engine, const struct node *node)
{
    struct claim *claim = node->claim;
    g_free(claim->job);
    claim->job = job_name(claim->rebooting ? "reboot" : "maintain", node->machine->record.name, claim->operation,
                          engine->now_ms);
}

/* A retry repeats neither a Job that has run nor a reboot that has come late. */
static void fill_claim(const struct engine *engine, const struct node *node, const struct goal *goal,
                       const struct claim *failed)
{
    const struct maintenance *asked = engine->snapshot->cluster->maintenance;
    struct claim *claim = node->claim;
    claim->maintenance = g_strdup(goal->maintenance);
    claim->reboot = g_strdup(asked->reboot == REBOOT_ALWAYS        ? ALWAYS
                             : asked->reboot == REBOOT_IF_REQUIRED ? IF_REQUIRED
                                                                   : NULL);
    claim->job_done = failed && failed->job_done;
    claim->rebooting = !asked->settings->job || claim->job_done;
    claim->boot_id = g_strdup(failed && claim->rebooting ? failed->boot_id : NULL);
    claim->installed |= claim->rebooting && !claim->reboot;
    name_job(engine, node);
}

static enum outcome start_reboot(struct engine *engine, struct node *node)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    const json_t *secrets =
        cluster->maintenance ? json_object_get(cluster->maintenance->settings->job, "imagePullSecrets") : NULL;
    if (!secrets && cluster->settings && cluster->settings->kubeadm)
        secrets = cluster->settings->kubeadm->image_pull_secrets;

    g_autofree char *boot_id = g_strconcat("--boot-id=", node->claim->boot_id, NULL);
    json_t *args = json_pack("[ss o s*]", "node", "reboot", job_literal(boot_id),
                             text_equal(node->claim->reboot, IF_REQUIRED) ? "--if-required" : NULL);
    return node_job_start_own(engine, node, args, NULL, secrets);
}

static enum outcome start(struct engine *engine, struct node *node)
{
    const struct maintenance *asked = engine->snapshot->cluster->maintenance;
    if (node->claim->rebooting)
        return start_reboot(engine, node);
    if (asked && text_equal(asked->id, node->claim->maintenance) && asked->settings->job)
        return node_job_start(engine, node, asked->settings->job);
    if (engine->maintenance_refusal)
        return node_wait_take(node, blocker_copy(engine->maintenance_refusal));
    NODE_WAIT(node, REASON_INVALID_SETTINGS, "maintenance %s was removed or changed before its Job was created",
              node->claim->maintenance);
    return OUTCOME_FAILED;
}

static enum outcome fail_take(struct node *node, struct blocker *failure)
{
    node_wait_take(node, failure);
    return OUTCOME_FAILED;
}

/* The reboot kills its Job, and the Node shows as ready for a while after it is down. So only the boot id tells. */
static enum outcome poll_reboot(struct engine *engine, struct node *node)
{
    struct claim *claim = node->claim;
    const struct node_view *view = node_read_workload(engine, node, READ_JOB | READ_NODE);
    node->executing = !view;
    if (!view)
        return OUTCOME_WAITING;

    changes_again(engine->changes, WORKLOAD_POLL_MS);
    const char *boot_id = view->node ? view->node->boot_id : NULL;
    if (!boot_id)
        return NODE_WAIT(node, REASON_NODE_MISSING, "its Node is missing, or reports no boot id");
    if (!claim->boot_id) { /* stored before the Job is made */
        claim->boot_id = g_strdup(boot_id);
        return OUTCOME_WAITING;
    }
    if (!text_equal(boot_id, claim->boot_id))
        return OUTCOME_DONE;
    if (claim->phase == PHASE_STARTING && !view->job)
        return OUTCOME_NOT_STARTED;

    claim->phase = PHASE_EXECUTING;
    if (view->job && view->job->complete && text_equal(claim->reboot, IF_REQUIRED))
        return OUTCOME_DONE;
    const struct pod *pod = view->job ? job_troubled_pod(view->job_pods) : NULL;
    if (pod && pod->stuck)
        return fail_take(node, job_stop_if_stuck(engine, view->job, view->job_pods));
    if (pod && view->job->failure && pod->exit_code > 0 && pod->exit_code <= LAST_OWN_EXIT_CODE)
        return fail_take(node, job_failure(claim->job, view->job, view->job_pods));
    node->executing = true;
    return NODE_WAIT(node, REASON_REBOOTING,
                     "waiting for its node to come back with a new boot id, after Job " JOB_NAMESPACE "/%s",
                     claim->job);
}

static enum outcome poll(struct engine *engine, struct node *node)
{
    struct claim *claim = node->claim;
    if (claim->rebooting)
        return poll_reboot(engine, node);
    const enum outcome outcome = node_job_poll(engine, node);
    if (outcome != OUTCOME_DONE || !claim->reboot)
        return outcome;

    node_patch(engine, node); /* first, so that the Job goes only once its end is recorded */
    job_delete(engine, claim->job);
    claim->rebooting = claim->job_done = true;
    claim->phase = PHASE_STARTING;
    claim->since_ms = engine->now_ms;
    claim->mark_ms = 0;
    name_job(engine, node);
    return node_job_announce(engine, node);
}

/* A reboot's Job ends as failed, or not at all. */
static void clean_up(struct engine *engine, const struct node *node, const struct node_view *view)
{
    if (view->job)
        job_delete(engine, node->claim->job);
}

const struct executor maintenance_executor = { READ_JOB, accept, describe, fill_claim, node_job_announce,
                                               start,    poll,   NULL,     clean_up,   0 };
