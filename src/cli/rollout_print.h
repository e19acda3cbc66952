/* A policy's waves and changes as text for people, and as JSON for scripts. docs/cli.md fixes the JSON's shape. */
#pragma once

#include "rollout_view.h"
#include "screen.h"

void rollout_show(struct screen *screen, const struct rollout_view *view);
json_t *rollout_to_json(const struct rollout_view *view);

/* A wave's pace, to follow its name: ", 10% at a time, soak 1h". */
char *wave_describe_pace(const struct rollout_policy *policy, int wave);

/* {name, soak, maxConcurrent} */
json_t *wave_to_json(const struct rollout_policy *policy, int wave);

/* The one policy that selects a Cluster, and its wave there. NULL if there is no such, or it cannot be read. */
const struct rollout_policy *rollout_peek_policy(const struct snapshot *snapshot, int *out_wave);

/* Sets "policy" and "wave" in the object, and returns it. */
json_t *rollout_add_place(json_t *object, const struct snapshot *snapshot);
