#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <string.h>

/* Searching the text spares each of a thousand clusters from parsing the owners of the ConfigMap that they share. */
bool owners_include(const char *owners, const struct cluster *cluster)
{
    g_autofree char *member = g_strconcat("\"uid\":\"", cluster->record.uid, "\"", NULL);
    return owners && strstr(owners, member);
}

static bool is_cluster(const json_t *owner)
{
    const char *api_version = json_peek_text(owner, "apiVersion");
    return text_equal(json_peek_text(owner, "kind"), "Cluster") && api_version &&
           g_str_has_prefix(api_version, "cluster.x-k8s.io/");
}

/* By name, so that an earlier Cluster of this name goes too. */
static json_t *owners_without(const char *owners, const struct cluster *cluster)
{
    json_auto_t *all = owners ? json_loads(owners, 0, NULL) : NULL;
    json_t *rest = json_array();
    size_t index;
    json_t *owner;
    json_array_foreach (all, index, owner)
        if (!is_cluster(owner) || !text_equal(json_peek_text(owner, "name"), cluster->record.name))
            json_array_append(rest, owner);
    return rest;
}

json_t *owners_with(const char *owners, const struct snapshot *snapshot)
{
    const struct record *cluster = &snapshot->cluster->record;
    json_t *all = owners_without(owners, snapshot->cluster);
    json_array_append_new(all, json_pack("{ss ss ss ss}", "apiVersion", snapshot->cluster_resource.api_version, "kind",
                                         "Cluster", "name", cluster->name, "uid", cluster->uid));
    return all;
}

static void set_owners_take(const struct snapshot *snapshot, struct changes *changes, const struct config_map *map,
                            json_t *owners)
{
    bool owned = false;
    size_t index;
    const json_t *owner;
    json_array_foreach (owners, index, owner)
        owned = owned || is_cluster(owner);

    const struct resource resource = kind_resource(KIND_CONFIG_MAP, &snapshot->installation);
    changes_new_chain(changes);
    json_t *metadata = json_object_get(changes_patch(changes, API_MANAGEMENT, &resource, &map->record), "metadata");
    json_object_set_new(metadata, "ownerReferences", owners);
    json_object_set_new(metadata, "labels", json_pack("{ss?}", LABEL_OWNED, owned ? "true" : NULL));
}

/* Without the label, the owner is another tool's doing. */
static void let_go(const struct snapshot *snapshot, struct changes *changes, const struct config_map *map)
{
    if (map->record.index && owners_include(map->owners, snapshot->cluster))
        set_owners_take(snapshot, changes, map, owners_without(map->owners, snapshot->cluster));
}

void owners_decide(const struct snapshot *snapshot, struct changes *changes)
{
    const struct addon_facts *facts = snapshot->addons;
    EACH (const struct config_map, former, facts->former_maps)
        let_go(snapshot, changes, former);

    const struct config_map *map = facts->config_map;
    if (!map || map->record.deleting)
        return;
    const bool catalog = text_equal(map->record.namespace, facts->catalog_namespace) &&
                         text_equal(map->record.name, facts->catalog_name);
    if (catalog || map->refuses_owners)
        let_go(snapshot, changes, map);
    else if (!owners_include(map->owners, snapshot->cluster))
        set_owners_take(snapshot, changes, map, owners_with(map->owners, snapshot));
}
