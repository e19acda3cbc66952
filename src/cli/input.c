#include "input.h"

#include "manifest.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"
#include "capstan/capi/rollout_policy.h"

#define FULL_VERSION "^v?[0-9]+\\.[0-9]+\\.[0-9]+([-+][0-9A-Za-z.+-]+)?$"

char *input_read_version(const char *text)
{
    struct version version;
    if (!text || !g_regex_match_simple(FULL_VERSION, text, G_REGEX_DOLLAR_ENDONLY, 0) || !version_parse(text, &version))
        return NULL;
    return g_strconcat(*text == 'v' ? "" : "v", text, NULL);
}

static void object_free(struct input_object *object)
{
    g_free(object->file);
    g_free(object->name);
    g_free(object->namespace);
    json_decref(object->json);
    g_free(object);
}

/* Other APIs have a kind Cluster too. */
static enum input_kind kind_of(const struct yaml_node *node)
{
    const char *api_version = yaml_node_peek_text(yaml_node_peek(node, "apiVersion"));
    if (object_is(node, "Cluster") && (!api_version || g_str_has_prefix(api_version, "cluster.x-k8s.io/")))
        return INPUT_CLUSTER;
    return object_is(node, "ConfigMap") ? INPUT_CONFIG_MAP : object_is(node, POLICY_KIND) ? INPUT_POLICY : INPUT_OTHER;
}

static void add_object(struct input *input, const char *file, const struct yaml_node *node, const char *namespace)
{
    const struct yaml_node *metadata = yaml_node_peek(node, "metadata");
    const char *own_namespace = text_or_empty(yaml_node_peek_text(yaml_node_peek(metadata, "namespace")));
    struct input_object *object = g_new(struct input_object, 1);
    *object = (struct input_object){
        .kind = kind_of(node),
        .file = g_strdup(file),
        .line = node->line,
        .json = yaml_node_to_json(node),
        .name = g_strdup(yaml_node_peek_text(yaml_node_peek(metadata, "name"))),
        .namespace = g_strdup(kind_of(node) == INPUT_POLICY ? ""
                              : *own_namespace              ? own_namespace
                                                            : namespace),
        .unplaced = !*own_namespace,
    };
    const struct input_object *twin = input_peek(input, object->kind, object->namespace, object->name);
    if (twin && json_equal(twin->json, object->json)) {
        object_free(object);
        return;
    }
    object->twin = twin;
    g_ptr_array_add(input->objects, object);
    if (object->kind != INPUT_OTHER && object->name)
        g_hash_table_insert(input->by_name[object->kind], g_strconcat(object->namespace, "/", object->name, NULL),
                            object);
}

static bool check_kind(const char *file, const struct yaml_node *node, GError **error)
{
    const char *kind = text_or_empty(yaml_node_peek_text(yaml_node_peek(node, "kind")));
    return !manifest_kind_is_misspelt(kind) ||
           fail(error, ERROR_INVALID, "%s:%d: there is no kind \"%.100s\"; write " MANIFEST_KINDS, file,
                manifest_line_of(node, "kind"), kind);
}

static bool add_file(struct input *input, const char *path, const char *namespace, GError **error)
{
    int line;
    g_autoptr(manifest_t) manifest = manifest_read(path, &line, error);
    if (!manifest) {
        if (line)
            g_prefix_error(error, "line %d: ", line);
        g_prefix_error(error, "%s: ", manifest_name(path));
        return false;
    }
    EACH (const struct yaml_node, node, manifest->objects) {
        if (!check_kind(manifest->name, node, error))
            return false;
        add_object(input, manifest->name, node, namespace);
    }
    return true;
}

struct input *input_read(char **paths, const char *namespace, GError **error)
{
    g_autoptr(input_t) input = g_new(struct input, 1);
    input->objects = ARRAY_OWNING(object_free);
    for (enum input_kind kind = 0; kind < INPUT_OTHER; kind++)
        input->by_name[kind] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (char **path = paths; path && *path; path++) {
        g_autoptr(GPtrArray) files = manifest_list_paths(*path, error);
        if (!files) {
            g_prefix_error(error, "%s: ", *path);
            return NULL;
        }
        EACH (const char, file, files)
            if (!add_file(input, file, namespace, error))
                return NULL;
    }
    return g_steal_pointer(&input);
}

void input_free(struct input *input)
{
    if (!input)
        return;
    for (enum input_kind kind = 0; kind < INPUT_OTHER; kind++)
        g_hash_table_unref(input->by_name[kind]);
    g_ptr_array_unref(input->objects);
    g_free(input);
}

struct input_object *input_peek(const struct input *input, enum input_kind kind, const char *namespace,
                                const char *name)
{
    if (kind == INPUT_OTHER || !name)
        return NULL;
    g_autofree char *key = g_strconcat(namespace, "/", name, NULL);
    return g_hash_table_lookup(input->by_name[kind], key);
}

static bool check_mapping(const json_t *object, const char *path, GError **error)
{
    const json_t *mapping = json_peek(object, path);
    return !mapping || json_is_null(mapping) || json_is_object(mapping) ||
           fail(error, ERROR_INVALID, "%s must be a mapping", path);
}

static bool check_texts(const json_t *object, const char *path, GError **error)
{
    const char *key;
    const json_t *value;
    json_object_foreach (json_peek(object, path), key, value)
        if (!json_is_string(value) && !json_is_null(value))
            return fail(error, ERROR_INVALID, "%.100s in %s must be text; put it in quotes, or after a |", key, path);
    return check_mapping(object, path, error);
}

/* Nothing reads a member that is misspelt or wrongly indented, so the plan would be that nothing changes. */
static bool check_members(const json_t *object, const char *known, GError **error)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        if (!text_list_has(known, key))
            return fail(error, ERROR_INVALID, "it has the unknown field \"%.100s\"; check its spelling and indentation",
                        key);
    return true;
}

static bool check_cluster(const struct input_object *object, GError **error)
{
    json_t *topology = json_peek(object->json, "spec.topology");
    g_autofree char *version = input_read_version(json_peek_entry(topology, "version"));
    if (!object->name || !text_is_dns_subdomain(object->name) || !text_is_dns_label(object->namespace))
        return fail(error, ERROR_INVALID, "it needs a valid metadata.name and metadata.namespace");
    if (topology && !version)
        return fail(error, ERROR_INVALID, "spec.topology.version must be a whole version, such as v1.34.0");
    if (version)
        json_object_set_new(topology, "version", json_string(version));
    const json_t *variables = json_object_get(topology, "variables");
    if (variables && !json_is_null(variables) && !json_is_array(variables))
        return fail(error, ERROR_INVALID, "spec.topology.variables must be a list of names and values");
    return check_members(object->json, "apiVersion,kind,metadata,spec,status", error) &&
           check_mapping(object->json, "spec", error) && check_texts(object->json, "metadata.labels", error) &&
           check_texts(object->json, "metadata.annotations", error);
}

static bool check_object(const struct input_object *object, GError **error)
{
    if (object->twin)
        return fail(error, ERROR_INVALID, "it is also at %s:%d, and differs; give only what would be applied",
                    object->twin->file, object->twin->line);
    if (object->kind == INPUT_CLUSTER)
        return check_cluster(object, error);
    if (object->kind == INPUT_POLICY) {
        g_autofree char *problem = manifest_check_policy(object->json);
        return !problem || fail(error, ERROR_INVALID, "%s", problem);
    }
    return check_members(object->json, "apiVersion,kind,metadata,data,binaryData,immutable", error) &&
           check_mapping(object->json, "data", error);
}

static char *describe(const struct input_object *object)
{
    const char *kind = json_peek_entry(object->json, "kind");
    const bool placed = object->name && *object->namespace && (object->kind != INPUT_OTHER || !object->unplaced);
    return g_strdup_printf("%s:%d: %.100s%s%.100s%s%.300s", object->file, object->line,
                           kind ? kind : "a document without a kind", object->name ? " " : "",
                           placed ? object->namespace : "", placed ? "/" : "", text_or_empty(object->name));
}

bool input_use(struct input_object *object, GError **error)
{
    object->used = object->used || check_object(object, error);
    g_autofree char *what = object->used ? NULL : describe(object);
    if (what)
        g_prefix_error(error, "%s: ", what);
    return object->used;
}

static const char *const why_unused[] = {
    [INPUT_CLUSTER] = "it is not among the Clusters that were asked for",
    [INPUT_CONFIG_MAP] = "it is not the catalog, and no Cluster in this plan names it",
    [INPUT_POLICY] = "the CRD " POLICY_CRD " is not installed",
    [INPUT_OTHER] = "a plan reads only Cluster API's Clusters, ConfigMaps and RolloutPolicies",
};

void input_show_unused(struct screen *screen, const struct input *input)
{
    bool first = true;
    EACH (const struct input_object, object, input->objects) {
        if (object->used)
            continue;
        if (first)
            screen_end_line(screen);
        first = false;
        g_autofree char *what = describe(object);
        g_autofree char *line = g_strconcat(what, ": ", why_unused[object->kind], NULL);
        screen_add(screen, STYLE_WARNING, "Not used: ");
        screen_add_wrapped(screen, STYLE_PLAIN, line);
    }
}

json_t *input_unused_to_json(const struct input *input)
{
    json_t *array = json_array();
    EACH (const struct input_object, object, input->objects)
        if (!object->used)
            json_array_append_new(array,
                                  json_pack("{so si so so so ss}", "file", json_safe_text(object->file), "line",
                                            object->line, "kind", json_safe_text(json_peek_entry(object->json, "kind")),
                                            "namespace", json_safe_text(object->unplaced ? NULL : object->namespace),
                                            "name", json_safe_text(object->name), "message", why_unused[object->kind]));
    return array;
}
