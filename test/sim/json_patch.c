#include "capstan.h"

#include <string.h>

static size_t index_in(const json_t *array, const char *token)
{
    return text_equal(token, "-") ? json_array_size(array) : (size_t)g_ascii_strtoull(token, NULL, 10);
}

static json_t *child_of(const json_t *parent, const char *token)
{
    return json_is_array(parent) ? json_array_get(parent, index_in(parent, token)) : json_object_get(parent, token);
}

static bool put_take(json_t *parent, const char *token, json_t *value)
{
    return (json_is_array(parent) ? json_array_set_new(parent, index_in(parent, token), value)
                                  : json_object_set_new(parent, token, value)) == 0;
}

static bool apply_to(json_t *parent, const char *token, const char *verb, json_t *value)
{
    const bool in_array = json_is_array(parent);
    if (text_equal(verb, "add"))
        return in_array ? json_array_insert(parent, index_in(parent, token), value) == 0
                        : put_take(parent, token, json_incref(value));
    if (text_equal(verb, "test"))
        return json_equal(child_of(parent, token), value);
    if (text_equal(verb, "remove"))
        return (in_array ? json_array_remove(parent, index_in(parent, token)) : json_object_del(parent, token)) == 0;
    return text_equal(verb, "replace") && child_of(parent, token) && put_take(parent, token, json_incref(value));
}

static bool apply(json_t *document, const json_t *operation)
{
    const char *path = json_peek_entry(operation, "path");
    if (!path || *path != '/')
        return false;

    /* What lies on the path is copied, as the old document still has its readers. */
    g_auto(GStrv) tokens = g_strsplit(path + 1, "/", -1);
    json_t *parent = document;
    char **token = tokens;
    for (; token[1]; token++) {
        json_t *child = json_copy(child_of(parent, *token));
        if (!child || !put_take(parent, *token, child))
            return false;
        parent = child;
    }
    return apply_to(parent, *token, json_peek_entry(operation, "op"), json_object_get(operation, "value"));
}

json_t *json_patched(const json_t *document, const json_t *operations)
{
    json_auto_t *result = json_copy((json_t *)document);
    size_t i;
    const json_t *operation;
    json_array_foreach (operations, i, operation)
        if (!apply(result, operation))
            return NULL;
    return json_incref(result);
}
