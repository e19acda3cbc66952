#include "selector.h"

#include "capstan/base/error.h"

#include <string.h>

#define VALUE "(?:[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?)"
#define KEY "(?:[-a-z0-9.]{1,253}/)?" VALUE
#define REQUIREMENT                                                                                                    \
    "^(?|(!) *(" KEY ")|()(" KEY ")(?| *(==?|!=) *(" VALUE "?)| +(in|notin) *\\(((?: *" VALUE "? *,)* *" VALUE         \
    " *)\\))?)$"
#define SEPARATOR ",(?![^(]*\\))"

enum {
    SELECTOR_LIMIT = 4096,
};

static json_t *requirement_parse(const char *text)
{
    g_autoptr(GRegex) form = g_regex_new(REQUIREMENT, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return NULL;
    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    if (!parts[3])
        return json_pack("{ss ss}", "key", parts[2], "operator", *parts[1] ? "DoesNotExist" : "Exists");

    json_t *values = *parts[4] ? json_array() : json_pack("[s]", "");
    g_auto(GStrv) listed = g_strsplit(parts[4], ",", -1);
    for (char **value = listed; *value; value++)
        json_array_append_new(values, json_string(g_strstrip(*value)));
    const bool negated = g_str_equal(parts[3], "!=") || g_str_equal(parts[3], "notin");
    return json_pack("{ss ss so}", "key", parts[2], "operator", negated ? "NotIn" : "In", "values", values);
}

json_t *selector_parse(const char *text, GError **error)
{
    if (strlen(text) > SELECTOR_LIMIT) {
        fail(error, ERROR_INVALID, "it is longer than %d bytes", SELECTOR_LIMIT);
        return NULL;
    }
    json_auto_t *expressions = json_array();
    g_auto(GStrv) requirements = g_regex_split_simple(SEPARATOR, text, G_REGEX_RAW, 0);
    for (char **requirement = requirements; *requirement; requirement++) {
        if (json_array_append_new(expressions, requirement_parse(g_strstrip(*requirement))) == 0)
            continue;
        fail(error, ERROR_INVALID,
             "\"%.100s\" is none of KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY and !KEY", *requirement);
        return NULL;
    }
    return json_pack("{sO}", "matchExpressions", expressions);
}
