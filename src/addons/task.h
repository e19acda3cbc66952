/* The steps of deciding on one addon. All of them are pure. */
#pragma once

#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/model/status.h"

#define ADDON_RETRY_MS (15 * SECOND_MS) /* for what no watch will announce */

struct task {
    const struct snapshot *snapshot;
    const struct cluster *cluster;
    const struct addon_facts *facts;
    struct changes *changes;
    const struct addon *addon;       /* NULL if it has no entry */
    const struct chart_proxy *proxy; /* NULL if it has none yet */
    bool adopting;                   /* the proxy is still another tool's */
    bool upgrades;                   /* its release is being changed where it stands */
    bool holds;                      /* whether it is due cannot be told, which holds as if it were */
    bool expected;                   /* it falls due as the Cluster comes up, with no upgrade */
    bool held;                       /* a rollout keeps it from its change, which holds too */
    struct course *course;           /* NULL unless a policy selects the Cluster */
    const char *awaited;             /* an addon that it depends on and that is not deployed, or NULL */
    struct addon_status *status;
    struct addons_status *all;
};

/* task.c: outcomes and Events. A blocker that names no object gets the addon's proxy, or else the Cluster. */

/* Sets the outcome, and returns false: a step ends with `return CONCLUDE(...)`. */
bool task_conclude_take(struct task *task, enum addon_state state, struct blocker *blocker);
#define CONCLUDE(task, state, ...) task_conclude_take(task, state, blocker_new(__VA_ARGS__))

void task_notice_take(const struct task *task, enum event_type type, const char *name, struct blocker *blocker);

/* A notice that no outcome repeats, so that it is listed among the warnings too. */
void task_warn_take(const struct task *task, const char *name, struct blocker *blocker);

/* Tells of the last write, in an Event on the Cluster. */
#define TELL(task, name, ...)                                                                                          \
    changes_event_take((task)->changes, &(task)->snapshot->cluster_resource, &(task)->cluster->record, EVENT_NORMAL,   \
                       name, blocker_new(REASON_NONE, __VA_ARGS__))

/* addon.c: what becomes of one addon. */

void addon_decide(struct task *task);

/* Reports the entries of the catalog that are too broken to tell whether they are meant for this cluster. */
void addon_warn_of_catalog(const struct task *base);

/* basis.c: what the writes for an addon that has been decided rest on. */

enum basis basis_of(const struct task *task);

/* conflict.c: whose a release is. */

/* Concludes unless the release is this addon's alone. It may set the task's proxy to one that is to be adopted. */
bool conflict_check(struct task *task, const struct release *release);

/* desired.c: the spec that the proxy should have. */

typedef struct desired {
    json_t *spec;    /* as its revision counts it, but without the values */
    json_t *options; /* as they are written */
    char *revision;  /* a hash of what the entry asks for; NULL without a proxy to compare it with */
    char *version;
    char *values;    /* NULL unless they are its own */
    bool own_values; /* those leave out the catalog's */
    bool reinstalls;
} desired_t;

void desired_clear(struct desired *desired);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(desired_t, desired_clear)

/* Concludes if the change is refused. */
bool desired_build(struct task *task, struct desired *out);

/* The whole spec, to be written. */
json_t *desired_seal(const struct task *task, const struct desired *desired);
char *desired_describe(const struct task *task, const struct desired *desired);

bool desired_has_dependants(const struct task *task);

/* Whether the proxy has all of it already. */
bool desired_is_met(const struct task *task, const struct desired *desired);

/* For the status: the values that the layers give, and what the catalog would change in a proxy that is kept. */
void desired_preview(const struct task *task, bool kept);

/* due.c: whether it is time. */

/* Whether a change may be applied now, as far as the Cluster itself goes. It concludes if not. NULL is an uninstall. */
bool due_check(struct task *task, const struct desired *desired);

/* Whether the proxy has followed this very entry, at this Kubernetes version. */
bool due_follows_entry(const struct task *task);

/* Whether the proxy was made with the catalog, which is not there now. The second concludes if so. */
bool due_lacks_catalog(const struct task *task);
bool due_check_catalog(struct task *task);

/* course.c: its part in a rollout. Without a policy these do nothing. */

void course_begin(struct task *task);

/* Notes the chart version that it is to have, or NULL for none. Until then its course is unknown. */
void course_aim(struct task *task, const char *version);

/* Concludes unless it is this Cluster's turn for that. It is asked last, so that a slot is taken only to be used. */
bool course_check_turn(struct task *task);

void course_end(struct task *task);

/* For an addon that is disabled and gone. */
void course_of_absent(const struct task *base, const struct addon *addon);

/* The Kubernetes version that the Cluster runs, while the rollout holds it from its topology's; or NULL. */
const char *course_kubernetes_held_at(const struct task *task);

/* Whether the policy follows the catalog, and the addon may not have all that the catalog says. */
bool course_lacks_catalog(const struct task *task);

/* proxy.c: the writes to the proxy. */

char *proxy_name(const char *cluster, const char *addon);
char *proxy_deployed_version(const struct chart_proxy *proxy);

/* The URL of an adopted proxy as it was found, and its access to that. */
json_t *proxy_inheritance(const struct task *task);

/* `spec` is from desired_seal. `stamp` is that of the addon's prerequisites, whose writes are planned already. */
void proxy_write(struct task *task, const struct desired *desired, const json_t *spec, const char *stamp);

/* Undoes others' edits to the spec, the labels and the owner. Returns whether there were any. */
bool proxy_restore(struct task *task);

/* Notes which entry the proxy follows, and what that depends on. */
void proxy_record_entry(struct task *task);

void proxy_annotate(struct task *task, const char *key, const char *current, const char *wanted);
void proxy_delete(struct task *task);

/* proof.c: whether CAAPH has deployed it. */

const struct release_proxy *proof_peek_release(const struct task *task);

/* Whether CAAPH has failed on the proxy's spec without Helm applying any of it. */
bool proof_failed_before_helm(const struct task *task);

/* Whether CAAPH has failed, and has never succeeded with any spec of this proxy. */
bool proof_never_ran(const struct task *task);

/* Concludes from what CAAPH reports of a proxy that needs no change, and remembers a proof. */
void proof_judge(struct task *task);
void proof_await(struct task *task, const char *version);

/* prerequisites.c: what a release needs in the workload cluster before it is installed. */

/* Changes with the prerequisites and their sources, and with the addon's inputs, so that each change and each upgrade
 * also brings back what was lost. NULL if there are no prerequisites, or a source is missing. */
char *prerequisites_stamp(const struct addon_facts *facts, const char *prerequisites, const char *inputs);

/* Concludes unless each Secret that the tenant names, here or for a registry, is there and labelled. */
bool prerequisites_check_secrets(struct task *task, const char *prerequisites);

/* Plans the writes to the workload cluster. False if this pass cannot. */
bool prerequisites_write(struct task *task, const char *prerequisites);

/* Copies again what the proxy's release already has, if its stamp has changed or a recheck is due. */
void prerequisites_refresh(struct task *task);

/* owners.c: what the Cluster owns. */

json_t *owners_with(const char *owners, const struct snapshot *snapshot);
