/* The promises that Capstan makes, checked against the truth. */
#pragma once

#include "sim.h"

enum rule {
    RULE_PEER_DOWN,
    RULE_ONE_AT_A_TIME,
    RULE_WORKER_EARLY,
    RULE_GATE,
    RULE_MACHINE_DONE,
    RULE_CLUSTER_DONE,
    RULE_TWICE,
    RULE_UNSEEN_REFRESH,
    RULE_VERSION_STEP,
    RULE_STANDING_ORDER,
    RULE_JOB_CUT_SHORT,
    RULE_BUDGET,
    RULE_EVICTION,
    RULE_REPLACED,
    RULE_PROVIDER_PAUSED,
    RULE_PAUSED_WRITE,
    RULE_LEFT_FROZEN,
    RULE_NEEDLESS_FAILURE,
    RULE_SILENT_WAIT,
    RULE_ENDS,
    RULE_MARK_LEFT,
    RULE_SETTLED,
    RULE_BAD_REQUEST,
    RULE_WINDOW,
    RULE_HOLD,
    RULE_SOAK,
    RULE_UNCHECKED,
    RULE_CHECK_TWICE,
    RULE_IDLE_WAIT,
    RULE_MAINTAINED_TWICE,
    RULE_NOT_MAINTAINED,
    RULE_OVERLAP,
    RULE_COUNT,
};
extern const char *const rule_names[RULE_COUNT];

/* Situations that the histories must reach, or the rules would hold for want of a test. */
enum sight {
    SIGHT_PASS,
    SIGHT_WRITE,
    SIGHT_HOOK,
    SIGHT_INSTALL,
    SIGHT_KILL,
    SIGHT_CONFLICT,
    SIGHT_BROKEN_BUILD,
    SIGHT_FAILURE,
    SIGHT_PROVIDER_RETRY,
    SIGHT_NOTHING_TO_INSTALL,
    SIGHT_EVICTION_REFUSED,
    SIGHT_HAND_OVER,
    SIGHT_UPDATE_MACHINE,
    SIGHT_MACHINE_REPLACED,
    SIGHT_HIDDEN_DEATH,
    SIGHT_CHECK_JOB,
    SIGHT_APPROVAL,
    SIGHT_IDLE_WAIT,
    SIGHT_SOAK_RESTARTED,
    SIGHT_MAINTAINED,
    SIGHT_REBOOT,
    SIGHT_CATCH_UP,
    SIGHT_COUNT,
};
extern const char *const sight_names[SIGHT_COUNT];

/* Of the history that ran last. */
struct verdict {
    char breaches[RULE_COUNT][200]; /* the first of each rule; "" for none */
    unsigned sights[SIGHT_COUNT];
    unsigned machine_lists; /* of them all */
    int64_t end_ms;
};
extern struct verdict verdict;

void breach(enum rule rule, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Each is called as Capstan acts. `before` is NULL for an object that it has created. */
void judge_write(struct object *object, const json_t *before);
void judge_gate_opened(const char *hook);
void judge_machine_updated(const struct node *node);

void judge_install(const struct node *node, int minor);
void judge_waits(void);

/* Whether something that has been so since then, or not at all for 0, was so before Capstan's pass or hook call. */
bool judge_knows(int64_t since_ms);

/* Whether Capstan's work has taken the node down, or is about to. */
bool node_in_danger(const struct node *node);

/* A field of the Cluster's CapstanNodesUpToDate, or NULL. */
const char *nodes_condition(const json_t *cluster, const char *field);

/* Whether Capstan has a claim on the Machine that has not failed. */
bool machine_under_way(const json_t *machine);

/* These two want a claim. The target is interned: the maintenance's id, the topology's version or the option. */
bool claim_is_maintenance(const json_t *machine);
const char *claim_target(const json_t *machine);

/* judge_guards.c */
void judge_guards_of_start(const struct node *node, bool again);
void judge_guards_of_done(const struct node *node, const char *target);
void judge_guards_of_release(const struct node *node, const char *target);
void judge_point(enum point point, const char *what, const char *target); /* of the whole Cluster, as it is passed */
void judge_check_job(const struct task *task);
void judge_recovery(struct node *node);

/* What the user saw at the last look. */
struct idle_wait {
    int looks;
    int revision;
    unsigned requests;
};
void judge_idle_wait(struct idle_wait *last);

/* judge_maintenance.c */
void judge_maintenance_start(struct node *node);
void judge_patch_job(const struct task *task, struct node *node);
void judge_task_begins(const struct task *task);
void judge_reboot(const struct task *task);
void judge_maintained(const struct node *node, const char *id);
void judge_overlap(const char *name, bool maintenance);
bool machine_has_had(const struct node *node, const char *id);

/* Those of the same kind, for the same target, point and Machine. */
int tasks_count(const struct task *like, enum task_state state);
