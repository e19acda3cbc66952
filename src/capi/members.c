#include "members.h"

#include "capstan/base/clock.h"
#include "capstan/capi/spelling.h"

#include <string.h>

enum {
    QUOTE_LIMIT = 80,
};

bool members_fail_under(GError **error, const char *field)
{
    g_prefix_error(error, "%s", field);
    return false;
}

static char *list_names(const char *const *names)
{
    return g_strjoinv(", ", (char **)names);
}

bool members_check(const json_t *value, const char *field, const char *const *known, GError **error)
{
    if (!json_is_object(value)) {
        g_autofree char *names = list_names(known);
        return fail(error, ERROR_INVALID, "%s must be a mapping, with some of: %s", field, names);
    }

    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        if (g_strv_contains(known, key))
            continue;
        g_autofree char *names = list_names(known);
        g_autofree char *quoted = text_one_line(key, QUOTE_LIMIT);
        return fail(error, ERROR_INVALID, "%s.%s is unknown; the fields are: %s", field, quoted, names);
    }
    return true;
}

bool members_read_flag(const json_t *mapping, const char *key, bool *out, GError **error)
{
    const json_t *value = json_object_get(mapping, key);
    if (value && !json_is_boolean(value))
        return fail(error, ERROR_INVALID, ".%s must be true or false", key);
    if (value)
        *out = json_is_true(value);
    return true;
}

bool members_read_duration(const json_t *mapping, const char *key, int64_t least_ms, int64_t *out_ms, GError **error)
{
    const json_t *value = json_object_get(mapping, key);
    if (value && (!duration_parse(json_string_value(value), out_ms) || *out_ms < least_ms))
        return fail(error, ERROR_INVALID, ".%s must be a duration%s, such as 30m or 1h30m", key,
                    least_ms == SECOND_MS ? " of a second or more" : "");
    return true;
}

bool members_check_list(const json_t *mapping, const char *key, size_t least, size_t most, const char *example,
                        GError **error)
{
    const json_t *list = json_object_get(mapping, key);
    if (list && (!json_is_array(list) || json_array_size(list) < least))
        return fail(error, ERROR_INVALID, ".%s must be a list%s, such as %s", key, least ? " that is not empty" : "",
                    example);
    if (json_array_size(list) > most)
        return fail(error, ERROR_INVALID, ".%s has %zu items; give at most %zu", key, json_array_size(list), most);
    return true;
}

int members_choose(const json_t *value, const char *field, const char *const *names, GError **error)
{
    const char *text = text_or_empty(json_string_value(value));
    for (int i = 0; names[i]; i++)
        if (text_equal(text, names[i]))
            return i;

    g_autofree char *quoted = members_quote(value);
    g_autofree char *all = list_names(names);
    const char *meant = spelling_peek_meant(text, names);
    if (meant)
        fail(error, ERROR_INVALID, "%s is %s; did you mean %s?", field, quoted, meant);
    else
        fail(error, ERROR_INVALID, "%s is %s; write one of: %s", field, quoted, all);
    return -1;
}

bool members_is_word(const char *text, const char *others, size_t limit)
{
    size_t length = 0;
    for (; text && text[length]; length++)
        if (length == limit || !(g_ascii_isalnum(text[length]) || strchr(others, text[length])))
            return false;
    return length > 0;
}

char *members_quote(const json_t *value)
{
    if (!value)
        return g_strdup("not set");
    if (!json_is_string(value)) {
        g_autofree char *text = json_to_text(value);
        return text_one_line(text, QUOTE_LIMIT);
    }
    /* Cut before it is quoted, so that the closing quote stays. */
    g_autofree char *line = text_one_line(json_string_value(value), QUOTE_LIMIT);
    json_auto_t *cut = json_string(line);
    return json_to_text(cut);
}
