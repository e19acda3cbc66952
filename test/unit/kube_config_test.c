#include "../../src/kube/config_private.h"
#include "scripted_api.h"

#include <glib/gstdio.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* Nothing here connects to anything. */

#define PEM "LS0tLS1CRUdJTiB4"                                           /* "-----BEGIN x" */
#define ENCRYPTED_PEM "LS0tLS1CRUdJTiB4ClByb2MtVHlwZTogNCxFTkNSWVBURUQ=" /* the same, then "Proc-Type: 4,ENCRYPTED" */
#define SERVER "server: 'https://api.test:6443'"
#define KUBECONFIG(cluster, user)                                                                                      \
    "current-context: x\ncontexts: [{name: x, context: {cluster: c, user: u}}]\n"                                      \
    "clusters: [{name: c, cluster: {" cluster "}}]\nusers: [{name: u, user: {" user "}}]\n"

static char *directory;

static int enter_directory(G_GNUC_UNUSED void **state)
{
    clearenv();
    directory = g_dir_make_tmp("capstan-XXXXXX", NULL);
    setenv("HOME", directory, true);
    setenv("CAPSTAN_SERVICE_ACCOUNT_DIR", directory, true);
    return g_chdir(directory) || g_mkdir("sub", 0700);
}

static void remove_directory(const char *path)
{
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries)) != NULL;) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        g_remove(file);
    }
    g_rmdir(path);
}

static int leave_directory(G_GNUC_UNUSED void **state)
{
    remove_directory("sub");
    remove_directory(directory);
    g_free(directory);
    return 0;
}

static void write_file(const char *path, const char *text)
{
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0700, NULL));
}

static struct kube_config *load(const char *text, GError **error)
{
    write_file("sub/config", text);
    return kube_config_load("sub/config", NULL, error);
}

static char *token_of(struct kube_config *config, const char *refused, GError **error)
{
    struct flag cancel;
    flag_init(&cancel);
    const struct credential old = { .token = (char *)refused };
    g_auto(credential_t) credential = { 0 };
    credential_get(&config->credentials, refused ? &old : NULL, &cancel, &credential, error);
    flag_clear(&cancel);
    return g_strdup(credential.token);
}

static void assert_token(struct kube_config *config, const char *refused, const char *expected)
{
    g_autofree char *token = token_of(config, refused, NULL);
    assert_non_null(token);
    assert_string_equal(token, expected);
}

static void the_first_file_of_a_list_wins_and_paths_start_at_their_own_file(void **state G_GNUC_UNUSED)
{
    write_file("first", "current-context: w\nclusters: [{name: c, cluster: {server: 'https://first.test/k8s/'}}]\n"
                        "contexts: [{name: w, context: {cluster: c, user: u, namespace: team}}]");
    write_file("empty", "");
    write_file("sub/second", KUBECONFIG(SERVER, "tokenFile: token"));
    write_file("sub/token", "abc\n");
    setenv("KUBECONFIG", "absent::empty:first:sub/second", true);
    g_autoptr(kube_config_t) config = kube_config_load(NULL, NULL, NULL);
    g_autoptr(kube_config_t) other = kube_config_load(NULL, "x", NULL);
    g_autoptr(GError) error = NULL;
    assert_null(kube_config_load(NULL, "z", &error));
    unsetenv("KUBECONFIG");

    assert_string_equal(config->endpoint.url, "https://first.test:443/k8s");
    assert_string_equal(kube_config_peek_namespace(config), "team");
    assert_token(config, NULL, "abc");
    assert_string_equal(kube_config_peek_namespace(other), "default");
    assert_mentions(error->message, "no context \"z\"");
}

static void in_a_pod_the_token_is_read_again_when_old_or_refused(void **state G_GNUC_UNUSED)
{
    write_file("token", "one");
    write_file("ca.crt", "roots");
    write_file("namespace", "capstan-system");
    setenv("KUBERNETES_SERVICE_HOST", "::1", true);
    setenv("KUBERNETES_SERVICE_PORT", "6443", true);
    g_autoptr(kube_config_t) config = kube_config_load(NULL, NULL, NULL);
    unsetenv("KUBERNETES_SERVICE_HOST");
    assert_string_equal(config->endpoint.url, "https://[::1]:6443");
    assert_string_equal(config->endpoint.authority, "roots");
    assert_string_equal(kube_config_peek_namespace(config), "capstan-system");

    write_file("token", "two");
    assert_token(config, NULL, "one");
    assert_token(config, "one", "two");
    write_file("token", "");
    assert_token(config, "two", "two");
    write_file("token", "three");
    config->credentials.fresh_until_ms = 0;
    assert_token(config, NULL, "three");
}

static void a_workload_kubeconfig_is_refused_without_being_quoted(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { KUBECONFIG(SERVER, "tokenFile: hunter2"), "tokenFile" },
        { KUBECONFIG(SERVER, "client-certificate: hunter2"), "client-certificate" },
        { KUBECONFIG(SERVER, "client-key: hunter2"), "client-key" },
        { KUBECONFIG(SERVER ", certificate-authority: hunter2", ""), "certificate-authority" },
        { KUBECONFIG(SERVER, "token: a, exec: {command: hunter2}"), "exec" },
        { KUBECONFIG(SERVER, "auth-provider: {name: hunter2}"), "auth-provider" },
        { KUBECONFIG("server: 'http://hunter2.test'", ""), "https" },
        { KUBECONFIG("server: 'file:///hunter2'", ""), "server must be a URL" },
        { KUBECONFIG("server: 'https://api.test/?hunter2'", ""), "server must be a URL" },
        { KUBECONFIG(SERVER ", proxy-url: 'socks5://localhost/hunter2'", ""), "proxy-url" },
        { KUBECONFIG(SERVER ", tls-server-name: 'a/hunter2'", ""), "tls-server-name" },
        { KUBECONFIG(SERVER, "token: \"a\\r\\nhunter2: b\""), "control character" },
        { KUBECONFIG(SERVER, "client-key-data: hunter2"), "client-key-data" },
        { KUBECONFIG(SERVER, "client-certificate-data: " PEM), "together" },
        { KUBECONFIG(SERVER ", certificate-authority-data: " ENCRYPTED_PEM, ""), "is encrypted" },
        { "a: 1\nb: *hunter2", "line 2" },
        { "hunter2", "not a YAML mapping" },
        { "current-context: hunter2", "current-context" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(kube_config_from_secret(rows[i][0], strlen(rows[i][0]), &error));
        assert_mentions(error->message, rows[i][1]);
        assert_null(strstr(error->message, "hunter2"));
    }
}

static void a_workload_kubeconfig_has_a_size_limit(void **state G_GNUC_UNUSED)
{
    const size_t limit = (size_t)128 * 1024;
    g_autofree char *padding = g_strnfill(limit, '\n');
    g_autofree char *text = g_strconcat(KUBECONFIG(SERVER, ""), padding, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(kube_config_t) config = kube_config_from_secret(text, limit, &error);
    assert_non_null(config);
    assert_null(kube_config_from_secret(text, limit + 1, &error));
    assert_mentions(error->message, "larger than 128 KiB");
}

static void tls_server_name_changes_what_is_verified_but_not_what_is_dialled(void **state G_GNUC_UNUSED)
{
    g_autoptr(kube_config_t) config =
        load(KUBECONFIG(SERVER ", tls-server-name: inner.test, proxy-url: 'socks5://me:pw@proxy.test:1080'", ""), NULL);
    assert_string_equal(config->endpoint.url, "https://inner.test:6443");
    assert_string_equal(config->endpoint.connect_to, "api.test:6443");
    assert_string_equal(config->endpoint.host, "api.test:6443");
    assert_string_equal(config->endpoint.proxy, "socks5h://me:pw@proxy.test:1080");
}

static void proxy_variables_count_as_they_do_for_kubectl(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { "http://proxy.test", "http://proxy.test:80" },
        { "proxy.test:3128", "http://proxy.test:3128" },
        { "socks5://proxy.test", "socks5h://proxy.test" },
        { "socks4://proxy.test", "socks4://proxy.test" },
        { "", "" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        setenv("HTTPS_PROXY", rows[i][0], true);
        g_autoptr(kube_config_t) remote = load(KUBECONFIG(SERVER, ""), NULL);
        g_autoptr(kube_config_t) local = load(KUBECONFIG("server: 'https://127.0.0.1'", ""), NULL);
        unsetenv("HTTPS_PROXY");
        assert_string_equal(remote->endpoint.proxy, rows[i][1]);
        assert_string_equal(local->endpoint.proxy, "");
    }

    const char *list = "A.test, .b.test,c.test:6443,192.0.2.0/25,2001:db8::/32,";
    static const char *const exempt[] = { "a.test", "x.a.test", "x.b.test", "c.test", "192.0.2.127", "2001:db8::1" };
    static const char *const proxied[] = { "xa.test", "b.test", "192.0.2.128", "2001:db9::1" };
    for (size_t i = 0; i < G_N_ELEMENTS(exempt); i++)
        assert_true(proxy_exempts(list, exempt[i], 6443));
    for (size_t i = 0; i < G_N_ELEMENTS(proxied); i++)
        assert_false(proxy_exempts(list, proxied[i], 6443));
    assert_false(proxy_exempts(list, "c.test", 443));
}

static void a_plugin_gets_its_arguments_as_typed_and_runs_once_per_token(void **state G_GNUC_UNUSED)
{
    write_file("sub/plugin", "#!/bin/sh\nprintf %s \"$KUBERNETES_EXEC_INFO\" >info\nread -r n <count\n"
                             "printf '{\"kind\":\"ExecCredential\",\"status\":{\"token\":\"%s\"}}' \"$1$WORD$n\"\n");
    write_file("count", "1\n");
    g_autoptr(kube_config_t) config =
        load(KUBECONFIG(SERVER, "exec: {apiVersion: g/v1, command: ./plugin, args: ['$HOME *'], interactiveMode: Never,"
                                " env: [{name: WORD, value: w}], provideClusterInfo: true}"),
             NULL);
    assert_token(config, NULL, "$HOME *w1");
    write_file("count", "2\n");
    assert_token(config, NULL, "$HOME *w1");
    assert_token(config, "$HOME *w1", "$HOME *w2");

    g_autofree char *info = credential_read_file("info", NULL);
    assert_mentions(info, "\"server\":\"https://api.test:6443\"},\"interactive\":false");
}

static void a_plugin_that_fails_is_named(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        { "#!/bin/sh\necho hunter2; exit 1", "sub/broken failed" },
        { "#!/bin/sh\necho hunter2", "printed no ExecCredential" },
        { "#!/no/such/interpreter", "Get it here" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        write_file("sub/broken", rows[i][0]);
        g_autoptr(kube_config_t) config =
            load(KUBECONFIG(SERVER, "exec: {apiVersion: g/v1, command: ./broken, installHint: Get it here}"), NULL);
        g_autoptr(GError) error = NULL;
        assert_null(token_of(config, NULL, &error));
        assert_mentions(error->message, rows[i][1]);
        assert_null(strstr(error->message, "hunter2"));
    }
}

int main(void)
{

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_file_of_a_list_wins_and_paths_start_at_their_own_file),
        cmocka_unit_test(in_a_pod_the_token_is_read_again_when_old_or_refused),
        cmocka_unit_test(a_workload_kubeconfig_is_refused_without_being_quoted),
        cmocka_unit_test(a_workload_kubeconfig_has_a_size_limit),
        cmocka_unit_test(tls_server_name_changes_what_is_verified_but_not_what_is_dialled),
        cmocka_unit_test(proxy_variables_count_as_they_do_for_kubectl),
        cmocka_unit_test(a_plugin_gets_its_arguments_as_typed_and_runs_once_per_token),
        cmocka_unit_test(a_plugin_that_fails_is_named),
    };
    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
