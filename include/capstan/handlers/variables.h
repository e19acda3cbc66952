/* The ClusterClass variable: its schema, and the hooks by which a class may take it from Capstan. */
#pragma once

#include "capstan/hooks/hook.h"

/* The definition {name, required, schema} of the variable under this name. */
json_t *variable_definition(const char *name);

struct hook_response discover_variables(void *context, const struct hook_request *request, enum hook_thread thread);
struct hook_response generate_patches(void *context, const struct hook_request *request, enum hook_thread thread);
struct hook_response validate_topology(void *context, const struct hook_request *request, enum hook_thread thread);
