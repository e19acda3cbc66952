#include "trigger.h"

static void cancel_for_deletion(struct operation **operation)
{
    if (*operation && (*operation)->transition == TRANSITION_BEGIN)
        g_clear_pointer(operation, operation_free);
    else if (*operation)
        (*operation)->transition = TRANSITION_CANCEL;
}

static void find_rest(struct engine *engine, struct subject *subject)
{
    if (subject->group)
        subject->step = rollout_find(engine, subject);
    subject->request = annotation_find(engine, subject);
    if (engine->cluster->record->deleting) {
        cancel_for_deletion(&subject->step);
        cancel_for_deletion(&subject->request);
    }
}

struct engine *triggers_read(const struct snapshot *snapshot, int64_t now_ms, const char *step)
{
    struct engine *engine = engine_new(snapshot, now_ms);
    engine->cluster->step = topology_find(engine, step);
    find_rest(engine, engine->cluster);
    EACH (struct subject, group, engine->groups)
        find_rest(engine, group);
    return engine;
}
