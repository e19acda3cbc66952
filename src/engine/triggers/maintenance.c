/* The variable's maintenance.id, while a Machine has yet to run it. */
#include "../executors/executor.h"
#include "../report.h"
#include "trigger.h"

static void store(struct engine *engine, const struct operation *operation)
{
    trigger_store_open(engine, operation, CAPSTAN_MAINTENANCE, operation->subject->progress->maintenance);
}

static char *advise(const struct engine *engine, const struct operation *operation, const struct node *failed)
{
    (void)engine;
    (void)operation;
    (void)failed;
    return g_strdup("removing `maintenance` from the Cluster's settings cancels it");
}

static const struct trigger trigger = { store, advise, "maintenance", false };

static bool is_named(const struct subject *group, const char *name)
{
    if (group->group->control_plane)
        return text_equal(name, GROUP_CONTROL_PLANE);
    return text_equal(name, group->group->topology_name) || text_equal(name, group->record->name);
}

static void add_group(GPtrArray *groups, struct subject *group)
{
    if (!g_ptr_array_find(groups, group, NULL))
        g_ptr_array_insert(groups, group->group->control_plane ? 0 : -1, group);
}

static struct blocker *unknown_group(const struct engine *engine, const char *name)
{
    struct blocker *blocker = SUBJECT_BLOCKER(
        engine->cluster, REASON_INVALID_SETTINGS,
        "maintenance.groups names \"%s\", which this Cluster does not have; its groups are " GROUP_CONTROL_PLANE, name);
    EACH (const struct group, group, engine->snapshot->deployments)
        blocker_append(blocker, ", %s", group->topology_name ? group->topology_name : group->record.name);
    return blocker;
}

/* The control plane comes first wherever it is listed. Returns why a name is wrong, or NULL. */
static struct blocker *choose_groups(const struct engine *engine, char *const *names, GPtrArray *groups)
{
    EACH (struct subject, group, names ? NULL : engine->groups)
        add_group(groups, group);
    for (char *const *name = names; name && *name; name++) {
        bool known = false;
        EACH (struct subject, group, engine->groups) {
            if (is_named(group, *name)) {
                add_group(groups, group);
                known = true;
            }
        }
        if (!known)
            return unknown_group(engine, *name);
    }
    return NULL;
}

static bool any_is_due(const struct engine *engine, const GPtrArray *groups, const char *id)
{
    EACH (const struct subject, group, groups)
        EACH (const struct node, node,
              group == engine->control_plane && snapshot_is_hosted(engine->snapshot) ? NULL : group->nodes)
            if (node->machine->node && !node->machine->record.deleting && !text_list_has(node->machine->maintained, id))
                return true;
    return false;
}

static struct blocker *refusal(const struct engine *engine, GPtrArray *groups)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (cluster->maintenance_error)
        return SUBJECT_BLOCKER(engine->cluster, REASON_INVALID_SETTINGS, "%s", cluster->maintenance_error);
    if (!cluster->maintenance || !engine->control_plane)
        return NULL;

    struct goal goal = { .maintenance = cluster->maintenance->id };
    struct blocker *wrong = executor_choose(engine->snapshot, cluster->maintenance->settings, &goal, NULL);
    return wrong ? wrong : choose_groups(engine, cluster->maintenance->groups, groups);
}

/* Wrong settings neither begin one nor cancel one, and fixing them needs no retry. */
struct operation *maintenance_find(struct engine *engine)
{
    const struct maintenance *asked = engine->snapshot->cluster->maintenance;
    const struct operation_record *stored = engine->cluster->progress->maintenance;
    if (stored && !stored->stored.understood)
        return NULL;

    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    engine->maintenance_refusal = refusal(engine, groups);
    const bool is_new = asked && !(stored && text_equal(stored->value, asked->id));
    struct operation *operation;
    if (is_new && !engine->maintenance_refusal && any_is_due(engine, groups, asked->id)) {
        g_autofree char *id = g_strconcat("maintenance/", asked->id, NULL);
        operation = trigger_begin(engine->cluster, &trigger, TRIGGER_MAINTENANCE, id, asked->id);
        if (stored) /* it takes the place of the one before, ahead of any upgrade that waits */
            operation->transition = TRANSITION_RESUME;
    } else if (stored) {
        operation = trigger_resume(engine, engine->cluster, &trigger, stored);
        if ((is_new || !asked) && !engine->maintenance_refusal)
            operation->transition = TRANSITION_CANCEL;
    } else {
        return NULL;
    }

    operation->goal = (struct goal){ .id = operation->record->id, .maintenance = operation->record->value };
    operation->settings = asked ? asked->settings : NULL;
    operation->pace =
        (struct pace){ .max_unavailable = asked ? asked->settings->max_unavailable : 1, .concludes = true };
    g_ptr_array_extend(operation->groups, groups, NULL, NULL);
    return operation;
}
