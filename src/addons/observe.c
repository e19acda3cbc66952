#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

struct look {
    struct pass *pass;
    enum source source;
    const struct cluster *cluster;
    struct addon_facts *facts;
};

struct addon_facts *addon_facts_new(void)
{
    struct addon_facts *facts = g_new0(struct addon_facts, 1);
    facts->former_maps = records_new();
    facts->proxies = records_new();
    facts->others = records_new();
    facts->releases = records_new();
    facts->secrets = records_new();
    facts->sources = records_new();
    facts->copies = records_new();
    return facts;
}

void addon_facts_free(struct addon_facts *facts)
{
    if (!facts)
        return;
    g_free(facts->read_error);
    g_free(facts->catalog_namespace);
    g_free(facts->catalog_name);
    g_free(facts->supplies_unread);
    record_unref((struct record *)facts->config_map);
    resolution_free(facts->resolution);
    g_ptr_array_unref(facts->former_maps);
    g_ptr_array_unref(facts->proxies);
    g_ptr_array_unref(facts->others);
    g_ptr_array_unref(facts->releases);
    g_ptr_array_unref(facts->secrets);
    g_ptr_array_unref(facts->sources);
    g_ptr_array_unref(facts->copies);
    g_free(facts);
}

/* With its data, which the watches leave out. *out stays NULL if it is absent. */
static bool read_whole(const struct look *look, struct api *api, enum kind kind, const char *namespace,
                       const char *name, struct record **out, GError **error)
{
    struct resource resource = kind_resource(kind, &look->pass->installation);
    resource.type = kind == KIND_SECRET ? &secret_type : &config_map_type;
    resource.metadata_only = false;
    GError *cause = NULL;
    *out = api_get(api, &resource, namespace, name, &cause);
    return tolerate_absence_take(cause, error);
}

/* Both results stay NULL if it is absent. */
static bool read_config(const struct look *look, bool catalog, struct record **out_map, struct config **out_config,
                        GError **error)
{
    struct pass *pass = look->pass;
    const char *namespace = catalog ? pass->options->catalog_namespace : pass->namespace;
    const char *name = catalog ? pass->options->catalog_name : look->cluster->record.index;
    if (!namespace || !text_is_dns_subdomain(name))
        return true;

    if (look->source == SOURCE_LIVE) {
        if (!read_whole(look, pass->api, KIND_CONFIG_MAP, namespace, name, out_map, error))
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

static bool read_entries(const struct look *look, const json_t *replacement, GError **error)
{
    struct addon_facts *facts = look->facts;
    g_autoptr(config_t) own = replacement ? config_parse(json_object_get(replacement, "data"), false) : NULL;
    if (!replacement && json_is_object(json_object_get(look->cluster->addons, "helmChartConfig"))) {
        struct record *map = NULL;
        const bool read = read_config(look, false, &map, &own, error);
        facts->config_map = (struct config_map *)map;
        facts->config_map_missing = !map;
        if (!own)
            return read;
    }
    g_autoptr(record_t) catalog_map = NULL;
    g_autoptr(config_t) catalog = NULL;
    if (!read_config(look, true, &catalog_map, &catalog, error))
        return false;
    facts->resolution = resolve(&(struct layers){
        .catalog = catalog,
        .config_map = own,
        .charts = json_object_get(look->cluster->addons, "charts"),
        .cluster = look->cluster->record.name,
        .topology_version = look->cluster->topology_version,
    });
    return true;
}

/* Adds what the labels select and the index confirms. Without CAAPH there is nothing to add. */
static bool collect(const struct look *look, enum kind kind, const char *index, const char *labels, GPtrArray *into,
                    GError **error)
{
    GError *cause = NULL;
    g_autoptr(GPtrArray) found = pass_select(look->pass, look->source, kind, index, labels, &cause);
    EACH (const struct record, record, found)
        if (text_equal(record->index, index))
            g_ptr_array_add(into, record_ref(record));
    look->facts->caaph_missing |= error_is(cause, ERROR_NOT_FOUND);
    return tolerate_absence_take(cause, error);
}

static bool lacks_a_proxy(const struct look *look)
{
    EACH (const struct addon, addon, look->facts->resolution->addons)
        if (addon->enabled && !proxy_peek(look->facts, look->pass->name, addon->name))
            return true;
    return false;
}

/* A store cannot tell a missing CRD from an empty list. */
static bool cache_lacks_caaph(const struct look *look)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(record_t) crd = pass_get(look->pass, SOURCE_CACHE, KIND_CRD, "", CHART_PROXY_CRD, &cause);
    return !crd && error_is(cause, ERROR_NOT_FOUND);
}

/* Chart proxies come first: what one says it has passed on must be in the release proxies read after it. */
static bool read_proxies(const struct look *look, GError **error)
{
    struct addon_facts *facts = look->facts;
    g_autofree char *labels = g_strconcat(LABEL_CLUSTER_NAME "=", look->pass->name, NULL);
    if (!collect(look, KIND_CHART_PROXY, look->pass->name, labels, facts->proxies, error))
        return false;
    if (look->source == SOURCE_CACHE && facts->resolution && facts->proxies->len == 0)
        facts->caaph_missing = cache_lacks_caaph(look);
    if (!facts->resolution || facts->caaph_missing)
        return true;

    if (!collect(look, KIND_CHART_PROXY, INDEX_OTHERS, "!" LABEL_ADDON, facts->others, error))
        return false;
    if (look->source == SOURCE_LIVE && lacks_a_proxy(look) &&
        !collect(look, KIND_CHART_PROXY, INDEX_OTHERS, LABEL_ADDON ",!" LABEL_CLUSTER_NAME, facts->others, error))
        return false;
    return collect(look, KIND_RELEASE_PROXY, look->pass->name, labels, facts->releases, error);
}

/* The cache finds them even for a live look, to spare a list of the namespace; the patch is locked to their version. */
static void read_former_maps(const struct look *look)
{
    if (!look->pass->cache)
        return;
    g_autoptr(GPtrArray) owned = pass_select(look->pass, SOURCE_CACHE, KIND_CONFIG_MAP, INDEX_OWNED, LABEL_OWNED, NULL);
    EACH (const struct config_map, map, owned)
        if (!text_equal(map->record.name, look->cluster->record.index) && owners_include(map->owners, look->cluster))
            g_ptr_array_add(look->facts->former_maps, record_ref(&map->record));
}

/* From the cache where it can answer, even for a live look: the label is checked again before anything is copied. */
static bool read_secret(const struct look *look, const char *name, GError **error)
{
    struct pass *pass = look->pass;
    if (!name || secret_peek(look->facts->secrets, NULL, name))
        return true;

    GError *cause = NULL;
    g_autoptr(record_t) secret =
        pass->cache ? pass_get(pass, SOURCE_CACHE, KIND_SECRET, pass->namespace, name, &cause) : NULL;
    if (!secret && look->source == SOURCE_LIVE) {
        g_clear_error(&cause);
        secret = pass_get(pass, SOURCE_LIVE, KIND_SECRET, pass->namespace, name, &cause);
    }
    if (secret && ((const struct secret *)secret)->copyable)
        g_ptr_array_add(look->facts->secrets, g_steal_pointer(&secret));
    return tolerate_absence_take(cause, error);
}

static bool read_secrets_of(const struct look *look, const char *supplies, GError **error)
{
    json_auto_t *parsed = supplies_parse(supplies);
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source)
        if (!read_secret(look, json_string_value(source), error))
            return false;
    return true;
}

static const GPtrArray *peek_addons(const struct addon_facts *facts)
{
    return facts->resolution ? facts->resolution->addons : NULL;
}

static bool read_secrets(const struct look *look, GError **error)
{
    EACH (const struct addon, addon, peek_addons(look->facts))
        if (!read_secrets_of(look, addon->supplies, error) ||
            !read_secret(look, addon->credentials.of_catalog ? NULL : addon->credentials.name, error) ||
            !read_secret(look, addon->ca.of_catalog ? NULL : addon->ca.name, error))
            return false;
    EACH (const struct chart_proxy, proxy, look->facts->proxies)
        if (!read_secrets_of(look, proxy->supplies, error))
            return false;
    return true;
}

static bool read_pair(const struct look *look, const char *source, const char *namespace, const char *copy,
                      GError **error)
{
    struct pass *pass = look->pass;
    struct api *workload = pass_peek_workload(pass, error);
    struct record *record = NULL;
    if (!workload || !read_whole(look, workload, KIND_SECRET, namespace, copy, &record, error))
        return false;
    if (record)
        g_ptr_array_add(look->facts->copies, record);

    if (!read_whole(look, pass->api, KIND_SECRET, pass->namespace, source, &record, error))
        return false;
    if (record && ((const struct secret *)record)->copyable)
        g_ptr_array_add(look->facts->sources, g_steal_pointer(&record));
    record_unref(record);
    return true;
}

static bool read_supplies(const struct look *look, const char *supplies, GError **error)
{
    json_auto_t *parsed = supplies_parse(supplies);
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source)
        if (!read_pair(look, json_string_value(source), json_peek_text(parsed, "namespace"), copy, error))
            return false;
    return true;
}

/* A trial decision tells which copies are due, so that no other Secret's content is ever read. */
static void read_due_supplies(const struct look *look, const struct snapshot *snapshot)
{
    struct snapshot trial = *snapshot;
    trial.addons = look->facts;
    g_autoptr(GPtrArray) due = addons_due_supplies(&trial);
    g_autoptr(GError) error = NULL;
    EACH (const char, supplies, due)
        if (!read_supplies(look, supplies, &error))
            break;
    look->facts->supplies_read = true;
    look->facts->supplies_unread = error ? g_strdup(error->message) : NULL;
}

static void fetch_if_new(struct pass *pass, const struct cluster *cluster, bool catalog)
{
    g_autoptr(record_t) known = NULL;
    g_autoptr(record_t) read = NULL;
    g_autoptr(config_t) config = NULL;
    if (!read_config(&(struct look){ pass, SOURCE_CACHE, cluster, NULL }, catalog, &known, &config, NULL) && known)
        read_config(&(struct look){ pass, SOURCE_LIVE, cluster, NULL }, catalog, &read, &config, NULL);
}

void addons_fetch_configs(struct pass *pass, const struct cluster *cluster)
{
    if (!cluster->addons)
        return;
    fetch_if_new(pass, cluster, false);
    fetch_if_new(pass, cluster, true);
}

struct addon_facts *addons_observe_with(struct pass *pass, const struct snapshot *snapshot, const json_t *config_map)
{
    const struct cluster *cluster = snapshot->cluster;
    struct addon_facts *facts = addon_facts_new();
    facts->catalog_namespace = g_strdup(pass->options->catalog_namespace);
    facts->catalog_name = g_strdup(pass->options->catalog_name);
    facts->may_supply = pass->may_call_workload && !cluster->paused && !cluster->record.deleting;

    /* Without `addons` nothing can be due, so the cache is enough, and what it lacks holds nothing up. */
    const bool wanted = cluster->addons || config_map;
    const struct look look = { pass, wanted || !pass->cache ? snapshot->source : SOURCE_CACHE, cluster, facts };
    g_autoptr(GError) error = NULL;
    if ((wanted && !read_entries(&look, config_map, &error)) || !read_proxies(&look, &error) ||
        !read_secrets(&look, &error)) {
        facts->read_error = wanted ? g_strdup(error->message) : NULL;
        return facts;
    }
    read_former_maps(&look);
    if (snapshot->source == SOURCE_LIVE && facts->may_supply)
        read_due_supplies(&look, snapshot);
    return facts;
}

struct addon_facts *addons_observe(struct pass *pass, const struct snapshot *snapshot)
{
    return addons_observe_with(pass, snapshot, NULL);
}
