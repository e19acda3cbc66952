/* What a Job really does if it installs nothing: patch a host, reboot it, or run a user's check. */
#include "judge.h"

#include <string.h>

enum {
    EXIT_KILLED = 143,
    EXIT_LOST = 255, /* what a kubelet reports of a container that a boot has taken */
};

static const json_t *container_of(const json_t *job)
{
    return json_array_get(json_peek(job, "spec.template.spec.containers"), 0);
}

const char *job_variable(const json_t *job, const char *name)
{
    size_t i;
    const json_t *variable;
    json_array_foreach (json_object_get(container_of(job), "env"), i, variable)
        if (text_equal(json_peek_entry(variable, "name"), name))
            return json_peek_entry(variable, "value");
    return NULL;
}

/* What follows `prefix` in the first argument that starts with it; or NULL. */
static const char *argument_after(const json_t *job, const char *prefix)
{
    size_t i;
    const json_t *argument;
    json_array_foreach (json_object_get(container_of(job), "args"), i, argument)
        if (g_str_has_prefix(json_string_value(argument), prefix))
            return json_string_value(argument) + strlen(prefix);
    return NULL;
}

static void end(struct task *task, int exit_code)
{
    TELL("truth", "%s exits with %d", task->job->name, exit_code);
    timer_stop(&task->timer);
    task->state = exit_code ? TASK_FAILED : TASK_SUCCEEDED;
    task->exit_code = exit_code;
    jobs_wake();
}

static void run_out(void *context)
{
    struct task *task = context;
    if (task->kind == TASK_PATCH && task->exit_code == 0) {
        task->boot = task->host->boot;
        task->host->needs_reboot |= dice_one_in(&task->host->luck, 2);
    }
    end(task, task->exit_code);
}

struct task *task_new(const struct object *job)
{
    const char *point = job_variable(job->json, "CAPSTAN_POINT");
    const char *target = job_variable(job->json, point ? "CAPSTAN_TARGET" : "CAPSTAN_MAINTENANCE_ID");
    if (!target)
        return NULL;

    const char *boot = argument_after(job->json, "--boot-id=");
    const struct object *node = object_find(NODES, "", text_or_empty(job_variable(job->json, "CAPSTAN_NODE")));
    struct task *task = history_allocate(sizeof *task);
    *task = (struct task){
        .job = job,
        .kind = point  ? TASK_CHECK
                : boot ? TASK_REBOOT
                       : TASK_PATCH,
        .target = g_intern_string(target),
        .point = point ? point_named(point) : AT_AFTER_MACHINE,
        .boot = boot ? (int)g_ascii_strtoll(boot, NULL, 10) : 0,
        .if_required = argument_after(job->json, "--if-required") != NULL,
        .timer = { .fire = run_out, .context = task },
    };
    task->about = node && (task->point == AT_BEFORE_MACHINE || task->point == AT_AFTER_MACHINE) ? node->owner : NULL;
    g_ptr_array_add(sim.tasks, task);
    return task;
}

static void shut_down(void *context)
{
    struct node *node = context;
    verdict.sights[SIGHT_REBOOT]++;
    node->harmed = node->powered_off = true;
    node_kill(node, dice_between(&node->luck, 15 * SECOND_MS, 100 * SECOND_MS));
}

/* A host takes its time to go down, and then does so whatever has become of the Job. */
static void ask_for_reboot(struct task *task, bool slow)
{
    struct node *node = task->host;
    judge_reboot(task);
    task->asked = true;
    node->shutdown.fire = shut_down;
    node->shutdown.context = node;
    timer_wake(&node->shutdown, dice_between(&node->luck, 200, slow ? 8 * MINUTE_MS : 10 * SECOND_MS));
}

void task_begin(struct task *task, struct node *host)
{
    TELL("truth", "%s runs on %s", task->job->name, host->name);
    task->host = host;
    task->state = TASK_RUNNING;
    judge_task_begins(task);

    const int mishap = sim.faults ? dice_below(&host->luck, 16) : -1;
    const bool slow = mishap == 0;
    task->exit_code = mishap == 1 || mishap == 2;
    if (task->kind != TASK_REBOOT)
        timer_set(&task->timer, dice_between(&host->luck, SECOND_MS, slow ? 8 * MINUTE_MS : 25 * SECOND_MS));
    else if (task->boot != host->boot || (task->if_required && !host->needs_reboot))
        end(task, 0);
    else if (task->exit_code)
        end(task, task->exit_code);
    else
        ask_for_reboot(task, slow);
}

void task_abort(struct task *task)
{
    if (task->state == TASK_RUNNING)
        end(task, EXIT_KILLED);
    else if (task->state == TASK_PENDING)
        task->state = TASK_FAILED;
}

void tasks_lose_host(struct node *host)
{
    host->powered_off |= host->shutdown.due_ms != 0;
    timer_stop(&host->shutdown);
    EACH (struct task, task, sim.tasks)
        if (task->host == host && task->state == TASK_RUNNING)
            end(task, EXIT_LOST);
}

void tasks_hurry(void)
{
    EACH (struct task, task, sim.tasks) {
        if (task->timer.due_ms)
            timer_wake(&task->timer, 10 * SECOND_MS);
        if (task->asked && task->host->shutdown.due_ms)
            timer_wake(&task->host->shutdown, 10 * SECOND_MS);
    }
}

bool node_being_maintained(const struct node *node)
{
    EACH (const struct task, task, sim.tasks)
        if (task->host == node && task->kind == TASK_PATCH && task->state == TASK_RUNNING)
            return true;
    return node->shutdown.due_ms != 0;
}
