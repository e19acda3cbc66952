/* A maintenance, by what has really run on each host. */
#include "capstan.h"
#include "judge.h"

int tasks_count(const struct task *like, enum task_state state)
{
    int count = 0;
    EACH (const struct task, task, sim.tasks)
        count += task->kind == like->kind && task->target == like->target && task->point == like->point &&
                 task->about == like->about && task->state == state;
    return count;
}

static bool was_rebooted_for(const struct node *node, const char *id)
{
    EACH (const struct task, task, sim.tasks)
        if (task->about == node && task->target == id && task->asked && task->boot != node->boot)
            return true;
    return false;
}

void judge_reboot(const struct task *task)
{
    if (was_rebooted_for(task->host, task->target))
        breach(RULE_MAINTAINED_TWICE, "%s is rebooted again for %s", task->host->name, task->target);
}

/* Once Capstan has said that a Machine failed, the user may have its Job run again. */
void judge_patch_job(const struct task *task, struct node *node)
{
    if (tasks_count(task, TASK_RUNNING) > 0 ||
        (tasks_count(task, TASK_SUCCEEDED) > 0 && !node->dealings.may_patch_again))
        breach(RULE_MAINTAINED_TWICE, "%s is patched again for %s", node->name, task->target);
    node->dealings.may_patch_again = false;
}

static bool is_installing(const struct node *node)
{
    return (node->install.state == INSTALL_PREPARING || node->install.state == INSTALL_RESTARTING) &&
           !node->provider_ordered && !node->status.deleting;
}

void judge_task_begins(const struct task *task)
{
    EACH (const struct node, node, task->kind == TASK_CHECK ? NULL : sim.nodes) {
        if (is_installing(node))
            breach(RULE_OVERLAP, "%s is maintained while %s installs", task->host->name, node->name);
        if (node != task->host && node->group == task->host->group && node->group->control_plane &&
            !node->status.deleting && node_in_danger(node))
            breach(RULE_PEER_DOWN, "%s is maintained while %s is down or going down for Capstan", task->host->name,
                   node->name);
    }
}

void judge_overlap(const char *name, bool maintenance)
{
    EACH (const struct node, node, sim.nodes) {
        const bool claimed =
            machine_under_way(node->machine->json) && claim_is_maintenance(node->machine->json) != maintenance;
        if (!node->status.deleting && (claimed || (!maintenance && node_being_maintained(node))))
            breach(RULE_OVERLAP, "%s is %s while %s is %s", name, maintenance ? "maintained" : "upgraded", node->name,
                   maintenance ? "upgraded" : "maintained");
    }
}

/* What the host lacks of that maintenance; or NULL. */
static const char *lack_of(const struct node *node, const char *id)
{
    const struct upkeep *upkeep = &sim.scenario.upkeep;
    int boot_before = upkeep->job ? -1 : node->dealings.first_boot;
    EACH (const struct task, task, sim.tasks)
        if (boot_before < 0 && task->kind == TASK_PATCH && task->about == node && task->target == id &&
            task->state == TASK_SUCCEEDED)
            boot_before = task->boot;

    if (boot_before < 0)
        return "its Job has not succeeded";
    if (upkeep->reboot == REBOOTS_ALWAYS ? node->boot == boot_before : upkeep->reboot && node->needs_reboot)
        return "it has not rebooted";
    return NULL;
}

void judge_maintenance_start(struct node *node)
{
    const char *id = claim_target(node->machine->json);
    if (node->dealings.maintenance != id)
        node->dealings.first_boot = node->shown_boot;
    node->dealings.maintenance = id;

    EACH (const struct node, other, node->group->control_plane ? NULL : sim.nodes)
        if (other->group->control_plane && judge_knows(other->created_ms) && !machine_has_had(other, id))
            breach(RULE_WORKER_EARLY, "%s is maintained before %s", node->name, other->name);
}

void judge_maintained(const struct node *node, const char *id)
{
    verdict.sights[SIGHT_MAINTAINED]++;
    const char *lack = node_in_danger(node) ? "it has not come back" : lack_of(node, id);
    if (lack)
        breach(RULE_NOT_MAINTAINED, "%s is said to have had %s, but %s", node->name, id, lack);
}

bool machine_has_had(const struct node *node, const char *id)
{
    return text_list_has(annotation_of(node->machine->json, CAPSTAN_MAINTAINED), id);
}
