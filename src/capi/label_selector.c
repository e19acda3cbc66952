#include "capstan/capi/addon_kinds.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"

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
