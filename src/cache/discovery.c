#include "capstan/cache/discovery.h"

#include "capstan/base/error.h"

static json_t *get_crd(struct api *api, const char *name, GError **error)
{
    const struct resource crds = kind_resource(KIND_CRD, &(struct installation){ 0 });
    g_autofree char *path = resource_path(&crds, NULL, name);
    g_autoptr(GError) cause = NULL;
    json_t *crd = api_call(api, API_GET, path, NULL, &cause);
    if (error_is(cause, ERROR_NOT_FOUND))
        fail(error, ERROR_NOT_FOUND, "the CRD %s is missing: install Cluster API in this cluster", name);
    else if (cause)
        g_propagate_error(error, g_steal_pointer(&cause));
    return crd;
}

bool discovery_read_version(struct api *api, const struct options *options, struct installation *installation,
                            GError **error)
{
    json_auto_t *class_crd = get_crd(api, CLASS_CRD, error);
    json_auto_t *deployment_crd = class_crd ? get_crd(api, DEPLOYMENT_CRD, error) : NULL;
    if (!deployment_crd)
        return false;

    installation_read_schemas(installation, class_crd, deployment_crd);
    if (options->cluster_api_minor)
        installation->minor = options->cluster_api_minor;
    return true;
}

static GPtrArray *list_all(struct api *api, enum kind kind, const struct installation *installation, GError **error)
{
    const struct resource resource = kind_resource(kind, installation);
    g_autoptr(GError) cause = NULL;
    GPtrArray *records = api_list(api, &resource, &(struct selector){ 0 }, &cause);
    if (error_is(cause, ERROR_NOT_FOUND))
        return records_new();
    if (cause)
        g_propagate_error(error, g_steal_pointer(&cause));
    return records;
}

bool discovery_read_extensions(struct api *api, struct installation *installation, GError **error)
{
    g_autoptr(GPtrArray) configs = list_all(api, KIND_EXTENSION_CONFIG, installation, error);
    if (configs)
        installation_read_extensions(installation, configs);
    return configs != NULL;
}

bool discovery_read_all(struct api *api, const struct options *options, struct installation *installation,
                        GError **error)
{
    if (!discovery_read_version(api, options, installation, error) ||
        !discovery_read_extensions(api, installation, error))
        return false;

    g_autoptr(GPtrArray) crds = list_all(api, KIND_CRD, installation, error);
    installation_read_crds(installation, crds);
    installation->known = crds != NULL;
    return installation->known;
}
