#include "commands.h"
#include "findings.h"
#include "manifest.h"

#include "capstan/addons/resolution.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/names.h"
#include "capstan/handlers/variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct usage usage = {
    .arguments = "FILE...",
    .summary = "Check addon ConfigMaps and Clusters offline, with the checks that the server runs.\n"
               "Each problem is a line \"file:line: addon: problem; fix\". Any error makes the exit status 1.",
    .examples = "  capstan validate addons.yaml cluster.yaml\n"
                "  kubectl get configmaps,clusters -o yaml | capstan validate --catalog catalog.yaml -\n",
    .most_arguments = -1,
};

/* An object, or a layer of entries, and where it was read. */
struct origin {
    const struct manifest *file;
    const struct yaml_node *object;
    const struct yaml_node *entries;
    struct config *config;
    bool named; /* by a Cluster */
};

struct validation {
    GPtrArray *files;
    GPtrArray *config_maps;
    GPtrArray *clusters;
    struct origin *catalog; /* one of config_maps, or NULL */
    struct findings *findings;
    size_t checked;
    bool misses_catalog; /* none was given, and it might have completed an entry */
};

static void origin_free(void *element)
{
    struct origin *origin = element;
    config_unref(origin->config);
    g_free(origin);
}

static void free_manifest(void *manifest)
{
    manifest_free(manifest);
}

static const char *peek_metadata(const struct origin *origin, const char *key)
{
    return yaml_node_peek_text(yaml_node_peek(yaml_node_peek(origin->object, "metadata"), key));
}

/* The line of the deepest key of a dotted path that is there. */
static int line_of(const struct yaml_node *node, const char *path)
{
    int line = node->line;
    g_auto(GStrv) keys = g_strsplit(path, ".", -1);
    for (char **key = keys; *key && yaml_node_peek(node, *key); node = yaml_node_peek(node, *key++))
        line = yaml_node_peek_key(node, *key)->line;
    return line;
}

static struct origin *add_origin(GPtrArray *origins, const struct manifest *file, const struct yaml_node *object)
{
    struct origin *origin = g_new0(struct origin, 1);
    origin->file = file;
    origin->object = object;
    origin->entries = yaml_node_peek(object, "data");
    g_ptr_array_add(origins, origin);
    return origin;
}

static const struct manifest *read_file(struct validation *check, const char *path)
{
    int line;
    g_autoptr(GError) error = NULL;
    struct manifest *file = manifest_read(path, &line, &error);
    if (file)
        g_ptr_array_add(check->files, file);
    else
        findings_add(check->findings, manifest_name(path), line, false, NULL, error->message);
    return file;
}

/* Other kinds are passed over, so a slip in this one word would hide everything below it. */
static bool is_misspelt(const char *kind)
{
    static const char *const kinds[] = { "ConfigMap", "Cluster", NULL };
    size_t distance = 0;
    text_nearest(kind, kinds, &distance);
    return !g_str_is_ascii(kind) || (distance <= 1 && !g_strv_contains(kinds, kind));
}

static void sort_objects(struct validation *check, const struct manifest *file)
{
    if (file && file->stream->documents->len == 0)
        findings_add(check->findings, file->name, 0, false, NULL, "it is empty; check what wrote it");
    EACH (const struct yaml_node, object, file ? file->objects : NULL) {
        const char *kind = yaml_node_peek_text(yaml_node_peek(object, "kind"));
        const char *api_version = yaml_node_peek_text(yaml_node_peek(object, "apiVersion"));
        if (object_is(object, "ConfigMap"))
            add_origin(check->config_maps, file, object);
        else if (object_is(object, "Cluster") && (!api_version || g_str_has_prefix(api_version, "cluster.x-k8s.io/")))
            add_origin(check->clusters, file, object);
        else if (kind && is_misspelt(kind))
            findings_add(check->findings, file->name, line_of(object, "kind"), false, kind,
                         "no such kind; write ConfigMap or Cluster");
        else if (!kind)
            findings_add(
                check->findings, file->name, object->line, false, NULL,
                "this has no kind; put entries under the data of a ConfigMap, or name a catalog with --catalog");
    }
}

static bool is_catalog(const struct origin *map)
{
    return text_equal(peek_metadata(map, "name"), DEFAULT_CATALOG);
}

/* A ConfigMap, or its data alone, which is how the Helm chart ships it. */
static bool read_catalog(struct validation *check, const char *path)
{
    const struct manifest *file = read_file(check, path);
    if (!file)
        return false;
    const bool alone = file->objects->len == 1;
    EACH (const struct yaml_node, object, file->objects) {
        const bool bare = alone && object->kind == YAML_MAPPING && !yaml_node_peek(object, "kind");
        if (!bare && !(object_is(object, "ConfigMap") && (alone || is_catalog(&(struct origin){ .object = object }))))
            continue;
        check->catalog = add_origin(check->config_maps, file, object);
        check->catalog->entries = bare ? object : check->catalog->entries;
        return true;
    }
    findings_add(check->findings, file->name, 0, false, NULL,
                 "this is no catalog; give one ConfigMap, or its data alone");
    return false;
}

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
        EACH (const struct problem, problem, addon->problems)
            if (layers[problem->layer] && !is_charts_own(addon, problem))
                report_problem(check, layers[problem->layer], addon->name, problem);
    }
}

static struct origin *find_config_map(const struct validation *check, const struct cluster *cluster)
{
    struct origin *found = NULL;
    EACH (struct origin, map, check->config_maps) {
        const char *namespace = peek_metadata(map, "namespace");
        if (map == check->catalog || !text_equal(peek_metadata(map, "name"), cluster->record.index))
            continue;
        if (text_equal(namespace, cluster->record.namespace))
            return map;
        if (!namespace || !*cluster->record.namespace)
            found = map;
    }
    return found;
}

static void check_variable(struct validation *check, const struct origin *origin, const struct cluster *cluster,
                           const struct yaml_node *value)
{
    json_auto_t *json = yaml_node_to_json(value);
    g_autoptr(GPtrArray) problems = variable_check(cluster->variable_name, json);
    EACH (const struct variable_problem, problem, problems)
        findings_add(check->findings, origin->file->name, line_of(value, problem->path), problem->warning,
                     cluster->record.name, problem->text);
    if (!cluster->addons)
        return;

    struct origin *map = cluster->record.index ? find_config_map(check, cluster) : NULL;
    if (map) {
        map->named = true;
    } else if (cluster->record.index) {
        findings_add(check->findings, origin->file->name, line_of(value, "addons.helmChartConfig.configMapRef.name"),
                     true, cluster->record.name,
                     "its ConfigMap is not among the files, so its addons are not checked; add it");
        return;
    }
    struct origin charts = { origin->file, value, yaml_node_peek(yaml_node_peek(value, "addons"), "charts"), NULL,
                             false };
    check_addons(check, map, &charts, *cluster->record.name ? cluster->record.name : "cluster");
}

/* On a Cluster of its own, as the variable's settings would hide the annotation's. */
static void check_annotation(const char *key, const char *text, GError **error)
{
    json_auto_t *object = json_pack("{s{s{ss}}}", "metadata", "annotations", key, text);
    g_autoptr(record_t) record = record_new(&cluster_type, object);
    const struct cluster *cluster = (const struct cluster *)record;
    struct option option = { 0 };
    if (cluster->skip_error || cluster->settings_error)
        fail(error, ERROR_INVALID, "%s", cluster->skip_error ? cluster->skip_error : cluster->settings_error);
    else if ((text_equal(key, K8SD_TO) || text_equal(key, CAPSTAN_TO)) && option_parse(text, &option, error))
        g_free(option.text);
}

static void check_annotations(struct validation *check, const struct origin *origin)
{
    const struct yaml_node *annotations = yaml_node_peek(yaml_node_peek(origin->object, "metadata"), "annotations");
    EACH (const struct yaml_node, key, annotations ? annotations->keys : NULL) {
        const struct yaml_node *value = annotations->items->pdata[key_index];
        g_autoptr(GError) error = NULL;
        if (json_is_string(value->value))
            check_annotation(key->text, value->text, &error);
        else if (g_str_has_prefix(key->text, "capstan/") && !yaml_node_is_null(value))
            fail(&error, ERROR_INVALID, "it must be text; put it in quotes");
        if (error && !strstr(error->message, key->text))
            g_prefix_error(&error, "annotation %s: ", key->text);
        if (error)
            findings_add(check->findings, origin->file->name, key->line, false, peek_metadata(origin, "name"),
                         error->message);
    }
}

static void check_cluster(struct validation *check, const struct origin *origin)
{
    json_auto_t *object = yaml_node_to_json(origin->object);
    g_autoptr(record_t) record = record_new(&cluster_type, object);
    const struct cluster *cluster = (const struct cluster *)record;
    check->checked++;
    check_annotations(check, origin);

    const struct yaml_node *variables =
        yaml_node_peek(yaml_node_peek(yaml_node_peek(origin->object, "spec"), "topology"), "variables");
    EACH (const struct yaml_node, variable, variables && cluster->variable_name ? variables->items : NULL)
        if (text_equal(yaml_node_peek_text(yaml_node_peek(variable, "name")), cluster->variable_name) &&
            yaml_node_peek(variable, "value"))
            check_variable(check, origin, cluster, yaml_node_peek(variable, "value"));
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
static size_t check_config_maps(struct validation *check)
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
static void check_catalog(struct validation *check)
{
    const struct config *config = peek_config(check, check->catalog);
    EACH (const struct entry, entry, config->entries)
        EACH (const struct problem, problem, entry->problems)
            report_problem(check, check->catalog, entry->name, problem);
    if (check->config_maps->len == 1 && check->clusters->len == 0)
        check_addons(check, NULL, NULL, "cluster");
}

static int conclude(const struct validation *check, size_t skipped, bool strict)
{
    const size_t errors = findings_count(check->findings, false);
    const size_t warnings = findings_count(check->findings, true);
    findings_print(check->findings);
    if (check->misses_catalog)
        fputs("no catalog was given; if your clusters have one, name it with --catalog\n", stderr);

    g_autofree char *others = skipped ? g_strdup_printf(" (%zu without addons skipped)", skipped) : g_strdup("");
    fprintf(stderr, "%zu checked%s: %zu error%s, %zu warning%s\n", check->checked, others, errors,
            errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
    return errors > 0 || (strict && warnings > 0) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int validate(const char *catalog, char **paths, bool strict)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(free_manifest);
    g_autoptr(GPtrArray) config_maps = g_ptr_array_new_with_free_func(origin_free);
    g_autoptr(GPtrArray) clusters = g_ptr_array_new_with_free_func(origin_free);
    g_autoptr(findings_t) findings = findings_new();
    struct validation check = {
        .files = files, .config_maps = config_maps, .clusters = clusters, .findings = findings
    };

    /* Without its catalog every partial entry would look wrong. */
    if (catalog && !read_catalog(&check, catalog))
        return conclude(&check, 0, strict);
    const guint catalogs = config_maps->len;
    for (char **path = paths; *path; path++)
        if (!text_equal(*path, "--"))
            sort_objects(&check, read_file(&check, *path));
    const bool catalog_alone = catalog && files->len == 1;
    if (!catalog_alone && config_maps->len == catalogs && clusters->len == 0 && findings_count(findings, false) == 0)
        return complain(EXIT_FAILURE, "the files hold no ConfigMap and no Cluster");
    EACH (struct origin, map, config_maps)
        if (!check.catalog && is_catalog(map))
            check.catalog = map;

    if (check.catalog)
        check_catalog(&check);
    EACH (const struct origin, cluster, clusters)
        check_cluster(&check, cluster);
    return conclude(&check, check_config_maps(&check), strict);
}

int validate_main(int argc, char **argv)
{
    g_autofree char *catalog = NULL;
    gboolean strict = false;
    const GOptionEntry flags[] = {
        { "catalog", 0, 0, G_OPTION_ARG_FILENAME, &catalog, "The catalog: a ConfigMap, or its data alone", "FILE" },
        { "strict", 0, 0, G_OPTION_ARG_NONE, &strict, "Fail on warnings too", NULL },
        { 0 },
    };
    if (!flags_parse(&usage, flags, NULL, &argc, &argv))
        return EXIT_USAGE;
    if (argc < 2 && !catalog)
        return complain(EXIT_USAGE, "name the files to check, or - for standard input; see capstan validate --help");
    return validate(catalog, argv + 1, strict);
}
