#include "config_private.h"

#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"

#include <string.h>
#include <unistd.h>

#define SERVICE_ACCOUNT_DIRECTORY "/var/run/secrets/kubernetes.io/serviceaccount"

/* Files are merged into one object: {"current-context": name, "cluster": {name: {...}}, "user": ..., "context": ...}.
 * Each entry remembers under this key the directory that its relative paths start from. */
#define DIRECTORY_KEY "capstan/directory"

enum {
    /* Cluster API writes about 6 KiB. A tenant may write any, and a tree of YAML can take a hundred times its text. */
    SECRET_CONFIG_LIMIT = 128 * 1024,
};

/* The fields that reach outside the kubeconfig's own text. */
static const char *const outside_fields[] = {
    "certificate-authority", "client-certificate", "client-key", "tokenFile", "exec", "auth-provider",
};

/* As for kubectl, an empty field is an absent one. */
static const char *field(const json_t *object, const char *key)
{
    const char *text = json_peek_entry(object, key);
    return text && *text ? text : NULL;
}

static bool is_set(const json_t *object, const char *key)
{
    return field(object, key) || json_is_object(json_object_get(object, key));
}

static char *file_field(const json_t *entry, const char *key)
{
    return field(entry, key) ? g_canonicalize_filename(field(entry, key), field(entry, DIRECTORY_KEY)) : NULL;
}

static bool read_pem_field(const json_t *entry, const char *key, char **out, GError **error)
{
    if (!field(entry, key))
        return true;

    size_t length = 0;
    g_autofree guchar *bytes = g_base64_decode(field(entry, key), &length);
    *out = g_strndup((const char *)bytes, length);
    explicit_bzero(bytes, length);
    if (!*out || !strstr(*out, "-----BEGIN "))
        return fail(error, ERROR_INVALID, "%s must be PEM in base64", key);

    /* For a certificate authority, OpenSSL would ask the terminal for the passphrase, past any deadline. */
    return !strstr(*out, "Proc-Type:") ||
           fail(error, ERROR_INVALID, "%s is encrypted; give it without a passphrase", key);
}

static json_t *parse(const char *text, size_t length, GError **error)
{
    g_autoptr(GError) cause = NULL;
    json_auto_t *document = yaml_to_json(text, length, &cause);
    if (json_is_object(document) || json_is_null(document))
        return json_incref(document);

    /* The cause may quote a credential, so only its line number is passed on. */
    const char *line = cause ? strstr(cause->message, "line ") : NULL;
    const int digits = line ? (int)strspn(line + strlen("line "), G_CSET_DIGITS) : 0;
    if (digits > 0)
        fail(error, ERROR_INVALID, "line %.*s is not valid YAML", digits, line + strlen("line "));
    else
        fail(error, ERROR_INVALID, "it is not a YAML mapping");
    return NULL;
}

static json_t *merged_new(void)
{
    return json_pack("{s{} s{} s{}}", "cluster", "user", "context");
}

/* The first to give a name, or a current context, wins. */
static void merge(json_t *merged, const json_t *document, const char *directory)
{
    static const char *const sections[][2] = { { "clusters", "cluster" },
                                               { "users", "user" },
                                               { "contexts", "context" } };
    for (size_t section = 0; section < G_N_ELEMENTS(sections); section++) {
        json_t *known = json_object_get(merged, sections[section][1]);
        size_t index;
        const json_t *item;
        json_array_foreach (json_object_get(document, sections[section][0]), index, item) {
            if (!field(item, "name") || json_object_get(known, field(item, "name")))
                continue;
            json_t *entry = json_object();
            json_object_update(entry, json_object_get(item, sections[section][1]));
            json_object_set_new(entry, DIRECTORY_KEY, json_string_nocheck(directory));
            json_object_set_new(known, field(item, "name"), entry);
        }
    }
    if (!field(merged, "current-context"))
        json_object_set(merged, "current-context", json_object_get(document, "current-context"));
}

static bool merge_file(json_t *merged, const char *path, GError **error)
{
    g_autofree char *text = credential_read_file(path, error);
    if (!text)
        return false;

    json_auto_t *document = parse(text, strlen(text), error);
    if (!document) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *directory = g_path_get_dirname(absolute);
    merge(merged, document, directory);
    return true;
}

static bool merge_list(json_t *merged, const char *list, GError **error)
{
    g_auto(GStrv) paths = g_strsplit(list, ":", -1);
    bool found = false;
    for (char **path = paths; *path; path++) {
        if (!g_file_test(*path, G_FILE_TEST_EXISTS))
            continue;
        if (!merge_file(merged, *path, error))
            return false;
        found = true;
    }
    return found || fail(error, ERROR_NOT_FOUND, "no file in KUBECONFIG exists: %s", list);
}

static bool read_cluster(struct endpoint *endpoint, const json_t *cluster, GError **error)
{
    if (!field(cluster, "server"))
        return fail(error, ERROR_INVALID, "the context's cluster is missing or has no server");
    if (!endpoint_locate(endpoint, field(cluster, "server"), field(cluster, "tls-server-name"),
                         field(cluster, "proxy-url"), error) ||
        !read_pem_field(cluster, "certificate-authority-data", &endpoint->authority, error))
        return false;

    g_autofree char *file = endpoint->authority ? NULL : file_field(cluster, "certificate-authority");
    if (file) {
        endpoint->authority = credential_read_file(file, error);
        if (!endpoint->authority)
            return false;
    }
    endpoint->insecure = json_is_true(json_object_get(cluster, "insecure-skip-tls-verify"));
    if (endpoint->insecure && endpoint->authority)
        return fail(error, ERROR_INVALID, "give a certificate authority or insecure-skip-tls-verify, not both");
    return true;
}

/* What a plugin with provideClusterInfo is told. */
static json_t *cluster_info(const json_t *cluster, const struct endpoint *endpoint)
{
    const char *pem = endpoint->authority;
    g_autofree char *authority = pem ? g_base64_encode((const guchar *)pem, strlen(pem)) : NULL;
    json_t *info = json_pack("{ss ss* ss* ss* sb}", "server", field(cluster, "server"), "tls-server-name",
                             field(cluster, "tls-server-name"), "proxy-url", field(cluster, "proxy-url"),
                             "certificate-authority-data", authority, "insecure-skip-tls-verify", endpoint->insecure);
    size_t index;
    const json_t *extension;
    json_array_foreach (json_object_get(cluster, "extensions"), index, extension)
        if (text_equal(field(extension, "name"), "client.authentication.k8s.io/exec"))
            json_object_set(info, "config", json_object_get(extension, "extension"));
    return info;
}

static bool read_plugin(struct kube_config *config, const json_t *user, const json_t *cluster, GError **error)
{
    struct plugin *plugin = &config->credentials.plugin;
    const json_t *exec = json_object_get(user, "exec");
    const char *command = field(exec, "command");
    if (!command || !field(exec, "apiVersion"))
        return fail(error, ERROR_INVALID, "exec needs a command and an apiVersion");
    plugin->interactive = !text_equal(field(exec, "interactiveMode"), "Never") && isatty(STDIN_FILENO);
    if (text_equal(field(exec, "interactiveMode"), "Always") && !plugin->interactive)
        return fail(error, ERROR_INVALID, "exec.interactiveMode is Always, but standard input is not a terminal");
    plugin->install_hint = g_strdup(field(exec, "installHint"));

    size_t index;
    const json_t *item;
    plugin->arguments = g_new0(char *, json_array_size(json_object_get(exec, "args")) + 2);
    plugin->arguments[0] =
        strchr(command, '/') ? g_canonicalize_filename(command, field(user, DIRECTORY_KEY)) : g_strdup(command);
    json_array_foreach (json_object_get(exec, "args"), index, item) {
        if (!json_is_string(item))
            return fail(error, ERROR_INVALID, "exec.args[%zu] must be a string: put it in quotes", index);
        plugin->arguments[index + 1] = g_strdup(json_string_value(item));
    }

    plugin->environment = g_get_environ();
    json_array_foreach (json_object_get(exec, "env"), index, item) {
        const char *name = field(item, "name");
        if (!name || strchr(name, '=') || !json_peek_entry(item, "value"))
            return fail(error, ERROR_INVALID, "exec.env[%zu] needs a name and a value, both strings", index);
        plugin->environment = g_environ_setenv(plugin->environment, name, json_peek_entry(item, "value"), true);
    }

    const bool told = json_is_true(json_object_get(exec, "provideClusterInfo"));
    json_auto_t *request = json_pack("{ss ss s{sb so*}}", "apiVersion", field(exec, "apiVersion"), "kind",
                                     "ExecCredential", "spec", "interactive", plugin->interactive, "cluster",
                                     told ? cluster_info(cluster, &config->endpoint) : NULL);
    g_autofree char *text = json_to_text(request);
    plugin->environment = g_environ_setenv(plugin->environment, "KUBERNETES_EXEC_INFO", text, true);
    return true;
}

static bool add_header(struct kube_config *config, const char *name, const char *value, GError **error)
{
    if (value && !fits_header(value))
        return fail(error, ERROR_INVALID, "the user to impersonate holds a control character");
    if (value)
        g_ptr_array_add(config->headers, g_strconcat(name, ": ", value, NULL));
    return true;
}

static bool read_impersonation(struct kube_config *config, const json_t *user, GError **error)
{
    size_t index;
    const json_t *group;
    json_array_foreach (json_object_get(user, "as-groups"), index, group)
        if (!add_header(config, "Impersonate-Group", json_string_value(group), error))
            return false;
    return add_header(config, "Impersonate-User", field(user, "as"), error) &&
           add_header(config, "Impersonate-Uid", field(user, "as-uid"), error);
}

static bool read_user(struct kube_config *config, const json_t *user, const json_t *cluster, GError **error)
{
    struct credential_source *source = &config->credentials;
    struct credential *given = &source->current;
    if (!read_pem_field(user, "client-certificate-data", &given->certificate, error) ||
        !read_pem_field(user, "client-key-data", &given->key, error) || !read_impersonation(config, user, error))
        return false;
    given->token = g_strdup(field(user, "token"));
    source->token_file = file_field(user, "tokenFile");
    source->certificate_file = given->certificate ? NULL : file_field(user, "client-certificate");
    source->key_file = given->key ? NULL : file_field(user, "client-key");

    if (given->token || source->token_file || given->certificate || source->certificate_file)
        return credential_source_read(source, error);
    if (is_set(user, "exec"))
        return read_plugin(config, user, cluster, error);
    if (is_set(user, "auth-provider") || is_set(user, "username"))
        return fail(error, ERROR_INVALID,
                    "auth-provider and passwords are not supported: use a token, a client "
                    "certificate or an exec plugin");
    return credential_source_read(source, error);
}

static bool check_self_contained(const json_t *cluster, const json_t *user, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(outside_fields); i++)
        if (is_set(cluster, outside_fields[i]) || is_set(user, outside_fields[i]))
            return fail(error, ERROR_INVALID, "it may name no file or command, but sets %s: embed the credentials",
                        outside_fields[i]);
    return true;
}

static struct kube_config *config_new(void)
{
    struct kube_config *config = g_new0(struct kube_config, 1);
    credential_source_init(&config->credentials);
    config->headers = g_ptr_array_new_with_free_func(g_free);
    return config;
}

static const json_t *named(const json_t *merged, const char *section, const char *name)
{
    return json_object_get(json_object_get(merged, section), name);
}

static bool read_context(struct kube_config *config, const json_t *merged, const char *name, bool trusted,
                         GError **error)
{
    const json_t *context = named(merged, "context", name ? name : field(merged, "current-context"));
    if (!context && name)
        return fail(error, ERROR_INVALID, "there is no context \"%s\"", name);
    if (!context)
        return fail(error, ERROR_INVALID, "current-context is not set, or names no context");

    const json_t *cluster = named(merged, "cluster", field(context, "cluster"));
    const json_t *user = named(merged, "user", field(context, "user"));
    if (!user && field(context, "user"))
        return fail(error, ERROR_INVALID, "the context's user is missing");
    if (!trusted && !check_self_contained(cluster, user, error))
        return false;
    if (!read_cluster(&config->endpoint, cluster, error))
        return false;

    config->namespace = g_strdup(field(context, "namespace"));
    if (g_str_has_prefix(config->endpoint.url, "https:"))
        return read_user(config, user, cluster, error);
    /* As with kubectl, no credential is sent in the clear: such a server is a `kubectl proxy`, which has its own. */
    return trusted || fail(error, ERROR_INVALID, "server must be an https URL");
}

static const char *service_account_directory(void)
{
    const char *chosen = getenv("CAPSTAN_SERVICE_ACCOUNT_DIR");
    return chosen && *chosen ? chosen : SERVICE_ACCOUNT_DIRECTORY;
}

static char *read_pod_namespace(void)
{
    g_autofree char *path = g_build_filename(service_account_directory(), "namespace", NULL);
    g_autofree char *text = credential_read_file(path, NULL);
    return text && *g_strstrip(text) ? g_steal_pointer(&text) : NULL;
}

static struct kube_config *read_in_cluster(GError **error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !port) {
        fail(error, ERROR_INVALID, "in-cluster credentials need KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
        return NULL;
    }

    g_autofree char *directory = g_canonicalize_filename(service_account_directory(), NULL);
    const bool ipv6 = strchr(host, ':');
    g_autofree char *server = g_strconcat("https://", ipv6 ? "[" : "", host, ipv6 ? "]:" : ":", port, NULL);
    json_auto_t *entry = json_pack("{ss ss ss ss}", "server", server, "certificate-authority", "ca.crt", "tokenFile",
                                   "token", DIRECTORY_KEY, directory);
    g_autoptr(kube_config_t) config = config_new();
    if (!read_cluster(&config->endpoint, entry, error) || !read_user(config, entry, entry, error)) {
        g_prefix_error(error, "in-cluster credentials: ");
        return NULL;
    }
    config->namespace = read_pod_namespace();
    return g_steal_pointer(&config);
}

static bool merge_default(json_t *merged, GError **error)
{
    g_autofree char *path = g_build_filename(g_get_home_dir(), ".kube", "config", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return fail(error, ERROR_NOT_FOUND, "%s does not exist: pass --kubeconfig or set KUBECONFIG", path);
    return merge_file(merged, path, error);
}

static bool has_text(const char *text)
{
    return text && *text;
}

struct kube_config *kube_config_load(const char *path, const char *context, GError **error)
{
    const char *list = getenv("KUBECONFIG");
    const bool in_pod = has_text(getenv("KUBERNETES_SERVICE_HOST"));
    if (in_pod && !has_text(path) && !has_text(list) && !has_text(context))
        return read_in_cluster(error);

    json_auto_t *merged = merged_new();
    const bool found = has_text(path)   ? merge_file(merged, path, error)
                       : has_text(list) ? merge_list(merged, list, error)
                                        : merge_default(merged, error);
    g_autoptr(kube_config_t) config = config_new();
    if (!found || !read_context(config, merged, has_text(context) ? context : NULL, true, error)) {
        g_prefix_error(error, "kubeconfig: ");
        return NULL;
    }
    if (in_pod && !config->namespace)
        config->namespace = read_pod_namespace();
    return g_steal_pointer(&config);
}

struct kube_config *kube_config_from_secret(const char *text, size_t length, GError **error)
{
    if (length > SECRET_CONFIG_LIMIT) {
        fail(error, ERROR_INVALID,
             "workload kubeconfig: larger than %d KiB; keep only this cluster and its own CA in it",
             SECRET_CONFIG_LIMIT / 1024);
        return NULL;
    }
    json_auto_t *document = parse(text, length, error);
    json_auto_t *merged = merged_new();
    merge(merged, document, "");
    g_autoptr(kube_config_t) config = config_new();
    if (!document || !read_context(config, merged, NULL, false, error)) {
        g_prefix_error(error, "workload kubeconfig: ");
        return NULL;
    }
    return g_steal_pointer(&config);
}

const char *kube_config_peek_namespace(const struct kube_config *config)
{
    return config->namespace ? config->namespace : "default";
}

void kube_config_free(struct kube_config *config)
{
    if (!config)
        return;

    endpoint_clear(&config->endpoint);
    credential_source_clear(&config->credentials);
    g_ptr_array_unref(config->headers);
    g_free(config->namespace);
    g_free(config);
}
