/* Reading a snapshot of one Cluster, from the cache or live. */
#pragma once

#include "capstan/controller/pass.h"
#include "capstan/model/status.h"

/* Reads the Cluster. ERROR_NOT_FOUND if it is absent. */
struct snapshot *observe(struct pass *pass, enum source source, GError **error);

/* Adds the parts that the snapshot lacks, from the same source. What cannot be read is recorded in the part. */
void observe_parts(struct pass *pass, struct snapshot *snapshot, unsigned parts);

/* For that snapshot, in name order. NULL on a read error. */
GPtrArray *observe_machines(struct pass *pass, const struct snapshot *snapshot, GError **error);

/* Whether a snapshot `for_claims` would take fewer reads than a list. Takes the cached Machines, or NULL. */
bool observe_can_spare_workers(const struct pass *pass, const GPtrArray *cached);

/* Every RolloutPolicy, in name order; none without their CRD. NULL on a read error. */
GPtrArray *observe_policies(struct pass *pass, enum source source, GError **error);

/* Sets the snapshot's policies and placement. */
void observe_placement(struct pass *pass, struct snapshot *snapshot);

/* Adds a view for each node_read, always live. `evictions` is what the views tell of refused ones, or NULL. */
void observe_nodes(struct pass *pass, struct snapshot *snapshot, const GPtrArray *reads, GHashTable *evictions);

/* Adds a view for each check_read, always live. `plurals` keeps what discovery has told of each kind. */
void observe_checks(struct pass *pass, struct snapshot *snapshot, const GPtrArray *reads, GHashTable *plurals);

/* Reads the Cluster's ConfigMaps whose contents the cache lacks, so that it can decide: one request, where a live pass
 * takes nine. A failure is left for that pass to report. */
void observe_addon_configs(struct pass *pass, const struct cluster *cluster);

/* Whether a live read finds the ConfigMap, the catalog and the policies as this cached snapshot has them. All Clusters
 * that name the ConfigMap share such a read, if it began after `since_ms` and less than a second ago. */
bool observe_entries_unchanged(struct pass *pass, const struct snapshot *cached, int64_t since_ms);

/* Sets PART_ADDONS afresh. With a `config_map`, it is as if the Cluster named that one: for `capstan plan -f`. */
void observe_addons(struct pass *pass, struct snapshot *snapshot, const json_t *config_map);

/* Reads the Secrets that addons_status.reads asks for, so that no other Secret's content is ever read. Only a live
 * snapshot gets them. Returns whether it did, in which case the addons are to be decided again. */
bool observe_prerequisites(struct pass *pass, struct snapshot *snapshot, const GPtrArray *reads);

/* Decides for the addons, and notes in the snapshot what an upgrade has to wait for. It wants PART_ADDONS. */
struct addons_status *observe_addons_verdict(struct snapshot *snapshot);

/* For a hook: what the addons hold up. Only the event loop may ask this of a cached snapshot. It wants PART_MACHINES.
 */
struct addon_holds observe_addon_holds(struct pass *pass, struct snapshot *snapshot);

/* Takes a snapshot that has every part, and decides on it. */
struct cluster_status *observe_status_take(struct snapshot *snapshot, int64_t now_ms);
