#include "../report.h"
#include "trigger.h"

struct operation *trigger_resume(const struct engine *engine, struct subject *subject, const struct trigger *trigger,
                                 const struct operation_record *stored)
{
    struct operation_record *record = operation_record_copy(stored);
    if (record->state != OPERATION_FAILED || !engine_retry_asked(engine, record->retry))
        return operation_new_take(subject, trigger, record, TRANSITION_NONE);

    record->state = OPERATION_ACTIVE;
    g_clear_pointer(&record->retry, g_free);
    g_clear_pointer(&record->reason, g_free);
    g_clear_pointer(&record->failure, g_free);
    return operation_new_take(subject, trigger, record, TRANSITION_RESUME);
}

struct operation *trigger_begin(struct subject *subject, const struct trigger *trigger, enum trigger_name name,
                                const char *id, const char *value)
{
    struct operation_record *record = g_new(struct operation_record, 1);
    *record = (struct operation_record){ .trigger = name, .id = g_strdup(id), .value = g_strdup(value) };
    return operation_new_take(subject, trigger, record, TRANSITION_BEGIN);
}

bool trigger_step_wanted(const struct engine *engine, const char *version)
{
    const char *topology = engine->snapshot->cluster->topology_version;
    return snapshot_in_place(engine->snapshot) && (!topology || version_text_at_least(topology, version));
}

void trigger_store_open(struct engine *engine, const struct operation *operation, const char *key,
                        const struct operation_record *stored)
{
    const bool open = operation_is_active(operation) || operation_has_failed(operation);
    g_autofree char *text = open ? operation_record_reformat(operation->record, stored) : NULL;
    subject_annotate(engine, operation->subject, key, stored ? stored->stored.text : NULL, text);
}

void trigger_store_step(struct engine *engine, const struct operation *operation)
{
    trigger_store_open(engine, operation, CAPSTAN_STEP, operation->subject->progress->step);
}
