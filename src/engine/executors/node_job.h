/* What the executors share that run a Job on the claim's node. Its exit code is not the last word: the node is. */
#pragma once

#include "executor.h"

/* These three fit an executor's table. */
enum outcome node_job_announce(struct engine *engine, struct node *node);
enum outcome node_job_poll(struct engine *engine, struct node *node);
void node_job_clean_up(struct engine *engine, const struct node *node, const struct node_view *view);

/* Creates the claim's Job from the user's settings. */
enum outcome node_job_start(struct engine *engine, struct node *node, const json_t *settings);

/* The same for `capstan node ARGS`, in Capstan's own image. It takes the arguments; the other two lists may be NULL. */
enum outcome node_job_start_own(struct engine *engine, struct node *node, json_t *args, const json_t *env,
                                const json_t *pull_secrets);

/* Why `what` cannot run in Capstan's own image, or NULL. */
struct blocker *node_job_lacks_image(const struct snapshot *snapshot, const char *what);

/* For an executor that installs only a version that Cluster API asks for. */
struct blocker *node_job_refuse_snap(const struct goal *goal, const char *executor);
