/* The process's metrics, in Prometheus' text format. Thread-safe. A label's value may be any UTF-8 text, and is copied.
 * Whoever labels a series with an object's name removes it when the object goes. */
#pragma once

#include <glib.h>

enum metric {
    METRIC_HOOK_CALLS,         /* counter: hook, outcome */
    METRIC_HOOK_SECONDS,       /* histogram: hook, outcome */
    METRIC_API_REQUESTS,       /* counter: site, verb, code */
    METRIC_WATCH_RESTARTS,     /* counter: kind, reason */
    METRIC_RECONCILES,         /* counter: kind, outcome */
    METRIC_QUEUE_DEPTH,        /* gauge */
    METRIC_ADDONS,             /* gauge: state */
    METRIC_UPGRADES,           /* gauge: state */
    METRIC_LEADER,             /* gauge */
    METRIC_CERTIFICATE_EXPIRY, /* gauge */
    METRIC_REFUSALS,           /* counter: reason */
    METRIC_ROLLOUT_STATE,      /* gauge: policy, state */
    METRIC_ROLLOUT_CLUSTERS,   /* gauge: policy, state */
    METRIC_CLUSTER_STATUS,     /* gauge: cluster_namespace, cluster, nodes, addons */
};

/* The values of a metric's labels, in the order above: LABELS("Machine", "expired"), or NO_LABELS. */
struct labels {
    const char *values[4];
};
#define LABELS(...) ((struct labels){ { __VA_ARGS__ } })
#define NO_LABELS LABELS(NULL)

/* A gauge may also go down this way. */
void metric_add(enum metric metric, struct labels labels, double amount);
void metric_set(enum metric metric, struct labels labels, double value);
void metric_observe(enum metric metric, struct labels labels, double value);

/* Removes every series whose labels begin with these: LABELS("edge") takes all the states of that policy. */
void metric_remove(enum metric metric, struct labels labels);

/* All of them, and the process's own memory and CPU time. */
char *metrics_render(void);
