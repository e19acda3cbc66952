/* Addons: what is read for them, and what is decided. */
#pragma once

#include "capstan/model/changes.h"
#include "capstan/model/snapshot.h"

/* The contents of ConfigMaps by resourceVersion, since only their metadata is watched. Thread-safe. */
struct config_cache *config_cache_new(void);
void config_cache_forget(struct config_cache *cache, const char *namespace, const char *name);
void config_cache_free(struct config_cache *cache);

/* Reads the Cluster's ConfigMaps whose contents the cache lacks, so that it can decide: one request, where a live look
 * takes nine. A failure is left for that look to report. */
void addons_fetch_configs(struct pass *pass, const struct cluster *cluster);

/* Never NULL: what could not be read is recorded in the result. The snapshot holds the Cluster. */
struct addon_facts *addons_observe(struct pass *pass, const struct snapshot *snapshot);
void addon_facts_free(struct addon_facts *facts);

enum addon_state {
    ADDON_DEPLOYED,
    ADDON_DEPLOYING, /* due, and not yet proved deployed */
    ADDON_WAITING,   /* not due: for the control plane, a version or a dependency */
    ADDON_FAILED,    /* due, and CAAPH reports a failure */
    ADDON_REFUSED,   /* wrong, refused or conflicting */
    ADDON_REMOVING,
    ADDON_ORPHANED, /* installed, with no entry anywhere */
    ADDON_STATE_COUNT,
};

const char *addon_state_name(enum addon_state state);

struct addon_report {
    char *name;
    enum addon_state state;
    char *wanted;   /* chart version, or NULL */
    char *deployed; /* likewise */
    char *detail;   /* what it waits for or what is wrong, or NULL */
    char *change;   /* what the plan does to it, for people: "upgrade from 1.0.0 to 1.1.0"; or NULL */
};

typedef struct addons_decision {
    struct changes *changes; /* no writes for a Cluster that is paused or being deleted */
    GPtrArray *reports;      /* dependencies first, then by name */
    char *wrong;             /* why BeforeClusterCreate and BeforeClusterUpgrade hold, or NULL */
    char *waiting; /* why every upgrade hook holds: something due is not deployed, or that is unknown; or NULL */
} addons_decision_t;

/* Pure. The snapshot has PART_MACHINES and PART_ADDONS. */
struct addons_decision *addons_decide(const struct snapshot *snapshot);
void addons_decision_free(struct addons_decision *decision);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(addons_decision_t, addons_decision_free)
