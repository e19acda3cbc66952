/* The server on loopback, with handlers that the test can hold on their workers. */
#include "capstan/base/clock.h"
#include "capstan/hooks/limits.h"
#include "capstan/hooks/server.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <openssl/pem.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    PATIENCE_MS = 60000,
    DAY_SECONDS = 86400,
};

struct fixture {
    char *dir;
    char *cert_path;
    char *key_path;
    struct server_options options;
    struct server *server;
    CURLM *client;
    GPtrArray *calls;
    sem_t release;
    atomic_int on_loop;
    atomic_int on_worker;
    atomic_int answered;
};

struct call {
    CURL *handle;
    GString *body;
};

/* The Cluster named "memory" is answered on the loop; any other call on a worker. There all but "quick" wait for
 * their release. */
static struct hook_response handle(void *context, const struct hook_request *request, enum hook_thread thread)
{
    struct fixture *fixture = context;
    if (g_strcmp0(request->name, "memory") == 0)
        return (struct hook_response){ .outcome = HOOK_HOLD, .message = g_strdup("from memory") };
    if (thread == HOOK_ON_LOOP) {
        fixture->on_loop++;
        return (struct hook_response){ .outcome = HOOK_DEFER };
    }
    fixture->on_worker++;
    if (g_strcmp0(request->name, "quick") != 0)
        sem_wait(&fixture->release);
    return (struct hook_response){ .outcome = HOOK_PASS, .message = g_strconcat("live ", request->name, NULL) };
}

static const struct hook hooks[] = {
    { "Gate", "gate", .carries_cluster = true, .blocking = true, .handle = handle },
    { "Document", "document", .handle = handle },
};

static void write_pair(const char *cert_path, const char *key_path, long lifetime_seconds)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"127.0.0.1", -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -2L * DAY_SECONDS);
    X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime_seconds);
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, EVP_sha256());

    BIO *file = cert_path ? BIO_new_file(cert_path, "w") : NULL;
    if (file)
        PEM_write_bio_X509(file, certificate);
    BIO_free(file);
    file = BIO_new_file(key_path, "w");
    PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL);
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static int free_port(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t length = sizeof address;
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, length), 0);
    getsockname(fd, (struct sockaddr *)&address, &length);
    close(fd);
    return ntohs(address.sin_port);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    fixture->dir = g_dir_make_tmp("capstan-XXXXXX", NULL);
    fixture->cert_path = g_build_filename(fixture->dir, "tls.crt", NULL);
    fixture->key_path = g_build_filename(fixture->dir, "tls.key", NULL);
    write_pair(fixture->cert_path, fixture->key_path, DAY_SECONDS);
    sem_init(&fixture->release, 0, 0);
    fixture->options = (struct server_options){ "127.0.0.1", free_port(), fixture->dir, NULL, "0", "0" };
    fixture->server = server_start(&fixture->options, (struct hook_table){ hooks, G_N_ELEMENTS(hooks), fixture }, NULL);
    fixture->client = curl_multi_init();
    fixture->calls = g_ptr_array_new();
    return fixture->server ? 0 : -1;
}

static void release(struct fixture *fixture, int count)
{
    for (int i = 0; i < count; i++)
        sem_post(&fixture->release);
}

static void hang_up(struct fixture *fixture)
{
    while (fixture->calls->len > 0) {
        g_autofree struct call *call = g_ptr_array_steal_index_fast(fixture->calls, 0);
        curl_multi_remove_handle(fixture->client, call->handle);
        curl_easy_cleanup(call->handle);
        g_string_free(call->body, true);
    }
    curl_multi_cleanup(fixture->client);
    fixture->client = curl_multi_init();
}

static int tear_down(void **state)
{
    g_autofree struct fixture *fixture = *state;
    hang_up(fixture);
    release(fixture, 2 * LIMIT_BACKLOG_CALLS);
    server_stop(fixture->server);
    curl_multi_cleanup(fixture->client);
    g_ptr_array_unref(fixture->calls);
    unlink(fixture->cert_path);
    unlink(fixture->key_path);
    rmdir(fixture->dir);
    g_free(fixture->cert_path);
    g_free(fixture->key_path);
    g_free(fixture->dir);
    return 0;
}

static size_t collect(const char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *body)
{
    g_string_append_len(body, bytes, (gssize)length);
    return length;
}

static const struct call *post_peek(struct fixture *fixture, const char *hook, const char *body)
{
    g_autofree char *url = g_strdup_printf("https://127.0.0.1:%d/hooks.runtime.cluster.x-k8s.io/v1alpha1/%s/%s",
                                           fixture->options.webhook_port, hook, hook);
    struct call *call = g_new(struct call, 1);
    *call = (struct call){ curl_easy_init(), g_string_new(NULL) };
    curl_easy_setopt(call->handle, CURLOPT_URL, url);
    curl_easy_setopt(call->handle, CURLOPT_PROXY, "");
    curl_easy_setopt(call->handle, CURLOPT_CAINFO, fixture->cert_path);
    curl_easy_setopt(call->handle, CURLOPT_PIPEWAIT, 1L);
    curl_easy_setopt(call->handle, CURLOPT_COPYPOSTFIELDS, body);
    curl_easy_setopt(call->handle, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(call->handle, CURLOPT_WRITEDATA, call->body);
    curl_multi_add_handle(fixture->client, call->handle);
    g_ptr_array_add(fixture->calls, call);
    return call;
}

static const struct call *ask_peek(struct fixture *fixture, const char *cluster)
{
    g_autofree char *body =
        g_strdup_printf("{\"cluster\":{\"metadata\":{\"namespace\":\"a\",\"name\":\"%s\"}}}", cluster);
    return post_peek(fixture, "gate", body);
}

static void run_until(struct fixture *fixture, const atomic_int *counter, int wanted)
{
    const int64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    while (*counter < wanted) {
        assert_true(clock_monotonic_ms() < deadline_ms);
        int count = 0;
        curl_multi_perform(fixture->client, &count);
        while (curl_multi_info_read(fixture->client, &count))
            fixture->answered++;
        curl_multi_poll(fixture->client, NULL, 0, 5, NULL);
    }
}

static void assert_answer(struct fixture *fixture, const struct call *call, const char *part)
{
    run_until(fixture, &fixture->answered, fixture->answered + 1);
    if (!strstr(call->body->str, part))
        fail_msg("\"%s\" does not say \"%s\"", call->body->str, part);
}

static void defer(struct fixture *fixture, int count)
{
    const int wanted = fixture->on_loop + count;
    for (int i = 0; i < count; i++)
        ask_peek(fixture, "slow");
    run_until(fixture, &fixture->on_loop, wanted);
}

static void memory_answers_while_a_worker_waits(void **state)
{
    struct fixture *fixture = *state;
    const struct call *slow = ask_peek(fixture, "slow");
    run_until(fixture, &fixture->on_worker, 1);
    assert_answer(fixture, ask_peek(fixture, "memory"), "from memory");
    release(fixture, 1);
    assert_answer(fixture, slow, "live slow");
}

static void work_whose_caller_has_gone_is_dropped(void **state)
{
    struct fixture *fixture = *state;
    defer(fixture, 3 * LIMIT_WORKERS);
    run_until(fixture, &fixture->on_worker, LIMIT_NAMESPACE_WORKERS);
    hang_up(fixture);
    /* A new handshake takes several turns of the loop, so the hang-up has been seen when this is answered. */
    assert_answer(fixture, ask_peek(fixture, "memory"), "from memory");

    release(fixture, LIMIT_BACKLOG_CALLS);
    assert_answer(fixture, ask_peek(fixture, "next"), "live next");
    assert_int_equal(fixture->on_worker, LIMIT_NAMESPACE_WORKERS + 1);
}

static void one_namespace_leaves_workers_for_another(void **state)
{
    struct fixture *fixture = *state;
    defer(fixture, 3 * LIMIT_WORKERS);
    run_until(fixture, &fixture->on_worker, LIMIT_NAMESPACE_WORKERS);
    const char *body = "{\"cluster\":{\"metadata\":{\"namespace\":\"b\",\"name\":\"quick\"}}}";
    assert_answer(fixture, post_peek(fixture, "gate", body), "live quick");
    assert_int_equal(fixture->on_worker, LIMIT_NAMESPACE_WORKERS + 1);

    release(fixture, 3 * LIMIT_WORKERS);
    run_until(fixture, &fixture->answered, 3 * LIMIT_WORKERS + 1);
}

static void the_backlog_is_bounded(void **state)
{
    struct fixture *fixture = *state;
    for (int calls = 0; calls < LIMIT_BACKLOG_CALLS; calls += 32)
        defer(fixture, 32);
    assert_answer(fixture, ask_peek(fixture, "extra"), "too many calls");
    assert_answer(fixture, ask_peek(fixture, "memory"), "from memory");

    release(fixture, LIMIT_BACKLOG_CALLS + 1);
    run_until(fixture, &fixture->answered, LIMIT_BACKLOG_CALLS + 2);
    assert_answer(fixture, ask_peek(fixture, "next"), "live next");
}

static void waiting_documents_are_bounded_and_leave_room_for_the_gate(void **state)
{
    struct fixture *fixture = *state;
    g_autoptr(GString) heavy = g_string_new("{\"x\":[");
    for (int i = 0; i < LIMIT_JSON_VALUES * 3 / 5; i++) /* so that two of them fill the room */
        g_string_append(heavy, "0,");
    g_string_append(heavy, "0]}");
    for (int i = 1; i <= 2; i++) {
        post_peek(fixture, "document", heavy->str);
        run_until(fixture, &fixture->on_worker, i);
    }
    assert_answer(fixture, post_peek(fixture, "document", "{}"), "too many calls");
    const struct call *gate = ask_peek(fixture, "slow");
    run_until(fixture, &fixture->on_worker, 3);

    release(fixture, 4);
    run_until(fixture, &fixture->answered, 4);
    assert_non_null(strstr(gate->body->str, "live slow"));
    assert_answer(fixture, post_peek(fixture, "document", heavy->str), "live");
}

static void *stop(void *server)
{
    server_stop(server);
    return NULL;
}

static bool is_listening(int port)
{
    struct sockaddr_in address = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    const bool connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return connected;
}

static void a_stop_answers_the_calls_under_way(void **state)
{
    struct fixture *fixture = *state;
    const struct call *slow = ask_peek(fixture, "slow");
    run_until(fixture, &fixture->on_worker, 1);

    pthread_t thread;
    pthread_create(&thread, NULL, stop, g_steal_pointer(&fixture->server));
    for (int64_t end_ms = clock_monotonic_ms() + PATIENCE_MS; is_listening(fixture->options.webhook_port);) {
        assert_true(clock_monotonic_ms() < end_ms);
        g_usleep(1000);
    }
    release(fixture, 1);
    assert_answer(fixture, slow, "live slow");
    pthread_join(thread, NULL);
}

static void assert_start_fails(struct server_options options, const char *cause)
{
    g_autoptr(GError) error = NULL;
    assert_null(server_start(&options, (struct hook_table){ 0 }, &error));
    if (!strstr(error->message, cause))
        fail_msg("\"%s\" does not say \"%s\"", error->message, cause);
}

static void a_bad_start_gives_one_clear_error(void **state)
{
    struct fixture *fixture = *state;
    struct server_options options = fixture->options;
    assert_start_fails(options, "Address already in use");
    server_stop(g_steal_pointer(&fixture->server));

    options.webhook_port = 70000;
    assert_start_fails(options, "from 1 to 65535");
    options = fixture->options;
    options.health_address = "9440";
    assert_start_fails(options, "--health-addr: \"9440\" is not an address");
    options = fixture->options;
    options.client_ca_file = fixture->key_path;
    assert_start_fails(options, "tls.key holds no PEM certificate");
    options.client_ca_file = fixture->dir;
    assert_start_fails(options, "must be a PEM file");
    options.cert_dir = NULL;
    assert_start_fails(options, "--webhook-cert-dir");

    write_pair(NULL, fixture->key_path, DAY_SECONDS);
    assert_start_fails(fixture->options, "does not match");
    g_file_set_contents(fixture->key_path, "", 0, NULL);
    assert_start_fails(fixture->options, "no unencrypted PEM private key");
    write_pair(fixture->cert_path, fixture->key_path, -DAY_SECONDS);
    assert_start_fails(fixture->options, "expired at");
    g_file_set_contents(fixture->cert_path, "-----BEGIN CERTIFICATE-----\nAAAA\n", -1, NULL);
    assert_start_fails(fixture->options, "damaged certificate");
    unlink(fixture->cert_path);
    assert_start_fails(fixture->options, "tls.crt: No such file");
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(memory_answers_while_a_worker_waits, set_up, tear_down),
        cmocka_unit_test_setup_teardown(work_whose_caller_has_gone_is_dropped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_namespace_leaves_workers_for_another, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_backlog_is_bounded, set_up, tear_down),
        cmocka_unit_test_setup_teardown(waiting_documents_are_bounded_and_leave_room_for_the_gate, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stop_answers_the_calls_under_way, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_bad_start_gives_one_clear_error, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
