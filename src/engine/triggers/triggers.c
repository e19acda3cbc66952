#include "trigger.h"

/* Gives the operation back, or NULL for one that would begin on a Cluster that is being deleted. */
static struct operation *add(struct engine *engine, struct operation *operation)
{
    if (operation && engine->cluster->record->deleting) {
        if (operation->transition == TRANSITION_BEGIN)
            g_clear_pointer(&operation, operation_free);
        else
            operation->transition = TRANSITION_CANCEL;
    }
    if (!operation)
        return NULL;

    if (!operation->goal.maintenance)
        operation->settings = engine->snapshot->cluster->settings;

    /* A maintenance that is recorded came before every upgrade that is open. */
    g_ptr_array_insert(engine->operations, operation->goal.maintenance && operation_is_open(operation) ? 0 : -1,
                       operation);
    return operation;
}

struct engine *triggers_read(const struct snapshot *snapshot, int64_t now_ms, const char *step)
{
    struct engine *engine = engine_new(snapshot, now_ms);
    engine->cluster->step = add(engine, topology_find(engine, step));
    EACH (struct subject, group, engine->groups)
        group->step = add(engine, rollout_find(engine, group));
    engine->cluster->request = add(engine, annotation_find(engine, engine->cluster));
    EACH (struct subject, group, engine->groups)
        group->request = add(engine, annotation_find(engine, group));
    EACH (struct subject, group, engine->groups)
        group->catch_up = add(engine, catch_up_find(engine, group));
    engine->maintenance = add(engine, maintenance_find(engine));
    return engine;
}
