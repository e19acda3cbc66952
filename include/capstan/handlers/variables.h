/* The ClusterClass variable: its schema, and the hooks by which a class may take it from Capstan. */
#pragma once

#include "capstan/hooks/hook.h"

bool variable_name_is_ours(const char *name);

/* The definition {name, required, schema} of the variable under this name. */
json_t *variable_definition(const char *name);

struct variable_problem {
    char *path; /* within the variable's value: upgrade.checks[1].when */
    char *text;
    bool warning;
};

/* What is wrong with the variable's value, by the checks of the code that acts on it. It needs no ConfigMap.
 * `name` is NULL for the value of capstan/config. */
GPtrArray *variable_check(const char *name, const json_t *value);

struct hook_response discover_variables(void *context, const struct hook_request *request, enum hook_thread thread);
struct hook_response generate_patches(void *context, const struct hook_request *request, enum hook_thread thread);
struct hook_response validate_topology(void *context, const struct hook_request *request, enum hook_thread thread);
