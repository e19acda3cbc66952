#pragma once

#include "capstan/kube/config.h"
#include "credential.h"
#include "endpoint.h"

struct kube_config {
    struct endpoint endpoint;
    struct credential_source credentials;
    GPtrArray *headers; /* whole lines, for impersonation */
    char *namespace;
};

/* From KUBERNETES_SERVICE_HOST and _PORT, and the directory in which a pod finds its service account. */
struct kube_config *kube_config_in_cluster(const char *directory, GError **error);
