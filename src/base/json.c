#include "capstan/base/json.h"

#include <glib.h>
#include <string.h>

json_t *json_peek(const json_t *root, const char *path)
{
    for (;;) {
        const size_t length = (size_t)(strchrnul(path, '.') - path);
        json_t *member = json_object_getn(root, path, length);
        if (!member || path[length] == '\0')
            return member;
        root = member;
        path += length + 1;
    }
}

const char *json_peek_text(const json_t *root, const char *path)
{
    return json_string_value(json_peek(root, path));
}

char *json_dup_text(const json_t *root, const char *path)
{
    return g_strdup(json_peek_text(root, path));
}

int64_t json_integer_or(const json_t *root, const char *path, int64_t fallback)
{
    const json_t *value = json_peek(root, path);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

const char *json_peek_entry(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int append(const char *bytes, size_t length, void *text)
{
    g_string_append_len(text, bytes, (gssize)length);
    return 0;
}

json_t *json_merge_patch_between(const json_t *before, const json_t *after)
{
    json_t *patch = json_object();
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)before, key, value)
        json_object_set_new(patch, key, json_null());
    json_object_foreach ((json_t *)after, key, value)
        json_object_set_new(patch, key,
                            json_is_object(value) ? json_merge_patch_between(json_object_get(before, key), value)
                                                  : json_incref(value));
    return patch;
}

char *json_to_text(const json_t *value)
{
    GString *text = g_string_new(NULL);
    json_dump_callback(value, append, text, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    return g_string_free(text, false);
}
