/* A hook's body, as a lifecycle hook and as ValidateTopology read it. */
#include "capstan/base/text.h"
#include "capstan/handlers/variables.h"
#include "capstan/hooks/protocol.h"
#include "capstan/hooks/request.h"
#include "fuzz.h"

static void call(const struct hook *hook, const struct hook_request *request)
{
    struct hook_response response = hook->handle(NULL, request, HOOK_ON_WORKER);
    g_autofree char *body = response_render(hook, &response);
    json_auto_t *parsed = json_loads(body, 0, NULL);
    g_assert(json_is_string(json_object_get(parsed, "status")));
    response_clear(&response);
}

static void fuzz(const char *bytes, size_t length)
{
    static const struct hook hooks[] = {
        { "BeforeClusterUpgrade", "before-cluster-upgrade", .carries_cluster = true, .blocking = true },
        { "ValidateTopology", "validate-topology", .handle = validate_topology },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++) {
        g_autoptr(GError) error = NULL;
        struct parsed_request *request = request_parse(&hooks[i], bytes, length, &error);
        ASSERT_EITHER(request, error);
        if (!request)
            continue;

        if (hooks[i].carries_cluster)
            g_assert(text_is_dns_label(request->view.namespace) && text_is_dns_subdomain(request->view.name));
        else
            call(&hooks[i], &request->view);
        request_free(request);
    }
}
