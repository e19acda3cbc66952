/* What the parts of `capstan validate` share. */
#pragma once

#include "findings.h"
#include "manifest.h"

#include "capstan/addons/resolution.h"
#include "capstan/capi/cluster.h"

/* An object, or a layer of entries, and where it was read. */
struct origin {
    const struct manifest *file;
    const struct yaml_node *object;
    const struct yaml_node *entries;
    struct config *config;
    bool named; /* by a Cluster */
};

struct validation {
    GPtrArray *files;
    GPtrArray *config_maps;
    GPtrArray *clusters;
    GPtrArray *deployments; /* MachineDeployments */
    GPtrArray *policies;
    struct origin *catalog; /* one of config_maps, or NULL */
    struct findings *findings;
    size_t checked;
    bool misses_catalog; /* none was given, and it might have completed an entry */
};

static inline const char *peek_metadata(const struct origin *origin, const char *key)
{
    return yaml_node_peek_text(yaml_node_peek(yaml_node_peek(origin->object, "metadata"), key));
}

/* Where an object names no namespace, it may be applied to any. */
static inline bool may_share_namespace(const struct origin *origin, const struct cluster *cluster)
{
    const char *namespace = peek_metadata(origin, "namespace");
    return !namespace || !*cluster->record.namespace || g_str_equal(namespace, cluster->record.namespace);
}

void validate_cluster(struct validation *check, const struct origin *origin);

/* The capstan/ annotations of an object that is no Cluster. */
void validate_other_annotations(struct validation *check, const struct origin *origin);

void validate_policies(struct validation *check);

void validate_catalog(struct validation *check);

/* `value` is the Cluster's variable, or what stands for it. */
void validate_cluster_addons(struct validation *check, const struct origin *value, const struct cluster *cluster);

/* Those that no Cluster names. It returns how many of them it passed over. */
size_t validate_config_maps(struct validation *check);
