/* A kind as the API server serves it. */
#pragma once

#include "capstan/kube/record.h"

struct resource {
    const char *api_version; /* "v1" or "group/version" */
    const char *kind;
    const char *plural;
    const struct record_type *type;
    bool metadata_only; /* list and watch it in protobuf; `type` then reads an object that has only .metadata */
};

/* The URL path of a collection (`name` NULL) or an object, escaped. `namespace` is NULL or "" for none, or for all. */
char *resource_path(const struct resource *resource, const char *namespace, const char *name);
