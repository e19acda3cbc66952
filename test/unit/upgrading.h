/* A world's objects by name, and the moves that tests make there. Each move lets Capstan act until it is done. */
#pragma once

#include "world.h"

#include "capstan/base/clock.h"
#include "capstan/capi/names.h"
#include "expect.h"

#define OPTION "channel=1.33/stable"
#define NEW_VERSION "v1.33.2"

static inline struct object *machine(const struct world *world, const char *name)
{
    return world_find(world, &world_machines, name);
}

static inline struct object *deployment(const struct world *world)
{
    return world_find(world, &world_deployments, "md");
}

static inline void settle(struct world *world)
{
    g_free(world_settle(world));
}

static inline void request(struct world *world, struct object *holder, const char *key, const char *option)
{
    world_annotate(world, holder, key, option);
    settle(world);
}

static inline void finish(struct world *world, const char *name, const char *kubelet)
{
    assert_non_null(annotation(machine(world, name), K8SD_TO));
    world_finish_snap(world, name, kubelet);
    settle(world);
}

static inline void pass_time(struct world *world, int64_t duration_ms)
{
    world->now_ms += duration_ms;
    settle(world);
}

/* Lets Capstan act, and expects the reason that the status then gives. A NULL object expects any. */
#define expect_waiting(world, wanted, about)                                                                           \
    do {                                                                                                               \
        settle(world);                                                                                                 \
        g_autoptr(snapshot_t) seen = world_snapshot(world);                                                            \
        g_autoptr(upgrade_status_t) decided = engine_decide(seen, (world)->now_ms);                                    \
        const struct blocker *why = decided->operations.blocker;                                                       \
        const char *named = about;                                                                                     \
        expect_text(why ? reason_name(why->reason) : NULL, reason_name(wanted));                                       \
        expect_text(why &&named ? why->object : NULL, named);                                                          \
    } while (0)
