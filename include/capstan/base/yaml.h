/* YAML in and out, as jansson values. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* One document, with the types that Helm and kubectl would give its scalars. An error names the line. */
json_t *yaml_to_json(const char *text, size_t length, GError **error);

/* Block style, keys in the order they were set. Read back, it gives the same value. */
char *yaml_from_json(const json_t *value);
