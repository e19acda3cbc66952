/* Cluster API's MachineDrainRule, from v1beta1 or v1beta2, and the labels that it selects by. */
#pragma once

#include "capstan/capi/installation.h"
#include "capstan/capi/workload.h"

struct drain_rule {
    struct record record;
    enum drain_behavior behavior;
    int64_t order;
    json_t *machines; /* its lists of selectors, or NULL */
    json_t *pods;
};

/* Any object, of which only the labels are kept. */
struct labelled {
    struct record record;
    json_t *labels;
};

extern const struct record_type labelled_type;
extern const struct resource namespace_resource;

struct resource drain_rule_resource(const struct installation *installation);

/* Each takes labels. */
bool drain_rule_selects_machine(const struct drain_rule *rule, const json_t *machine, const json_t *cluster);
bool drain_rule_selects_pod(const struct drain_rule *rule, const json_t *pod, const json_t *namespace);
