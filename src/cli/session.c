#include "session.h"

#include "commands.h"
#include "selector.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/cache/discovery.h"
#include "capstan/capi/addon_kinds.h"

#include <stdlib.h>
#include <string.h>

#define API_TIMEOUT_MS (30 * SECOND_MS)
#define NO_CLUSTER "there is no Cluster %s in the namespace %s; `capstan status -A` lists them all"
#define USUAL_NAMESPACE "capstan-system"

GOptionEntry *session_flags_table(struct session_flags *flags, unsigned sets)
{
    const bool policies = sets & FLAGS_POLICIES;
    const GOptionEntry list[] = {
        { "all-namespaces", 'A', 0, G_OPTION_ARG_NONE, &flags->all_namespaces, "The Clusters of every namespace",
          NULL },
        { "selector", 'l', 0, G_OPTION_ARG_STRING, (void *)&flags->selector,
          policies ? "Only policies with these labels" : "Only Clusters with these labels", "SELECTOR" },
    };
    const GOptionEntry common[] = {
        { "namespace", 'n', 0, G_OPTION_ARG_STRING, (void *)&flags->namespace,
          policies ? "Count as a Capstan confined to this namespace does" : "The namespace (default: the context's)",
          "NAME" },
        { "output", 'o', 0, G_OPTION_ARG_STRING, (void *)&flags->output, "text or json", "FORMAT" },
        { "kubeconfig", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags->kubeconfig,
          "Default: $KUBECONFIG, else ~/.kube/config", "FILE" },
        { "context", 0, 0, G_OPTION_ARG_STRING, (void *)&flags->context, "The kubeconfig's context to use", "NAME" },
    };
    const GOptionEntry catalog[] = {
        { "defaults-namespace", 0, 0, G_OPTION_ARG_STRING, (void *)&flags->catalog_namespace,
          "The catalog's namespace (default: Capstan's)", "NAME" },
        { "helm-addons-configmap", 0, 0, G_OPTION_ARG_STRING, (void *)&flags->catalog_name, "Default: " DEFAULT_CATALOG,
          "NAME" },
    };
    GArray *table = g_array_new(true, true, sizeof(GOptionEntry));
    g_array_append_vals(table, list, sets & FLAGS_LIST ? G_N_ELEMENTS(list) : 0);
    g_array_append_vals(table, common, G_N_ELEMENTS(common));
    g_array_append_vals(table, catalog, sets & FLAGS_CATALOG ? G_N_ELEMENTS(catalog) : 0);
    return (GOptionEntry *)(void *)g_array_free(table, false);
}

static bool check_name(const char *name, bool (*valid)(const char *), const char *what)
{
    return !name || valid(name) || complain(false, "\"%.100s\" is not a valid name for %s", name, what);
}

bool session_flags_check(struct session_flags *flags, const char *cluster)
{
    flags->json = text_equal(flags->output, "json");
    if (flags->output && !flags->json && !text_equal(flags->output, "text"))
        return complain(false, "--output \"%.100s\" is unknown; use text or json", flags->output);
    if (cluster && flags->all_namespaces)
        return complain(false, "a Cluster cannot be named across all namespaces; use -n NAMESPACE instead of -A");
    if (cluster && flags->selector)
        return complain(false, "give either a Cluster's name or --selector, not both");
    g_autoptr(GError) error = NULL;
    if (flags->selector && !(flags->labels = selector_parse(flags->selector, &error)))
        return complain(false, "--selector: %s", error->message);
    return check_name(cluster, text_is_dns_subdomain, "a Cluster") &&
           check_name(flags->namespace, text_is_dns_label, "--namespace") &&
           check_name(flags->catalog_namespace, text_is_dns_label, "--defaults-namespace") &&
           check_name(flags->catalog_name, text_is_dns_subdomain, "--helm-addons-configmap");
}

void session_flags_clear(struct session_flags *flags)
{
    g_free(flags->kubeconfig);
    g_free(flags->context);
    g_free(flags->namespace);
    g_free(flags->catalog_namespace);
    g_free(flags->catalog_name);
    g_free(flags->output);
    g_free(flags->selector);
    json_decref(flags->labels);
}

/* NULL if they cannot be read. */
static json_t *read_namespace_labels(const struct session *session)
{
    if (!session->namespace)
        return NULL;
    const struct resource namespaces = { .api_version = "v1", .plural = "namespaces" };
    g_autofree char *path = resource_path(&namespaces, NULL, session->namespace);
    json_auto_t *namespace = api_call(session->api, API_GET, path, NULL, NULL);
    return json_deep_copy(json_peek(namespace, "metadata.labels"));
}

/* Where each namespace has a Capstan of its own, the ExtensionConfigs tell them apart. Without the namespace's labels
 * only its name can be matched, and if that finds none, all of Capstan's count. */
static GPtrArray *configs_for(const struct session *session, const GPtrArray *configs)
{
    json_auto_t *known = read_namespace_labels(session);
    json_auto_t *name = json_pack("{ss*}", "kubernetes.io/metadata.name", session->namespace);
    g_autoptr(GPtrArray) ours = g_ptr_array_new();
    g_autoptr(GPtrArray) matching = g_ptr_array_new();
    EACH (struct extension_config, config, configs) {
        if (!config->lists_upgrade_hook)
            continue;
        g_ptr_array_add(ours, config);
        if (session->namespace && selector_matches(config->namespace_selector, known ? known : name))
            g_ptr_array_add(matching, config);
    }
    return g_ptr_array_ref(known || matching->len > 0 ? matching : ours);
}

/* An ExtensionConfig lists the in-place hooks only if the server has the flag. The server's catalog lies in its pod's
 * namespace, which is that of the Service by which Cluster API calls it. */
static bool infer_options(struct session *session, GError **error)
{
    const struct resource resource = kind_resource(KIND_EXTENSION_CONFIG, &session->installation);
    GError *cause = NULL;
    g_autoptr(GPtrArray) all = api_list(session->api, &resource, &(struct selector){ 0 }, &cause);
    if (!tolerate_absence_take(cause, error))
        return false;

    g_autoptr(GPtrArray) configs = configs_for(session, all);
    session->unregistered = configs->len == 0;
    EACH (const struct extension_config, config, configs) {
        session->options.in_place_hooks |= config->lists_in_place_hooks;
        if (!session->catalog_namespace)
            session->catalog_namespace = g_strdup(config->service_namespace);
    }
    session->options.catalog_namespace = session->catalog_namespace ? session->catalog_namespace : USUAL_NAMESPACE;
    return true;
}

static bool discover(struct session *session, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (discovery_read_all(session->api, &session->options, &session->installation, &cause))
        return true;
    if (!error_is(cause, ERROR_FORBIDDEN) || !strstr(cause->message, "HTTP 403"))
        return fail(error, (enum error_code)cause->code, "%s", cause->message);
    return fail(error, ERROR_FORBIDDEN,
                "to tell what is installed, you need a ClusterRole with get and list on "
                "customresourcedefinitions.apiextensions.k8s.io and extensionconfigs.runtime.cluster.x-k8s.io; "
                "the API server says%s",
                strchr(cause->message, ':'));
}

static struct session *connect_to_api(const struct session_flags *flags, GError **error)
{
    struct kube_config *config = kube_config_load(flags->kubeconfig, flags->context, error);
    if (!config)
        return NULL;

    g_autoptr(session_t) session = g_new0(struct session, 1);
    session->home = g_strdup(flags->namespace ? flags->namespace : kube_config_peek_namespace(config));
    session->namespace = flags->all_namespaces ? NULL : session->home;
    session->api = api_new_take(config, API_MANAGEMENT, API_TIMEOUT_MS);
    session->catalog_namespace = g_strdup(flags->catalog_namespace);
    session->labels = flags->labels;
    session->options.namespace = session->namespace;
    session->options.onlooker = true;
    session->options.catalog_name = flags->catalog_name ? flags->catalog_name : DEFAULT_CATALOG;
    return discover(session, error) && infer_options(session, error) ? g_steal_pointer(&session) : NULL;
}

struct session *session_open(const struct session_flags *flags)
{
    g_autoptr(GError) error = NULL;
    struct session *session = connect_to_api(flags, &error);
    if (!session)
        complain(EXIT_FAILURE, "%s", error->message);
    return session;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    api_free(session->api);
    g_free(session->home);
    g_free(session->catalog_namespace);
    g_free(session);
}

int session_tell_of_absence(const struct session *session, const char *name, int status)
{
    if (name)
        return complain(status, NO_CLUSTER, name, session->namespace);
    const char *which = session->labels ? " with those labels" : "";
    return session->namespace
               ? complain(status, "no Clusters%s in the namespace %s; -A looks in all", which, session->namespace)
               : complain(status, "no Clusters%s in any namespace", which);
}

struct pass session_pass(const struct session *session, const char *name)
{
    return (struct pass){
        .api = session->api,
        .options = &session->options,
        .installation = session->installation,
        .namespace = session->namespace,
        .name = name,
    };
}

struct snapshot *session_observe(const struct session *session, const char *name, unsigned parts, GError **error)
{
    g_auto(pass_t) pass = session_pass(session, name);
    struct snapshot *snapshot = observe(&pass, SOURCE_LIVE, error);
    if (snapshot) {
        observe_parts(&pass, snapshot, parts);
    } else if (error_is(*error, ERROR_NOT_FOUND)) {
        g_clear_error(error);
        fail(error, ERROR_NOT_FOUND, NO_CLUSTER, name, session->namespace);
    }
    return snapshot;
}
