#include "serve_flags.h"

#include "capstan/base/clock.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"
#include "capstan/capi/installation.h"
#include "commands.h"

enum {
    DEFAULT_WEBHOOK_PORT = 9443,
    DEFAULT_REQUESTS_PER_SECOND = 200,
};

static const struct usage usage = {
    .summary =
        "Runs the runtime extension: answers Cluster API's hooks, applies addons and upgrades machines in place.",
    .examples =
        "  capstan serve --webhook-cert-dir /certs --leader-elect\n"
        "  capstan serve --kubeconfig ~/.kube/config --webhook-cert-dir ./certs --webhook-host 127.0.0.1 -v 1\n",
};

/* An empty value counts as none, as it does for controllers written in Go. */
static void default_to(char **flag, const char *fallback)
{
    if (*flag && **flag)
        return;
    g_free(*flag);
    *flag = g_strdup(fallback);
}

static bool check_names(const struct serve_flags *flags)
{
    if (!flags->cert_dir)
        return complain(false, "--webhook-cert-dir is required: the directory that holds tls.crt and tls.key");
    if (flags->webhook_port < 1 || flags->webhook_port > G_MAXUINT16)
        return complain(false, "--webhook-port %d is no port; give one from 1 to 65535", flags->webhook_port);
    if (flags->requests_per_second < 0)
        return complain(false, "--kube-api-qps %d is no rate; give requests a second, or 0 for no limit",
                        flags->requests_per_second);
    if (flags->namespace && !text_is_dns_label(flags->namespace))
        return complain(false, "--namespace \"%s\" is not the name of a namespace", flags->namespace);
    if (flags->catalog_namespace && !text_is_dns_label(flags->catalog_namespace))
        return complain(false, "--defaults-namespace \"%s\" is not the name of a namespace", flags->catalog_namespace);
    if (!text_is_dns_subdomain(flags->catalog_name))
        return complain(false, "--helm-addons-configmap \"%s\" is not the name of a ConfigMap", flags->catalog_name);
    return true;
}

static bool read_choices(struct serve_flags *flags, const char *cluster_api_version, const char *log_format)
{
    struct version version = { 0 };
    if (cluster_api_version && *cluster_api_version &&
        (!version_parse(cluster_api_version, &version) || version.major != 1 || version.minor < CAPI_OLDEST))
        return complain(false, "--cluster-api-version \"%s\" is not 1.8 or a later 1.x; write it like 1.12",
                        cluster_api_version);
    flags->cluster_api_minor = version.minor;

    if (log_format && !text_equal(log_format, "text") && !text_equal(log_format, "json"))
        return complain(false, "--logging-format \"%s\" is unknown; use text or json", log_format);
    flags->log_format = text_equal(log_format, "json") ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
    return true;
}

static bool read_interval(const char *text, int64_t *out_ms)
{
    if (!text || !*text || text_equal(text, "0") ||
        (duration_parse(text, out_ms) && (!*out_ms || *out_ms >= SECOND_MS)))
        return true;
    return complain(false, "--secret-check-interval \"%s\" is no interval; give a second or more, such as 10m", text);
}

bool serve_flags_parse(struct serve_flags *flags, int argc, char **argv)
{
    g_autofree char *cluster_api_version = NULL;
    g_autofree char *log_format = NULL;
    g_autofree char *secret_check = NULL;
    flags->webhook_port = DEFAULT_WEBHOOK_PORT;
    flags->requests_per_second = DEFAULT_REQUESTS_PER_SECOND;

    const GOptionEntry entries[] = {
        { "kubeconfig", 0, 0, G_OPTION_ARG_FILENAME, &flags->kubeconfig,
          "The management cluster ($KUBECONFIG, else in-cluster)", "FILE" },
        { "webhook-host", 0, 0, G_OPTION_ARG_STRING, &flags->webhook_host, "Where hooks are served (all addresses)",
          "HOST" },
        { "webhook-port", 0, 0, G_OPTION_ARG_INT, &flags->webhook_port, "The port for hooks (9443)", "PORT" },
        { "webhook-cert-dir", 0, 0, G_OPTION_ARG_FILENAME, &flags->cert_dir,
          "Holds tls.crt and tls.key, reloaded when they change", "DIR" },
        { "client-ca-file", 0, 0, G_OPTION_ARG_FILENAME, &flags->client_ca_file,
          "Require a client certificate signed by this CA", "FILE" },
        { "health-addr", 0, 0, G_OPTION_ARG_STRING, &flags->health_address,
          "For /healthz and /readyz (:9440); 0 for none", "ADDRESS" },
        { "diagnostics-address", 0, 0, G_OPTION_ARG_STRING, &flags->diagnostics_address,
          "For /metrics (:8080); 0 for none", "ADDRESS" },
        { "cluster-metrics", 0, 0, G_OPTION_ARG_NONE, &flags->cluster_metrics,
          "Also report one series for each managed Cluster", NULL },
        { "defaults-namespace", 0, 0, G_OPTION_ARG_STRING, &flags->catalog_namespace,
          "Holds the catalog and the Lease (the pod's)", "NAMESPACE" },
        { "helm-addons-configmap", 0, 0, G_OPTION_ARG_STRING, &flags->catalog_name, "The catalog (" DEFAULT_CATALOG ")",
          "NAME" },
        { "namespace", 0, 0, G_OPTION_ARG_STRING, &flags->namespace, "Serve only the Clusters of this namespace (all)",
          "NAMESPACE" },
        { "leader-elect", 0, 0, G_OPTION_ARG_NONE, &flags->leader_elect,
          "Act only while holding the Lease; needed with several replicas", NULL },
        { "cluster-api-version", 0, 0, G_OPTION_ARG_STRING, &cluster_api_version,
          "Decides which hooks are listed (detected)", "1.N" },
        { "in-place-hooks", 0, 0, G_OPTION_ARG_NONE, &flags->in_place_hooks,
          "Also serve CanUpdateMachine, CanUpdateMachineSet and UpdateMachine", NULL },
        { "node-image", 0, 0, G_OPTION_ARG_STRING, &flags->node_image,
          "Capstan's own image, which the kubeadm executor and reboots run on nodes", "IMAGE" },
        { "secret-check-interval", 0, 0, G_OPTION_ARG_STRING, &secret_check,
          "How often to restore the addons' Secrets in workload clusters (never)", "DURATION" },
        { "kube-api-qps", 0, 0, G_OPTION_ARG_INT, &flags->requests_per_second,
          "Requests a second that reconciles may make (200); 0 for no limit", "N" },
        { "logging-format", 0, 0, G_OPTION_ARG_STRING, &log_format, "text or json (text)", "FORMAT" },
        { "v", 'v', 0, G_OPTION_ARG_INT, &flags->verbosity, "1 or more adds debug lines (0)", "LEVEL" },
        { 0 },
    };
    if (!flags_parse(&usage, entries, NULL, &argc, &argv))
        return false;

    default_to(&flags->health_address, ":9440");
    default_to(&flags->diagnostics_address, ":8080");
    default_to(&flags->catalog_name, DEFAULT_CATALOG);
    default_to(&flags->catalog_namespace, NULL);
    default_to(&flags->namespace, NULL);
    default_to(&flags->node_image, "");
    default_to(&flags->webhook_host, NULL);
    default_to(&flags->client_ca_file, NULL);
    return check_names(flags) && read_choices(flags, cluster_api_version, log_format) &&
           read_interval(secret_check, &flags->secret_check_ms);
}

void serve_flags_clear(struct serve_flags *flags)
{
    g_free(flags->kubeconfig);
    g_free(flags->webhook_host);
    g_free(flags->cert_dir);
    g_free(flags->client_ca_file);
    g_free(flags->health_address);
    g_free(flags->diagnostics_address);
    g_free(flags->catalog_namespace);
    g_free(flags->catalog_name);
    g_free(flags->namespace);
    g_free(flags->node_image);
}
