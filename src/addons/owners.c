#include "capstan/addons/owners.h"

#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#include <string.h>

/* Searching the text is far cheaper than parsing it. */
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

static json_t *parse(const char *owners)
{
    json_t *list = owners ? json_loads(owners, 0, NULL) : NULL;
    return list ? list : json_array();
}

/* By name, so that an earlier Cluster of this name goes too. NULL removes every Cluster. */
static void remove_cluster(json_t *owners, const char *name)
{
    for (size_t index = json_array_size(owners); index-- > 0;) {
        const json_t *owner = json_array_get(owners, index);
        if (is_cluster(owner) && (!name || text_equal(json_peek_text(owner, "name"), name)))
            json_array_remove(owners, index);
    }
}

static void add_cluster(json_t *owners, const char *api_version, const struct record *cluster)
{
    remove_cluster(owners, cluster->name);
    json_array_append_new(owners, json_pack("{ss ss ss ss}", "apiVersion", api_version, "kind", "Cluster", "name",
                                            cluster->name, "uid", cluster->uid));
}

json_t *owners_with(const char *owners, const struct snapshot *snapshot)
{
    json_t *all = parse(owners);
    add_cluster(all, snapshot->cluster_resource.api_version, &snapshot->cluster->record);
    return all;
}

/* No change of such a Cluster leads back to this ConfigMap, so one that cannot be let go yet is looked at again. */
static void let_go(const struct ownership *ownership, json_t *owners, struct changes *changes)
{
    const struct config_map *map = ownership->map;
    EACH (const struct cluster, owner, ownership->owners) {
        if (text_equal(owner->record.index, map->record.name) || owner->record.deleting ||
            !owners_include(map->owners, owner))
            continue;
        if (owner->paused || owner->config_error)
            changes_again(changes, ADDON_RETRY_MS);
        else
            remove_cluster(owners, owner->record.name);
    }
}

/* `clusterctl move` pauses them all, and sets the owners itself. */
static bool any_unpaused(const GPtrArray *clusters)
{
    EACH (const struct cluster, cluster, clusters)
        if (!cluster->paused)
            return true;
    return false;
}

/* The last of a crowd may all be on their way out, and the ConfigMap is still to go with them. */
static const struct cluster *add_users(const struct ownership *ownership, json_t *owners)
{
    const struct config_map *map = ownership->map;
    const char *api_version = kind_resource(KIND_CLUSTER, ownership->installation).api_version;
    const struct cluster *newcomer = NULL;
    EACH (const struct cluster, user, ownership->users) {
        if (ownership->users->len > OWNER_LIMIT && json_array_size(owners) > OWNER_LIMIT)
            break;
        if (owners_include(map->owners, user) || (user->record.deleting && !map->moves_for_us))
            continue;
        add_cluster(owners, api_version, &user->record);
        newcomer = user;
    }
    return newcomer;
}

static bool has_cluster(const json_t *owners)
{
    size_t index;
    const json_t *owner;
    json_array_foreach (owners, index, owner)
        if (is_cluster(owner))
            return true;
    return false;
}

bool owners_are_foreign(const struct config_map *map)
{
    json_auto_t *owners = parse(map->owners);
    size_t index;
    const json_t *owner;
    json_array_foreach (owners, index, owner)
        if (!is_cluster(owner) || !map->record.index)
            return true;
    return false;
}

const struct cluster *owners_decide(const struct ownership *ownership, struct changes *changes)
{
    const struct config_map *map = ownership->map;
    if (map->record.deleting)
        return NULL;
    const bool exempt = ownership->catalog || map->refuses_owners;
    const bool owned = !exempt && !ownership->crowded && any_unpaused(ownership->users);
    json_auto_t *before = parse(map->owners);
    json_auto_t *owners = json_copy(before);

    /* Without the label, the owners are another tool's doing. */
    if (map->record.index && (exempt || ownership->crowded))
        remove_cluster(owners, NULL);
    else
        let_go(ownership, owners, changes);
    const struct cluster *newcomer = owned ? add_users(ownership, owners) : NULL;

    json_auto_t *labels = json_object();
    if (!exempt && ownership->crowded && !map->moves)
        json_object_set_new(labels, LABEL_MOVE, json_string(MARK_OURS));
    else if ((exempt || owned) && map->moves_for_us)
        json_object_set_new(labels, LABEL_MOVE, json_null());
    if (!json_equal(owners, before))
        json_object_set_new(labels, LABEL_OWNED, has_cluster(owners) ? json_string("true") : json_null());
    if (json_object_size(labels) == 0)
        return NULL;

    const struct resource resource = kind_resource(KIND_CONFIG_MAP, ownership->installation);
    json_t *metadata = json_object_get(changes_patch(changes, API_MANAGEMENT, &resource, &map->record), "metadata");
    json_object_set(metadata, "ownerReferences", owners);
    json_object_set(metadata, "labels", labels);
    return newcomer;
}
