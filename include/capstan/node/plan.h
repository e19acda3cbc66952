/* What upgrades one kubeadm node: which commands, in which order. Pure. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum node_program {
    NODE_KUBEADM,
    NODE_KUBECTL,
    NODE_KUBELET,
    NODE_PROGRAM_COUNT,
};

struct node_request {
    const char *version; /* "v1.34.0" */
    const char *binaries_url;
    const char *bin_dir;
    const char *const *args; /* the user's, for kubeadm; ends in NULL */
    bool control_plane;
    bool first;
    bool skip_coredns;
};

/* Read on a control-plane node only. */
struct node_facts {
    const char *cluster_config; /* the ClusterConfiguration in kubeadm-config */
    bool has_coredns;           /* the ConfigMap, by which kubeadm tells before 1.32 */
};

enum node_action {
    NODE_INSTALL,
    NODE_RUN,
    NODE_DROP_KUBELET_FLAGS, /* see node_plan_kubelet_flags */
    NODE_FLUSH,              /* what kubeadm wrote, to the disk */
};

struct node_step {
    enum node_action action;
    enum node_program program; /* to install */
    char **argv;               /* to run */
};

typedef struct node_plan {
    char *cluster_config; /* to be stored before the first step, or NULL if it stays as it is */
    GPtrArray *steps;     /* each can be repeated, so a retry starts from the top */
} node_plan_t;

/* Fails if kubeadm cannot do what is asked. */
struct node_plan *node_plan_decide(const struct node_request *request, const struct node_facts *facts, GError **error);
void node_plan_free(struct node_plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(node_plan_t, node_plan_free)

/* kubeadm-flags.env without the flag that stops a kubelet from 1.35 on. */
char *node_plan_kubelet_flags(const char *text);
