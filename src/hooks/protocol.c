#include "capstan/hooks/protocol.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/hooks/limits.h"

#include <string.h>

#define API_VERSION "hooks.runtime.cluster.x-k8s.io/v1alpha1"

/* From 1.12 Cluster API does not ask again until this has passed, so it is the delay that a hold adds. */
#define RETRY_AFTER_SECONDS "3"

enum {
    TIMEOUT_SECONDS = 10,
};

struct router {
    struct hook_table table;
    char **paths; /* in the table's order */
};

static const struct hook discovery = { .kind = "Discovery" };

struct router *router_new(struct hook_table table)
{
    struct router *router = g_new0(struct router, 1);
    router->table = table;
    router->paths = g_new0(char *, table.count + 1);
    for (size_t i = 0; i < table.count; i++) {
        g_autofree char *path = g_strdup_printf("/" API_VERSION "/%s/%s", table.hooks[i].kind, table.hooks[i].name);
        router->paths[i] = g_ascii_strdown(path, -1);
    }
    return router;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    g_strfreev(router->paths);
    g_free(router);
}

static bool path_is(const char *path, size_t length, const char *known)
{
    return strlen(known) == length && memcmp(path, known, length) == 0;
}

/* A hook that discovery does not list is still served: Cluster API may be going by an earlier discovery. */
const struct hook *router_find_peek(const struct router *router, const char *path, size_t length)
{
    const char *query = memchr(path, '?', length);
    if (query)
        length = (size_t)(query - path);

    for (size_t i = 0; i < router->table.count; i++)
        if (path_is(path, length, router->paths[i]))
            return &router->table.hooks[i];
    return path_is(path, length, "/" API_VERSION "/discovery") ? &discovery : NULL;
}

/* Always "Fail": under "Ignore", an outage of Capstan would open the gate. */
static json_t *describe(const struct hook *hook)
{
    return json_pack("{ss s{ss ss} si ss}", "name", hook->name, "requestHook", "apiVersion", API_VERSION, "hook",
                     hook->kind, "timeoutSeconds", TIMEOUT_SECONDS, "failurePolicy", "Fail");
}

static struct hook_response discover(const struct hook_table *table, enum hook_thread thread)
{
    if (table->can_list && !table->can_list(table->context, thread) && thread == HOOK_ON_LOOP)
        return (struct hook_response){ .outcome = HOOK_DEFER };

    json_t *handlers = json_array();
    for (const struct hook *hook = table->hooks; hook < table->hooks + table->count; hook++)
        if (!hook->listed || hook->listed(table->context))
            json_array_append_new(handlers, describe(hook));
    return (struct hook_response){ .outcome = HOOK_PASS, .fields = json_pack("{so}", "handlers", handlers) };
}

struct hook_response router_call(const struct router *router, const struct hook *hook,
                                 const struct hook_request *request, enum hook_thread thread)
{
    if (hook == &discovery)
        return discover(&router->table, thread);

    struct hook_response response = hook->handle(router->table.context, request, thread);
    if (response.outcome != HOOK_DEFER || thread == HOOK_ON_LOOP)
        return response;

    response_clear(&response);
    return (struct hook_response){ .outcome = HOOK_FAIL, .message = g_strdup("the handler gave no answer") };
}

enum hook_outcome response_outcome(const struct hook *hook, const struct hook_response *response)
{
    return response->outcome == HOOK_HOLD && !hook->blocking ? HOOK_PASS : response->outcome;
}

/* The JSON member, with a comma after it; or "". */
static char *render_message(const char *message)
{
    if (!message)
        return g_strdup("");
    g_autofree char *line = text_one_line(message, LIMIT_MESSAGE_BYTES);
    json_auto_t *string = json_string_nocheck(line); /* that is valid UTF-8 */
    g_autofree char *quoted = json_to_text(string);
    return g_strconcat("\"message\":", quoted, ",", NULL);
}

/* What every answer has. All but the message are constants, so the answer at a shut gate needs no tree. */
static char *render_verdict(const struct hook *hook, const struct hook_response *response)
{
    const enum hook_outcome outcome = response_outcome(hook, response);
    const char *status = outcome == HOOK_PASS || outcome == HOOK_HOLD ? "Success" : "Failure";
    const char *retry = !hook->blocking        ? ""
                        : outcome == HOOK_HOLD ? "\"retryAfterSeconds\":" RETRY_AFTER_SECONDS ","
                                               : "\"retryAfterSeconds\":0,";
    g_autofree char *message = render_message(response->message);
    return g_strconcat("{\"apiVersion\":\"" API_VERSION "\",\"kind\":\"", hook->kind, "Response\",", message, retry,
                       "\"status\":\"", status, "\"}", NULL);
}

char *response_render(const struct hook *hook, const struct hook_response *response)
{
    g_autofree char *verdict = render_verdict(hook, response);
    if (!response->fields)
        return g_steal_pointer(&verdict);

    json_auto_t *body = json_loads(verdict, 0, NULL);
    json_object_update_missing(body, response->fields);
    return json_to_text(body);
}

void response_clear(struct hook_response *response)
{
    g_clear_pointer(&response->message, g_free);
    json_decref(g_steal_pointer(&response->fields));
}
