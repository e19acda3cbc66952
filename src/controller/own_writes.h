/* The last write that a Cluster's passes have made to each watched kind. A watch delivers in order, so a cache that
 * shows such a write also shows all that happened to its kind before. */
#pragma once

#include "capstan/controller/pass.h"
#include "capstan/model/changes.h"

enum written {
    WRITTEN_CLUSTER,
    WRITTEN_CONTROL_PLANE,
    WRITTEN_DEPLOYMENT,
    WRITTEN_MACHINE,
    WRITTEN_PROXY,
    WRITTEN_COUNT,
};

struct own_write {
    struct store *store; /* NULL if there has been none */
    uint64_t version;
    unsigned lists; /* that the store had had before it */
    bool awaited;
};

struct own_writes {
    struct own_write last[WRITTEN_COUNT];
    int64_t machine_sent_ms;     /* when the last write to a Machine set out; 0 if it dates nothing */
    uint64_t proxy_spec_version; /* of the last write to the spec of a HelmChartProxy, or 0 */
};

/* Makes a write to the management cluster, and notes it if the pass keeps such notes. */
bool own_writes_send(const struct pass *pass, const struct write *write, GError **error);

/* Waits a moment for the cache to show them. A pass that began sooner would decide all over again, and lose a race
 * against itself. */
void own_writes_await(struct own_writes *writes);

/* Whether the cache has yet to show the last one to this Cluster. A busy API server's watches can lag by minutes, and
 * meanwhile every write that is locked to the cached Cluster would conflict. */
bool own_writes_outdate_cluster(const struct own_writes *writes, const struct record *cached);

/* Whether the cached Machines are known to be as a list would have shown them less than a second ago. Takes NULL. */
bool own_writes_date_machines(const struct own_writes *writes);
