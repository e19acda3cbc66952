#include "capstan/capi/installation.h"

#include "capstan/base/each.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/cluster_class.h"
#include "capstan/capi/drain_rule.h"
#include "capstan/capi/group.h"
#include "capstan/capi/machine.h"
#include "capstan/capi/rollout_policy.h"
#include "fields.h"

#include <string.h>

#define PROVIDER_CRDS "ck8scontrolplanes.controlplane.cluster.x-k8s.io,ck8sconfigs.bootstrap.cluster.x-k8s.io"

/* A contract label lists versions with underscores between, the newest last. */
static char *dup_contract(const json_t *labels, const char *key)
{
    const char *versions = json_peek_entry(labels, key);
    const char *last = versions ? strrchr(versions, '_') : NULL;
    return g_strdup(last ? last + 1 : versions);
}

static void read_crd(struct record *record, const json_t *object)
{
    struct crd *crd = (struct crd *)record;
    const json_t *labels = json_peek(object, "metadata.labels");
    const char *provider = json_peek_entry(labels, LABEL_PROVIDER);
    crd->contract_v1beta1 = dup_contract(labels, "cluster.x-k8s.io/v1beta1");
    crd->contract_v1beta2 = dup_contract(labels, "cluster.x-k8s.io/v1beta2");

    /* The label's value depends on the installer: clusterctl writes its own name for the provider there. */
    crd->of_provider = provider && (text_list_has(PROVIDER_CRDS, record->name) ||
                                    text_list_has("control-plane-ck8s,bootstrap-ck8s", provider));
}

static void clear_crd(struct record *record)
{
    struct crd *crd = (struct crd *)record;
    g_free(crd->contract_v1beta1);
    g_free(crd->contract_v1beta2);
}

/* Cluster API lists each handler as "<handler>.<ExtensionConfig>". */
static bool lists_handler(const struct record *config, const json_t *object, const char *handler)
{
    g_autofree char *name = g_strconcat(handler, ".", config->name, NULL);
    size_t i;
    const json_t *listed;
    json_array_foreach (json_peek(object, "status.handlers"), i, listed)
        if (text_equal(json_peek_entry(listed, "name"), name))
            return true;
    return false;
}

static void read_extension_config(struct record *record, const json_t *object)
{
    struct extension_config *config = (struct extension_config *)record;
    config->lists_upgrade_hook = lists_handler(record, object, HANDLER_UPGRADE);
    config->lists_step_hook = lists_handler(record, object, HANDLER_STEP);
    config->lists_in_place_hooks = lists_handler(record, object, HANDLER_CAN_UPDATE);
    config->service_namespace = json_dup_text(object, "spec.clientConfig.service.namespace");
    config->namespace_selector = json_incref(json_peek(object, "spec.namespaceSelector"));
}

static void clear_extension_config(struct record *record)
{
    struct extension_config *config = (struct extension_config *)record;
    g_free(config->service_namespace);
    json_decref(config->namespace_selector);
}

static const char *const kept_of_crd[] = { "metadata.labels", NULL };
static const struct record_type crd_type = {
    .size = sizeof(struct crd),
    .read = read_crd,
    .clear = clear_crd,
    .keep = kept_of_crd,
};
static const struct record_type extension_config_type = {
    .size = sizeof(struct extension_config),
    .read = read_extension_config,
    .clear = clear_extension_config,
};

struct resource kind_resource(enum kind kind, const struct installation *installation)
{
    const char *core = installation->v1beta2 ? "cluster.x-k8s.io/v1beta2" : "cluster.x-k8s.io/v1beta1";
    const char *runtime =
        installation->v1beta2 ? "runtime.cluster.x-k8s.io/v1beta2" : "runtime.cluster.x-k8s.io/v1alpha1";
    const char *addons = "addons.cluster.x-k8s.io/v1alpha1";

    const struct resource resources[KIND_COUNT] = {
        [KIND_CLUSTER] = { core, "Cluster", "clusters", &cluster_type, false },
        [KIND_CLUSTER_CLASS] = { core, "ClusterClass", "clusterclasses", &cluster_class_type, false },
        [KIND_MACHINE] = { core, "Machine", "machines", &machine_type, false },
        [KIND_MACHINE_DEPLOYMENT] = { core, "MachineDeployment", "machinedeployments", &deployment_type, false },
        [KIND_EXTENSION_CONFIG] = { runtime, "ExtensionConfig", "extensionconfigs", &extension_config_type, false },
        [KIND_CHART_PROXY] = { addons, "HelmChartProxy", "helmchartproxies", &chart_proxy_type, false },
        [KIND_RELEASE_PROXY] = { addons, "HelmReleaseProxy", "helmreleaseproxies", &release_proxy_type, false },
        [KIND_CONFIG_MAP] = { "v1", "ConfigMap", "configmaps", &config_map_metadata_type, true },
        [KIND_SECRET] = { "v1", "Secret", "secrets", &secret_metadata_type, true },
        [KIND_CRD] = { "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", &crd_type,
                       true },
        [KIND_ROLLOUT_POLICY] = { POLICY_API_VERSION, POLICY_KIND, "rolloutpolicies", &rollout_policy_type, false },
        [KIND_NAMESPACE] = { "v1", "Namespace", "namespaces", &labelled_type, true },
    };
    return resources[kind];
}

char *crd_name(const char *group, const char *kind)
{
    g_autofree char *lower = g_ascii_strdown(kind, -1);
    const size_t length = strlen(lower);
    if (length > 1 && lower[length - 1] == 'y' && !strchr("aeiou", lower[length - 2]))
        return g_strdup_printf("%.*sies.%s", (int)length - 1, lower, group);
    return g_strdup_printf("%s%s.%s", lower, g_str_has_suffix(lower, "s") ? "es" : "s", group);
}

char *crd_api_version(const struct crd *crd, const struct installation *installation)
{
    const char *group = strchr(crd->record.name, '.');
    const char *version =
        installation->v1beta2 && crd->contract_v1beta2 ? crd->contract_v1beta2 : crd->contract_v1beta1;
    return group && text_is_dns_label(version) ? g_strconcat(group + 1, "/", version, NULL) : NULL;
}

static const json_t *peek_v1beta2_schema(const json_t *crd)
{
    size_t i;
    const json_t *version;
    json_array_foreach (json_peek(crd, "spec.versions"), i, version)
        if (text_equal(json_peek_entry(version, "name"), "v1beta2") && json_is_true(json_object_get(version, "served")))
            return json_peek(version, "schema.openAPIV3Schema");
    return NULL;
}

/* Cluster API states its version nowhere that is always there, but each of these fields came with one minor. */
void installation_read_schemas(struct installation *installation, const json_t *class_crd, const json_t *deployment_crd)
{
    const json_t *class_schema = peek_v1beta2_schema(class_crd);
    installation->v1beta2 = class_schema != NULL;
    if (json_peek(peek_v1beta2_schema(deployment_crd), "properties.status.properties.versions"))
        installation->minor = CAPI_WATCHES_KUBELETS;
    else if (json_peek(class_schema, "properties.spec.properties.kubernetesVersions"))
        installation->minor = CAPI_STEP_HOOKS;
    else
        installation->minor = class_schema ? CAPI_V1BETA2 : CAPI_OLDEST;
}

void installation_read_crds(struct installation *installation, const GPtrArray *crds)
{
    installation->provider = installation->rollouts = false;
    EACH (const struct crd, crd, crds) {
        installation->provider |= crd->of_provider;
        installation->rollouts |= text_equal(crd->record.name, POLICY_CRD);
    }
}

void installation_read_extensions(struct installation *installation, const GPtrArray *configs)
{
    bool listed = false;
    bool lacking = false;
    installation->in_place_hooks_listed = false;
    EACH (const struct extension_config, config, configs) {
        listed |= config->lists_step_hook;
        lacking |= config->lists_upgrade_hook && !config->lists_step_hook;
        installation->in_place_hooks_listed |= config->lists_in_place_hooks;
    }
    /* We cannot tell which of several is ours. Counting on a hook that is never called would replace the Machines. */
    installation->step_hook_listed = listed && !lacking;
}
