/* A ClusterClass, from v1beta1 or v1beta2. */
#pragma once

#include "capstan/kube/record.h"

struct cluster_class {
    struct record record;
    char *version_patches; /* the names of the inline patches that read a Kubernetes version, or NULL */
};

extern const struct record_type cluster_class_type;
