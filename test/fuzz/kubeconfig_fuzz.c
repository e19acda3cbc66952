/* A tenant's kubeconfig. Nothing is connected to. */
#include "../../src/kube/config_private.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t length)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(kube_config_t) config = kube_config_from_secret(bytes, length, &error);
    ASSERT_EITHER(config, error);
    if (!config) {
        g_assert(!strstr(error->message, "hunter2"));
        return;
    }

    const struct credential_source *source = &config->credentials;
    g_assert(!source->token_file && !source->certificate_file && !source->key_file && !source->plugin.arguments);
    g_assert(!source->current.token || fits_header(source->current.token));
    g_assert(g_str_has_prefix(config->endpoint.url, "https://") && fits_header(config->endpoint.host));
}
