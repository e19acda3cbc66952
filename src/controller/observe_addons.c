/* Reading what the decision on a Cluster's addons needs. */
#include "addon_reader.h"

#include "capstan/addons/decide.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "own_writes.h"

static bool read_entries(const struct addon_reader *reader, const struct snapshot *snapshot, const json_t *replacement,
                         GError **error)
{
    if (!reader->cluster->topology_version && snapshot->read_error)
        return fail(error, ERROR_UNAVAILABLE, "cannot tell which Kubernetes version runs: %s", snapshot->read_error);
    struct addon_facts *facts = reader->facts;
    g_autoptr(config_t) own = replacement ? config_parse(json_object_get(replacement, "data"), false) : NULL;
    if (!replacement && reader->cluster->has_chart_config) {
        struct record *map = NULL;
        const bool read = addon_reader_get_config(reader, false, &map, &own, error);
        facts->config_map = (struct config_map *)map;
        facts->config_map_missing = !map && !own;
        if (!own)
            return read;
    }
    g_autoptr(record_t) catalog_map = NULL;
    g_autoptr(config_t) catalog = NULL;
    if (!addon_reader_get_config(reader, true, &catalog_map, &catalog, error))
        return false;
    g_autofree char *version = addons_kubernetes_version(snapshot);
    facts->resolution = resolution_new(&(struct layers){
        .catalog = catalog,
        .config_map = own,
        .charts = reader->cluster->charts,
        .cluster = reader->cluster->record.name,
        .topology_version = version,
    });
    return true;
}

/* Adds what the labels select and the index, if any, confirms. Without CAAPH there is nothing to add. */
static bool collect(const struct addon_reader *reader, enum kind kind, const char *index, const char *labels,
                    GPtrArray *into, GError **error)
{
    GError *cause = NULL;
    g_autoptr(GPtrArray) found = pass_select(reader->pass, reader->source, kind, index, labels, &cause);
    EACH (const struct record, record, found)
        if (!index || text_equal(record->index, index))
            g_ptr_array_add(into, record_ref(record));
    reader->facts->caaph_missing |= error_is(cause, ERROR_NOT_FOUND);
    return tolerate_absence_take(cause, error);
}

/* The proxies that are not labelled as Capstan's, less those that can select only some other Cluster. */
static bool collect_others(const struct addon_reader *reader, const char *labels, GError **error)
{
    g_autofree char *its_own = g_strconcat(INDEX_OTHERS_OF, reader->pass->name, NULL);
    GPtrArray *others = reader->facts->others;
    if (reader->source == SOURCE_CACHE) {
        const bool read = collect(reader, KIND_CHART_PROXY, INDEX_OTHERS, NULL, others, error) &&
                          collect(reader, KIND_CHART_PROXY, its_own, NULL, others, error);
        records_sort_by_name(others);
        return read;
    }
    g_autoptr(GPtrArray) found = records_new();
    const bool read = collect(reader, KIND_CHART_PROXY, NULL, labels, found, error);
    EACH (const struct record, record, found)
        if (text_equal(record->index, INDEX_OTHERS) || text_equal(record->index, its_own))
            g_ptr_array_add(others, record_ref(record));
    return read;
}

static bool lacks_a_proxy(const struct addon_reader *reader)
{
    EACH (const struct addon, addon, reader->facts->resolution->addons)
        if (addon->enabled && !addon_facts_peek_proxy(reader->facts, reader->pass->name, addon->name))
            return true;
    return false;
}

/* A store cannot tell a missing CRD from an empty list. */
static bool cache_lacks_caaph(const struct addon_reader *reader)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(record_t) crd = pass_get(reader->pass, SOURCE_CACHE, KIND_CRD, "", CHART_PROXY_CRD, &cause);
    return !crd && error_is(cause, ERROR_NOT_FOUND);
}

/* Chart proxies come first: what one says it has passed on must be in the release proxies read after it. */
static bool read_proxies(const struct addon_reader *reader, GError **error)
{
    struct addon_facts *facts = reader->facts;
    g_autofree char *labels = g_strconcat(LABEL_CLUSTER_NAME "=", reader->pass->name, NULL);
    if (!collect(reader, KIND_CHART_PROXY, reader->pass->name, labels, facts->proxies, error))
        return false;
    if (reader->source == SOURCE_CACHE && facts->resolution && facts->proxies->len == 0)
        facts->caaph_missing = cache_lacks_caaph(reader);
    if (!facts->resolution || facts->caaph_missing)
        return true;

    if (!collect_others(reader, "!" LABEL_ADDON, error))
        return false;
    if (reader->source == SOURCE_LIVE && lacks_a_proxy(reader) &&
        !collect_others(reader, LABEL_ADDON ",!" LABEL_CLUSTER_NAME, error))
        return false;
    return collect(reader, KIND_RELEASE_PROXY, reader->pass->name, labels, facts->releases, error);
}

/* From the cache where it can answer, even for a live pass: the label is checked again before anything is copied. */
static bool read_secret(const struct addon_reader *reader, const char *name, GError **error)
{
    struct pass *pass = reader->pass;
    if (!name || prerequisites_peek_secret(reader->facts->secrets, NULL, name))
        return true;

    GError *cause = NULL;
    g_autoptr(record_t) secret =
        pass->cache ? pass_get(pass, SOURCE_CACHE, KIND_SECRET, pass->namespace, name, &cause) : NULL;
    if (!secret && reader->source == SOURCE_LIVE) {
        g_clear_error(&cause);
        secret = pass_get(pass, SOURCE_LIVE, KIND_SECRET, pass->namespace, name, &cause);
    }
    if (secret && ((const struct secret *)secret)->copyable)
        g_ptr_array_add(reader->facts->secrets, g_steal_pointer(&secret));
    return tolerate_absence_take(cause, error);
}

static bool read_secrets_of(const struct addon_reader *reader, const char *prerequisites, GError **error)
{
    json_auto_t *parsed = prerequisites_parse(prerequisites);
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source)
        if (!read_secret(reader, json_string_value(source), error))
            return false;
    return true;
}

static const GPtrArray *peek_addons(const struct addon_facts *facts)
{
    return facts->resolution ? facts->resolution->addons : NULL;
}

static bool read_secrets(const struct addon_reader *reader, GError **error)
{
    EACH (const struct addon, addon, peek_addons(reader->facts))
        if (!read_secrets_of(reader, addon->prerequisites, error) ||
            !read_secret(reader, addon->credentials.of_catalog ? NULL : addon->credentials.name, error) ||
            !read_secret(reader, addon->ca.of_catalog ? NULL : addon->ca.name, error))
            return false;
    EACH (const struct chart_proxy, proxy, reader->facts->proxies)
        if (!read_secrets_of(reader, proxy->prerequisites, error))
            return false;
    return true;
}

void observe_addons(struct pass *pass, struct snapshot *snapshot, const json_t *config_map)
{
    const struct cluster *cluster = snapshot->cluster;
    addon_facts_free(snapshot->addons);
    struct addon_facts *facts = snapshot->addons = addon_facts_new();
    snapshot->free_addons = addon_facts_free;
    snapshot->parts |= PART_ADDONS;
    facts->catalog_namespace = g_strdup(pass->options->catalog_namespace);
    facts->catalog_name = g_strdup(pass->options->catalog_name);
    facts->serving = pass->options->serving;
    facts->spec_version = pass->own_writes ? pass->own_writes->proxy_spec_version : 0;
    facts->may_copy = pass->may_call_workload && !cluster->paused && !cluster->record.deleting;

    /* Without `addons` nothing can be due, so the cache is enough, and what it lacks holds nothing up. */
    const bool wanted = cluster->has_addons || config_map;
    const struct addon_reader reader = { pass, wanted || !pass->cache ? snapshot->source : SOURCE_CACHE, cluster,
                                         facts };
    g_autoptr(GError) error = NULL;
    if ((wanted && !read_entries(&reader, snapshot, config_map, &error)) || !read_proxies(&reader, &error) ||
        !read_secrets(&reader, &error))
        facts->read_error = wanted ? g_strdup(error->message) : NULL;
}
