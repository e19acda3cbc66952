/* The job executor: a privileged Job on the node. Success is the node ready at the version, not the Job's exit. */
#include "engine.h"

/* How long a Job may go on after its node is ready at the version. It may yet restart that node. */
#define SETTLING_MS (2 * MINUTE_MS)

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

static enum outcome create(struct upgrade *upgrade, struct machine_state *state)
{
    if (!upgrade->settings) {
        text_set(&state->detail, "%s", upgrade->settings_problem);
        return OUTCOME_WAITING;
    }
    if (!upgrade->settings->job) {
        text_set(&state->detail, "upgrade.inPlace.job was removed before its Job was created");
        return OUTCOME_FAILED;
    }

    g_autofree char *trouble = peer_trouble(upgrade, state);
    if (trouble) {
        text_set(&state->detail, "its Job waits: %s", trouble);
        return OUTCOME_WAITING;
    }

    text_set(&state->detail, "creating Job " JOB_NAMESPACE "/%s", state->claim->job);
    const int64_t left_ms = machine_deadline_ms(state) - upgrade->now_ms;
    if (left_ms <= 0)
        return OUTCOME_WAITING;

    /* The namespace may be there already, made by hand for a pull Secret, without the label. */
    struct changes *changes = upgrade->changes;
    write_aside(changes, API_CREATE, g_strdup("/api/v1/namespaces"), privileged_namespace());
    write_aside(changes, API_MERGE_PATCH, g_strdup("/api/v1/namespaces/" JOB_NAMESPACE), privileged_namespace());
    write_aside(changes, API_CREATE, resource_path(&job_resource, JOB_NAMESPACE, NULL),
                job_object(upgrade->settings->job, state->machine, state->claim, left_ms));
    return OUTCOME_WAITING;
}

static json_t *patch_job(struct upgrade *upgrade, const struct job *job, json_t *spec)
{
    json_t *patch = changes_patch(upgrade->changes, API_WORKLOAD, &job_resource, &job->record);
    json_object_set_new(patch, "spec", spec);
    return patch;
}

void job_clean_up(struct upgrade *upgrade, const struct job *job)
{
    if (!job || job->failure)
        return; /* a failed one is kept, for its logs */
    if (job->complete)
        changes_write_take(upgrade->changes, API_WORKLOAD, API_DELETE,
                           resource_path(&job_resource, JOB_NAMESPACE, job->record.name),
                           json_pack("{ss}", "propagationPolicy", "Background"));
    else
        patch_job(upgrade, job, json_pack("{si}", "ttlSecondsAfterFinished", 0));
}

static const struct pod *troubled_pod(const struct node_view *view)
{
    EACH (const struct pod, pod, view->job_pods)
        if (pod->trouble)
            return pod;
    return NULL;
}

static const char *static_pod_down(const struct machine *machine, const struct node_view *view)
{
    for (unsigned i = 0; i < COMPONENT_COUNT; i++) {
        if (!(machine->reported & 1U << i) || !components[i].pod)
            continue;
        g_autofree char *name = g_strconcat(components[i].pod, "-", machine->node, NULL);
        bool ready = false;
        EACH (const struct pod, pod, view->static_pods)
            ready |= pod->ready && text_equal(pod->record.name, name);
        if (!ready)
            return components[i].pod;
    }
    return NULL;
}

/* A new kubelet restarts etcd and the API server while its node stays ready, and the Machine's conditions may show that
 * late. By its next heartbeat it has done so, and from then on its static pods tell the truth. */
static enum outcome verify(struct upgrade *upgrade, struct machine_state *state, const struct node_view *view)
{
    struct claim *claim = state->claim;
    if (machine_verify(state) != OUTCOME_DONE)
        return OUTCOME_WAITING;
    if (!state->machine->control_plane)
        return OUTCOME_DONE;

    if (!seen_alive(view, claim)) {
        if (!claim->heartbeat)
            claim->heartbeat = g_strdup(peek_renewal(view));
        machine_enter(upgrade, state, PHASE_EXECUTING);
        text_set(&state->detail, "waiting for a heartbeat from its node");
        return OUTCOME_WAITING;
    }
    const char *down = static_pod_down(state->machine, view);
    if (down)
        text_set(&state->detail, "waiting for its %s pod to be ready", down);
    return down ? OUTCOME_WAITING : OUTCOME_DONE;
}

static enum outcome judge_running(struct upgrade *upgrade, struct machine_state *state, const struct node_view *view)
{
    struct claim *claim = state->claim;
    const struct pod *pod = troubled_pod(view);
    if (pod && pod->stuck) {
        /* Suspended, or it would run unseen on the day that the image appears. */
        g_autofree char *reason = text_one_line(pod->trouble, MESSAGE_LIMIT / 2);
        patch_annotate(patch_job(upgrade, view->job, json_pack("{sb}", "suspend", true)), CAPSTAN_STOPPED, reason);
        text_set(&state->detail, "Job " JOB_NAMESPACE "/%s cannot pull its image: %s", claim->job, reason);
        return OUTCOME_FAILED;
    }

    state->executing = true;
    if (view->job_pods && view->job_pods->len > 0)
        text_set(&state->detail, "running Job " JOB_NAMESPACE "/%s", claim->job);
    else /* as when a quota or an admission policy refuses it */
        text_set(&state->detail, "Job " JOB_NAMESPACE "/%s has no pod yet; see its Events", claim->job);
    if (!machine_ready_at(state->machine, claim->version) || version_text_at_least(claim->from, claim->version))
        return OUTCOME_WAITING;
    if (upgrade->now_ms >= machine_deadline_ms(state))
        return verify(upgrade, state, view);
    if (claim->ready_ms == 0) {
        claim->ready_ms = upgrade->now_ms;
        machine_enter(upgrade, state, PHASE_EXECUTING);
    }
    return upgrade->now_ms < claim->ready_ms + SETTLING_MS ? OUTCOME_WAITING : verify(upgrade, state, view);
}

/* A Job that restarts its node ends as failed though it worked, so the node has the last word. */
static enum outcome judge_ended_badly(struct upgrade *upgrade, struct machine_state *state,
                                      const struct node_view *view)
{
    const struct claim *claim = state->claim;
    const bool version_can_tell = !version_text_at_least(claim->from, claim->version);
    if (version_can_tell && view->node && version_text_at_least(view->node->kubelet, claim->version))
        return verify(upgrade, state, view);

    const struct pod *pod = troubled_pod(view);
    if (!view->job)
        text_set(&state->detail, "Job " JOB_NAMESPACE "/%s was deleted", claim->job);
    else
        text_set(&state->detail, "Job " JOB_NAMESPACE "/%s failed: %s%s%s", claim->job, view->job->failure,
                 pod ? ", " : "", pod ? pod->trouble : "");
    const bool may_be_restarting = version_can_tell && view->node && !view->node->ready;
    return may_be_restarting ? OUTCOME_WAITING : OUTCOME_FAILED;
}

enum outcome job_advance(struct upgrade *upgrade, struct machine_state *state)
{
    const struct node_view *view = machine_view(upgrade, state);
    if (!view) {
        state->executing = true; /* for all we know */
        return OUTCOME_WAITING;
    }

    changes_again(upgrade->changes, WORKLOAD_POLL_MS);
    if (state->claim->phase == PHASE_STARTING) {
        if (!view->job)
            return create(upgrade, state);

        /* From here on a missing Job is not made again. That is recorded before the Job is judged, and cleaned up. */
        machine_enter(upgrade, state, PHASE_EXECUTING);
        state->executing = true;
        text_set(&state->detail, "running Job " JOB_NAMESPACE "/%s", state->claim->job);
        return OUTCOME_WAITING;
    }
    if (!view->job || view->job->failure)
        return judge_ended_badly(upgrade, state, view);
    return view->job->complete ? verify(upgrade, state, view) : judge_running(upgrade, state, view);
}
