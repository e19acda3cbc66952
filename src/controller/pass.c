#include "capstan/controller/pass.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/capi/names.h"
#include "link.h"

#include <string.h>

/* Short, since a worker waits it out for each cluster that hangs. */
#define WORKLOAD_TIMEOUT_MS (5 * SECOND_MS)

struct pass pass_begin(struct cache *cache, const char *namespace, const char *name)
{
    return (struct pass){
        .api = cache_peek_api(cache),
        .cache = cache,
        .config_cache = cache_peek_configs(cache),
        .options = cache_peek_options(cache),
        .installation = cache_installation(cache),
        .namespace = namespace,
        .name = name,
    };
}

void pass_clear(struct pass *pass)
{
    if (!pass->link)
        g_clear_pointer(&pass->workload, api_free);
    g_clear_pointer(&pass->evictions, g_hash_table_unref);
}

static bool check_synced(struct store *store, const struct resource *resource, GError **error)
{
    return (store && store_synced(store)) ||
           fail(error, ERROR_UNAVAILABLE, "%s objects have not been listed yet", resource->kind);
}

struct record *pass_get_from(struct pass *pass, enum source source, const struct resource *resource,
                             struct store *store, const char *namespace, const char *name, GError **error)
{
    if (source == SOURCE_LIVE)
        return api_get(pass->api, resource, namespace, name, error);
    if (!check_synced(store, resource, error))
        return NULL;

    struct record *record = store_get(store, namespace ? namespace : "", name);
    if (!record)
        fail(error, ERROR_NOT_FOUND, "%s %s does not exist", resource->kind, name);
    return record;
}

struct record *pass_get(struct pass *pass, enum source source, enum kind kind, const char *namespace, const char *name,
                        GError **error)
{
    const struct resource resource = kind_resource(kind, &pass->installation);
    struct store *store = pass->cache ? cache_peek_store(pass->cache, kind, namespace) : NULL;
    return pass_get_from(pass, source, &resource, store, namespace, name, error);
}

GPtrArray *pass_select(struct pass *pass, enum source source, enum kind kind, const char *index, const char *labels,
                       GError **error)
{
    const struct resource resource = kind_resource(kind, &pass->installation);
    if (source == SOURCE_LIVE)
        return api_list(pass->api, &resource, &(struct selector){ .namespace = pass->namespace, .labels = labels },
                        error);

    struct store *store = cache_peek_store(pass->cache, kind, pass->namespace);
    return check_synced(store, &resource, error) ? store_by_index(store, pass->namespace, index) : NULL;
}

GPtrArray *pass_list(struct pass *pass, enum source source, enum kind kind, GError **error)
{
    g_autofree char *labels = g_strconcat(LABEL_CLUSTER_NAME "=", pass->name, NULL);
    return pass_select(pass, source, kind, pass->name, labels, error);
}

bool pass_enter_lane(struct pass *pass)
{
    const bool admitted = !pass->link || link_enter(pass->link);
    pass->awaits_lane |= !admitted;
    return admitted;
}

/* The Secret is read even for a connection that was kept, so that a new or a withdrawn kubeconfig counts at once. */
static struct api *connect_by(struct pass *pass, const char *name, GError **error)
{
    const struct resource secrets = kind_resource(KIND_SECRET, &pass->installation);
    g_autofree char *path = resource_path(&secrets, pass->namespace, name);
    json_auto_t *secret = api_call(pass->api, API_GET, path, NULL, error);
    if (!secret)
        return NULL;

    const char *encoded = json_peek_text(secret, "data.value");
    if (!encoded) {
        fail(error, ERROR_INVALID, "it has no key \"value\"");
        return NULL;
    }
    struct api *api = pass->link ? link_peek_api(pass->link, encoded) : NULL;
    if (api)
        return api;

    size_t length = 0;
    g_autofree unsigned char *text = g_base64_decode(encoded, &length);
    struct kube_config *config = kube_config_from_secret((const char *)text, length, error);
    explicit_bzero(text, length);
    api = config ? api_new_take(config, API_WORKLOAD, WORKLOAD_TIMEOUT_MS) : NULL;
    if (api && pass->link)
        link_set_api_take(pass->link, encoded, api);
    return api;
}

struct api *pass_peek_workload(struct pass *pass, GError **error)
{
    g_assert(pass->may_call_workload);
    if (pass->workload)
        return pass->workload;

    g_autofree char *name = g_strconcat(pass->name, "-kubeconfig", NULL);
    g_autoptr(GError) cause = NULL;
    pass->workload = connect_by(pass, name, &cause);
    if (!pass->workload) /* never ERROR_NOT_FOUND, which a caller would take for a word about the object that it wanted
                          */
        fail(error, error_is(cause, ERROR_NOT_FOUND) ? ERROR_INVALID : (enum error_code)cause->code, "Secret %s: %s",
             name, cause->message);
    return pass->workload;
}

bool pass_serves(const struct pass *pass)
{
    return !pass->options->namespace || g_str_equal(pass->options->namespace, pass->namespace);
}
