/* What turns into an operation: an annotation, a step of the topology's version, Cluster API's rollout, a maintenance's
 * id, or a Machine that has joined behind. Nothing below an operation knows which it was. */
#pragma once

#include "../engine.h"

struct trigger {
    /* Writes the operation's record as it stands, or removes it once that has ended. */
    void (*store)(struct engine *engine, const struct operation *operation);

    /* The other way out of a failure than a retry: a command, and what it does. `failed` is NULL for a refusal. */
    char *(*advise)(const struct engine *engine, const struct operation *operation, const struct node *failed);

    const char *noun; /* for people, before its value: "upgrade to" */
    bool annotates;   /* it tells how it stands in the status, release and message annotations, which scripts wait on */
};

/* The engine's state for a snapshot, with every subject's operations. `step` adds one for a dry run, or is NULL. */
struct engine *triggers_read(const struct snapshot *snapshot, int64_t now_ms, const char *step);

/* Each gives the subject's operation of that kind, or NULL. */
struct operation *annotation_find(struct engine *engine, struct subject *subject);
struct operation *topology_find(struct engine *engine, const char *assumed_step);
struct operation *rollout_find(struct engine *engine, struct subject *group);
struct operation *maintenance_find(struct engine *engine);
struct operation *catch_up_find(struct engine *engine, struct subject *group);

/* For a Machine of the group that has joined behind and that nothing will upgrade, what to do about it; or NULL. */
struct blocker *catch_up_missed(const struct engine *engine, const struct subject *group, bool managed);

/* Writes the record of a step, which a hook does. */
void topology_record_step(const struct snapshot *snapshot, const char *version, struct changes *changes);

/* Whether every group and Machine of the topology runs its version. */
bool topology_has_arrived(const struct engine *engine);

/* Has the Cluster tell of a topology's upgrade after its control plane's step: done only when the workers are. */
void topology_report(struct engine *engine);

/* Why Cluster API waits for the Machine in vain, as in-place upgrades are off; or NULL. */
struct blocker *rollout_stranded(const struct snapshot *snapshot, const struct machine *machine);

/* Whether UpdateMachine has nothing left to wait for. */
bool rollout_has_updated(const struct machine *machine);

/* record.c: what the triggers share. */

/* A copy of a stored record, resumed if it has failed and a retry is asked for. */
struct operation *trigger_resume(const struct engine *engine, struct subject *subject, const struct trigger *trigger,
                                 const struct operation_record *stored);
struct operation *trigger_begin(struct subject *subject, const struct trigger *trigger, enum trigger_name name,
                                const char *id, const char *value);

/* Whether the variable still asks for this version in place. */
bool trigger_step_wanted(const struct engine *engine, const char *version);

/* Writes the record under this key, and removes it once its operation has ended. */
void trigger_store_open(struct engine *engine, const struct operation *operation, const char *key,
                        const struct operation_record *stored);
void trigger_store_step(struct engine *engine, const struct operation *operation);
