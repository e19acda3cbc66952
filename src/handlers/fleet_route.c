/* From a changed object to the Clusters that it concerns. */
#include "fleet_private.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/names.h"
#include "capstan/handlers/addons/decide.h"

#include <string.h>

static void enqueue(struct fleet *fleet, const char *namespace, const char *name)
{
    if (!atomic_load(&fleet->warm))
        return; /* every Cluster gets a look when it turns warm */
    g_autofree char *key = g_strconcat(namespace, "/", name, NULL);
    queue_add(fleet->work, key);
}

void fleet_enqueue_known(struct fleet *fleet, const char *namespace, const char *name)
{
    g_autoptr(record_t) cluster = store_get(fleet->feeds[KIND_CLUSTER].store, namespace, name);
    if (cluster)
        enqueue(fleet, namespace, name);
}

static void enqueue_each(struct fleet *fleet, const GPtrArray *clusters)
{
    EACH (const struct record, cluster, clusters)
        enqueue(fleet, cluster->namespace, cluster->name);
}

void fleet_enqueue_all(struct fleet *fleet, const char *namespace)
{
    g_autoptr(GPtrArray) clusters = store_all(fleet->feeds[KIND_CLUSTER].store, namespace);
    enqueue_each(fleet, clusters);
}

static void route_cluster(struct fleet *fleet, const struct cluster *cluster)
{
    if (cluster->control_plane_group && cluster->control_plane_kind) {
        g_autofree char *crd = crd_name(cluster->control_plane_group, cluster->control_plane_kind);
        if (!fleet_peek_control_planes(fleet, crd))
            fleet_request_survey(fleet);
    }
    enqueue(fleet, cluster->record.namespace, cluster->record.name);
}

static void route_config_map(struct fleet *fleet, const struct record *map)
{
    const struct options *options = fleet->options;
    if (text_equal(map->namespace, options->catalog_namespace) && text_equal(map->name, options->catalog_name))
        fleet_enqueue_all(fleet, NULL);

    if (g_str_has_suffix(map->name, PROVIDER_LOCK_SUFFIX)) {
        g_autofree char *cluster = g_strndup(map->name, strlen(map->name) - strlen(PROVIDER_LOCK_SUFFIX));
        fleet_enqueue_known(fleet, map->namespace, cluster);
    }

    g_autoptr(GPtrArray) naming = store_by_index(fleet->feeds[KIND_CLUSTER].store, map->namespace, map->name);
    enqueue_each(fleet, naming);

    /* An owner that names another by now has to let go. */
    g_autoptr(GPtrArray) owners = config_map_owner_names((const struct config_map *)map);
    EACH (const char, owner, owners)
        fleet_enqueue_known(fleet, map->namespace, owner);
}

static void route(const struct feed *feed, const struct record *record)
{
    struct fleet *fleet = feed->fleet;
    switch (feed->kind) {
    case KIND_CRD:
    case KIND_EXTENSION_CONFIG:
        fleet_request_survey(fleet);
        break;
    case KIND_CLUSTER:
        route_cluster(fleet, (const struct cluster *)record);
        break;
    case KIND_CONFIG_MAP:
        route_config_map(fleet, record);
        break;
    case KIND_SECRET:
        fleet_enqueue_all(fleet, record->namespace);
        break;
    default:
        /* What names no Cluster, such as another tool's proxy, may concern any in its namespace. */
        if (record->index && *record->index)
            fleet_enqueue_known(fleet, record->namespace, record->index);
        else
            fleet_enqueue_all(fleet, record->namespace);
    }
}

static void on_changed(void *context, const struct record *before, const struct record *after)
{
    const struct feed *feed = context;
    if (feed->kind == KIND_CONFIG_MAP && !after)
        config_cache_forget(feed->fleet->config_cache, before->namespace, before->name);

    if (before && (!after || !text_equal(before->index, after->index)))
        route(feed, before);
    if (after)
        route(feed, after);
}

static void on_synced(void *context)
{
    const struct feed *feed = context;
    fleet_request_survey(feed->fleet);
    fleet_enqueue_all(feed->fleet, NULL);
}

struct watch_listener fleet_listener(struct feed *feed)
{
    return (struct watch_listener){ .changed = on_changed, .synced = on_synced, .context = feed };
}
