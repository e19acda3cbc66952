/* What a kubeconfig comes to, for the code that makes the calls. */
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
