#include "validate.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <string.h>

static const struct config *peek_config(struct validation *check, struct origin *map)
{
    if (!map || map->config)
        return map ? map->config : NULL;
    if (!yaml_node_is_null(map->entries) && map->entries->kind != YAML_MAPPING)
        findings_add(check->findings, map->file->name, map->entries->line, false, peek_metadata(map, "name"),
                     "data must be a mapping; give each addon a key");
    else if (yaml_node_is_null(map->entries))
        findings_add(check->findings, map->file->name, map->object->line, true, peek_metadata(map, "name"),
                     "this ConfigMap has no data, so it gives no addons");
    json_auto_t *data = map->entries ? yaml_node_to_json(map->entries) : NULL;
    check->checked++;
    return map->config = config_parse(data, map == check->catalog);
}

static void report_problem(struct validation *check, const struct origin *layer, const char *addon,
                           const struct problem *problem)
{
    const struct yaml_node *key = yaml_node_peek_key(layer->entries, addon);
    const struct yaml_node *text = yaml_node_peek(layer->entries, addon);
    const int line = !key                             ? layer->object->line
                     : text->literal && problem->line ? text->line + problem->line
                                                      : key->line;
    findings_add(check->findings, layer->file->name, line, problem->warning, addon, problem->text);
}

/* variable_check reports what is wrong with a member of `charts` itself. */
static bool is_charts_own(const struct addon *addon, const struct problem *problem)
{
    EACH (const struct problem, own, problem->layer == LAYER_CHARTS ? addon->entries[LAYER_CHARTS]->problems : NULL)
        if (text_equal(own->text, problem->text))
            return true;
    return false;
}

static bool is_incomplete(const struct release *release)
{
    return release->name && !(release->chart && release->version && release->repository);
}

static void check_addons(struct validation *check, struct origin *map, struct origin *charts, const char *cluster)
{
    json_auto_t *members =
        charts && charts->entries && charts->entries->kind == YAML_MAPPING ? yaml_node_to_json(charts->entries) : NULL;
    g_autoptr(resolution_t) resolution = resolution_new(&(struct layers){
        .catalog = peek_config(check, check->catalog),
        .config_map = peek_config(check, map),
        .charts = members,
        .cluster = cluster,
    });
    const struct origin *layers[LAYER_COUNT] = { check->catalog, map, charts };
    const struct origin *whole = map ? map : charts ? charts : check->catalog;
    if (resolution->problem)
        findings_add(check->findings, whole->file->name, whole->object->line, false, NULL, resolution->problem);
    EACH (const struct addon, addon, resolution->addons) {
        check->misses_catalog |= !check->catalog && is_incomplete(&addon->release);
        EACH (const struct problem, problem, addon->problems) {
            const struct origin *layer = layers[problem->layer];
            if (layer && !is_charts_own(addon, problem))
                report_problem(check, layer, addon->name, problem);
        }
    }
}

static struct origin *find_config_map(const struct validation *check, const struct cluster *cluster)
{
    struct origin *found = NULL;
    EACH (struct origin, map, check->config_maps) {
        if (map == check->catalog || !text_equal(peek_metadata(map, "name"), cluster->record.index))
            continue;
        if (text_equal(peek_metadata(map, "namespace"), cluster->record.namespace))
            return map;
        if (may_share_namespace(map, cluster))
            found = map;
    }
    return found;
}

void validate_cluster_addons(struct validation *check, const struct origin *value, const struct cluster *cluster)
{
    struct origin *map = cluster->record.index ? find_config_map(check, cluster) : NULL;
    if (map) {
        map->named = true;
    } else if (cluster->record.index) {
        findings_add(check->findings, value->file->name,
                     manifest_line_of(value->object, "addons.helmChartConfig.configMapRef.name"), true,
                     cluster->record.name,
                     "its ConfigMap is not among the files, so its addons are not checked; add it");
        return;
    }
    struct origin charts = *value;
    charts.entries = yaml_node_peek(yaml_node_peek(value->object, "addons"), "charts");
    check_addons(check, map, &charts, *cluster->record.name ? cluster->record.name : "cluster");
}

static bool mentions_a_chart(const char *text)
{
    for (enum field field = FIELD_CHART_NAME; text && field <= FIELD_REPOSITORY_URL; field++)
        if (strcasestr(text, field_names[field]))
            return true;
    return false;
}

static bool looks_like_addons(struct validation *check, const struct origin *map)
{
    EACH (const struct yaml_node, key, map->entries ? map->entries->keys : NULL) {
        const struct yaml_node *value = map->entries->items->pdata[key_index];
        if (value->kind == YAML_MAPPING || mentions_a_chart(value->text) ||
            config_peek(peek_config(check, check->catalog), key->text))
            return true;
    }
    return false;
}

/* Where the files hold addons, a ConfigMap that no Cluster names and that looks unlike them is someone else's. */
size_t validate_config_maps(struct validation *check)
{
    bool recognized = check->clusters->len > 0;
    EACH (const struct origin, map, check->config_maps)
        recognized = recognized || (map != check->catalog && looks_like_addons(check, map));

    size_t skipped = 0;
    EACH (struct origin, map, check->config_maps) {
        if (map->named || map == check->catalog)
            continue;
        if (!recognized || looks_like_addons(check, map))
            check_addons(check, map, NULL, "cluster");
        else
            skipped++;
    }
    return skipped;
}

/* Its entries may be partial, so only those that it enables are checked as a whole, and only with the other layers. */
void validate_catalog(struct validation *check)
{
    if (!check->catalog)
        return;
    const struct config *config = peek_config(check, check->catalog);
    EACH (const struct entry, entry, config->entries)
        EACH (const struct problem, problem, entry->problems)
            report_problem(check, check->catalog, entry->name, problem);
    if (check->config_maps->len == 1 && check->clusters->len == 0)
        check_addons(check, NULL, NULL, "cluster");
}
