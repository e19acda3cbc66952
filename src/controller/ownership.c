/* One pass over one addon ConfigMap. It is the only writer of its owners, however many Clusters share it. */
#include "capstan/addons/owners.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "memory.h"

static GPtrArray *find_owners(struct store *clusters, const struct config_map *map)
{
    GPtrArray *owners = records_new();
    g_autoptr(GPtrArray) names = config_map_owner_names(map);
    EACH (const char, name, names) {
        struct record *owner = store_get(clusters, map->record.namespace, name);
        if (owner)
            g_ptr_array_add(owners, owner);
    }
    return owners;
}

/* If all its owners were gone already, the garbage collector would delete the ConfigMap at once. */
static bool confirm_owner(struct pass *pass, const struct record *cached, GError **error)
{
    g_autoptr(record_t) live = pass_get(pass, SOURCE_LIVE, KIND_CLUSTER, cached->namespace, cached->name, error);
    return live && ((text_equal(live->uid, cached->uid) && text_equal(live->index, cached->index)) ||
                    fail(error, ERROR_CONFLICT, "Cluster %s has changed", cached->name));
}

/* Only a refusal is news: the Clusters' own passes tell of an outage, and a lost race is no trouble. */
static void tell_of_refusal(const struct pass *pass, const struct actor *actor, struct reconcile_memory *memory,
                            const struct record *map, const GError *error)
{
    if (!error_is(error, ERROR_FORBIDDEN) && !error_is(error, ERROR_INVALID))
        return;
    const struct resource resource = kind_resource(KIND_CONFIG_MAP, &pass->installation);
    g_autoptr(changes_t) changes = changes_new();
    changes_notice_take(changes, &resource, map, EVENT_WARNING, "RequestFailed",
                        blocker_new(REASON_REQUEST_FAILED,
                                    "cannot set the owners of ConfigMap %s: %s; Capstan keeps trying: allow it, or "
                                    "annotate the ConfigMap " CAPSTAN_OWN "=false",
                                    map->name, error->message));
    memory_notice(memory, TOPIC_ERRORS, pass, changes, actor);
}

struct reconcile_result reconcile_config_map(struct cache *cache, const struct actor *actor,
                                             struct reconcile_memory *memory, const char *namespace, const char *name)
{
    g_auto(pass_t) pass = pass_begin(cache, namespace, name);
    struct store *clusters = cache_peek_store(cache, KIND_CLUSTER, namespace);
    g_autoptr(record_t) map = pass_get(&pass, SOURCE_CACHE, KIND_CONFIG_MAP, namespace, name, NULL);
    if (!map || !store_synced(clusters) || !pass_serves(&pass))
        return (struct reconcile_result){ .gone = true };

    const bool crowded = store_count_index(clusters, namespace, name) > OWNER_LIMIT &&
                         !owners_are_foreign((const struct config_map *)map);
    g_autoptr(GPtrArray) users = crowded ? NULL : store_by_index(clusters, namespace, name);
    g_autoptr(GPtrArray) owners = find_owners(clusters, (const struct config_map *)map);
    const struct ownership ownership = {
        .installation = &pass.installation,
        .map = (const struct config_map *)map,
        .catalog =
            text_equal(namespace, pass.options->catalog_namespace) && text_equal(name, pass.options->catalog_name),
        .crowded = crowded,
        .users = users,
        .owners = owners,
    };
    g_autoptr(changes_t) changes = changes_new();
    const struct cluster *newcomer = owners_decide(&ownership, changes);

    g_autoptr(GError) error = NULL;
    if ((!newcomer || confirm_owner(&pass, &newcomer->record, &error)) && changes_apply(&pass, changes, actor, &error))
        return (struct reconcile_result){ .gone = true, .again_ms = changes->again_ms };
    tell_of_refusal(&pass, actor, memory, map, error);
    return (struct reconcile_result){ .failed = true };
}
