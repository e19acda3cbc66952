/* A request for a snap option, on a Cluster or a group. The k8sd key is set by hand and is removed at the end; the
 * capstan key is for Git, stays, and is carried out once for each value. */
#include "../report.h"
#include "trigger.h"

/* An ended request is remembered only so that a value of the capstan key is not carried out again. */
static char *format(const struct operation *operation)
{
    struct operation_record record = *operation->record;
    if (operation_is_active(operation) || operation_has_failed(operation))
        return operation_record_reformat(&record, operation->subject->progress->request);

    char *carried_out =
        record.trigger == TRIGGER_CAPSTAN && record.state == OPERATION_DONE ? record.value : record.spent;
    record = (struct operation_record){ record.stored, TRIGGER_CAPSTAN, OPERATION_DONE, .id = record.id,
                                        .value = carried_out };
    return carried_out ? operation_record_reformat(&record, operation->subject->progress->request) : NULL;
}

static void store(struct engine *engine, const struct operation *operation)
{
    const struct subject *subject = operation->subject;
    const struct progress *progress = subject->progress;
    g_autofree char *text = format(operation);
    subject_annotate(engine, subject, CAPSTAN_REQUEST, progress->request ? progress->request->stored.text : NULL, text);

    /* The k8sd key is there exactly while its operation is active: it goes at the end, and a retry puts it back. */
    const bool active = operation_is_active(operation);
    if (operation->record->trigger == TRIGGER_K8SD && active != (progress->k8sd_to != NULL) &&
        !provider_has_request(engine, subject))
        subject_annotate(engine, subject, K8SD_TO, progress->k8sd_to, active ? operation->record->value : NULL);
}

static char *advise(const struct engine *engine, const struct operation *operation, const struct node *failed)
{
    (void)engine;
    (void)failed;
    const struct subject *subject = operation->subject;
    g_autofree char *command =
        report_kubectl("annotate", &subject->resource, subject->record,
                       operation->record->trigger == TRIGGER_K8SD ? K8SD_STATUS "-" : CAPSTAN_TO "-");
    return g_strconcat(command, " cancels the upgrade", NULL);
}

static const struct trigger trigger = { store, advise, "upgrade to", true };

/* Without stray spaces, and cut so that the record fits an annotation but the option is still refused as too long. */
static char *tidy(const char *value)
{
    if (!value)
        return NULL;
    g_autofree char *stripped = g_strstrip(g_strdup(value));
    return text_one_line(stripped, 2 * (size_t)OPTION_LIMIT);
}

static struct operation *begin(const struct engine *engine, struct subject *subject, enum trigger_name name,
                               const char *value, const char *spent)
{
    g_autofree char *time = clock_format(engine->now_ms);
    g_autofree char *hash = text_hash(value, 8);
    g_autofree char *id = g_strconcat(time, "-", hash, NULL);
    struct operation *operation = trigger_begin(subject, &trigger, name, id, value);
    operation->record->spent = g_strdup(spent);
    return operation;
}

static struct operation *find(const struct engine *engine, struct subject *subject)
{
    const struct progress *progress = subject->progress;
    const struct operation_record *stored = progress->request;
    if (stored && !stored->stored.understood)
        return NULL;

    /* The k8sd key is set by hand, so it comes before the one that Git keeps there. */
    g_autofree char *k8sd = provider_has_request(engine, subject) ? NULL : tidy(progress->k8sd_to);
    g_autofree char *capstan = tidy(progress->capstan_to);
    const bool by_k8sd = stored && stored->trigger == TRIGGER_K8SD;
    if (k8sd && by_k8sd && stored->state == OPERATION_ACTIVE && text_equal(stored->value, k8sd))
        return trigger_resume(engine, subject, &trigger, stored);
    if (k8sd)
        return begin(engine, subject, TRIGGER_K8SD, k8sd, capstan);
    if (capstan && !(stored && text_equal(by_k8sd ? stored->spent : stored->value, capstan)))
        return begin(engine, subject, TRIGGER_CAPSTAN, capstan, NULL);
    if (!stored || stored->state == OPERATION_DONE)
        return NULL;

    /* A failure takes the k8sd key off, so the status stands in for it: removing that is the cancel. */
    struct operation *operation = trigger_resume(engine, subject, &trigger, stored);
    if (by_k8sd ? stored->state != OPERATION_FAILED || !text_equal(progress->status, STATUS_FAILED) : !capstan)
        operation->transition = TRANSITION_CANCEL;
    return operation;
}

struct operation *annotation_find(struct engine *engine, struct subject *subject)
{
    struct operation *operation = find(engine, subject);
    if (!operation)
        return NULL;

    const struct operation_record *record = operation->record;
    g_autoptr(GError) error = NULL;
    if (!goal_of_option(record->id, record->value, &operation->goal, &error))
        operation->refusal = SUBJECT_BLOCKER(subject, REASON_INVALID_REQUEST, "%s: %s",
                                             record->trigger == TRIGGER_K8SD ? K8SD_TO : CAPSTAN_TO, error->message);

    /* Only from a build that missed the provider. A retry would put the key back, for the provider to act on, ungated.
     */
    if (!operation->refusal && record->trigger == TRIGGER_K8SD && subject->group &&
        engine->snapshot->installation.provider)
        operation->refusal = SUBJECT_BLOCKER(subject, REASON_INVALID_REQUEST,
                                             "on a group " K8SD_TO " is the provider's; ask again with " CAPSTAN_TO);

    const struct settings *settings = engine->snapshot->cluster->settings;
    operation->pace = (struct pace){ .max_unavailable = settings ? settings->max_unavailable : 1,
                                     .yields = subject->group != NULL,
                                     .concludes = true,
                                     .awaits_addons = true };
    EACH (struct subject, group, engine->groups)
        if (!subject->group || group == subject)
            g_ptr_array_add(operation->groups, group);
    return operation;
}
