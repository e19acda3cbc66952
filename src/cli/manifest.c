#include "manifest.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/rollout_policy.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    FILE_COUNT_LIMIT = 50000,
};

const char *manifest_name(const char *path)
{
    return text_equal(path, "-") ? "<stdin>" : path;
}

static bool has_manifest_suffix(const char *name)
{
    g_autofree char *suffix = g_ascii_strdown(text_or_empty(strrchr(name, '.')), -1);
    return text_list_has(".yaml,.yml,.json", suffix);
}

static bool add_folder(GPtrArray *paths, const char *folder, GError **error)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        if (*name == '.')
            continue;
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
            if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK) && !add_folder(paths, path, error))
                return false;
            continue;
        }
        /* A pipe would block. A broken link is listed, so that reading it reports it. */
        if (has_manifest_suffix(name) &&
            (g_file_test(path, G_FILE_TEST_IS_REGULAR) || !g_file_test(path, G_FILE_TEST_EXISTS)))
            g_ptr_array_add(paths, g_steal_pointer(&path));
        if (paths->len > FILE_COUNT_LIMIT)
            return fail(error, ERROR_INVALID, "it holds more than %d files; name a folder below it", FILE_COUNT_LIMIT);
    }
    return dir != NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *manifest_list_paths(const char *path, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (text_equal(path, "-") || !g_file_test(path, G_FILE_TEST_IS_DIR))
        g_ptr_array_add(paths, g_strdup(path));
    else if (!add_folder(paths, path, error))
        return NULL;
    if (paths->len == 0) {
        fail(error, ERROR_INVALID, "this folder holds no .yaml, .yml or .json file");
        return NULL;
    }
    g_ptr_array_sort(paths, compare_paths);
    return g_steal_pointer(&paths);
}

/* Stops just past the limit, which the parser then reports. */
static bool read_text(const char *path, GString *text, GError **error)
{
    FILE *file = text_equal(path, "-") ? stdin : fopen(path, "rbe");
    if (!file)
        return fail(error, ERROR_INVALID, "cannot open it: %s", g_strerror(errno));

    char buffer[BUFSIZ];
    while (text->len <= YAML_SIZE_LIMIT && !feof(file) && !ferror(file))
        g_string_append_len(text, buffer, (gssize)fread(buffer, 1, sizeof buffer, file));
    const int problem = ferror(file) ? errno : 0;
    if (file != stdin)
        fclose(file);
    return !problem || fail(error, ERROR_INVALID, "cannot read it: %s", g_strerror(problem));
}

/* As for kubectl, whatever has `items` is a List. */
static void add_object(GPtrArray *objects, const struct yaml_node *node)
{
    const struct yaml_node *list = node->kind == YAML_LIST ? node : yaml_node_peek(node, "items");
    if (!list || list->kind != YAML_LIST) {
        g_ptr_array_add(objects, (void *)node);
        return;
    }
    EACH (const struct yaml_node, item, list->items)
        add_object(objects, item);
}

struct manifest *manifest_read(const char *path, int *out_line, GError **error)
{
    *out_line = 0;
    g_autoptr(GString) text = g_string_new(NULL);
    if (!read_text(path, text, error))
        return NULL;

    /* Files that were saved with a byte order mark and then concatenated have one at the start of a line. */
    g_string_replace(text, "\n\xEF\xBB\xBF", "\n", 0);
    struct yaml_stream *stream = yaml_read(text->str, text->len, out_line, error);
    if (!stream)
        return NULL;

    struct manifest *manifest = g_new0(struct manifest, 1);
    manifest->name = g_strdup(manifest_name(path));
    manifest->stream = stream;
    manifest->objects = g_ptr_array_new();
    EACH (const struct yaml_node, document, stream->documents)
        add_object(manifest->objects, document);
    return manifest;
}

void manifest_free(struct manifest *manifest)
{
    if (!manifest)
        return;
    g_ptr_array_unref(manifest->objects);
    yaml_stream_free(manifest->stream);
    g_free(manifest->name);
    g_free(manifest);
}

bool object_is(const struct yaml_node *object, const char *kind)
{
    return text_equal(yaml_node_peek_text(yaml_node_peek(object, "kind")), kind);
}

int manifest_line_of(const struct yaml_node *node, const char *path)
{
    int line = node->line;
    g_auto(GStrv) steps = g_strsplit_set(path, ".[", -1);
    for (char **step = steps; *step && node; step++) {
        const bool by_index = node->kind == YAML_LIST && g_str_has_suffix(*step, "]");
        const struct yaml_node *key = yaml_node_peek_key(node, *step);
        node =
            by_index ? each_peek(node->items, (guint)g_ascii_strtoull(*step, NULL, 10)) : yaml_node_peek(node, *step);
        if (node)
            line = key ? key->line : node->line;
    }
    return line;
}

/* The API server takes a field that is null for one that is absent. */
static void drop_nulls(json_t *value)
{
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe (value, next, key, member) {
        if (json_is_null(member))
            json_object_del(value, key);
        else
            drop_nulls(member);
    }
    size_t i;
    json_array_foreach (value, i, member)
        drop_nulls(member);
}

char *manifest_check_policy(json_t *object)
{
    if (!text_equal(json_peek_entry(object, "apiVersion"), POLICY_API_VERSION))
        return g_strdup("apiVersion must be " POLICY_API_VERSION);
    if (!text_is_dns_subdomain(json_peek_text(object, "metadata.name")))
        return g_strdup("metadata.name must be a name of lower-case letters, digits, hyphens and dots");
    const char *key;
    const json_t *value;
    json_object_foreach (object, key, value)
        if (!text_list_has("apiVersion,kind,metadata,spec,status", key))
            return g_strdup_printf("%.100s is an unknown field; check its spelling and indentation", key);

    drop_nulls(object);
    g_autoptr(record_t) policy = record_new(&rollout_policy_type, object);
    return g_strdup(((const struct rollout_policy *)policy)->error);
}

bool manifest_kind_is_misspelt(const char *kind)
{
    static const char *const kinds[] = { "ConfigMap", "Cluster", POLICY_KIND, NULL };
    size_t distance = 0;
    text_nearest(kind, kinds, &distance);
    return !g_str_is_ascii(kind) || (distance <= 1 && !g_strv_contains(kinds, kind));
}
