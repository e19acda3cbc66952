/* A Machine, from v1beta1 or v1beta2. Any string may be NULL. */
#pragma once

#include "capstan/capi/stored.h"
#include "capstan/kube/record.h"

#include <stdint.h>

/* What a control-plane provider reports of each of its Machines. A node can be ready while these are down. */
struct component {
    const char *condition;
    const char *pod; /* its static pod, less "-NODE"; or NULL */
};
enum {
    COMPONENT_COUNT = 5,
};
extern const struct component components[COMPONENT_COUNT];

struct machine {
    struct record record;   /* indexed by its Cluster's name */
    const char *deployment; /* the name of its MachineDeployment */
    const char *version;    /* spec.version: what was asked for */
    const char *kubelet;    /* what the node runs */
    char *node;
    char *bootstrap;      /* on the control plane: the name of its bootstrap config */
    char *outdated_part;  /* the kind of a bootstrap or infrastructure object that its template has left behind */
    char *sick_component; /* a component's condition that is not True, as "EtcdMemberHealthy=Unknown" */
    int64_t resumed_ms;   /* when Cluster API last took it out of a pause, or 0 */
    unsigned reported;    /* bit i: its provider reports on components[i] */
    bool control_plane;
    bool node_ready;
    bool remediating;   /* a MachineHealthCheck has failed it, or someone has asked for that */
    bool never_drained; /* by Cluster API's annotation */
    bool paused;        /* by its own annotation */
    bool frozen;        /* Cluster API says that it is not updating this status */
    bool updating;      /* Cluster API's rollout has chosen to update it in place */
    bool update_due;    /* ... and has begun to call UpdateMachine */
    bool snap_failed;   /* a snap refresh failed since the request was made */

    struct claim *claim;
    int64_t woken_ms; /* when Capstan last touched it to end a pause, or 0 */
    struct checkpoints *checkpoints;
    const char *last_upgrade;
    const char *maintained; /* the ids, oldest first, with commas between */
    char *skip_remediation;
    char *snap_to;
    char *snap_change; /* the id of the refresh that the provider is following; "" if that had nothing to install */
    const char *snap_release;
};

extern const struct record_type machine_type;
