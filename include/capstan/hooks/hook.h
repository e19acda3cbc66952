/* Cluster API's Runtime SDK, as a handler sees it. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* A lifecycle request, reduced to what is the same from Cluster API 1.8 to 1.14. It is a hint: anyone can send one. */
struct hook_request {
    const char *namespace; /* of .cluster; both are valid names, or NULL for a hook that carries no Cluster */
    const char *name;
    const char *version;    /* toKubernetesVersion, else kubernetesVersion, else NULL */
    const json_t *document; /* the whole body, only for a hook that carries no Cluster */
};

enum hook_outcome {
    HOOK_PASS,  /* Success */
    HOOK_HOLD,  /* Success with retryAfterSeconds */
    HOOK_FAIL,  /* Failure */
    HOOK_DEFER, /* memory cannot answer: call again where blocking is allowed */
};

struct hook_response {
    enum hook_outcome outcome;
    char *message;  /* owned, or NULL */
    json_t *fields; /* owned, or NULL: further members of the response, such as patches */
};

enum hook_thread {
    HOOK_ON_LOOP,   /* no I/O, no waiting */
    HOOK_ON_WORKER, /* may read the API server; may not defer */
};

struct hook {
    const char *kind; /* "BeforeClusterUpgrade" */
    const char *name; /* the handler's: "before-cluster-upgrade" */
    bool carries_cluster;
    bool blocking; /* its response has retryAfterSeconds */
    /* Whether discovery lists it now. NULL means always. It runs on the loop. */
    bool (*listed)(void *context);
    struct hook_response (*handle)(void *context, const struct hook_request *request, enum hook_thread thread);
};

struct hook_table {
    const struct hook *hooks;
    size_t count;
    void *context;
    /* Asked before each discovery. On the loop, false has it asked again on a worker. May be NULL. */
    bool (*can_list)(void *context, enum hook_thread thread);
};
