#include "capstan/addons/resolution.h"

#include "field.h"
#include "values.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"

#include <string.h>

static json_t *given(const struct addon *addon, enum layer layer, enum field field)
{
    return addon->entries[layer] ? addon->entries[layer]->fields[field] : NULL;
}

/* The layer that has the last word on a field. If none gives it, the one where the user would best add it. */
static enum layer layer_of(const struct addon *addon, enum field field)
{
    for (enum layer layer = LAYER_COUNT; layer-- > 0;)
        if (given(addon, layer, field))
            return layer;
    return addon->entries[LAYER_CONFIG_MAP] ? LAYER_CONFIG_MAP
           : addon->entries[LAYER_CHARTS]   ? LAYER_CHARTS
                                            : LAYER_CATALOG;
}

static json_t *setting(const struct addon *addon, enum field field)
{
    return given(addon, layer_of(addon, field), field);
}

static const char *text_setting(const struct addon *addon, enum field field, const char *fallback)
{
    const char *text = json_string_value(setting(addon, field));
    return text ? text : fallback;
}

static void note_take(struct addon *addon, enum field field, bool warning, char *text)
{
    const enum layer layer = layer_of(addon, field);
    problems_add_take(addon->problems, (struct problem){ layer, addon->entries[layer]->lines[field], warning, text });
}

#define REFUSE(addon, field, ...) note_take(addon, field, false, g_strdup_printf(__VA_ARGS__))

static void resolve_release(struct addon *addon)
{
    addon->release = (struct release){
        .chart = text_share(text_setting(addon, FIELD_CHART_NAME, NULL)),
        .repository = text_share(text_setting(addon, FIELD_REPOSITORY_URL, NULL)),
        .name = text_share(text_setting(addon, FIELD_RELEASE_NAME, addon->name)),
        .namespace = text_share(text_setting(addon, FIELD_NAMESPACE, addon->name)),
        .version = text_share(text_setting(addon, FIELD_CHART_VERSION, NULL)),
    };
    addon->names_version = layer_of(addon, FIELD_CHART_VERSION) != LAYER_CATALOG;
    if (strlen(addon->release.name) > RELEASE_NAME_LIMIT)
        REFUSE(addon, FIELD_RELEASE_NAME, "the name is too long for a Helm release; add a ReleaseName of at most %d",
               RELEASE_NAME_LIMIT);

    g_autoptr(GString) missing = g_string_new(NULL);
    enum field last = FIELD_CHART_NAME;
    for (enum field field = FIELD_CHART_NAME; field <= FIELD_REPOSITORY_URL; field++)
        if (!setting(addon, field))
            g_string_append_printf(missing, "%s%s", missing->len ? ", " : "", field_names[last = field]);
    if (missing->len)
        REFUSE(addon, last, "no %s is given%s; add what is missing", missing->str,
               addon->entries[LAYER_CATALOG] ? ", here or in the catalog" : ", and no catalog has this addon");
}

static void resolve_values(struct addon *addon, const struct layers *layers)
{
    const bool template = layer_of(addon, FIELD_VALUES) == LAYER_CATALOG || !setting(addon, FIELD_VALUES);
    const enum field blamed =
        template && given(addon, LAYER_CONFIG_MAP, FIELD_VALUES_TEMPLATE) ? FIELD_VALUES_TEMPLATE : FIELD_VALUES;
    const bool own =
        given(addon, LAYER_CONFIG_MAP, FIELD_VALUES) || given(addon, LAYER_CONFIG_MAP, FIELD_VALUES_TEMPLATE);
    addon->names_values = own || given(addon, LAYER_CHARTS, FIELD_VALUES);

    const struct config *keeper = own || !layers->catalog ? layers->config_map : layers->catalog;
    addon->memo = keeper ? keeper->memo : NULL;
    addon->values_key = values_key(addon->name, layers->catalog, addon->entries);
    char *problem = NULL;
    const bool accepted = values_check(addon, &problem);
    if (problem)
        note_take(addon, blamed, accepted, problem);
}

static void resolve_prerequisites(struct addon *addon, const char *cluster)
{
    json_auto_t *secrets = json_object();
    const char *name;
    const json_t *from;
    json_object_foreach (setting(addon, FIELD_SECRETS), name, from) {
        g_autofree char *copy = field_expand_secret_name(name, cluster);
        g_autofree char *source = field_expand_secret_name(json_string_value(from), cluster);
        if (!text_is_dns_subdomain(copy) || !text_is_dns_subdomain(source) || json_object_get(secrets, copy))
            REFUSE(addon, FIELD_SECRETS, "with {cluster} filled in, %.80s is too long or given twice; rename it", name);
        json_object_set_new(secrets, copy, json_string(source));
    }
    json_t *labels = setting(addon, FIELD_NAMESPACE_LABELS);
    if (json_object_size(secrets) + json_object_size(labels) == 0)
        return;
    json_auto_t *prerequisites =
        json_pack("{ss sO sO*}", "namespace", addon->release.namespace, "secrets", secrets, "labels", labels);
    addon->prerequisites = json_to_text(prerequisites);
}

/* The catalog's Secrets go only to the catalog's registry, or a tenant could have them sent to a server of its own. */
static struct registry_secret resolve_registry_secret(struct addon *addon, enum field field)
{
    const struct registry_secret secret = { text_setting(addon, field, NULL), layer_of(addon, field) == LAYER_CATALOG };
    const char *repository = addon->release.repository;
    if (secret.of_catalog &&
        !release_same_repository(repository, json_string_value(given(addon, LAYER_CATALOG, FIELD_REPOSITORY_URL))))
        return (struct registry_secret){ 0 };
    if (secret.name && repository && !g_str_has_prefix(repository, "oci://"))
        note_take(addon, field, true,
                  g_strdup_printf("CAAPH uses %s only for a registry; give an oci:// RepositoryURL, or remove it",
                                  field_names[field]));
    return secret;
}

static void resolve_settings(struct addon *addon, const struct layers *layers)
{
    resolve_release(addon);
    resolve_values(addon, layers);
    resolve_prerequisites(addon, layers->cluster);
    addon->credentials = resolve_registry_secret(addon, FIELD_CREDENTIALS_SECRET);
    addon->ca = resolve_registry_secret(addon, FIELD_CA_SECRET);
    addon->options = setting(addon, FIELD_OPTIONS);
    addon->allow_reinstall = json_is_true(setting(addon, FIELD_ALLOW_REINSTALL));
    addon->adopt = json_is_true(setting(addon, FIELD_ADOPT));
    addon->inputs =
        entry_inputs(addon->entries[LAYER_CONFIG_MAP], addon->entries[LAYER_CHARTS], layers->topology_version);
}

/* The catalog has no say in whether or when an addon is removed. */
static const char *minimum_of(const struct addon *addon, enum field field)
{
    return json_string_value(addon->enabled ? setting(addon, field) : given(addon, LAYER_CONFIG_MAP, field));
}

static void resolve_addon(struct addon *addon, const struct layers *layers)
{
    addon->enabled = layer_of(addon, FIELD_ENABLED) == LAYER_CATALOG || !json_is_false(setting(addon, FIELD_ENABLED));
    addon->min_control_plane_version = minimum_of(addon, FIELD_MIN_CONTROL_PLANE_VERSION);
    addon->min_node_version = minimum_of(addon, FIELD_MIN_NODE_VERSION);
    for (enum layer layer = addon->enabled ? LAYER_CATALOG : LAYER_CONFIG_MAP; layer < LAYER_COUNT; layer++)
        EACH (const struct problem, problem, addon->entries[layer] ? addon->entries[layer]->problems : NULL)
            problems_add_take(addon->problems,
                              (struct problem){ layer, problem->line, problem->warning, g_strdup(problem->text) });
    if (addon->enabled && !problems_peek_error(addon->problems))
        resolve_settings(addon, layers);
}

static void addon_free(struct addon *addon)
{
    release_clear(&addon->release);
    g_ptr_array_unref(addon->problems);
    g_ptr_array_unref(addon->depends_on);
    g_free(addon->name);
    g_free(addon->inputs);
    g_free(addon->values_key);
    g_free(addon->prerequisites);
    g_free(addon);
}

static struct addon *find(const GPtrArray *addons, const char *name)
{
    EACH (struct addon, addon, addons)
        if (text_equal(addon->name, name))
            return addon;
    return NULL;
}

const struct addon *resolution_peek(const struct resolution *resolution, const char *name)
{
    return resolution ? find(resolution->addons, name) : NULL;
}

static void select_entry(struct resolution *resolution, const struct entry *entry, enum layer layer)
{
    struct addon *addon = find(resolution->addons, entry->name);
    if (!addon) {
        addon = g_new0(struct addon, 1);
        addon->name = g_strdup(entry->name);
        addon->problems = problems_new();
        addon->depends_on = g_ptr_array_new();
        addon->entries[LAYER_CATALOG] = config_peek(resolution->catalog, entry->name);
        g_ptr_array_add(resolution->addons, addon);
    }
    addon->entries[layer] = entry;
}

static void select_addons(struct resolution *resolution, const json_t *charts)
{
    EACH (const struct entry, entry, resolution->catalog ? resolution->catalog->entries : NULL)
        if (json_is_true(entry->fields[FIELD_ENABLED]))
            select_entry(resolution, entry, LAYER_CATALOG);
    EACH (const struct entry, entry, resolution->config_map ? resolution->config_map->entries : NULL)
        select_entry(resolution, entry, LAYER_CONFIG_MAP);

    const char *name;
    const json_t *chart;
    json_object_foreach ((json_t *)charts, name, chart) {
        struct entry *entry = entry_from_chart(name, chart);
        g_ptr_array_add(resolution->charts, entry);
        select_entry(resolution, entry, LAYER_CHARTS);
    }
}

static void refuse_shared_releases(const GPtrArray *addons)
{
    EACH (struct addon, addon, addons)
        EACH (const struct addon, other, addons)
            if (other_index < addon_index && release_same(&addon->release, &other->release))
                REFUSE(addon, FIELD_RELEASE_NAME, "addon %s is also the release %s/%s; give one another ReleaseName",
                       other->name, addon->release.namespace, addon->release.name);
}

/* A depth-first walk along DependsOn. */
struct ordering {
    const GPtrArray *addons;
    GPtrArray *path;
    GPtrArray *ordered;
};

static char *show_chain(const GPtrArray *path, guint from, const char *last)
{
    GString *chain = g_string_new(NULL);
    for (guint index = from; index < path->len; index++)
        g_string_append_printf(chain, "%s -> ", ((const struct addon *)path->pdata[index])->name);
    return g_string_free(g_string_append(chain, last), false);
}

static void refuse_cycle(const GPtrArray *path, guint from, const char *name)
{
    g_autofree char *chain = show_chain(path, from, name);
    EACH (struct addon, member, path)
        if (member_index >= from && member->enabled)
            REFUSE(member, FIELD_DEPENDS_ON, "DependsOn goes round in a circle: %s; remove one link", chain);
}

/* The addon that this link leads to. NULL if it is not to be followed. */
static struct addon *follow_link(const struct ordering *ordering, struct addon *addon, const char *name)
{
    struct addon *needed = find(ordering->addons, name);
    if (addon->enabled && (!needed || !needed->enabled)) {
        g_autofree char *chain = show_chain(ordering->path, 0, name);
        REFUSE(addon, FIELD_DEPENDS_ON, "DependsOn names %s: %s; %s it, or remove the link",
               needed ? "a disabled addon" : "no addon of this cluster", chain, needed ? "enable" : "add");
        if (needed)
            REFUSE(needed, FIELD_ENABLED, "it stays, since %s depends on it; disable that too, or remove the link",
                   addon->name);
        return NULL;
    }
    guint from;
    if (!g_ptr_array_find(ordering->path, needed, &from))
        return needed;
    refuse_cycle(ordering->path, from, name);
    return NULL;
}

static void put_in_order(struct ordering *ordering, struct addon *addon)
{
    if (g_ptr_array_find(ordering->ordered, addon, NULL))
        return;
    g_ptr_array_add(ordering->path, addon);
    size_t index;
    const json_t *name;
    json_array_foreach (setting(addon, FIELD_DEPENDS_ON), index, name) {
        struct addon *needed = follow_link(ordering, addon, json_string_value(name));
        if (!needed)
            continue;
        put_in_order(ordering, needed);
        g_ptr_array_add(addon->depends_on, needed);
    }
    g_ptr_array_remove(ordering->path, addon);
    g_ptr_array_add(ordering->ordered, addon);
}

static void put_dependencies_first(GPtrArray *addons)
{
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    g_autoptr(GPtrArray) ordered = g_ptr_array_new();
    struct ordering ordering = { addons, path, ordered };
    EACH (struct addon, addon, addons)
        put_in_order(&ordering, addon);
    EACH (struct addon, addon, ordered)
        addons->pdata[addon_index] = addon;
}

static int compare_addons(const void *a, const void *b)
{
    return strcmp((*(const struct addon *const *)a)->name, (*(const struct addon *const *)b)->name);
}

static char *layer_problem(const struct layers *layers)
{
    if (layers->charts && !json_is_object(layers->charts) && !json_is_null(layers->charts))
        return g_strdup("addons.charts must be a mapping; write it as {metallb: {}}");
    const bool catalog = layers->catalog && layers->catalog->too_large;
    if (catalog || (layers->config_map && layers->config_map->too_large))
        return g_strdup_printf("the entries of the %s come to more than %d MiB with their aliases expanded; give less",
                               catalog ? "catalog" : "addon ConfigMap", LAYER_SIZE_LIMIT / (1024 * 1024));
    const char *full = layers->catalog && layers->catalog->too_many           ? "the catalog"
                       : layers->config_map && layers->config_map->too_many   ? "the addon ConfigMap"
                       : json_object_size(layers->charts) > ADDON_COUNT_LIMIT ? "addons.charts"
                                                                              : NULL;
    return full ? g_strdup_printf("%s has more than %d entries; give fewer", full, ADDON_COUNT_LIMIT) : NULL;
}

struct resolution *resolution_new(const struct layers *layers)
{
    struct resolution *resolution = g_new0(struct resolution, 1);
    resolution->addons = ARRAY_OWNING(addon_free);
    resolution->charts = ARRAY_OWNING(entry_free);
    resolution->catalog = config_ref(layers->catalog);
    resolution->config_map = config_ref(layers->config_map);
    resolution->problem = layer_problem(layers);
    if (resolution->problem)
        return resolution;

    select_addons(resolution, layers->charts);
    g_ptr_array_sort(resolution->addons, compare_addons);
    EACH (struct addon, addon, resolution->addons)
        resolve_addon(addon, layers);
    refuse_shared_releases(resolution->addons);
    put_dependencies_first(resolution->addons);
    return resolution;
}

void resolution_free(struct resolution *resolution)
{
    if (!resolution)
        return;
    g_ptr_array_unref(resolution->addons);
    g_ptr_array_unref(resolution->charts);
    config_unref(resolution->catalog);
    config_unref(resolution->config_map);
    g_free(resolution->problem);
    g_free(resolution);
}
