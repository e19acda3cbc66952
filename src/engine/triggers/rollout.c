/* Cluster API's own rollout of a group, which chooses each Machine and calls UpdateMachine until it is done. */
#include "../executors/executor.h"
#include "../health.h"
#include "../report.h"
#include "capstan/engine/holds.h"
#include "trigger.h"

static char *delete_command(const struct snapshot *snapshot, const struct machine *machine)
{
    const struct resource machines = kind_resource(KIND_MACHINE, &snapshot->installation);
    return report_kubectl("delete", &machines, &machine->record, "");
}

/* Cluster API never falls back to replacing a Machine that it has chosen, so capstan/skip would not free it. */
static char *advise(const struct engine *engine, const struct operation *operation, const struct node *failed)
{
    (void)operation;
    if (!failed)
        return g_strdup("a Machine that cannot be upgraded is replaced if you delete it");
    g_autofree char *command = delete_command(engine->snapshot, failed->machine);
    return g_strconcat(command, " replaces the Machine instead, and a retry after that goes on with the rest", NULL);
}

static const struct trigger trigger = { trigger_store_step, advise, "upgrade to", true };

static const char *version_being_rolled_out(const struct subject *group)
{
    EACH (const struct node, node, group->nodes) {
        const struct machine *machine = node->machine;
        if (machine->update_due && machine->version && !machine->record.deleting &&
            (node->claim || goal_version_needs(machine->version, machine)))
            return machine->version;
    }
    return NULL;
}

/* Without a topology, an upgrade is over once every group has been given the version and has got there. */
static bool is_last_group(const struct engine *engine, const struct subject *group, const char *version)
{
    EACH (const struct subject, other, engine->groups) {
        if (!version_text_equal(other->group->version, version))
            return false;
        EACH (const struct node, node, other == group ? NULL : other->nodes)
            if (node->claim || !version_text_equal(node->machine->version, version) ||
                (node->machine->updating && goal_version_needs(version, node->machine)))
                return false;
    }
    return true;
}

/* It begins when Cluster API first calls for a Machine, which it records on that Machine. */
struct operation *rollout_find(struct engine *engine, struct subject *group)
{
    const struct operation_record *stored = group->progress->step;
    const char *due = version_being_rolled_out(group);
    struct operation *operation;
    if (stored && stored->stored.understood)
        operation = trigger_resume(engine, group, &trigger, stored);
    else if (!stored && due && engine->snapshot->in_place_hooks && trigger_step_wanted(engine, due))
        operation = trigger_begin(group, &trigger, TRIGGER_ROLLOUT, due, due);
    else
        return NULL;

    const char *version = operation->record->value;
    if (operation->record->trigger != TRIGGER_ROLLOUT || !trigger_step_wanted(engine, version) ||
        (!text_equal(due, version) && !version_text_equal(group->group->version, version)))
        operation->transition = TRANSITION_CANCEL;
    operation->goal = goal_of_version(version);
    operation->goal.scope = SCOPE_ROLLOUT;
    if (!engine->snapshot->cluster->topology_version)
        operation->pace = (struct pace){ .concludes = is_last_group(engine, group, version), .awaits_addons = true };
    g_ptr_array_add(operation->groups, group);
    return operation;
}

bool rollout_has_updated(const struct machine *machine)
{
    return machine->version && !machine->claim && !goal_version_needs(machine->version, machine) &&
           health_proved(machine, NULL);
}

struct blocker *rollout_stranded(const struct snapshot *snapshot, const struct machine *machine)
{
    if (snapshot_in_place(snapshot) || rollout_has_updated(machine))
        return NULL;
    g_autofree char *command = delete_command(snapshot, machine);
    return MACHINE_BLOCKER(machine, REASON_IN_PLACE_OFF,
                           "Machine %s is not ready at its version, and in-place upgrades are off for this Cluster; "
                           "turn them on again, or have the Machine replaced with %s",
                           machine->record.name, command);
}

struct blocker *rollout_held_by(const struct snapshot *snapshot, const char *part)
{
    g_autofree char *skip = report_skip_command(snapshot);
    return blocker_new(
        REASON_TEMPLATE_CHANGED,
        "its rollout is held: %s changed beside the version, so the provider would replace every Machine. "
        "Undo that change, or run %s to let it",
        part, skip);
}

struct blocker *rollout_declined(const struct snapshot *snapshot, bool control_plane, const char *from, const char *to)
{
    if (!snapshot_in_place(snapshot))
        return blocker_new(REASON_IN_PLACE_OFF, "in-place upgrades are off for this Cluster");

    struct version current;
    struct version wanted;
    if (!version_parse(from, &current) || !version_parse(to, &wanted) || text_equal(from, to) ||
        version_compare(wanted, current) < 0)
        return blocker_new(REASON_WILL_BE_REPLACED, "the change is no upgrade of the Kubernetes version");

    /* With settings that are wrong it is claimed all the same, and held: a typing mistake must not replace Machines. */
    const struct settings *settings = snapshot->cluster->settings;
    if (settings && version_minors_between(current, wanted) > 1 && !executor_may_skip_minors(settings, control_plane))
        return blocker_new(
            REASON_VERSION_SKEW,
            "several minors at once go in place only on workers, with the job or kubeadm executor and a drain");
    return NULL;
}
