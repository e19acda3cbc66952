/* Where a Cluster says what it wants of Capstan: its topology's variable, or the annotation capstan/config. */
#pragma once

#include "capstan/capi/names.h"

#include <glib.h>
#include <jansson.h>

/* In a message, what stands before the path of one of the annotation's fields. */
#define CONFIG_PATH "annotation " CAPSTAN_CONFIG ": "
#define CONFIG_IGNORED "annotation " CAPSTAN_CONFIG " is ignored, as the variable %s is set; keep one of them"

/* Picks Capstan's variable from a list of {name, value}: `capstan` wins over `clusterConfig`. */
const json_t *variable_peek(const json_t *variables, const char **out_name);

/* The variable's `maintenance`, unless it looks like another extension's. */
const json_t *variable_peek_maintenance(const json_t *value);

/* The variable's value, from the annotation's YAML. No schema guards it and nobody shares it, so this refuses a wrong
 * outline: an unknown key at the top, or in `addons` or `upgrade`. An error starts with CONFIG_PATH. */
json_t *config_annotation_parse(const char *text, GError **error);
