/* The Runtime SDK's paths, discovery and responses. No I/O. */
#pragma once

#include "capstan/hooks/hook.h"

struct router;

/* The table's hooks and context must outlive the router. */
struct router *router_new(struct hook_table table);
void router_free(struct router *router);

/* The hook served at a path, whose query is ignored, or NULL. Discovery is a hook like any other. */
const struct hook *router_find_peek(const struct router *router, const char *path, size_t length);

/* Calls the handler with its context. On a worker, the outcome is never HOOK_DEFER. */
struct hook_response router_call(const struct router *router, const struct hook *hook,
                                 const struct hook_request *request, enum hook_thread thread);

/* The outcome as Cluster API will take it: a hook that cannot block passes instead of holding. */
enum hook_outcome response_outcome(const struct hook *hook, const struct hook_response *response);

/* The JSON body. */
char *response_render(const struct hook *hook, const struct hook_response *response);

void response_clear(struct hook_response *response);
