/* How two texts for CAAPH differ, as far as that shows without rendering them. */
#include "values.h"

#include "template.h"

#include "capstan/base/text.h"

#include <string.h>

enum {
    PATHS_SHOWN = 8,
};

/* NULL if it cannot be told. */
static json_t *values_of(const struct outline *outline)
{
    if (!outline || (outline->root && outline->root->kind != YAML_MAPPING))
        return NULL;
    return outline->root ? yaml_node_to_json(outline->root) : json_object();
}

static void add_changes(GPtrArray *paths, const char *path, json_t *before, json_t *after)
{
    if (json_equal(before, after))
        return;
    if ((before && !json_is_object(before)) || (after && !json_is_object(after)) ||
        json_object_size(before) + json_object_size(after) == 0) {
        g_ptr_array_add(paths, text_one_line(path, 80));
        return;
    }
    json_auto_t *both = json_object();
    json_object_update(both, after);
    json_object_update(both, before);
    const char *key;
    const json_t *value;
    json_object_foreach (both, key, value) {
        g_autofree char *inner = g_strconcat(path, *path ? "." : "", key, NULL);
        add_changes(paths, inner, json_object_get(before, key), json_object_get(after, key));
    }
}

char *values_list_changes(const char *before, const char *after)
{
    g_autoptr(outline_t) left = outline_new(before);
    g_autoptr(outline_t) right = outline_new(after);
    json_auto_t *old = values_of(left);
    json_auto_t *new = values_of(right);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (old && new)
        add_changes(paths, "", old, new);
    const guint count = paths->len;
    if (count > PATHS_SHOWN) {
        g_ptr_array_set_size(paths, PATHS_SHOWN);
        g_ptr_array_add(paths, g_strdup_printf("%u more", count - PATHS_SHOWN));
    }
    if (!old || !new || !g_string_equal(left->hidden, right->hidden))
        g_ptr_array_add(paths, g_strdup("whatever its template prints"));
    g_ptr_array_add(paths, NULL);
    return paths->len > 1 ? g_strjoinv(", ", (char **)paths->pdata) : NULL;
}

bool values_cover(const char *before, const char *after)
{
    if (strstr(after, before))
        return true;
    g_autoptr(outline_t) left = outline_new(before);
    g_autoptr(outline_t) right = outline_new(after);
    json_auto_t *old = values_of(left);
    json_auto_t *new = values_of(right);
    const char *key;
    const json_t *value;
    json_object_foreach (old, key, value)
        if (!json_object_get(new, key))
            return false;
    return old && new && (left->hidden->len == 0 || right->hidden->len > 0);
}
