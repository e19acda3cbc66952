/* Writing down how a subject stands: the status, release and message that users read, and its Events. */
#pragma once

#include "engine.h"

void subject_set_take(struct subject *subject, enum subject_state state, struct blocker *blocker);

/* A group's blocker, as its Cluster tells it. */
struct blocker *subject_quote(const struct subject *group);

void subject_annotate(struct engine *engine, const struct subject *subject, const char *key, const char *current,
                      const char *wanted);

/* Writes its status and message and, once it is done, the snap option as its release. */
void subject_report(struct engine *engine, const struct subject *subject, const char *option);
void subject_clear_report(struct engine *engine, const struct subject *subject);

/* An Event about the last write, and one about something that stands. Both take the blocker. */
void subject_event_take(struct engine *engine, const struct subject *subject, enum event_type type, const char *name,
                        struct blocker *blocker);
void subject_notice_take(struct engine *engine, const struct subject *subject, enum event_type type, const char *name,
                         struct blocker *blocker);

/* What a subject says once the operation is done with it. */
struct blocker *report_done(const struct operation *operation);

/* Adds the command that tries a failure again. */
struct blocker *report_advise_retry(const struct engine *engine, struct blocker *failure);

/* A command that can be pasted, in backquotes: kubectl, the verb, the object and the rest. */
char *report_kubectl(const char *verb, const struct resource *resource, const struct record *object, const char *rest);

/* The one that has the provider replace the Machines instead of upgrading them. */
char *report_skip_command(const struct snapshot *snapshot);

/* What a Cluster says from the end of its control plane's step until its workers are done. */
struct blocker *report_workers_follow(const struct engine *engine);
