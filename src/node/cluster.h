/* What a node's upgrade needs of its cluster. */
#pragma once

#include "capstan/node/plan.h"

/* Replaces the Job's proxy variables, which are for the mirror, by the node's. kubeadm copies its own into the static
 * pods, and reaches the API server through them. `kubelet` is that process's directory in /proc. */
bool cluster_adopt_proxy(bool control_plane, const char *kubelet, GError **error);

/* Reads the facts as the node's administrator, decides, and stores the plan's cluster_config. */
struct node_plan *cluster_prepare(const struct node_request *request, GError **error);
