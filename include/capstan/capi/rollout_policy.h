/* A RolloutPolicy: which Clusters take a change first, and how many at a time. */
#pragma once

#include "capstan/kube/record.h"

#include <stdint.h>

#define POLICY_KIND "RolloutPolicy"
#define POLICY_API_VERSION "capstan.cluster.x-k8s.io/v1alpha1"
#define POLICY_CRD "rolloutpolicies.capstan.cluster.x-k8s.io"

enum {
    WAVE_LIMIT = 20,
    NO_WAVE = -1,
};

struct wave {
    const char *name;
    const json_t *selector; /* NULL for all the rest */
    int64_t soak_ms;
    int max_concurrent; /* 0 for no limit */
    bool percent;       /* ... is of the wave's Clusters */
};

struct rollout_policy {
    struct record record;
    int64_t generation;
    json_t *spec;
    json_t *status; /* or NULL */
    char *error;    /* names the field and the fix. If it is set, the policy has no waves */

    /* NULL selects all. So does one that is wrong, since it might have been meant for any Cluster. */
    const json_t *cluster_selector;
    const json_t *namespace_selector;
    struct wave waves[WAVE_LIMIT];
    int wave_count;
    int max_failures;
    bool follows_catalog;
    bool paused;
};

/* What its status says of it, in rising order of how much that calls for attention. */
enum policy_state {
    POLICY_SETTLED,
    POLICY_PROGRESSING,
    POLICY_PAUSED,
    POLICY_HALTED,
    POLICY_INVALID,
    POLICY_STATE_COUNT,
};
extern const char *const policy_state_names[POLICY_STATE_COUNT];

extern const struct record_type rollout_policy_type;

bool policy_selects(const struct rollout_policy *policy, const json_t *labels, const json_t *namespace_labels);

/* The first wave that selects a Cluster with these labels, or NO_WAVE. */
int policy_wave_of(const struct rollout_policy *policy, const json_t *labels);

/* How many Clusters may take one change at a time, in a wave of this size. G_MAXINT for no limit. */
int wave_slots(const struct wave *wave, int clusters);

/* These take lists in name order, or NULL for none. The first disregards all but the specs. */
bool policies_same(const GPtrArray *a, const GPtrArray *b);
bool policies_select_namespaces(const GPtrArray *policies);

/* Whether it depends on its Namespace which of them select a Cluster with these labels. */
bool policies_ask_of_namespace(const GPtrArray *policies, const json_t *labels);
