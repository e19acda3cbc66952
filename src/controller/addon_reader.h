/* What the readers of addons, of their ConfigMaps and of their Secrets share. */
#pragma once

#include "capstan/addons/facts.h"
#include "capstan/controller/observe.h"

struct addon_reader {
    struct pass *pass;
    enum source source;
    const struct cluster *cluster;
    struct addon_facts *facts;
};

/* A ConfigMap or a Secret with its data, which the watches leave out. *out stays NULL if it is absent. */
bool addon_reader_get_whole(const struct addon_reader *reader, struct api *api, enum kind kind, const char *namespace,
                            const char *name, struct record **out, GError **error);

/* The Cluster's ConfigMap, or the catalog. Both results stay NULL if it is absent, and the map if it is only supposed.
 */
bool addon_reader_get_config(const struct addon_reader *reader, bool catalog, struct record **out_map,
                             struct config **out_config, GError **error);
