/* Reading jansson values that may be missing or of the wrong type. Paths are dotted, and anything may be NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

json_t *json_peek(const json_t *root, const char *path);
const char *json_peek_text(const json_t *root, const char *path);
char *json_dup_text(const json_t *root, const char *path);
int64_t json_integer_or(const json_t *root, const char *path, int64_t fallback);

/* The string under one key, which may hold dots: a label or an annotation. */
const char *json_peek_entry(const json_t *object, const char *key);

/* The merge patch that turns one object into the other. */
json_t *json_merge_patch_between(const json_t *before, const json_t *after);

/* Compact, with sorted keys, so that equal values give equal text. Free it with g_free. */
char *json_to_text(const json_t *value);
