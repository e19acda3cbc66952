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

struct own_writes {
    struct {
        struct store *store; /* NULL if there is nothing to wait for */
        uint64_t version;
    } last[WRITTEN_COUNT];
    int64_t machine_sent_ms;     /* when the last write to a Machine set out; 0 if it dates nothing */
    uint64_t proxy_spec_version; /* of the last write to the spec of a HelmChartProxy, or 0 */
};

/* Makes a write to the management cluster, and notes it if the pass keeps such notes. */
bool own_writes_send(const struct pass *pass, const struct write *write, GError **error);

/* Waits a moment for the cache to show them. A pass that began sooner would decide all over again, and lose a race
 * against itself. */
void own_writes_await(struct own_writes *writes);

/* Whether the cached Machines are known to be as a list would have shown them less than a second ago. Takes NULL. */
bool own_writes_date_machines(const struct own_writes *writes);
