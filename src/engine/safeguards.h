/* Passing an occasion: the operator's windows, hold, rollout and soak time, then the checks. */
#pragma once

#include "occasion.h"

/* Whether the Cluster has any. */
bool safeguards_apply(const struct snapshot *snapshot);

/* Why it cannot be passed, going by what is stored; or NULL. */
struct blocker *safeguards_ask(const struct engine *engine, const struct occasion *occasion);

/* The same, after taking its checks a step further. A blocker with REASON_CHECK_FAILED is a failure. */
struct blocker *safeguards_pass(struct engine *engine, const struct occasion *occasion);

/* Why a group may not begin before the addons that are due are deployed, or NULL. */
struct blocker *safeguards_await_addons(struct engine *engine, const struct operation *operation);

/* How a subject stands that waits for this. */
enum subject_state safeguards_state(const struct blocker *blocker);

/* Runs the checks that a hook of the topology's upgrade waits for, and has the Cluster say so. */
void safeguards_serve_hooks(struct engine *engine);

/* Stores since when the Cluster waits, and removes the records that nothing needs any more. */
void safeguards_tidy(struct engine *engine);
