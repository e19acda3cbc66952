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
    SIGHT_COUNT,
};
extern const char *const sight_names[SIGHT_COUNT];

/* Of the history that ran last. */
struct verdict {
    char breaches[RULE_COUNT][200]; /* the first of each rule; "" for none */
    unsigned sights[SIGHT_COUNT];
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

/* The status of the Cluster's CapstanNodesUpToDate, or NULL. */
const char *nodes_condition(const json_t *cluster);

/* Whether Capstan has a claim on the Machine that has not failed. */
bool machine_under_way(const json_t *machine);
