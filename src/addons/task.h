/* The steps of deciding on one addon. All of them are pure. */
#pragma once

#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"

#define ADDON_RETRY_MS (15 * SECOND_MS) /* for what no watch will announce */

struct task {
    const struct snapshot *snapshot;
    const struct cluster *cluster;
    const struct addon_facts *facts;
    struct changes *changes;
    const struct addon *addon;       /* NULL if it has no entry */
    const struct chart_proxy *proxy; /* NULL if it has none yet */
    bool adopting;                   /* the proxy is still another tool's */
    bool holds;                      /* whether it is due cannot be told, which holds as if it were */
    const char *blocker;             /* an addon that it depends on and that is not deployed, or NULL */
    GPtrArray *due_supplies;         /* where a trial decision lists what it would supply; else NULL */
    struct addon_report *report;
};

void decide_addon(struct task *task);

/* Reports the entries of the catalog that are too broken to tell whether they are meant for this cluster. */
void warn_of_catalog(const struct task *base);

/* Sets the outcome, and returns false: a check ends with `return conclude(...)`. */
bool conclude(struct task *task, enum addon_state state, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Tells of the last write, in an Event on the Cluster. */
#define TELL(task, reason, ...)                                                                                        \
    changes_event((task)->changes, &(task)->snapshot->cluster_resource, &(task)->cluster->record, EVENT_NORMAL,        \
                  reason, __VA_ARGS__)

#define WARN(task, reason, ...)                                                                                        \
    changes_notice((task)->changes, &(task)->snapshot->cluster_resource, &(task)->cluster->record, EVENT_WARNING,      \
                   reason, __VA_ARGS__)

/* claim.c: whose a release is. */

char *proxy_name(const char *cluster, const char *addon);
const struct chart_proxy *proxy_peek(const struct addon_facts *facts, const char *cluster, const char *addon);

/* Concludes unless the release is this addon's alone. It may set the task's proxy to one that is to be adopted. */
bool claim_release(struct task *task, const struct release *release);

/* due.c: whether it is time. Both conclude if it is not. */

bool check_minimum_versions(struct task *task);
bool check_initialized(struct task *task);

/* proxy.c: the proxy's spec, and the writes to it. */

typedef struct target {
    json_t *spec;
    char *revision; /* a hash of what the entry asks for */
    char *version;
    bool reinstalls;
} target_t;

void target_clear(struct target *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(target_t, target_clear)

/* Concludes if the change is refused. */
bool target_build(struct task *task, struct target *out);
char *target_describe(const struct task *task, const struct target *target);

/* `supplied` is the stamp of the addon's supplies, whose writes the plan already holds. */
void proxy_write(struct task *task, const struct target *target, const char *supplied);

/* Undoes others' edits to the spec, the labels and the owner. Returns whether there were any. */
bool proxy_restore(struct task *task);

/* Notes which entry the proxy follows, and what that depends on. */
void proxy_record_entry(struct task *task);

void proxy_annotate(struct task *task, const char *key, const char *current, const char *wanted);
void proxy_delete(struct task *task);

/* The merge patch that turns one object into the other. Either may be NULL. */
json_t *merge_patch_between(const json_t *before, const json_t *after);

/* deployed.c: the proof. */

const struct release_proxy *release_peek(const struct task *task);
char *deployed_version(const struct chart_proxy *proxy);

/* Whether CAAPH has failed on the proxy's spec without Helm applying any of it. */
bool failed_before_helm(const struct task *task);

/* Whether CAAPH has failed, and has never succeeded with any spec of this proxy. */
bool never_ran(const struct task *task);

/* Concludes from what CAAPH reports of a proxy that needs no change, and remembers a proof. */
void judge_deployment(struct task *task);
void conclude_deploying(struct task *task, const char *version);

/* supplies.c: what a release needs in the workload cluster before it is installed. `supplies` is NULL, or the JSON text
 * {"namespace": ..., "labels": {...}, "secrets": {copy: source}}. */

/* NULL for NULL, and for an annotation that someone has spoilt. */
json_t *supplies_parse(const char *supplies);

/* The supplies that a decision on this snapshot would write. */
GPtrArray *addons_due_supplies(const struct snapshot *snapshot);

/* Changes with the supplies and their sources, and with the addon's inputs, so that each change and each upgrade also
 * brings back what was lost. NULL if there are no supplies, or a source is missing. */
char *supplies_stamp(const struct addon_facts *facts, const char *supplies, const char *inputs);

/* Concludes unless each Secret that the tenant names, in these supplies or for a registry, is there and labelled. */
bool check_secrets(struct task *task, const char *supplies);

/* Plans the writes to the workload cluster. False if this pass cannot. */
bool supplies_write(struct task *task, const char *supplies);

/* Copies again what the proxy's release already has, if its stamp has changed. */
void supplies_refresh(struct task *task);

const struct secret *secret_peek(const GPtrArray *secrets, const char *namespace, const char *name);

/* owner.c: what the Cluster owns. `owners` is NULL or the JSON text of metadata.ownerReferences. */

bool owners_include(const char *owners, const struct cluster *cluster);
json_t *owners_with(const char *owners, const struct snapshot *snapshot);
void decide_ownership(const struct snapshot *snapshot, struct changes *changes);
