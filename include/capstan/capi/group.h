/* A group of Machines: a control plane object of any provider, or a MachineDeployment. Any string may be NULL. */
#pragma once

#include "capstan/capi/progress.h"

/* KubeadmControlPlane adds this kubeadm feature gate to its Machines' KubeadmConfigs for these minors alone. */
#define LOCAL_MODE_GATE "ControlPlaneKubeletLocalMode"
enum {
    LOCAL_MODE_FIRST_MINOR = 31,
    LOCAL_MODE_LAST_MINOR = 35,
};

enum rollout {
    ROLLOUT_SURGES,    /* it creates a Machine before it touches one */
    ROLLOUT_IN_PLACE,  /* it may take a Machine out first: maxSurge 0, or maxUnavailable above 0 */
    ROLLOUT_ON_DELETE, /* it waits for the user to delete Machines */
};

struct group {
    struct record record; /* indexed by its Cluster's name */
    struct progress progress;
    bool control_plane;
    bool topology_owned;
    enum rollout rollout;
    int replicas; /* -1 if the spec has none */
    const char *version;
    const char *topology_name; /* a MachineDeployment's, in spec.topology */

    /* Of a control plane only. */
    bool kubeadm;
    bool skips_coredns;   /* by KubeadmControlPlane's annotation */
    bool sets_local_mode; /* its spec names the kubeadm feature gate below */
    bool has_machines;    /* false for a hosted one */
    bool external;        /* status.externalManagedControlPlane: no kubelet runs where it does */
    bool pause_pending;   /* it has a Paused condition, which is not True */
    const char *status_version;
    char *paused; /* this and the next: the annotation's value */
    char *skip_kube_proxy;
    struct hand_over *hand_over;
    const char *shape; /* "field=hash,..." for each part of the spec, but the version, whose change replaces Machines */
};

/* Whether that gate comes or goes on the way from one version to the other. */
bool crosses_local_mode(const char *from, const char *to);

extern const struct record_type control_plane_type;
extern const struct record_type deployment_type;

/* The fields in which two shapes differ, as "spec.a, spec.b", or NULL if there is none. */
char *shape_difference(const char *before, const char *after);
