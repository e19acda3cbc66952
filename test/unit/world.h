/* One Cluster's objects in memory, with the API server's rules for writes: for testing the upgrade decisions. */
#pragma once

#include "capstan/engine/decide.h"

#define OLD_VERSION "v1.32.1"
#define NODE_IMAGE "example.com/capstan:test"

struct object {
    const struct resource *resource;
    char *name;
    char *path;
    json_t *json;
    struct record *record; /* parsed on demand, until the next write */
};

/* Hears of each write that Capstan makes, and of each Event. */
struct world_listener {
    void (*written)(void *context);
    void (*sent)(void *context, const struct event *event);
    void *context;
};

typedef struct world {
    GPtrArray *objects; /* in the order made, which for Machines is name order */
    struct object *cluster;
    struct object *control_plane;
    struct installation installation;
    const char *node_image;
    int64_t now_ms;
    int64_t revision;
    bool in_place_hooks;
    bool workload_down;
    bool evictions_refused;
    bool killed_after_each_write; /* world_settle drops what is left of a decision, and decides again */
    struct world_listener listener;
    GPtrArray *policies; /* this and the next: NULL until world_set_policy */
    struct ledger *ledger;

    /* Of world_settle's last decision. */
    int64_t again_ms;
    guint reads;
} world_t;

extern const struct resource world_machines;
extern const struct resource world_deployments;
extern const struct resource world_checked; /* what an object check reads, by its name alone */
extern struct resource world_job_pods;      /* these two are set by world_new */
extern struct resource world_drain_rules;

/* A Cluster at OLD_VERSION with Machines cp-1... and, in MachineDeployment md, md-1... Each has a node of its name.
 * `upgrade` is the YAML of the variable's .upgrade, or NULL for a Cluster without a class. */
struct world *world_new(int control_planes, int workers, const char *upgrade);
void world_free(struct world *world);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(world_t, world_free)

struct object *world_add(struct world *world, const struct resource *resource, const char *name, const char *yaml);
struct object *world_add_machine(struct world *world, const char *name, const char *version);
struct object *world_find(const struct world *world, const struct resource *resource, const char *name);
void world_remove(struct world *world, struct object *object);

/* A merge patch in YAML's flow style. */
void world_patch(struct world *world, struct object *object, const char *format, ...) G_GNUC_PRINTF(3, 4);
void world_annotate(struct world *world, struct object *object, const char *key, const char *value);
const char *annotation(const struct object *object, const char *key);

/* What the node runs, and the Machine controller's copy of that. */
void world_set_node(struct world *world, const char *name, const char *kubelet, bool ready);
void world_copy_status(struct world *world, const char *name);

/* The kubelet renews its Lease. A node has none before the first call. */
void world_heartbeat(struct world *world, const char *name);

/* The snap controller's last write of a success, with the node ready at this version. */
void world_finish_snap(struct world *world, const char *name, const char *kubelet);

/* Puts the Cluster under a RolloutPolicy with one wave, and these further members in YAML. A new leader takes over. */
void world_set_policy(struct world *world, const char *members);

struct snapshot *world_snapshot(struct world *world);

/* Whether the write's chain may go on. */
bool world_write(struct world *world, const struct write *write);

/* Decides and applies until nothing changes. Returns the Events sent, one "Event: message [Reason]" a line. */
char *world_settle(struct world *world);

/* A mark of Capstan's that is still there, or NULL. */
char *world_mark_left(const struct world *world);
