/* What is known of one Cluster's addons. No array is NULL. */
#pragma once

#include "capstan/addons/decide.h"
#include "capstan/addons/resolve.h"

struct addon_facts {
    char *read_error; /* why something could not be read; the rest must then not be trusted */
    bool caaph_missing;
    char *catalog_namespace;
    char *catalog_name;

    bool config_map_missing;
    struct config_map *config_map; /* the one that the Cluster names, or NULL */
    GPtrArray *former_maps;        /* others that it owns at Capstan's doing */
    struct resolution *resolution; /* NULL without `addons`, and without the ConfigMap */

    GPtrArray *proxies;  /* the Cluster's */
    GPtrArray *others;   /* the namespace's chart proxies that are not labelled as Capstan's */
    GPtrArray *releases; /* the Cluster's release proxies, whoever they are from */
    GPtrArray *secrets;  /* the metadata of those named that exist and may be copied */

    /* Only the reconciler copies Secrets. It reads these live, and only for what is out of date. */
    bool may_supply;
    bool supplies_read;
    char *supplies_unread; /* why that failed */
    GPtrArray *sources;
    GPtrArray *copies;
};

struct addon_facts *addon_facts_new(void);

/* Like addons_observe, but as if the Cluster named this ConfigMap: for `capstan plan -f`. */
struct addon_facts *addons_observe_with(struct pass *pass, const struct snapshot *snapshot, const json_t *config_map);
