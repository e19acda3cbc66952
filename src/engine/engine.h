/* The engine's parts, as they call one another. decide.c goes through the runs (conduct.c), which walk their groups
 * (group.c), which start Machines (machine.c), which drain and execute (drain.c, snap.c, job.c). */
#pragma once

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/engine/decide.h"
#include "capstan/engine/gate.h"
#include "capstan/engine/workload.h"

#define EVENT_IN_PROGRESS "InPlaceUpgradeInProgress"
#define EVENT_DONE "InPlaceUpgradeDone"
#define EVENT_FAILED "InPlaceUpgradeFailed"
#define EVENT_CANCELLED "InPlaceUpgradeCancelled"
#define EVENT_HELD "InPlaceUpgradeHeld"
#define EVENT_WARNED "InPlaceUpgradeWarning"

#define STATUS_IN_PROGRESS "in-progress"
#define STATUS_DONE "done"
#define STATUS_FAILED "failed"

/* Workload clusters are not watched, so drains, Jobs and heartbeats are looked at this often. */
#define WORKLOAD_POLL_MS SECOND_MS
#define WORKLOAD_RETRY_MS (5 * SECOND_MS)

enum {
    MESSAGE_LIMIT = 900,
};

/* What a run installs. */
typedef struct target {
    const struct run *run;
    char *option;    /* NULL for the job executor */
    char *version;   /* the least kubelet version that counts, or NULL if the option names none */
    bool local_path; /* the same option can be another build each time */
} target_t;

/* How one part of a Machine's upgrade stands. Its reason goes into the machine_state's detail. */
enum outcome {
    OUTCOME_WAITING,
    OUTCOME_DONE,
    OUTCOME_FAILED,
};

/* state.c */
struct upgrade *upgrade_new(const struct snapshot *snapshot, int64_t now_ms);
const struct machine_state *group_under_way(const struct holder *group); /* the first such Machine, or NULL */

/* target.c */
bool target_read(const struct upgrade *upgrade, const struct run *run, struct target *target, char **refusal);
void upgrade_target_clear(struct target *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(target_t, upgrade_target_clear)
bool target_wants(const struct target *target, const struct machine *machine);
bool step_wants(const struct machine *machine, const char *version);
char *target_refusal(const struct upgrade *upgrade, const struct target *target, const struct holder *group);

/* conduct.c: takes a run one pass further. */
void run_conduct(struct upgrade *upgrade, struct holder *holder, struct run *run);

/* report.c */
void holder_tell(struct holder *holder, enum standing standing, const char *format, ...) G_GNUC_PRINTF(3, 4);
void holder_annotate(struct upgrade *upgrade, const struct holder *holder, const char *key, const char *current,
                     const char *wanted);
void holder_report(struct upgrade *upgrade, const struct holder *holder, const char *option);
void run_store(struct upgrade *upgrade, const struct holder *holder, const struct run *run);
bool provider_has_request(const struct upgrade *upgrade, const struct holder *holder);

/* group.c */
enum leave {
    LEAVE_START,   /* Machines may start */
    LEAVE_PREPARE, /* this plan writes what must be in place first */
};
void group_queue(const struct target *target, struct holder *group);
void group_walk(struct upgrade *upgrade, const struct target *target, struct holder *group, enum leave leave);
char *peer_trouble(const struct upgrade *upgrade, const struct machine_state *state);

/* machine.c */
void machine_start(struct upgrade *upgrade, const struct target *target, struct machine_state *state, bool first);
void machine_advance(struct upgrade *upgrade, struct machine_state *state);
/* Three ways to let a Machine go: upgraded; failed and no longer asked for; being deleted. The first two wait for the
 * workload cluster if it has a mark to take back. */
bool machine_finish(struct upgrade *upgrade, struct machine_state *state);
void machine_withdraw(struct upgrade *upgrade, struct machine_state *state);
void machine_abandon(struct upgrade *upgrade, struct machine_state *state);
void machine_enter(struct upgrade *upgrade, struct machine_state *state, enum phase phase);
int64_t machine_deadline_ms(const struct machine_state *state);
json_t *machine_patch(struct upgrade *upgrade, const struct machine *machine);
/* The workload cluster's side of a claimed Machine. If it is not at hand, sets the detail and returns NULL. */
const struct node_view *machine_view(struct upgrade *upgrade, struct machine_state *state);
enum outcome machine_verify(struct machine_state *state);

/* drain.c */
enum outcome drain_advance(struct upgrade *upgrade, struct machine_state *state);
struct write *drain_uncordon(struct upgrade *upgrade,
                             const struct workload_node *node); /* NULL if the cordon is not ours */

/* snap.c */
void snap_ask(json_t *patch, const char *option);
enum outcome snap_judge(struct upgrade *upgrade, struct machine_state *state);
const char *peek_renewal(const struct node_view *view);
bool seen_alive(const struct node_view *view, const struct claim *claim);
bool snap_owes_heartbeat(const struct machine *machine, const struct claim *claim);
/* When the status of a Machine that owes a heartbeat is sure to date from after its refresh; else 0. */
int64_t snap_status_fresh_ms(const struct machine_state *state);

/* job_spec.c */
char *job_name(const struct machine *machine, const struct claim *claim);
json_t *job_object(const json_t *settings, const struct machine *machine, const struct claim *claim, int64_t left_ms);

/* job.c */
enum outcome job_advance(struct upgrade *upgrade, struct machine_state *state);
void job_clean_up(struct upgrade *upgrade, const struct job *job);

/* handover.c */
void hand_over_advance(struct upgrade *upgrade, const char *version);
void hand_over_end(struct upgrade *upgrade);
bool hand_over_begun(const struct group *control_plane, const char *version);
bool version_taken(const struct group *control_plane, const char *version);

/* warnings.c */
void warn_of_topology(struct upgrade *upgrade);
void note_skip(struct upgrade *upgrade);

/* decide.c: the Cluster or group whose run made the Machine's claim, unless that run is gone or being cancelled. */
const struct holder *holder_of_run(const struct upgrade *upgrade, const struct machine_state *state);
