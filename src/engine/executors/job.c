/* The job executor: a privileged Job on the node. Its exit code is not the last word: the node is. */
#include "executor.h"

#include <string.h>

/* How long a Job may go on after its node is ready at the version. It may yet restart that node. */
#define LINGER_MS (2 * MINUTE_MS)

enum {
    PULL_ERROR_LIMIT = 450,
    LOG_LIMIT = 380,
};

#define JOB_WAIT(node, reason, format, ...)                                                                            \
    node_wait_take(node, blocker_about("Job", (node)->claim->job, reason, format, __VA_ARGS__))

static struct blocker *accept(const struct settings *settings, struct goal *goal)
{
    (void)settings;
    if (goal->declared)
        return NULL;
    return blocker_new(
        REASON_INVALID_REQUEST,
        "an annotation asks for a snap, but this Cluster's executor is job; raise spec.topology.version instead");
}

static char *describe(const struct goal *goal)
{
    (void)goal;
    return g_strdup("a Job on the node");
}

static void fill_claim(const struct engine *engine, const struct node *node, const struct goal *goal)
{
    node->claim->job = job_name(node->machine, goal->id, engine->now_ms);
}

static void announce(struct engine *engine, struct node *node)
{
    (void)engine;
    JOB_WAIT(node, REASON_JOB_STARTING, "creating Job " JOB_NAMESPACE "/%s", node->claim->job);
}

static json_t *privileged_namespace(void)
{
    return json_pack("{ss ss s{ss s{ss}}}", "apiVersion", "v1", "kind", "Namespace", "metadata", "name", JOB_NAMESPACE,
                     "labels", "pod-security.kubernetes.io/enforce", "privileged");
}

static void write_aside(struct changes *changes, enum api_verb verb, char *path, json_t *body)
{
    changes_write_take(changes, API_WORKLOAD, verb, path, body)->harmless |= HARMLESS(ERROR_CONFLICT);
    changes_set_aside(changes);
}

static enum outcome start(struct engine *engine, struct node *node)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (!cluster->settings)
        return NODE_WAIT(node, REASON_INVALID_SETTINGS, "%s", cluster->settings_error);
    if (!cluster->settings->job) {
        NODE_WAIT(node, REASON_INVALID_SETTINGS, "upgrade.inPlace.job was removed before its Job was created");
        return OUTCOME_FAILED;
    }

    /* The Job must have time for its work, and must not outlive its claim. So after a wait the clock starts anew, once,
     * and that is stored before the Job is made. */
    struct claim *claim = node->claim;
    const int64_t left_ms = node_time_up_ms(node->machine, claim) - engine->now_ms;
    announce(engine, node);
    if (claim->mark_ms == 0 && claim->timeout_ms - left_ms > MIN(claim->timeout_ms / 2, MINUTE_MS)) {
        claim->since_ms = claim->mark_ms = engine->now_ms;
        return OUTCOME_WAITING;
    }
    if (left_ms < claim->timeout_ms / 2)
        return OUTCOME_WAITING;

    /* The namespace may be there already, made by hand for a pull Secret, without the label. */
    write_aside(engine->changes, API_CREATE, g_strdup("/api/v1/namespaces"), privileged_namespace());
    write_aside(engine->changes, API_MERGE_PATCH, g_strdup("/api/v1/namespaces/" JOB_NAMESPACE),
                privileged_namespace());
    write_aside(engine->changes, API_CREATE, resource_path(&job_resource, JOB_NAMESPACE, NULL),
                job_object(cluster->settings->job, node->machine, claim, left_ms));
    return OUTCOME_WAITING;
}

static json_t *patch_job(struct engine *engine, const struct job *job, json_t *spec)
{
    json_t *patch = changes_patch(engine->changes, API_WORKLOAD, &job_resource, &job->record);
    json_object_set_new(patch, "spec", spec);
    return patch;
}

static const struct pod *troubled_pod(const struct node_view *view)
{
    EACH (const struct pod, pod, view->job_pods)
        if (pod->trouble)
            return pod;
    return NULL;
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
    const struct pod *pod = troubled_pod(view);
    if (pod && pod->stuck) {
        /* Suspended, or it would run unseen on the day that the image appears. */
        g_autofree char *why = text_one_line(pod->trouble, PULL_ERROR_LIMIT);
        patch_annotate(patch_job(engine, view->job, json_pack("{sb}", "suspend", true)), CAPSTAN_STOPPED, why);
        JOB_WAIT(node, REASON_IMAGE_PULL_FAILED, "Job " JOB_NAMESPACE "/%s cannot pull its image: %s", claim->job, why);
        return OUTCOME_FAILED;
    }

    node->executing = true;
    if (view->job_pods && view->job_pods->len > 0)
        JOB_WAIT(node, REASON_JOB_RUNNING, "running Job " JOB_NAMESPACE "/%s", claim->job);
    else /* as when a quota or an admission policy refuses it */
        JOB_WAIT(node, REASON_JOB_STARTING, "Job " JOB_NAMESPACE "/%s has no pod yet; see its Events", claim->job);
    if (!has_installed(claim, view) || !view->node->ready)
        return OUTCOME_WAITING;

    if (claim->mark_ms == 0)
        claim->mark_ms = engine->now_ms;
    return engine->now_ms < MIN(claim->mark_ms + LINGER_MS, node_time_up_ms(node->machine, claim)) ? OUTCOME_WAITING
                                                                                                   : OUTCOME_DONE;
}

/* As many whole lines as fit, or the end of the last. */
static char *end_of_log(const char *log)
{
    g_autofree char *whole = g_strchomp(g_strdup(log));
    const size_t length = strlen(whole);
    const char *end = whole + (length > LOG_LIMIT ? length - LOG_LIMIT : 0);
    if (end != whole && strchr(end, '\n'))
        end = strchr(end, '\n') + 1;
    g_auto(GStrv) lines = g_strsplit(end, "\n", -1);
    return g_strjoinv("|", lines);
}

/* A Job that restarts its node ends as failed though it worked. */
static enum outcome poll_ended_badly(struct node *node, const struct node_view *view)
{
    const struct claim *claim = node->claim;
    if (has_installed(claim, view))
        return OUTCOME_DONE;

    const struct pod *pod = troubled_pod(view);
    g_autofree char *log = pod && pod->log ? end_of_log(pod->log) : NULL;
    if (!view->job)
        JOB_WAIT(node, REASON_JOB_FAILED, "Job " JOB_NAMESPACE "/%s was deleted", claim->job);
    else
        JOB_WAIT(node, REASON_JOB_FAILED, "Job " JOB_NAMESPACE "/%s failed: %s%s%s", claim->job, view->job->failure,
                 pod ? ", " : "", pod ? pod->trouble : "");
    if (log && *log)
        blocker_append(node->blocker, "; its log ends \"%s\"", log);

    const bool may_be_restarting = view->node && !view->node->ready && !goal_reached(claim->version, claim->from);
    return may_be_restarting ? OUTCOME_WAITING : OUTCOME_FAILED;
}

static enum outcome poll(struct engine *engine, struct node *node)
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
        node->executing = !view->job->complete && !view->job->failure;
        return JOB_WAIT(node, REASON_JOB_RUNNING, "running Job " JOB_NAMESPACE "/%s", claim->job);
    }
    if (!view->job || view->job->failure)
        return poll_ended_badly(node, view);
    return view->job->complete ? OUTCOME_DONE : poll_running(engine, node, view);
}

/* A Job has one pod and a deadline of its own, so it stops by itself even where it cannot be reached. */
static void leave_to_its_deadline(struct engine *engine, struct node *node)
{
    (void)engine;
    (void)node;
}

static void clean_up(struct engine *engine, const struct node *node, const struct node_view *view)
{
    if (!view->job || view->job->failure)
        return; /* a failed one is kept, for its logs */
    if (view->job->complete)
        changes_write_take(engine->changes, API_WORKLOAD, API_DELETE,
                           resource_path(&job_resource, JOB_NAMESPACE, node->claim->job),
                           json_pack("{ss}", "propagationPolicy", "Background"));
    else
        patch_job(engine, view->job, json_pack("{si}", "ttlSecondsAfterFinished", 0));
}

const struct executor job_executor = { READ_JOB, accept, describe, fill_claim,
                                       announce, start,  poll,     leave_to_its_deadline,
                                       clean_up };
