#include "cluster.h"

#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"
#include "capstan/kube/api.h"

#include <string.h>
#include <unistd.h>

#define CONFIG_MAPS "/api/v1/namespaces/kube-system/configmaps/"

enum {
    ATTEMPTS = 5,
};

/* By kubeadm's rule. */
static bool is_proxy_variable(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(text_or_empty(name), -1);
    return g_str_has_suffix(lower, "_proxy");
}

static void adopt(const char *name, const char *value)
{
    if (value && is_proxy_variable(name))
        g_setenv(name, value, true);
}

static json_t *read_static_container(const char *name, GError **error)
{
    g_autofree char *path = g_strdup_printf("/etc/kubernetes/manifests/%s.yaml", name);
    g_autofree char *text = NULL;
    size_t length = 0;
    json_auto_t *pod = g_file_get_contents(path, &text, &length, NULL) ? yaml_to_json(text, length, NULL) : NULL;
    json_t *container = json_array_get(json_peek(pod, "spec.containers"), 0);
    if (!container)
        fail(error, ERROR_INVALID, "%s is missing or damaged; kubeadm keeps backups in /etc/kubernetes/tmp", path);
    return json_incref(container);
}

static bool adopt_from_static_pods(GError **error)
{
    /* Without this one kubeadm would take the node for a worker, and report success. */
    json_auto_t *api_server = read_static_container("kube-apiserver", error);
    /* The other two pods may have a proxy of their own, by extraEnvs, that must not spread. */
    json_auto_t *container = api_server ? read_static_container("kube-scheduler", error) : NULL;
    if (!container)
        return false;
    size_t index;
    const json_t *variable;
    json_array_foreach (json_peek(container, "env"), index, variable)
        adopt(json_peek_text(variable, "name"), json_peek_text(variable, "value"));
    return true;
}

static bool adopt_from_process(const char *process, GError **error)
{
    g_autofree char *path = g_build_filename(process, "environ", NULL);
    g_autofree char *entries = NULL;
    size_t length = 0;
    if (!g_file_get_contents(path, &entries, &length, error))
        return false;
    for (const char *entry = entries; entry < entries + length; entry += strlen(entry) + 1) {
        g_auto(GStrv) parts = g_strsplit(entry, "=", 2);
        adopt(parts[0], parts[0] ? parts[1] : NULL);
    }
    return true;
}

bool cluster_adopt_proxy(bool control_plane, const char *kubelet, GError **error)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (is_proxy_variable(*name))
            g_unsetenv(*name);
    return control_plane ? adopt_from_static_pods(error) : adopt_from_process(kubelet, error);
}

static struct node_plan *prepare_once(struct api *api, const struct node_request *request, GError **error)
{
    json_auto_t *config = api_call(api, API_GET, CONFIG_MAPS "kubeadm-config", NULL, error);
    if (!config)
        return NULL;
    GError *cause = NULL;
    json_auto_t *coredns = api_call(api, API_GET, CONFIG_MAPS "coredns", NULL, &cause);
    if (!tolerate_absence_take(cause, error))
        return NULL;

    const struct node_facts facts = { json_peek_text(config, "data.ClusterConfiguration"), coredns != NULL };
    g_autoptr(node_plan_t) plan = node_plan_decide(request, &facts, error);
    if (!plan || !plan->cluster_config)
        return g_steal_pointer(&plan);

    log_info(NULL, "changing the feature gates in kubeadm-config, as KubeadmControlPlane would");
    json_auto_t *patch =
        json_pack("{s{ss?} s{ss}}", "metadata", "resourceVersion", json_peek_text(config, "metadata.resourceVersion"),
                  "data", "ClusterConfiguration", plan->cluster_config);
    json_auto_t *stored = api_call(api, API_MERGE_PATCH, CONFIG_MAPS "kubeadm-config", patch, error);
    return stored ? g_steal_pointer(&plan) : NULL;
}

struct node_plan *cluster_prepare(const struct node_request *request, GError **error)
{
    if (!request->control_plane)
        return node_plan_decide(request, &(struct node_facts){ 0 }, error);

    struct kube_config *config = kube_config_load("/etc/kubernetes/admin.conf", NULL, error);
    if (!config)
        return NULL;
    g_autoptr(api_t) api = api_new_take(config, API_WORKLOAD, 15 * SECOND_MS);
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        struct node_plan *plan = prepare_once(api, request, &cause);
        if (plan)
            return plan;
        const bool may_pass =
            error_is(cause, ERROR_UNAVAILABLE) || error_is(cause, ERROR_CONFLICT) || error_is(cause, ERROR_THROTTLED);
        if (attempt == ATTEMPTS || !may_pass) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return NULL;
        }
        log_warning(NULL, "trying again: %s", cause->message);
        sleep((unsigned)attempt);
    }
}
