/* Reading the ConfigMaps of addons, once for all the Clusters that share one. */
#include "addon_reader.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#define SHARED_READ_MS SECOND_MS

bool addon_reader_get_whole(const struct addon_reader *reader, struct api *api, enum kind kind, const char *namespace,
                            const char *name, struct record **out, GError **error)
{
    struct resource resource = kind_resource(kind, &reader->pass->installation);
    resource.type = kind == KIND_SECRET ? &secret_type : &config_map_type;
    resource.metadata_only = false;
    GError *cause = NULL;
    *out = api_get(api, &resource, namespace, name, &cause);
    return tolerate_absence_take(cause, error);
}

bool addon_reader_get_config(const struct addon_reader *reader, bool catalog, struct record **out_map,
                             struct config **out_config, GError **error)
{
    struct pass *pass = reader->pass;
    const char *namespace = catalog ? pass->options->catalog_namespace : pass->namespace;
    const char *name = catalog ? pass->options->catalog_name : reader->cluster->record.index;
    if (!namespace || !text_is_dns_subdomain(name))
        return true;
    *out_config = config_cache_get_supposed(pass->config_cache, namespace, name, catalog);
    if (*out_config)
        return true;

    if (reader->source == SOURCE_LIVE) {
        if (!addon_reader_get_whole(reader, pass->api, KIND_CONFIG_MAP, namespace, name, out_map, error))
            return false;
        *out_config = *out_map ? config_cache_put(pass->config_cache, (struct config_map *)*out_map, catalog) : NULL;
        return true;
    }
    GError *cause = NULL;
    *out_map = pass_get(pass, SOURCE_CACHE, KIND_CONFIG_MAP, namespace, name, &cause);
    if (!*out_map)
        return tolerate_absence_take(cause, error);
    *out_config = config_cache_get(pass->config_cache, *out_map, catalog);
    return *out_config || fail(error, ERROR_UNAVAILABLE, "ConfigMap %s/%s has not been read yet", namespace, name);
}

/* The ConfigMap's metadata if the cache lacks its contents, else NULL. */
static struct record *find_unread(struct pass *pass, const struct cluster *cluster, bool catalog)
{
    g_autoptr(record_t) known = NULL;
    g_autoptr(config_t) config = NULL;
    const struct addon_reader reader = { pass, SOURCE_CACHE, cluster, NULL };
    return addon_reader_get_config(&reader, catalog, &known, &config, NULL) ? NULL : g_steal_pointer(&known);
}

static void fetch(struct pass *pass, const struct cluster *cluster, const struct record *unread, bool catalog)
{
    /* A read that is under way may be of the version before. */
    const bool answered = config_cache_lock(pass->config_cache, unread, catalog ? CONFIG_READ_CATALOG : CONFIG_READ_OWN,
                                            clock_monotonic_ms());
    g_autoptr(record_t) still_unread = answered ? NULL : find_unread(pass, cluster, catalog);
    g_autoptr(record_t) read = NULL;
    g_autoptr(config_t) config = NULL;
    if (still_unread)
        addon_reader_get_config(&(struct addon_reader){ pass, SOURCE_LIVE, cluster, NULL }, catalog, &read, &config,
                                NULL);
    config_cache_unlock(pass->config_cache, unread, still_unread != NULL);
}

/* An edit that overtakes the read brings one more, which spares each Cluster that has waited a read in full. */
static void fetch_if_new(struct pass *pass, const struct cluster *cluster, bool catalog)
{
    g_autoptr(record_t) unread = find_unread(pass, cluster, catalog);
    if (!unread)
        return;
    fetch(pass, cluster, unread, catalog);
    g_autoptr(record_t) edited = find_unread(pass, cluster, catalog);
    if (edited && !text_equal(edited->resource_version, unread->resource_version))
        fetch(pass, cluster, edited, catalog);
}

void observe_addon_configs(struct pass *pass, const struct cluster *cluster)
{
    if (!cluster->has_addons)
        return;
    fetch_if_new(pass, cluster, false);
    fetch_if_new(pass, cluster, true);
}

static char *describe_entries(const struct config *own, const struct config *catalog, const GPtrArray *policies)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s %s", own ? own->digest : "", catalog ? catalog->digest : "");
    EACH (const struct rollout_policy, policy, policies)
        g_string_append_printf(text, " %s/%" G_GINT64_FORMAT, policy->record.uid, policy->generation);
    return g_string_free(text, false);
}

/* NULL if a read fails. The policies come last: one that was made before an edit is meant for that edit. */
static char *read_entries(struct pass *pass, const struct cluster *cluster)
{
    const struct addon_reader reader = { pass, SOURCE_LIVE, cluster, NULL };
    g_autoptr(record_t) own_map = NULL;
    g_autoptr(record_t) catalog_map = NULL;
    g_autoptr(config_t) own = NULL;
    g_autoptr(config_t) catalog = NULL;
    if (!addon_reader_get_config(&reader, false, &own_map, &own, NULL) ||
        !addon_reader_get_config(&reader, true, &catalog_map, &catalog, NULL))
        return NULL;
    g_autoptr(GPtrArray) policies = observe_policies(pass, SOURCE_LIVE, NULL);
    return policies ? describe_entries(own, catalog, policies) : NULL;
}

static bool confirm_entries(struct pass *pass, const struct snapshot *cached, const char *expected)
{
    const int64_t began_ms = clock_monotonic_ms();
    g_autofree char *found = read_entries(pass, cached->cluster);
    config_cache_confirm(pass->config_cache, &cached->addons->config_map->record, text_or_empty(found), began_ms);
    return text_equal(found, expected);
}

bool observe_entries_unchanged(struct pass *pass, const struct snapshot *cached, int64_t since_ms)
{
    const struct addon_facts *facts = cached->addons;
    if (!facts->config_map || policies_ask_of_namespace(cached->policies, cached->cluster->labels))
        return false;
    const struct record *map = &facts->config_map->record;
    g_autofree char *expected =
        describe_entries(facts->resolution->config_map, facts->resolution->catalog, cached->policies);
    const int64_t after_ms = MAX(since_ms, clock_monotonic_ms() - SHARED_READ_MS);
    if (config_cache_is_confirmed(pass->config_cache, map, expected, after_ms))
        return true;

    const bool answered = config_cache_lock(pass->config_cache, map, CONFIG_READ_ALL, after_ms);
    const bool confirmed = config_cache_is_confirmed(pass->config_cache, map, expected, after_ms);
    const bool reads = !confirmed && !answered;
    const bool unchanged = reads ? confirm_entries(pass, cached, expected) : confirmed;
    config_cache_unlock(pass->config_cache, map, reads);
    return unchanged;
}
