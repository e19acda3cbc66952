#include "validate.h"

#include "commands.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/rollout_policy.h"

#include <stdio.h>
#include <stdlib.h>

static const struct usage usage = {
    .arguments = "FILE|FOLDER...",
    .summary = "Check addon ConfigMaps, Clusters and RolloutPolicies offline, with the checks that the server runs.\n"
               "Each problem is a line \"file:line: addon: problem; fix\". Any error makes the exit status 1.",
    .examples = "  capstan validate addons.yaml cluster.yaml\n"
                "  capstan validate --strict clusters/\n"
                "  kubectl get configmaps,clusters -o yaml | capstan validate --catalog catalog.yaml -\n",
    .most_arguments = -1,
};

static void origin_free(void *element)
{
    struct origin *origin = element;
    config_unref(origin->config);
    g_free(origin);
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

static void sort_object(struct validation *check, const struct manifest *file, const struct yaml_node *object)
{
    const char *kind = yaml_node_peek_text(yaml_node_peek(object, "kind"));
    const char *api_version = yaml_node_peek_text(yaml_node_peek(object, "apiVersion"));
    const bool of_cluster_api = !api_version || g_str_has_prefix(api_version, "cluster.x-k8s.io/");
    if (object_is(object, "Cluster") && of_cluster_api) {
        add_origin(check->clusters, file, object);
        return;
    }

    if (kind && !manifest_kind_is_misspelt(kind))
        validate_other_annotations(check, &(struct origin){ .file = file, .object = object });
    if (object_is(object, "ConfigMap"))
        add_origin(check->config_maps, file, object);
    else if (object_is(object, "MachineDeployment") && of_cluster_api)
        add_origin(check->deployments, file, object);
    else if (object_is(object, POLICY_KIND))
        add_origin(check->policies, file, object);
    else if (kind && manifest_kind_is_misspelt(kind))
        findings_add(check->findings, file->name, manifest_line_of(object, "kind"), false, kind,
                     "no such kind; write " MANIFEST_KINDS);
    else if (!kind)
        findings_add(check->findings, file->name, object->line, false, NULL,
                     "this has no kind; put entries under the data of a ConfigMap, or name a catalog with --catalog");
}

static bool holds_manifests(const struct manifest *file)
{
    EACH (const struct yaml_node, object, file->objects)
        if (yaml_node_peek(object, "kind") || yaml_node_peek(object, "metadata"))
            return true;
    return false;
}

static void sort_objects(struct validation *check, const struct manifest *file, bool in_folder)
{
    /* A folder in Git also has values files and tools' settings. */
    if (in_folder && !holds_manifests(file)) {
        g_autofree char *name = text_one_line(file->name, PATH_MAX);
        fprintf(stderr, "%s: skipped, as it holds no Kubernetes object\n", name);
        return;
    }
    if (file->stream->documents->len == 0)
        findings_add(check->findings, file->name, 0, false, NULL, "it is empty; check what wrote it");
    EACH (const struct yaml_node, object, file->objects)
        sort_object(check, file, object);
}

static bool is_same_path(const char *a, const char *b)
{
    g_autofree char *left = g_canonicalize_filename(a, NULL);
    g_autofree char *right = g_canonicalize_filename(b, NULL);
    return text_equal(left, right);
}

static void read_argument(struct validation *check, const char *argument, const char *catalog)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) paths = manifest_list_paths(argument, &error);
    if (!paths)
        findings_add(check->findings, argument, 0, false, NULL, error->message);
    EACH (const char, path, paths) {
        const bool in_folder = !text_equal(path, argument);
        const struct manifest *file =
            in_folder && catalog && is_same_path(path, catalog) ? NULL : read_file(check, path);
        if (file)
            sort_objects(check, file, in_folder);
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
    g_autoptr(GPtrArray) files = ARRAY_OWNING(manifest_free);
    g_autoptr(GPtrArray) config_maps = g_ptr_array_new_with_free_func(origin_free);
    g_autoptr(GPtrArray) clusters = g_ptr_array_new_with_free_func(origin_free);
    g_autoptr(GPtrArray) deployments = g_ptr_array_new_with_free_func(origin_free);
    g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func(origin_free);
    g_autoptr(findings_t) findings = findings_new();
    struct validation check = {
        .files = files,
        .config_maps = config_maps,
        .clusters = clusters,
        .deployments = deployments,
        .policies = policies,
        .findings = findings,
    };

    /* Without its catalog every partial entry would look wrong. */
    if (catalog && !read_catalog(&check, catalog))
        return conclude(&check, 0, strict);
    const guint catalogs = config_maps->len;
    for (char **path = paths; *path; path++)
        if (!text_equal(*path, "--"))
            read_argument(&check, *path, catalog);
    const bool catalog_alone = catalog && files->len == 1;
    if (!catalog_alone && config_maps->len == catalogs && clusters->len == 0 && policies->len == 0 &&
        findings_count(findings, false) == 0)
        return complain(EXIT_FAILURE, "the files hold no " MANIFEST_KINDS);
    EACH (struct origin, map, config_maps)
        if (!check.catalog && is_catalog(map))
            check.catalog = map;

    validate_catalog(&check);
    EACH (const struct origin, cluster, clusters)
        validate_cluster(&check, cluster);
    validate_policies(&check);
    return conclude(&check, validate_config_maps(&check), strict);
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
        return complain(EXIT_USAGE,
                        "name the files or folders to check, or - for standard input; see capstan validate --help");
    return validate(catalog, argv + 1, strict);
}
