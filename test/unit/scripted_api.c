#include "scripted_api.h"

#include "capstan/base/json.h"
#include "capstan/base/share.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../src/kube/config_private.h"

struct scripted_api {
    struct answer *answers;
    size_t count;
    int listener;
    int port;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t asked;
    GPtrArray *requests;
};

static bool is_whole(const GString *request)
{
    const char *end = strstr(request->str, "\r\n\r\n");
    const char *length = strstr(request->str, "Content-Length: ");
    return end && strlen(end + 4) >= (length ? strtoul(length + strlen("Content-Length: "), NULL, 10) : 0);
}

static char *read_request(int connection)
{
    g_autoptr(GString) request = g_string_new(NULL);
    while (!is_whole(request)) {
        char block[4096];
        const ssize_t length = read(connection, block, sizeof block);
        if (length <= 0)
            return NULL;
        g_string_append_len(request, block, length);
    }
    return g_strdup(request->str);
}

static void converse(struct scripted_api *server, int connection)
{
    for (char *request; (request = read_request(connection)) != NULL;) {
        pthread_mutex_lock(&server->lock);
        const size_t index = server->requests->len;
        g_ptr_array_add(server->requests, request);
        pthread_cond_broadcast(&server->asked);
        pthread_mutex_unlock(&server->lock);
        if (index >= server->count)
            continue;

        const struct answer *answer = &server->answers[index];
        if (answer->status == 0)
            return;
        g_autofree char *response = g_strdup_printf("HTTP/1.1 %d X\r\nContent-Length: %zu\r\n%s\r\n\r\n%s",
                                                    answer->status, strlen(answer->body) + answer->cut,
                                                    answer->header ? answer->header : "Server: test", answer->body);
        if (send(connection, response, strlen(response), MSG_NOSIGNAL) < 0 || answer->cut)
            return;
    }
}

static void *serve(void *argument)
{
    struct scripted_api *server = argument;
    for (int connection; (connection = accept(server->listener, NULL, NULL)) >= 0; close(connection))
        converse(server, connection);
    return NULL;
}

struct scripted_api *scripted_start(const struct answer *answers, size_t count)
{
    struct scripted_api *server = g_new0(struct scripted_api, 1);
    server->answers = g_memdup2(answers, count * sizeof *answers);
    server->count = count;
    server->requests = g_ptr_array_new_with_free_func(g_free);
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->asked, NULL);

    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(server->listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(server->listener, 8), 0);
    assert_int_equal(getsockname(server->listener, (struct sockaddr *)&address, &size), 0);
    server->port = ntohs(address.sin_port);
    pthread_create(&server->thread, NULL, serve, server);
    return server;
}

void scripted_stop(struct scripted_api *server)
{
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->listener);
    g_ptr_array_unref(server->requests);
    g_free(server->answers);
    g_free(server);
}

struct kube_config *scripted_config(const struct scripted_api *server)
{
    struct kube_config *config = g_new0(struct kube_config, 1);
    g_autofree char *url = g_strdup_printf("http://127.0.0.1:%d", server->port);
    assert_true(endpoint_locate(&config->endpoint, url, NULL, NULL, NULL));
    credential_source_init(&config->credentials);
    config->headers = g_ptr_array_new();
    return config;
}

size_t scripted_count(struct scripted_api *server)
{
    pthread_mutex_lock(&server->lock);
    const size_t count = server->requests->len;
    pthread_mutex_unlock(&server->lock);
    return count;
}

const char *scripted_peek_request(struct scripted_api *server, size_t index)
{
    const struct timespec deadline = { .tv_sec = time(NULL) + 60 };
    pthread_mutex_lock(&server->lock);
    while (server->requests->len <= index && time(NULL) < deadline.tv_sec)
        pthread_cond_timedwait(&server->asked, &server->lock, &deadline);
    const char *request = index < server->requests->len ? server->requests->pdata[index] : NULL;
    pthread_mutex_unlock(&server->lock);
    assert_non_null(request);
    return request;
}

static void read_thing(struct record *record, const json_t *object)
{
    record->index = text_share(json_peek_text(object, "spec.group"));
    ((struct thing *)record)->text = json_to_text(object);
}

static void clear_thing(struct record *record)
{
    g_free(((struct thing *)record)->text);
}

static const char *const thing_fields[] = { "spec.group", NULL };
static const struct record_type thing_type = { sizeof(struct thing), read_thing, clear_thing, thing_fields };
const struct resource things = { "test.example/v1", "Thing", "things", &thing_type, false };
const struct resource secret_metadata = { "v1", "Secret", "secrets", &thing_type, true };

void assert_mentions(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" does not hold \"%s\"", text ? text : "(nothing)", part);
}
