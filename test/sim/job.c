/* The Job controller, and the kubelet that runs a Job's pod. */
#include "judge.h"

enum job_state {
    JOB_NEW,
    JOB_POD_PENDING,
    JOB_IMAGE_MISSING,
    JOB_RUNNING,
    JOB_OVER,
};

struct job {
    struct object *object, *pod;
    struct node *node; /* NULL if there is none of that name, or until its pod is scheduled */
    struct task *task; /* NULL if it installs */
    bool pinned;       /* it names its node */
    enum job_state state;
    int install_serial;
    int64_t created_ms;
    int64_t deadline_ms;
    struct timer timer;
};

static bool is_installing(const struct job *job)
{
    return job->state == JOB_RUNNING && !job->task && job->node && job->node->install.serial == job->install_serial &&
           install_running(job->node);
}

static bool is_working(const struct job *job)
{
    return job->task ? job->task->state == TASK_RUNNING : is_installing(job);
}

static void stop_pod(struct job *job)
{
    if (job->task)
        task_abort(job->task);
    if (is_installing(job))
        install_abort(job->node);
    object_delete(job->pod);
    job->state = JOB_OVER;
}

static void conclude(struct job *job, const char *type, const char *reason)
{
    TELL("job", "%s: %s", job->object->name, reason);
    job->state = JOB_OVER;
    if (job->task && job->task->kind == TASK_CHECK && text_equal(type, "Failed"))
        job->task->state = TASK_FAILED; /* even if it exited with 0, on a node that died before it could tell */
    json_t *condition = condition_new(type, "True");
    json_object_set_new(condition, "reason", json_string(reason));
    object_patch(job->object, "{s{s[o]}}", "status", "conditions", condition);
}

static void show_container(const struct job *job, const char *phase, json_t *state)
{
    object_patch(job->pod, "{s{ss s[{so}]}}", "status", "phase", phase, "containerStatuses", "state", state);
}

static void create_pod(struct job *job)
{
    g_autofree char *name = g_strconcat(job->object->name, "-pod", NULL);
    job->pod = object_add_take(
        PODS, job->object->namespace, name, NULL,
        json_pack("{s{sO s[{ss ss sb}]} s{sO*} s{ss}}", "metadata", "labels",
                  json_peek(job->object->json, "spec.template.metadata.labels"), "ownerReferences", "kind", "Job",
                  "name", job->object->name, "controller", true, "spec", "nodeName",
                  json_peek(job->object->json, "spec.template.spec.nodeName"), "status", "phase", "Running"));
    job->state = JOB_POD_PENDING;
}

static bool is_preferred(const struct job *job, const struct node *node)
{
    const json_t *terms = json_peek(job->object->json, "spec.template.spec.affinity.nodeAffinity."
                                                       "preferredDuringSchedulingIgnoredDuringExecution");
    const json_t *field = json_array_get(json_peek(json_array_get(terms, 0), "preference.matchFields"), 0);
    return text_equal(json_string_value(json_array_get(json_object_get(field, "values"), 0)), node->name);
}

/* It tolerates the control plane's taint. */
static void schedule_pod(struct job *job)
{
    const guint first = (guint)dice_below(&sim.jitter, (int)sim.nodes->len);
    for (guint i = 0; i < sim.nodes->len; i++) {
        struct node *node = g_ptr_array_index(sim.nodes, (first + i) % sim.nodes->len);
        if ((!job->node || is_preferred(job, node)) && node->shown_ready && !node->status.deleting &&
            !json_is_true(json_peek(node->object->json, "spec.unschedulable")))
            job->node = node;
    }
    if (job->node)
        object_patch(job->pod, "{s{ss}}", "spec", "nodeName", job->node->name);
    else
        timer_wake(&job->timer, 10 * SECOND_MS);
}

static void start_pod(struct job *job)
{
    if (dice_one_in(&job->node->luck, 40) && sim.faults) {
        TELL("job", "%s cannot pull its image", job->object->name);
        job->state = JOB_IMAGE_MISSING;
        show_container(job, "Pending",
                       json_pack("{s{ss ss}}", "waiting", "reason", "ErrImagePull", "message", "no such tag"));
        return;
    }
    if (job->task) {
        job->state = JOB_RUNNING;
        task_begin(job->task, job->node);
        return;
    }
    if (install_running(job->node)) {
        breach(RULE_TWICE, "two Jobs run on %s at once", job->node->name);
        sim.over = true;
        return;
    }
    install_begin(job->node, minor_of_version(job_variable(job->object->json, "CAPSTAN_VERSION")), NULL);
    job->install_serial = job->node->install.serial;
    job->state = JOB_RUNNING;
}

static void report_end(struct job *job)
{
    const int exit_code = job->task ? job->task->exit_code : job->node->install.state != INSTALL_SUCCEEDED;
    const bool succeeded = exit_code == 0;
    node_report(job->node);
    show_container(job, succeeded ? "Succeeded" : "Failed",
                   json_pack("{s{si ss*}}", "terminated", "exitCode", exit_code, "message",
                             succeeded ? NULL : "error execution phase preflight"));
    conclude(job, succeeded ? "Complete" : "Failed", succeeded ? "CompletionsReached" : "BackoffLimitExceeded");
    if (!job->task)
        install_reported(job->node);
}

static void lose_pod(struct job *job)
{
    stop_pod(job);
    conclude(job, "Failed", "BackoffLimitExceeded");
}

bool job_evict_check(const struct object *pod)
{
    EACH (const struct object, object, objects_peek(JOBS)) {
        struct job *job = object->owner;
        if (job->pod != pod || job->pinned)
            continue;
        if (job->state != JOB_OVER) {
            breach(RULE_EVICTION, "a drain evicts %s, and so fails that check", pod->name);
            lose_pod(job);
        }
        object_delete(job->pod);
        return true;
    }
    return false;
}

static void exceed_deadline(struct job *job)
{
    const int64_t allowed_ms = job->deadline_ms - job->created_ms;
    if (is_installing(job) && job->node->install.fate == FATE_WORKS && allowed_ms < sim.scenario.timeout_ms / 2)
        breach(RULE_JOB_CUT_SHORT, "the Job on %s was killed midway, after only %d s", job->node->name,
               (int)(allowed_ms / SECOND_MS));
    stop_pod(job);
    conclude(job, "Failed", "DeadlineExceeded");
}

static void reconcile(void *context)
{
    struct job *job = context;
    const json_t *spec = json_object_get(job->object->json, "spec");
    const bool node_runs = job->node && node_up(job->node);
    if (!sim.quorum)
        return;

    if (!spec || json_is_true(json_object_get(spec, "suspend")))
        stop_pod(job);
    else if (job->state == JOB_OVER && json_object_get(spec, "ttlSecondsAfterFinished"))
        object_delete(job->object);
    else if (job->state == JOB_RUNNING && node_runs && !is_working(job))
        report_end(job);
    else if (job->state != JOB_OVER && job->task && job->node && !job->node->object->json)
        lose_pod(job);
    else if (job->state != JOB_OVER && schedule.now_ms >= job->deadline_ms)
        exceed_deadline(job);

    if (job->state == JOB_NEW)
        create_pod(job);
    if (job->state == JOB_POD_PENDING && !job->pinned && !job->node)
        schedule_pod(job);
    if (job->state == JOB_POD_PENDING && job->node && node_up(job->node))
        start_pod(job);
    if (job->state != JOB_OVER)
        timer_wake(&job->timer, job->deadline_ms - schedule.now_ms);
}

void job_changed(struct object *object)
{
    struct job *job = object->owner;
    if (!job) {
        const char *node_name = json_peek_text(object->json, "spec.template.spec.nodeName");
        const struct object *node = object_find(NODES, "", text_or_empty(node_name));
        job = object->owner = history_allocate(sizeof *job);
        *job = (struct job){
            .object = object,
            .node = node ? node->owner : NULL,
            .task = task_new(object),
            .pinned = node_name != NULL,
            .created_ms = schedule.now_ms,
            .deadline_ms =
                schedule.now_ms + json_integer_or(object->json, "spec.activeDeadlineSeconds", 86400) * SECOND_MS,
            .timer = { .fire = reconcile, .context = job },
        };
    }
    timer_wake(&job->timer, lag_ms(500, 3 * SECOND_MS));
}

void jobs_wake(void)
{
    EACH (struct object, object, objects_peek(JOBS)) {
        struct job *job = object->owner;
        if (job->state != JOB_OVER)
            timer_wake(&job->timer, lag_ms(500, 3 * SECOND_MS));
    }
}
