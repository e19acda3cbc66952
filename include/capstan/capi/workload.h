/* The kinds of a workload cluster that an upgrade reads. */
#pragma once

#include "capstan/kube/resource.h"

#define JOB_NAMESPACE "capstan-system"
#define HEARTBEAT_NAMESPACE "kube-node-lease"
#define STATIC_POD_NAMESPACE "kube-system"
#define LABEL_JOB "capstan/job"
#define CAPSTAN_STOPPED "capstan/stopped" /* on a Job: why Capstan suspended it */

struct workload_node {
    struct record record;
    char *kubelet;
    char *boot_id;       /* or NULL */
    int64_t reported_ms; /* when the kubelet last wrote that status, by its own clock; or 0 */
    bool ready;
    bool unschedulable;
    bool cordoned_by_us;
    bool tainted; /* ordinary pods are kept off it, for a reason other than a cordon */
};

/* As Cluster API names them, in a pod's label and in a MachineDrainRule. */
enum drain_behavior {
    DRAIN_EVICT,
    DRAIN_SKIP,
    DRAIN_WAIT_COMPLETED,
};

struct pod {
    struct record record;
    bool ready;
    json_t *labels;
    enum drain_behavior behavior; /* before any rule. A DaemonSet's, a mirror, a finished one and our own are skipped */
    char *trouble;                /* why its container cannot start, or how it failed; or NULL */
    char *log;                    /* the end of its log, if it failed; or NULL */
    int exit_code;
    bool stuck; /* its image cannot be pulled */
};

struct job {
    struct record record;
    bool complete;
    char *failure; /* or NULL */
};

/* The Lease, named as its node, that a kubelet renews every ten seconds. */
struct heartbeat {
    struct record record;
    char *renewed; /* by the node's clock; or NULL */
};

/* An Event, in the management cluster. */
struct told {
    struct record record;
    char *message;
    int64_t time_ms;
};

extern const struct resource event_resource;
extern const struct resource node_resource;
extern const struct resource heartbeat_resource;
extern const struct resource pod_resource;
extern const struct resource job_resource;
