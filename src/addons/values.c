/* Values and ValuesTemplate. CAAPH takes a single text, which it renders as a Go template and hands to Helm. */
#include "field.h"

#include "capstan/base/error.h"
#include "capstan/base/json.h"

#include <string.h>

#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

static const char *skip_quoted(const char *at)
{
    const char quote = *at++;
    for (; *at && *at != quote; at++)
        if (*at == '\\' && quote != '`' && at[1])
            at++;
    return *at ? at + 1 : at;
}

/* Returns what follows the action that `at` is in, or NULL. The functions refused here would show a tenant CAAPH's
 * environment or network, which is why later versions of CAAPH drop them. */
static const char *skip_action(const char *at, GError **error)
{
    static const char *const forbidden[] = { "env", "expandenv", "getHostByName", NULL };
    while (*at && strncmp(at, "}}", 2) != 0) {
        const size_t length = strspn(at, WORD_CHARACTERS);
        g_autofree char *word = g_strndup(at, length);
        if (at[-1] != '.' && at[-1] != '$' && g_strv_contains(forbidden, word)) {
            fail(error, ERROR_INVALID, "calls %s, which reads CAAPH's own surroundings; write the value out", word);
            return NULL;
        }
        const char *comment_end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : at;
        if (!comment_end)
            break;
        at = comment_end != at ? comment_end + 2 : strchr("\"'`", *at) ? skip_quoted(at) : at + MAX(length, 1);
    }
    if (strncmp(at, "}}", 2) == 0)
        return at + 2;
    fail(error, ERROR_INVALID, "has a {{ without its }}; close it, or move literal text to Values");
    return NULL;
}

/* 1 for an action that opens a block, -1 for its end, else 0. */
static int nesting_of(const char *action)
{
    static const char *const openers[] = { "if", "range", "with", "define", "block", NULL };
    action += strspn(action, "- \t\r\n");
    g_autofree char *word = g_strndup(action, strspn(action, WORD_CHARACTERS));
    return g_strv_contains(openers, word) - g_str_equal(word, "end");
}

char *values_outline(const char *template, GError **error)
{
    g_autoptr(GString) outline = g_string_new(NULL);
    int depth = 0;
    for (const char *at = template; *at && depth >= 0;) {
        const bool action = strncmp(at, "{{", 2) == 0;
        depth += action ? nesting_of(at + 2) : 0;
        g_string_append_c(outline, action ? '?' : *at);
        at = action ? skip_action(at + 2, error) : at + 1;
        if (!at)
            return NULL;
    }
    if (depth == 0)
        return g_string_free(g_steal_pointer(&outline), false);
    fail(error, ERROR_INVALID, "%s; give each if, range and with its own",
         depth > 0 ? "lacks an {{ end }}" : "has an {{ end }} too many");
    return NULL;
}

static char *top_level_key(const char *line)
{
    line += strspn(line, "?");
    if (*line == '"' || *line == '\'')
        return g_strndup(line + 1, strcspn(line + 1, *line == '"' ? "\"" : "'"));
    const size_t length = strcspn(line, ":");
    return line[length] && !g_ascii_isspace(*line) ? g_strchomp(g_strndup(line, length)) : NULL;
}

/* Values are appended to the template, so it must be a block mapping at the margin that has none of their keys. */
static bool check_values_can_follow(const char *template, const json_t *values, GError **error)
{
    g_autofree char *outline = values_outline(template, error);
    if (!outline)
        return false;
    g_auto(GStrv) lines = g_strsplit(outline, "\n", -1);
    bool started = false;
    for (char **line = lines; *line; line++) {
        const char first = (*line)[strspn(*line, " \t\r?")];
        if (!first || first == '#' || (!started && g_str_has_prefix(*line, "---")))
            continue;
        if ((!started && strchr(" \t{", **line)) || g_str_has_prefix(*line, "---") || g_str_has_prefix(*line, "..."))
            return fail(error, ERROR_INVALID,
                        "Values cannot follow this ValuesTemplate; write it as one document of unindented keys");
        started = true;
        g_autofree char *key = top_level_key(*line);
        if (json_object_get(values, key))
            return fail(error, ERROR_INVALID,
                        "\"%.80s\" is a top-level key of both Values and ValuesTemplate; keep it in one of them", key);
    }
    return true;
}

/* With sorted keys. A null stays: it tells Helm to drop the chart's own value. */
static json_t *merge_values(const char *catalog_values, const char *own_values)
{
    if (!catalog_values != !own_values) /* each was sorted when it was stored */
        return json_loads(own_values ? own_values : catalog_values, 0, NULL);

    json_auto_t *merged = json_loads(catalog_values ? catalog_values : "{}", 0, NULL);
    json_auto_t *own = json_loads(own_values ? own_values : "{}", 0, NULL);
    json_object_update_recursive(merged, own);
    g_autofree char *sorted = json_to_text(merged);
    return json_loads(sorted, 0, NULL);
}

char *values_compose(const char *template, const char *catalog_values, const char *own_values, GError **error)
{
    json_auto_t *values = merge_values(catalog_values, own_values);
    const bool has_template = template && *template;
    if (has_template && json_object_size(values) > 0 && !check_values_can_follow(template, values, error))
        return NULL;

    g_autofree char *yaml = json_object_size(values) > 0 ? yaml_from_json(values) : NULL;
    g_autoptr(GString) literal = g_string_new(yaml);
    g_string_replace(literal, "{{", "{{\"{{\"}}", 0);
    if (!has_template)
        return g_strdup(literal->str);

    /* The two actions keep a "{{-" or "-}}" at either end of the template from joining it to its neighbours. */
    return g_strconcat("{{\"\"}}", template, "{{\"\"}}\n", literal->str, NULL);
}
