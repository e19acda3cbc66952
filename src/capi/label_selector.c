#include "capstan/capi/addon_kinds.h"

#include "members.h"

enum {
    TERM_LIMIT = 64,
};

static bool lists_value(const json_t *expression, const char *value)
{
    size_t index;
    const json_t *each;
    json_array_foreach (json_object_get(expression, "values"), index, each)
        if (value && text_equal(json_string_value(each), value))
            return true;
    return false;
}

static bool expression_matches(const json_t *expression, const json_t *labels)
{
    const char *test = json_peek_text(expression, "operator");
    const char *value = json_peek_entry(labels, json_peek_text(expression, "key"));
    if (text_equal(test, "In"))
        return lists_value(expression, value);
    if (text_equal(test, "NotIn"))
        return !lists_value(expression, value);
    if (text_equal(test, "Exists"))
        return value != NULL;
    return !text_equal(test, "DoesNotExist") || !value;
}

bool selector_matches(const json_t *selector, const json_t *labels)
{
    const char *key;
    const json_t *each;
    json_object_foreach (json_object_get(selector, "matchLabels"), key, each)
        if (!json_equal(each, json_object_get(labels, key)))
            return false;

    size_t index;
    json_array_foreach (json_object_get(selector, "matchExpressions"), index, each)
        if (!expression_matches(each, labels))
            return false;
    return true;
}

bool selector_requires(const json_t *selector, const char *key, const char *value)
{
    size_t index;
    const json_t *each;
    json_array_foreach (json_object_get(selector, "matchExpressions"), index, each)
        if (text_equal(json_peek_text(each, "key"), key) && text_equal(json_peek_text(each, "operator"), "In") &&
            json_array_size(json_object_get(each, "values")) == 1 && lists_value(each, value))
            return true;
    return text_equal(json_peek_entry(json_object_get(selector, "matchLabels"), key), value);
}

bool selector_is_empty(const json_t *selector)
{
    return json_object_size(json_object_get(selector, "matchLabels")) == 0 &&
           json_array_size(json_object_get(selector, "matchExpressions")) == 0;
}

static bool check_key(const json_t *key, const char *field, GError **error)
{
    g_autofree char *quoted = members_quote(key);
    return (json_is_string(key) && text_is_label_key(json_string_value(key))) ||
           fail(error, ERROR_INVALID, "%s: %s is no label's key; give one such as example.com/ring", field, quoted);
}

static bool check_value(const json_t *value, const char *field, GError **error)
{
    g_autofree char *quoted = members_quote(value);
    return (json_is_string(value) && text_is_label_value(json_string_value(value))) ||
           fail(error, ERROR_INVALID, "%s: %s is no label's value; give a string of up to 63 letters, digits and -_.",
                field, quoted);
}

static bool check_labels(json_t *labels, GError **error)
{
    if (labels && (!json_is_object(labels) || json_object_size(labels) > TERM_LIMIT))
        return fail(error, ERROR_INVALID, ".matchLabels must be a mapping of at most %d labels", TERM_LIMIT);
    const char *key;
    const json_t *value;
    json_object_foreach (labels, key, value) {
        json_auto_t *text = json_string(key);
        if (!check_key(text, ".matchLabels", error) || !check_value(value, ".matchLabels", error))
            return false;
    }
    return true;
}

static bool check_expression(const json_t *expression, GError **error)
{
    static const char *const tests[] = { "In", "NotIn", "Exists", "DoesNotExist", NULL };
    if (!members_check(expression, "", NAMES("key", "operator", "values"), error) ||
        !check_key(json_object_get(expression, "key"), ".key", error) ||
        !members_check_list(expression, "values", 0, TERM_LIMIT, "[canary]", error))
        return false;
    const int test = members_choose(json_object_get(expression, "operator"), ".operator", tests, error);
    if (test < 0)
        return false;

    const json_t *values = json_object_get(expression, "values");
    const bool takes_values = g_str_has_suffix(tests[test], "In");
    if (takes_values != (json_array_size(values) > 0))
        return fail(error, ERROR_INVALID, ".values must %s with the operator %s",
                    takes_values ? "have an item" : "be left out", tests[test]);
    size_t index;
    const json_t *value;
    json_array_foreach (values, index, value)
        if (!check_value(value, ".values", error))
            return false;
    return true;
}

bool selector_check(const json_t *selector, GError **error)
{
    if (!members_check(selector, "", NAMES("matchLabels", "matchExpressions"), error) ||
        !check_labels(json_object_get(selector, "matchLabels"), error) ||
        !members_check_list(selector, "matchExpressions", 0, TERM_LIMIT, "[{key: ring, operator: Exists}]", error))
        return false;

    size_t index;
    const json_t *expression;
    json_array_foreach (json_object_get(selector, "matchExpressions"), index, expression) {
        if (!check_expression(expression, error)) {
            g_prefix_error(error, ".matchExpressions[%zu]", index);
            return false;
        }
    }
    return true;
}
