#include "checkpoint.h"

#include "health.h"
#include "job.h"

#define LONGEST_POLL_MS (10 * SECOND_MS)

/* A Job has a deadline of its own. This much later, it is clear that no controller is going to enforce it. */
#define JOB_GRACE_MS MINUTE_MS

enum {
    CHECKPOINT_LIMIT = 16, /* on one object; the oldest that is not in use gives way */
    MESSAGE_LIMIT = 600,
};

static struct checkpoints *changed_checkpoints(struct engine *engine, struct node *node)
{
    struct checkpoints **changed = node ? &node->checkpoints : &engine->checkpoints;
    const struct checkpoints *stored = node ? node->machine->checkpoints : engine->cluster->progress->checkpoints;
    if (!*changed)
        *changed = stored && stored->stored.understood ? checkpoints_parse(stored->stored.text) : checkpoints_new();
    return *changed;
}

static json_t *patch_of(struct engine *engine, const struct node *node)
{
    return node ? node_patch(engine, node)
                : changes_patch(engine->changes, API_MANAGEMENT, &engine->cluster->resource, engine->cluster->record);
}

static void store(struct engine *engine, struct node *node)
{
    struct checkpoints *checkpoints = changed_checkpoints(engine, node);
    g_autofree char *text = checkpoints_format(checkpoints);
    if (text_equal(text, checkpoints->stored.text))
        return;
    patch_annotate(patch_of(engine, node), CAPSTAN_CHECKS, text);
    g_free(checkpoints->stored.text);
    checkpoints->stored = (struct stored){ g_strdup(text), text != NULL };
}

static bool is_in_use(const struct engine *engine, const struct checkpoint *checkpoint)
{
    const struct snapshot *snapshot = engine->snapshot;
    EACH (const struct operation, operation, engine->operations)
        if (text_equal(operation->record->id, checkpoint->operation))
            return true;
    return text_equal(checkpoint->operation, snapshot->cluster->topology_version) ||
           (snapshot->control_plane && text_equal(checkpoint->operation, snapshot->control_plane->version));
}

static struct checkpoint *find_or_add(struct engine *engine, const struct occasion *occasion)
{
    GPtrArray *items = changed_checkpoints(engine, occasion->node)->items;
    struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, occasion);
    if (checkpoint)
        return checkpoint;

    for (guint i = 0; items->len >= CHECKPOINT_LIMIT && i < items->len;)
        if (is_in_use(engine, g_ptr_array_index(items, i)))
            i++;
        else
            g_ptr_array_remove_index(items, i);
    checkpoint = g_new(struct checkpoint, 1);
    *checkpoint = (struct checkpoint){ .operation = g_strdup(occasion->id),
                                       .point = g_strdup(check_point_names[occasion->point]) };
    g_ptr_array_add(items, checkpoint);
    return checkpoint;
}

/* One occasion's checks in one decision. */
struct run {
    struct engine *engine;
    const struct occasion *occasion;
    struct checkpoint *checkpoint;
    bool awaits_read;
};

static bool has_failed(const struct checkpoint *checkpoint)
{
    return reason_named(checkpoint->reason, REASON_NONE) == REASON_CHECK_FAILED;
}

static void forget_wait(struct checkpoint *checkpoint)
{
    char **const texts[] = { &checkpoint->retry, &checkpoint->reason, &checkpoint->object, &checkpoint->message };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_clear_pointer(texts[i], g_free);
    checkpoint->since_ms = 0;
}

static void forget_current(struct checkpoint *checkpoint)
{
    forget_wait(checkpoint);
    g_clear_pointer(&checkpoint->check, g_free);
    g_clear_pointer(&checkpoint->job, g_free);
    checkpoint->job_seen = checkpoint->job_done = checkpoint->job_spent = false;
}

/* Makes this the check that is waited for, and returns for how long it has been. */
static int64_t waited_ms(struct run *run, const struct user_check *check)
{
    struct checkpoint *checkpoint = run->checkpoint;
    if (!text_equal(checkpoint->check, check->name)) {
        forget_current(checkpoint);
        checkpoint->check = g_strdup(check->name);
    }

    /* A Machine that is tried again gives its check its whole time again. */
    const struct occasion *occasion = run->occasion;
    const int64_t began_ms = occasion->point == AFTER_MACHINE ? occasion->node->claim->since_ms : 0;
    if (checkpoint->since_ms == 0 || checkpoint->since_ms < began_ms)
        checkpoint->since_ms = run->engine->now_ms;
    return run->engine->now_ms - checkpoint->since_ms;
}

/* Each of the functions below returns whether the check has passed, and this one says why it has not. */
static bool wait_take(struct run *run, const struct user_check *check, enum reason reason, struct blocker *why)
{
    g_autoptr(blocker_t) blocker =
        blocker_prefix(why, reason == REASON_CHECK_FAILED ? "check %s has failed: " : "check %s: ", check->name);
    struct checkpoint *checkpoint = run->checkpoint;
    const int64_t so_far_ms = waited_ms(run, check);
    checkpoint->done = false;
    text_set(&checkpoint->reason, "%s", reason_name(reason));
    g_free(checkpoint->object);
    checkpoint->object = g_strdup(blocker->object);
    g_free(checkpoint->message);
    checkpoint->message = text_one_line(blocker->message, MESSAGE_LIMIT);
    if (reason == REASON_CHECK_FAILED)
        checkpoint->retry = g_strdup(run->engine->snapshot->cluster->retry);
    else if (reason != REASON_AWAITING_APPROVAL)
        changes_again(run->engine->changes, CLAMP(so_far_ms / 2, WORKLOAD_POLL_MS, LONGEST_POLL_MS));
    return false;
}

static const struct check_view *read_view(struct run *run, struct check_read read)
{
    const struct check_view *view = check_view_peek(run->engine->snapshot->check_views, &read);
    if (view)
        return view;
    read.job = g_strdup(read.job);
    g_ptr_array_add(run->engine->changes->check_reads, g_memdup2(&read, sizeof read));
    run->awaits_read = true;
    return NULL;
}

static bool run_approval(struct run *run, const struct user_check *check)
{
    const struct record *cluster = run->engine->cluster->record;
    if (occasion_is_approved(run->engine, run->occasion, check))
        return true;
    return wait_take(
        run, check, REASON_AWAITING_APPROVAL,
        SUBJECT_BLOCKER(run->engine->cluster, REASON_NONE,
                        "waiting for approval; `capstan approve %s %s -n %s` gives it, as " CAPSTAN_APPROVE "=%s:%s",
                        cluster->name, check->name, cluster->namespace, run->occasion->target, check->name));
}

static bool run_object(struct run *run, const struct user_check *check)
{
    const struct object_check *object = &check->object;
    const struct check_view *view = read_view(run, (struct check_read){ .check = check });
    if (!view)
        return false;
    g_autofree char *mismatch = view->read_error
                                    ? g_strconcat("cannot be read in the workload cluster: ", view->read_error, NULL)
                                : view->object ? object_check_mismatch(object, view->object)
                                               : g_strdup("does not exist");
    if (!mismatch)
        return true;

    struct blocker *why = blocker_about(object->kind, object->name, REASON_NONE, "%s %s%s%s%s %s", object->kind,
                                        text_or_empty(object->namespace), object->namespace ? "/" : "", object->name,
                                        view->object ? ":" : "", mismatch);
    if (check->timeout_ms && waited_ms(run, check) >= check->timeout_ms)
        return wait_take(run, check, REASON_CHECK_FAILED,
                         blocker_prefix(why, "timed out after %" G_GINT64_FORMAT "s: ", check->timeout_ms / SECOND_MS));
    return wait_take(run, check, REASON_CHECK_NOT_PASSED, why);
}

/* Its own Machine's or, where it has none, a healthy one of the control plane, or of the workers if that is hosted. */
static const struct machine *machine_for_job(const struct run *run)
{
    if (run->occasion->node)
        return run->occasion->node->machine;
    const bool hosted = snapshot_is_hosted(run->engine->snapshot);
    EACH (const struct node, node, run->engine->nodes)
        if ((node->machine->control_plane || hosted) && !node->claim && health_proved(node->machine, NULL))
            return node->machine;
    return NULL;
}

static struct blocker *create_job(const struct run *run, const struct user_check *check)
{
    const struct occasion *occasion = run->occasion;
    const char *name = run->checkpoint->job;
    const struct machine *machine = occasion->node || check->job.on_node ? machine_for_job(run) : NULL;
    if (check->job.on_node && !(machine && machine->node))
        return JOB_BLOCKER(name, REASON_NONE, "there is no healthy control-plane node to run its Job on");

    struct version version;
    const struct group *control_plane = run->engine->snapshot->control_plane;
    const char *image_version = !occasion->maintenance && version_parse(occasion->target, &version) ? occasion->target
                                : control_plane ? control_plane->version
                                                : NULL;

    /* Workers may go down side by side, and its own is the one that will not while the check runs. */
    const char *near = machine && !machine->control_plane ? machine->node : NULL;
    json_t *env = json_array();
    job_env_add(env, "CAPSTAN_CHECK", check->name);
    job_env_add(env, "CAPSTAN_POINT", check_point_names[occasion->point]);
    job_env_add(env, "CAPSTAN_TARGET", occasion->target);
    job_env_add(env, "CAPSTAN_OPERATION", occasion->maintenance ? "maintenance" : "upgrade");
    job_env_add(env, "CAPSTAN_MAINTENANCE_ID", occasion->maintenance ? occasion->target : NULL);
    job_env_add(env, "CAPSTAN_NODE", machine ? machine->node : NULL);
    job_env_add(env, "CAPSTAN_ROLE", !machine ? NULL : machine->control_plane ? "control-plane" : "worker");
    job_create(run->engine, &(struct job_plan){ name, "check", check->job.job, env, image_version,
                                                check->job.on_node ? machine->node : NULL, check->job.service_account,
                                                .deadline_ms = check->timeout_ms, .near = near });
    return JOB_BLOCKER(name, REASON_NONE, "creating Job " JOB_NAMESPACE "/%s", name);
}

static bool name_job(struct run *run, const struct user_check *check)
{
    struct checkpoint *checkpoint = run->checkpoint;
    const struct node *node = run->occasion->node;
    g_autofree char *attempt =
        g_strjoin("/", checkpoint->operation, checkpoint->point, node ? node->machine->record.name : "", NULL);
    forget_current(checkpoint);
    checkpoint->check = g_strdup(check->name);
    checkpoint->job = job_name("check", check->name, attempt, run->engine->now_ms);
    checkpoint->job_is_new = true;
    return wait_take(run, check, REASON_CHECK_RUNNING,
                     JOB_BLOCKER(checkpoint->job, REASON_NONE, "creating Job " JOB_NAMESPACE "/%s", checkpoint->job));
}

/* The check passes only once the Job is seen to be gone, since nothing remembers its name after that. One that
 * cannot be deleted is left behind at the timeout. */
static bool remove_job(struct run *run, const struct user_check *check, const struct job *job)
{
    struct checkpoint *checkpoint = run->checkpoint;
    if (!job || job->record.deleting ||
        (checkpoint->job_done && waited_ms(run, check) >= check->timeout_ms + JOB_GRACE_MS))
        return true;
    if (!checkpoint->job_done)
        patch_of(run->engine, run->occasion->node);
    checkpoint->job_done = true;
    job_delete(run->engine, checkpoint->job);
    return wait_take(
        run, check, REASON_CHECK_RUNNING,
        JOB_BLOCKER(checkpoint->job, REASON_NONE, "Job " JOB_NAMESPACE "/%s has succeeded", checkpoint->job));
}

/* Its name is stored before it is made, and its success before it is deleted. So a crash never runs it twice. */
static bool run_job(struct run *run, const struct user_check *check)
{
    struct checkpoint *checkpoint = run->checkpoint;
    waited_ms(run, check);
    if (checkpoint->job_is_new)
        return false; /* another group's operation, which shares the occasion, has just named it */
    if (!checkpoint->job)
        return name_job(run, check);

    const struct check_view *view = read_view(run, (struct check_read){ .job = checkpoint->job });
    if (!view)
        return false;
    if (view->read_error)
        return wait_take(
            run, check, REASON_CHECK_NOT_PASSED,
            JOB_BLOCKER(checkpoint->job, REASON_NONE, "waiting for the workload cluster: %s", view->read_error));
    if (checkpoint->job_done || (view->job && view->job->complete))
        return remove_job(run, check, view->job);

    /* The time that it could not be made in is not the Job's. */
    const bool was_out_of_reach = reason_named(checkpoint->reason, REASON_NONE) == REASON_CHECK_NOT_PASSED;
    if (!checkpoint->job_seen && (view->job || was_out_of_reach))
        checkpoint->since_ms = run->engine->now_ms;

    struct blocker *failure = NULL;
    if (view->job ? view->job->failure != NULL : checkpoint->job_seen)
        failure = job_failure(checkpoint->job, view->job, view->job_pods);
    else if (waited_ms(run, check) >= check->timeout_ms + JOB_GRACE_MS)
        failure = JOB_BLOCKER(checkpoint->job, REASON_NONE, "Job " JOB_NAMESPACE "/%s %s within its timeout",
                              checkpoint->job, view->job ? "has not ended" : "could not be created");
    else if (view->job)
        failure = job_stop_if_stuck(run->engine, view->job, view->job_pods);

    if (checkpoint->job_spent && (failure || !view->job)) {
        blocker_free(failure);
        return name_job(run, check);
    }
    if (failure)
        return wait_take(run, check, REASON_CHECK_FAILED, failure);

    checkpoint->job_seen = view->job != NULL;
    return wait_take(run, check, REASON_CHECK_RUNNING,
                     view->job ? job_progress(view->job, view->job_pods) : create_job(run, check));
}

static bool run_one(struct run *run, const struct user_check *check)
{
    static bool (*const kinds[])(struct run * run, const struct user_check *check) = {
        [CHECK_OBJECT] = run_object,
        [CHECK_JOB] = run_job,
        [CHECK_APPROVAL] = run_approval,
    };
    struct checkpoint *checkpoint = run->checkpoint;
    if (!occasion_applies(run->occasion, check) || text_list_has(checkpoint->passed, check->name))
        return true;
    if (!kinds[check->kind](run, check))
        return false;
    if (check->kind != CHECK_APPROVAL)
        text_set(&checkpoint->passed, "%s%s%s", text_or_empty(checkpoint->passed), checkpoint->passed ? "," : "",
                 check->name);
    return true;
}

/* A Job that has begun is seen to its end first. To wait for another check would forget it, and so run it twice. */
static bool run_each(struct run *run)
{
    const struct user_check *begun =
        run->checkpoint->job ? occasion_find_check(run->engine, run->occasion, run->checkpoint->check) : NULL;
    if (begun && !run_one(run, begun))
        return false;
    EACH (const struct user_check, check, engine_user_checks(run->engine))
        if (!run_one(run, check))
            return false;
    EACH (const struct user_check, check, engine_user_checks(run->engine))
        if (occasion_applies(run->occasion, check) && check->kind == CHECK_OBJECT && !run_object(run, check))
            return false;
    return true;
}

static void advance(struct engine *engine, const struct occasion *occasion)
{
    struct run run = { engine, occasion, find_or_add(engine, occasion), false };
    struct checkpoint *checkpoint = run.checkpoint;
    if (occasion_has_failed(engine, occasion))
        return;
    if (has_failed(checkpoint)) {
        forget_wait(checkpoint);
        checkpoint->job_spent = checkpoint->job != NULL;
    }

    if (run_each(&run)) {
        forget_current(checkpoint);
        checkpoint->done = true;
    }
    if (!run.awaits_read)
        store(engine, occasion->node);
    else if (occasion->node)
        occasion->node->awaits_read = true;
}

void checkpoint_advance(struct engine *engine, const struct occasion *occasion)
{
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, occasion);
    if (checkpoint ? !checkpoint->done : occasion_has_checks(engine, occasion))
        advance(engine, occasion);
}

void checkpoint_keep_fresh(struct engine *engine, const struct occasion *occasion)
{
    if (!occasion_has_checks(engine, occasion))
        return;
    advance(engine, occasion);
    EACH (const struct user_check, check, engine_user_checks(engine))
        if (occasion_applies(occasion, check) && check->kind == CHECK_OBJECT &&
            occasion_peek_checkpoint(engine, occasion)->done)
            changes_again(engine->changes, LONGEST_POLL_MS);
}

void checkpoint_interrupt(struct engine *engine, const struct occasion *occasion, bool undo)
{
    if (!occasion_peek_checkpoint(engine, occasion))
        return;
    struct checkpoint *checkpoint = find_or_add(engine, occasion);
    checkpoint->done &= !undo;
    if (!has_failed(checkpoint))
        checkpoint->since_ms = 0;
    store(engine, occasion->node);
}

void checkpoint_end_attempt(struct engine *engine, const struct occasion *occasion)
{
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, occasion);
    if (!checkpoint || !checkpoint->job)
        return;
    find_or_add(engine, occasion)->job_spent = true;
    store(engine, occasion->node);
}

void checkpoint_open(struct engine *engine, const struct occasion *occasion)
{
    if (occasion_peek_checkpoint(engine, occasion) || !occasion_has_checks(engine, occasion))
        return;
    find_or_add(engine, occasion);
    store(engine, occasion->node);
}

void checkpoint_remove_all(struct engine *engine, struct node *node)
{
    if (!(node ? node->checkpoints || node->machine->checkpoints : engine->cluster->progress->checkpoints != NULL))
        return;
    g_ptr_array_set_size(changed_checkpoints(engine, node)->items, 0);
    patch_annotate(patch_of(engine, node), CAPSTAN_CHECKS, NULL);
}
