/* Which Clusters own an addon ConfigMap, so that it moves with them and goes with the last. Pure.
 *
 * Either all that name it own it, or none does: with only some, it would be deleted while the others still need it. */
#pragma once

#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/installation.h"
#include "capstan/model/changes.h"

enum {
    OWNER_LIMIT = 64, /* past it the ConfigMap has LABEL_MOVE instead */
};

struct ownership {
    const struct installation *installation;
    const struct config_map *map;
    bool catalog;
    bool crowded;      /* more than OWNER_LIMIT Clusters name it, and its owners are not foreign */
    GPtrArray *users;  /* the Clusters that name it, unless it is crowded */
    GPtrArray *owners; /* the Clusters that exist of config_map_owner_names */
};

/* Whether another tool has given it an owner. That one's deletion would take it along, so even a crowd has to own it
 * then, up to the limit, and another Cluster takes the place of each that goes. */
bool owners_are_foreign(const struct config_map *map);

/* At most one write. Returns a Cluster that it makes an owner, or NULL. */
const struct cluster *owners_decide(const struct ownership *ownership, struct changes *changes);
