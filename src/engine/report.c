#include "report.h"

#include <string.h>

void subject_set_take(struct subject *subject, enum subject_state state, struct blocker *blocker)
{
    subject->state = state;
    blocker_set_take(&subject->blocker, blocker);
}

struct blocker *subject_quote(const struct subject *group)
{
    return blocker_prefix(blocker_copy(group->blocker), "%s %s: ", group->resource.kind, group->record->name);
}

void subject_annotate(struct engine *engine, const struct subject *subject, const char *key, const char *current,
                      const char *wanted)
{
    changes_annotate(engine->changes, &subject->resource, subject->record, key, current, wanted);
}

void subject_report(struct engine *engine, const struct subject *subject, const char *option)
{
    static const char *const statuses[] = {
        [SUBJECT_DONE] = STATUS_DONE,
        [SUBJECT_HELD] = STATUS_IN_PROGRESS,
        [SUBJECT_WORKING] = STATUS_IN_PROGRESS,
        [SUBJECT_FAILED] = STATUS_FAILED,
    };
    const struct progress *progress = subject->progress;
    subject_annotate(engine, subject, CAPSTAN_MESSAGE, progress->message, subject->blocker->message);
    if (provider_has_request(engine, subject))
        return; /* the status and release are the provider's until it ends */

    /* To the provider a group's release is a standing order, which it would install on every later Machine. */
    const bool is_order = subject->group && engine->snapshot->installation.provider;
    subject_annotate(engine, subject, K8SD_STATUS, progress->status, statuses[subject->state]);
    subject_annotate(engine, subject, K8SD_RELEASE, progress->release,
                     subject->state == SUBJECT_DONE && !is_order ? option : NULL);
}

void subject_clear_report(struct engine *engine, const struct subject *subject)
{
    if (text_equal(subject->progress->status, STATUS_DONE))
        return; /* it keeps what it has earned */
    subject_annotate(engine, subject, CAPSTAN_MESSAGE, subject->progress->message, NULL);
    if (!provider_has_request(engine, subject))
        subject_annotate(engine, subject, K8SD_STATUS, subject->progress->status, NULL);
}

void subject_event_take(struct engine *engine, const struct subject *subject, enum event_type type, const char *name,
                        struct blocker *blocker)
{
    changes_event_take(engine->changes, &subject->resource, subject->record, type, name, blocker);
}

void subject_notice_take(struct engine *engine, const struct subject *subject, enum event_type type, const char *name,
                         struct blocker *blocker)
{
    changes_notice_take(engine->changes, &subject->resource, subject->record, type, name, blocker);
}

struct blocker *report_done(const struct operation *operation)
{
    return blocker_new(REASON_NONE, operation->goal.maintenance ? "the maintenance %s is done" : "upgraded to %s",
                       operation->record->value);
}

struct blocker *report_advise_retry(const struct engine *engine, struct blocker *failure)
{
    const struct record *cluster = engine->cluster->record;
    return blocker_append(failure, ". Once the cause is fixed, `capstan retry %s -n %s` tries again", cluster->name,
                          cluster->namespace);
}

/* With its API group, since other operators have kinds called Cluster and Machine too. */
char *report_kubectl(const char *verb, const struct resource *resource, const struct record *object, const char *rest)
{
    return g_strdup_printf("`kubectl %s %s.%.*s %s -n %s%s%s`", verb, resource->plural,
                           (int)strcspn(resource->api_version, "/"), resource->api_version, object->name,
                           object->namespace, *rest ? " " : "", rest);
}

char *report_skip_command(const struct snapshot *snapshot)
{
    g_autofree char *skip =
        g_strdup_printf(CAPSTAN_SKIP "=%s:in-place", text_or_empty(snapshot->cluster->topology_version));
    return report_kubectl("annotate --overwrite", &snapshot->cluster_resource, &snapshot->cluster->record, skip);
}

struct blocker *report_workers_follow(const struct engine *engine)
{
    return blocker_new(REASON_WAITING_FOR_CLUSTER_API, "waiting for Cluster API to take the rest of the Machines to %s",
                       text_or_empty(engine->snapshot->cluster->topology_version));
}
