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
    struct node *node; /* NULL if there is none of that name */
    enum job_state state;
    int install_serial;
    int64_t created_ms;
    int64_t deadline_ms;
    struct timer timer;
};

static int minor_to_install(const struct job *job)
{
    const json_t *container = json_array_get(json_peek(job->object->json, "spec.template.spec.containers"), 0);
    size_t i;
    const json_t *variable;
    json_array_foreach (json_object_get(container, "env"), i, variable)
        if (text_equal(json_peek_entry(variable, "name"), "CAPSTAN_VERSION"))
            return minor_of_version(json_peek_entry(variable, "value"));
    g_error("Job %s names no version", job->object->name);
}

static bool is_installing(const struct job *job)
{
    return job->state == JOB_RUNNING && job->node && job->node->install.serial == job->install_serial &&
           install_running(job->node);
}

static void stop_pod(struct job *job)
{
    if (is_installing(job))
        install_abort(job->node);
    object_delete(job->pod);
    job->state = JOB_OVER;
}

static void conclude(struct job *job, const char *type, const char *reason)
{
    TELL("job", "%s: %s", job->object->name, reason);
    job->state = JOB_OVER;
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
    job->pod = object_add_take(PODS, job->object->namespace, name, NULL,
                               json_pack("{s{sO} s{sO} s{ss}}", "metadata", "labels",
                                         json_peek(job->object->json, "spec.template.metadata.labels"), "spec",
                                         "nodeName", json_peek(job->object->json, "spec.template.spec.nodeName"),
                                         "status", "phase", "Running"));
    job->state = JOB_POD_PENDING;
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
    if (install_running(job->node)) {
        breach(RULE_TWICE, "two Jobs run on %s at once", job->node->name);
        sim.over = true;
        return;
    }
    install_begin(job->node, minor_to_install(job), NULL);
    job->install_serial = job->node->install.serial;
    job->state = JOB_RUNNING;
}

static void report_end(struct job *job)
{
    const bool succeeded = job->node->install.state == INSTALL_SUCCEEDED;
    node_report(job->node);
    show_container(job, succeeded ? "Succeeded" : "Failed",
                   json_pack("{s{si ss*}}", "terminated", "exitCode", !succeeded, "message",
                             succeeded ? NULL : "error execution phase preflight"));
    conclude(job, succeeded ? "Complete" : "Failed", succeeded ? "CompletionsReached" : "BackoffLimitExceeded");
    install_reported(job->node);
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
    else if (job->state == JOB_RUNNING && node_runs && !is_installing(job))
        report_end(job);
    else if (job->state != JOB_OVER && schedule.now_ms >= job->deadline_ms)
        exceed_deadline(job);

    if (job->state == JOB_NEW)
        create_pod(job);
    if (job->state == JOB_POD_PENDING && node_runs)
        start_pod(job);
    if (job->state != JOB_OVER)
        timer_wake(&job->timer, job->deadline_ms - schedule.now_ms);
}

void job_changed(struct object *object)
{
    struct job *job = object->owner;
    if (!job) {
        const struct object *node = object_find(NODES, "", json_peek_text(object->json, "spec.template.spec.nodeName"));
        job = object->owner = history_allocate(sizeof *job);
        *job = (struct job){
            .object = object,
            .node = node ? node->owner : NULL,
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
