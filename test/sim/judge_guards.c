/* Windows, holds, the soak and the user's checks. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

/* Long enough for Capstan to see a change and to store that it has, whatever lags. */
#define NOTICED_MS MINUTE_MS

static void check_permitted(const char *what)
{
    if (annotation_of(sim.groups[0].object->json, CAPSTAN_HAND_OVER))
        return;
    if (!window_is_open(capstan.call_began_ms) && !window_is_open(schedule.now_ms))
        breach(RULE_WINDOW, "%s went ahead outside the windows", what);
    if (judge_knows(sim.held_ms))
        breach(RULE_HOLD, "%s went ahead under a hold", what);
}

struct passage {
    const char *what;
    enum point point;
    const char *target;
    const struct node *node; /* at the two points of a Machine */
    int64_t since_ms;        /* the storage has to have been healthy at some time after this */
    bool cancelled;          /* perhaps, and then there is nothing to approve */
};

static void check_passed(struct passage passage)
{
    const struct guards *guards = &sim.scenario.guards;
    const unsigned bit = 1U << passage.point;
    const struct task like = {
        .kind = TASK_CHECK, .target = passage.target, .point = passage.point, .about = passage.node
    };
    const int64_t asked_ms = passage.target == sim.maintenance ? sim.maintenance_ms : START_MS + SECOND_MS;
    const char *missing = NULL;
    if ((guards->storage_points & bit) && !storage_was_healthy(MAX(passage.since_ms, asked_ms)))
        missing = "the storage was healthy";
    if ((guards->job_points & bit) && tasks_count(&like, TASK_SUCCEEDED) == 0)
        missing = "the check's Job had succeeded";
    if ((guards->approval_points & bit) && !passage.cancelled && !operator_has_approved(passage.target))
        missing = "it was approved";
    if (missing)
        breach(RULE_UNCHECKED, "%s passed %s of %s before %s", passage.what, point_names[passage.point], passage.target,
               missing);
}

void judge_guards_of_start(const struct node *node, bool again)
{
    const char *target = claim_target(node->machine->json);
    check_permitted(node->name);
    check_passed((struct passage){ node->name, AT_BEFORE_UPGRADE, target });
    if (!node->group->control_plane)
        check_passed((struct passage){ node->name, AT_BEFORE_WORKERS, target });
    check_passed((struct passage){ node->name, AT_BEFORE_MACHINE, target, node, again ? 0 : capstan.call_began_ms });
}

void judge_guards_of_done(const struct node *node, const char *target)
{
    const int64_t soak_ms = sim.scenario.guards.soak_ms;
    const int64_t sound_ms = MAX(node->returned_ms, node->dealings.recovered_ms);
    verdict.sights[SIGHT_SOAK_RESTARTED] += soak_ms && node->dealings.recovered_ms > node->returned_ms + NOTICED_MS;
    if (schedule.now_ms < sound_ms + soak_ms)
        breach(RULE_SOAK, "%s is called done after %d s of health", node->name,
               (int)((schedule.now_ms - sound_ms) / SECOND_MS));

    /* A Machine that failed a later check is not asked for the earlier ones again. */
    const bool cancelled = sim.meddled || (text_equal(target, "os-1") && target != sim.maintenance);
    check_passed((struct passage){ node->name, AT_AFTER_MACHINE, target, node, node->dealings.ordered_ms, cancelled });
}

void judge_recovery(struct node *node)
{
    const bool hindered =
        sim.paused_ms || sim.management_down || !capstan.product || sim.hindered_ms >= node->unwell_since_ms;
    if (!hindered && node->unwell_since_ms < schedule.now_ms - NOTICED_MS && machine_under_way(node->machine->json))
        node->dealings.recovered_ms = schedule.now_ms;
}

void judge_point(enum point point, const char *what, const char *target)
{
    if (point == AT_BEFORE_WORKERS)
        check_permitted(what);
    check_passed((struct passage){ what, point, g_intern_string(target) });
}

/* What a beforeMachine check has prepared, another operation's work on that Machine may have undone. */
void judge_guards_of_release(const struct node *node, const char *target)
{
    EACH (struct task, task, sim.tasks)
        task->outdated |= task->kind == TASK_CHECK && task->point == AT_BEFORE_MACHINE && task->about == node &&
                          task->target != target && task->state == TASK_SUCCEEDED;
}

/* Each request is an operation of its own, and so is each catch-up. */
void judge_check_job(const struct task *task)
{
    verdict.sights[SIGHT_CHECK_JOB]++;
    const bool of_maintenance = job_variable(task->job->json, "CAPSTAN_MAINTENANCE_ID") != NULL;
    const int catch_ups = of_maintenance ? 0 : (int)verdict.sights[SIGHT_CATCH_UP];
    const int operations = sim.meddled && minor_of_option(task->target) ? G_MAXINT : 1 + catch_ups;
    int jobs = tasks_count(task, TASK_RUNNING) + tasks_count(task, TASK_SUCCEEDED);
    EACH (const struct task, other, sim.tasks)
        jobs -= other->outdated && other->target == task->target && other->point == task->point &&
                other->about == task->about;
    if (jobs >= operations)
        breach(RULE_CHECK_TWICE, "%s is made, though %s of %s has had its Job", task->job->name,
               point_names[task->point], task->target);
}

static bool wait_is_intended(const char *message)
{
    return message && (strstr(message, "on hold") || strstr(message, "next window") || strstr(message, "for approval"));
}

void judge_idle_wait(struct idle_wait *last)
{
    bool idle = wait_is_intended(nodes_condition(sim.cluster->json, "message")) && capstan.calls == 0 &&
                !sim.scenario.kill_after_each_write;
    EACH (const struct node, node, sim.nodes)
        idle &= !machine_under_way(node->machine->json) ||
                wait_is_intended(annotation_of(node->machine->json, CAPSTAN_CLAIM));
    EACH (const struct task, task, sim.tasks)
        idle &= task->state != TASK_RUNNING;

    /* What was under way at the first of three looks has died down by the second. */
    const int looks = idle && last->revision == objects_revision() ? last->looks + 1 : 0;
    verdict.sights[SIGHT_IDLE_WAIT] += looks == 2;
    if (looks >= 2 && capstan.requests != last->requests)
        breach(RULE_IDLE_WAIT, "%u requests in half a minute of \"%s\"", capstan.requests - last->requests,
               nodes_condition(sim.cluster->json, "message"));
    *last = (struct idle_wait){ looks, objects_revision(), capstan.requests };
}
