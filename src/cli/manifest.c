#include "manifest.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *manifest_name(const char *path)
{
    return text_equal(path, "-") ? "<stdin>" : path;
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

json_t *manifest_read_config_map(const char *path, const char *name, GError **error)
{
    int line;
    g_autoptr(manifest_t) manifest = manifest_read(path, &line, error);
    if (!manifest) {
        if (line)
            g_prefix_error(error, "line %d: ", line);
        g_prefix_error(error, "%s: ", manifest_name(path));
        return NULL;
    }
    const struct yaml_node *last = NULL;
    size_t count = 0;
    EACH (const struct yaml_node, object, manifest->objects) {
        if (!object_is(object, "ConfigMap"))
            continue;
        if (name && text_equal(yaml_node_peek_text(yaml_node_peek(yaml_node_peek(object, "metadata"), "name")), name))
            return yaml_node_to_json(object);
        last = object;
        count++;
    }
    if (count == 1)
        return yaml_node_to_json(last);
    fail(error, ERROR_INVALID, "%s holds %zu ConfigMaps; give a file with the one addon ConfigMap", manifest->name,
         count);
    return NULL;
}
