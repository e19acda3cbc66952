/* What carries out a goal on a node. Only these files know which one is in use. */
#pragma once

#include "../engine.h"

struct executor {
    unsigned reads; /* what it has in the workload cluster, as parts of a node_view */

    /* Why it cannot carry out the goal, or NULL. It may complete the goal from the settings. */
    struct blocker *(*accept)(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal);
    char *(*describe)(const struct cluster *cluster, const struct goal *goal);

    /* Fills in its own members of a new claim. `failed` is the last attempt of the same operation, or NULL. */
    void (*claim)(const struct engine *engine, const struct node *node, const struct goal *goal,
                  const struct claim *failed);

    /* Goes with the write that takes the claim to Executing. What is asked on the Machine itself starts here. */
    enum outcome (*announce)(struct engine *engine, struct node *node);

    /* Called for as long as `poll` gives OUTCOME_NOT_STARTED and the checks pass. */
    enum outcome (*start)(struct engine *engine, struct node *node);

    /* OUTCOME_DONE once it has ended. Whether that was a success is for the node to show. */
    enum outcome (*poll)(struct engine *engine, struct node *node);

    /* Makes sure that nothing is tried again unseen. NULL for a Job, which has one pod and a deadline of its own. */
    void (*abort)(struct engine *engine, struct node *node);

    /* After a success. The view is NULL if it has no `reads` and the node was not drained. */
    void (*clean_up)(struct engine *engine, const struct node *node, const struct node_view *view);

    /* For how long after a timeout work may have begun that nothing shows yet. */
    int64_t quiet_ms;
};

extern const struct executor snap_executor;
extern const struct executor job_executor;
extern const struct executor kubeadm_executor;
extern const struct executor maintenance_executor;

/* Picks the executor for the goal, unless `out` is NULL. Returns why there is none, or NULL. */
struct blocker *executor_choose(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal,
                                const struct executor **out);

const struct executor *executor_of_claim(const struct claim *claim);

/* For people: "drain, then a Job on the node". */
char *executor_describe(const struct executor *executor, const struct cluster *cluster, const struct settings *settings,
                        const struct goal *goal);

/* A kubelet may cross several minors at once only on a drained worker, and a snap may not. */
bool executor_may_skip_minors(const struct settings *settings, bool control_plane);

/* Whether the Machine is too far behind to reach the goal at once, and so goes to its next minor first. */
bool executor_needs_interim(const struct operation *operation, const struct machine *machine);

/* Sets that goal. Returns why the settings cannot install it, or NULL. */
struct blocker *executor_interim_goal(const struct snapshot *snapshot, const struct operation *operation,
                                      const struct machine *machine, struct goal *out);
