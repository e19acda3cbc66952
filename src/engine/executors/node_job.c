#include "node_job.h"

#include "../job.h"
#include "capstan/base/json.h"

/* How long a Job may go on after its node is ready at the version. It may yet restart that node. */
#define LINGER_MS (2 * MINUTE_MS)

struct blocker *node_job_lacks_image(const struct snapshot *snapshot, const char *what)
{
    if (!text_equal(snapshot->node_image, ""))
        return NULL;
    return blocker_new(REASON_INVALID_SETTINGS,
                       "%s runs Capstan's own image on the node; name that with `capstan serve --node-image`", what);
}

struct blocker *node_job_refuse_snap(const struct goal *goal, const char *executor)
{
    if (goal->declared)
        return NULL;
    return blocker_new(
        REASON_INVALID_REQUEST,
        "an annotation asks for a snap, but this Cluster's executor is %s; raise spec.topology.version instead",
        executor);
}

enum outcome node_job_announce(struct engine *engine, struct node *node)
{
    (void)engine;
    const char *name = node->claim->job;
    return node_wait_take(node, JOB_BLOCKER(name, REASON_JOB_STARTING, "creating Job " JOB_NAMESPACE "/%s", name));
}

static json_t *environment(const struct machine *machine, const struct claim *claim)
{
    json_t *env = json_array();
    job_env_add(env, "CAPSTAN_VERSION", claim->version ? claim->version : claim->from);
    job_env_add(env, "CAPSTAN_FROM_VERSION", claim->from);
    job_env_add(env, "CAPSTAN_NODE", machine->node);
    job_env_add(env, "CAPSTAN_ROLE", machine->control_plane ? "control-plane" : "worker");
    job_env_add(env, "CAPSTAN_FIRST", claim->first ? "true" : "false");
    job_env_add(env, "CAPSTAN_OPERATION", claim->maintenance ? "maintenance" : "upgrade");
    job_env_add(env, "CAPSTAN_MAINTENANCE_ID", claim->maintenance);
    return env;
}

static enum outcome start(struct engine *engine, struct node *node, const json_t *settings, bool own)
{
    /* The Job must have time for its work, and must not outlive its claim. So after a wait the clock starts anew, once,
     * and that is stored before the Job is made. */
    struct claim *claim = node->claim;
    const int64_t left_ms = node_time_up_ms(node->machine, claim) - engine->now_ms;
    if (!node->machine->node)
        return NODE_WAIT(node, REASON_NO_NODE, "it has no node");
    if (claim->mark_ms == 0 && claim->timeout_ms - left_ms > MIN(claim->timeout_ms / 2, MINUTE_MS))
        claim->since_ms = claim->mark_ms = engine->now_ms;
    else if (left_ms >= claim->timeout_ms / 2)
        job_create(engine, &(struct job_plan){
                               .name = claim->job,
                               .container = claim->maintenance ? "maintenance" : "upgrade",
                               .settings = settings,
                               .env = environment(node->machine, claim),
                               .version = own              ? NULL
                                          : claim->version ? claim->version
                                                           : claim->from,
                               .node = node->machine->node,
                               .as_root = own,
                               .deadline_ms = left_ms,
                           });
    return node_job_announce(engine, node);
}

enum outcome node_job_start(struct engine *engine, struct node *node, const json_t *settings)
{
    return start(engine, node, settings, false);
}

enum outcome node_job_start_own(struct engine *engine, struct node *node, json_t *args, const json_t *env,
                                const json_t *pull_secrets)
{
    json_auto_t *settings = json_pack("{ss so s[] so*}", "image", text_or_empty(engine->snapshot->node_image), "args",
                                      args, "env", "imagePullSecrets", json_deep_copy(pull_secrets));
    struct blocker *lack = node_job_lacks_image(engine->snapshot, "its Job");
    if (lack)
        return node_wait_take(node, lack);

    size_t i;
    const json_t *variable;
    json_array_foreach (env, i, variable)
        job_env_add(json_object_get(settings, "env"), json_peek_entry(variable, "name"),
                    text_or_empty(json_peek_entry(variable, "value")));
    return start(engine, node, settings, true);
}

/* Whether the node runs the version now and did not before, so that the Job must have installed it. */
static bool has_installed(const struct claim *claim, const struct node_view *view)
{
    return view->node && goal_reached(claim->version, view->node->kubelet) &&
           !goal_reached(claim->version, claim->from);
}

static enum outcome poll_running(struct engine *engine, struct node *node, const struct node_view *view)
{
    struct claim *claim = node->claim;
    struct blocker *stuck = job_stop_if_stuck(engine, view->job, view->job_pods);
    node_wait_take(node, stuck ? stuck : job_progress(view->job, view->job_pods));
    if (stuck)
        return OUTCOME_FAILED;

    node->executing = true;

    /* A version that an earlier attempt has installed tells nothing of how far this Job has come. */
    if (claim->repeats || !has_installed(claim, view) || !view->node->ready)
        return OUTCOME_WAITING;
    if (claim->mark_ms == 0)
        claim->mark_ms = engine->now_ms;
    return engine->now_ms < MIN(claim->mark_ms + LINGER_MS, node_time_up_ms(node->machine, claim)) ? OUTCOME_WAITING
                                                                                                   : OUTCOME_DONE;
}

/* A Job that restarts its node ends as failed though it worked. */
static enum outcome poll_ended_badly(struct node *node, const struct node_view *view)
{
    const struct claim *claim = node->claim;
    if (has_installed(claim, view) && !claim->repeats)
        return OUTCOME_DONE;

    node_wait_take(node, job_failure(claim->job, view->job, view->job_pods));
    const bool may_be_restarting = view->node && !view->node->ready && !goal_reached(claim->version, claim->from);
    return may_be_restarting ? OUTCOME_WAITING : OUTCOME_FAILED;
}

enum outcome node_job_poll(struct engine *engine, struct node *node)
{
    struct claim *claim = node->claim;
    const struct node_view *view = node_read_workload(engine, node, READ_JOB | READ_NODE);
    node->executing = !view; /* for all we know */
    if (!view)
        return OUTCOME_WAITING;

    changes_again(engine->changes, WORKLOAD_POLL_MS);
    if (claim->phase == PHASE_STARTING && !view->job)
        return OUTCOME_NOT_STARTED;
    if (claim->phase == PHASE_STARTING) {
        /* From here on a missing Job is not made again. That is recorded before the Job is judged, and cleaned up. */
        claim->phase = PHASE_EXECUTING;
        claim->mark_ms = 0;
        claim->repeats &= has_installed(claim, view);
        node->executing = !view->job->complete && !view->job->failure;
        return node_wait_take(
            node, JOB_BLOCKER(claim->job, REASON_JOB_RUNNING, "running Job " JOB_NAMESPACE "/%s", claim->job));
    }
    if (!view->job || view->job->failure)
        return poll_ended_badly(node, view);
    return view->job->complete ? OUTCOME_DONE : poll_running(engine, node, view);
}

void node_job_clean_up(struct engine *engine, const struct node *node, const struct node_view *view)
{
    if (!view->job || view->job->failure)
        return; /* a failed one is kept, for its logs */
    if (view->job->complete)
        job_delete(engine, node->claim->job);
    else
        job_patch_spec(engine, view->job, json_pack("{si}", "ttlSecondsAfterFinished", 0));
}
