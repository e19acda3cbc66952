/* What installs a goal on a node. Only these files know which one is in use. */
#pragma once

#include "../engine.h"

struct executor {
    unsigned reads; /* what it has in the workload cluster, as parts of a node_view */

    /* Why it cannot install the goal, or NULL. It may complete the goal from the settings. */
    struct blocker *(*accept)(const struct settings *settings, struct goal *goal);
    char *(*describe)(const struct goal *goal);

    /* Fills in its own members of a new claim. */
    void (*claim)(const struct engine *engine, const struct node *node, const struct goal *goal);

    /* Goes with the write that takes the claim to Executing. What is asked on the Machine itself starts here. */
    void (*announce)(struct engine *engine, struct node *node);

    /* Called for as long as `poll` gives OUTCOME_NOT_STARTED and the checks pass. */
    enum outcome (*start)(struct engine *engine, struct node *node);

    /* OUTCOME_DONE once it has ended. Whether that was a success is for the node to show. */
    enum outcome (*poll)(struct engine *engine, struct node *node);

    /* Makes sure that nothing is tried again unseen. */
    void (*abort)(struct engine *engine, struct node *node);

    /* After a success. The view is NULL if it has no `reads` and the node was not drained. */
    void (*clean_up)(struct engine *engine, const struct node *node, const struct node_view *view);
};

extern const struct executor snap_executor;
extern const struct executor job_executor;

/* Picks the Cluster's executor for the goal. Returns why there is none, or NULL. */
struct blocker *executor_choose(const struct cluster *cluster, struct goal *goal, const struct executor **out);

const struct executor *executor_of_claim(const struct claim *claim);

/* A kubelet may cross several minors at once only on a drained worker, and a snap may not. */
bool executor_may_skip_minors(const struct settings *settings, bool control_plane);

/* job_spec.c */
char *job_name(const struct machine *machine, const char *operation, int64_t now_ms);
json_t *job_object(const json_t *settings, const struct machine *machine, const struct claim *claim, int64_t left_ms);
