/* The one way from a hook's call to its answer. */
#pragma once

#include "capstan/controller/observe.h"
#include "capstan/hooks/hook.h"

/* A call, with the Cluster as one source shows it. The snapshot has PART_MACHINES, read whole. */
struct call {
    struct pass *pass;
    struct snapshot *snapshot;
    const char *argument;    /* the version, or the Machine, that the request names */
    struct changes *changes; /* for the hook's one write */
};

struct question {
    struct blocker *(*why_hold)(struct call *call); /* NULL to let the hook pass */
    bool of_every_cluster;                          /* ask it also of a Cluster that is not Capstan's */
    bool passes_if_absent;
};

/* On the loop it answers a hold from memory and defers all else. On a worker it reads live, and only that can pass. */
struct hook_response answer(struct cache *cache, const struct question *question, const char *namespace,
                            const char *name, const char *argument, enum hook_thread thread);

#define DECLARE_HANDLER(name)                                                                                          \
    struct hook_response name(void *cache, const struct hook_request *request, enum hook_thread thread)

/* lifecycle.c */
DECLARE_HANDLER(before_cluster_create);
DECLARE_HANDLER(after_control_plane_initialized);
DECLARE_HANDLER(before_cluster_upgrade);
DECLARE_HANDLER(before_control_plane_upgrade);
DECLARE_HANDLER(at_the_gate);
DECLARE_HANDLER(after_workers_upgrade);
DECLARE_HANDLER(after_cluster_upgrade);
DECLARE_HANDLER(before_cluster_delete);

/* in_place.c */
DECLARE_HANDLER(can_update_machine);
DECLARE_HANDLER(can_update_machine_set);
DECLARE_HANDLER(update_machine);
