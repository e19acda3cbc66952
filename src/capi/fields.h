/* What the readers of this folder share. */
#pragma once

#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

static inline char *dup_entry(const json_t *object, const char *key)
{
    return g_strdup(json_peek_entry(object, key));
}

/* The first of two paths that exists: where v1beta2 and v1beta1 keep the same thing. */
static inline json_t *peek_either(const json_t *object, const char *v1beta2, const char *v1beta1)
{
    json_t *value = json_peek(object, v1beta2);
    return value ? value : json_peek(object, v1beta1);
}

/* A condition by type, or NULL. In v1beta1 the newer conditions stand apart, and are preferred. */
const json_t *condition_peek(const json_t *object, const char *type);

static inline bool condition_is(const json_t *condition, const char *status)
{
    return text_equal(json_peek_entry(condition, "status"), status);
}
