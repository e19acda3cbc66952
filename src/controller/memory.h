/* What the reconciler remembers of a Cluster between passes, so as to say each thing once and keep the gauges right.
 * Losing it costs no more than a repeated Event or read. */
#pragma once

#include "capstan/controller/reconcile.h"
#include "capstan/model/status.h"
#include "own_writes.h"

enum topic {
    TOPIC_ADDONS,
    TOPIC_UPGRADE,
    TOPIC_ERRORS,
    TOPIC_COUNT,
};

struct reconcile_memory {
    GPtrArray *noticed[TOPIC_COUNT]; /* the hashes of the notices that stand, or NULL */
    GHashTable *evictions;           /* the last pass's that were refused, or NULL */
    int64_t recheck_ms;              /* when its copied Secrets are next checked: losing it delays that */
    int addons[ADDON_STATE_COUNT];
    struct own_writes own_writes;
    bool deferred; /* the last pass advanced the claimed Machines, and left the rest of the decision to this one */
    struct {
        uint64_t versions; /* the sum of the resourceVersions of the Cluster and its HelmChartProxies */
        int64_t since_ms;
    } seen;
    struct history_memory *history;
    GHashTable *plurals; /* of the objects that its checks read; or NULL */
    const char *upgrade; /* the label that it is counted under, or NULL */
    struct {
        char *namespace, *name; /* NULL while it has none */
        const char *states[CONDITION_COUNT];
    } series; /* its own, with --cluster-metrics */
};

/* Event de-duplication: sends those notices that did not stand in the last changes of this topic. */
void memory_notice(struct reconcile_memory *memory, enum topic topic, const struct pass *pass,
                   const struct changes *changes, const struct actor *actor);

void memory_count_addons(struct reconcile_memory *memory, const GPtrArray *addons);
void memory_count_upgrade(struct reconcile_memory *memory, const struct upgrade_status *status); /* takes NULL */

/* Keeps a managed Cluster's own series. A NULL verdict leaves that state as it is. */
void memory_show_cluster(struct reconcile_memory *memory, const struct snapshot *snapshot,
                         const struct verdict *const verdicts[CONDITION_COUNT]);

GHashTable *memory_peek_plurals(struct reconcile_memory *memory);

/* Has each gauge show zero rather than nothing. */
void memory_declare_gauges(void);
