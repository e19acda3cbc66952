#include "fields.h"

static const json_t *find_condition(const json_t *conditions, const char *type)
{
    size_t i;
    const json_t *condition;
    json_array_foreach (conditions, i, condition)
        if (text_equal(json_peek_entry(condition, "type"), type))
            return condition;
    return NULL;
}

const json_t *condition_peek(const json_t *object, const char *type)
{
    const json_t *newer = find_condition(json_peek(object, "status.v1beta2.conditions"), type);
    return newer ? newer : find_condition(json_peek(object, "status.conditions"), type);
}
