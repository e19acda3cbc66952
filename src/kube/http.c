/* HTTP/1.1, since a connection carries one call at a time anyway, and since giving up on a call then closes its
 * connection: over HTTP/2 libcurl would go on using one that has fallen silent. */
#include "http.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <curl/curl.h>
#include <poll.h>
#include <string.h>

#if !CURL_AT_LEAST_VERSION(7, 87, 0)
#error "Capstan needs libcurl 7.87 or later"
#endif

enum {
    IDLE_CONNECTION_LIMIT = 48,
    IDLE_SECONDS = 60, /* the API server closes a connection after 90 */
    CONNECT_TIMEOUT_MS = 10000,
    REFUSAL_LIMIT = 64 << 10,
    UPLOAD_BUFFER_SIZE = 16 << 10, /* libcurl's least: each connection keeps one */
};

/* The multi handle holds the socket, and lets a wait for it be cut short. */
struct http_connection {
    CURL *easy;
    CURLM *multi;
    curl_socket_t socket;
};

struct http {
    const struct kube_config *config;
    bool discreet;
    struct curl_slist *connect_to;
    pthread_mutex_t lock;
    GQueue idle; /* the most recently used first */
};

struct transfer {
    const struct http_request *request;
    struct http_response *response;
    CURL *easy;
    bool sent;
    GError *error; /* why a callback ended it */
    char detail[CURL_ERROR_SIZE];
};

void http_global_init(void)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        g_error("cannot initialize libcurl");
}

static void connection_free(void *element)
{
    struct http_connection *connection = element;
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    g_free(connection);
}

/* An idle socket has something to read only if the server has closed it. libcurl overlooks that behind a TLS alert, and
 * a write that it sent there would have to fail. */
static bool is_closed(const struct http_connection *connection)
{
    struct pollfd readable = { .fd = connection->socket, .events = POLLIN };
    return poll(&readable, 1, 0) != 0;
}

static struct http_connection *take_connection(struct http *http)
{
    for (;;) {
        pthread_mutex_lock(&http->lock);
        struct http_connection *idle = g_queue_pop_head(&http->idle);
        pthread_mutex_unlock(&http->lock);
        if (!idle)
            break;
        if (!is_closed(idle))
            return idle;
        connection_free(idle);
    }

    struct http_connection *connection = g_new(struct http_connection, 1);
    *connection = (struct http_connection){ curl_easy_init(), curl_multi_init(), CURL_SOCKET_BAD };
    if (!connection->easy || !connection->multi)
        g_error("out of memory");
    curl_multi_setopt(connection->multi, CURLMOPT_MAXCONNECTS, 1L);
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    curl_multi_setopt(connection->multi, CURLMOPT_QUICK_EXIT, 1L); /* name lookups now belong to this handle */
#endif
    return connection;
}

static void return_connection(struct http *http, struct http_connection *connection)
{
    curl_easy_reset(connection->easy);
    pthread_mutex_lock(&http->lock);
    g_queue_push_head(&http->idle, connection);
    struct http_connection *surplus = http->idle.length > IDLE_CONNECTION_LIMIT ? g_queue_pop_tail(&http->idle) : NULL;
    pthread_mutex_unlock(&http->lock);
    g_clear_pointer(&surplus, connection_free);
}

/* What silenced one connection has probably silenced the idle ones, and each would cost a call its whole deadline. */
static void close_idle(struct http *http)
{
    pthread_mutex_lock(&http->lock);
    GQueue idle = http->idle;
    g_queue_init(&http->idle);
    pthread_mutex_unlock(&http->lock);
    g_queue_clear_full(&idle, connection_free);
}

struct http *http_new(const struct kube_config *config, bool discreet)
{
    struct http *http = g_new0(struct http, 1);
    http->config = config;
    http->discreet = discreet;
    pthread_mutex_init(&http->lock, NULL);
    if (config->endpoint.connect_to) {
        g_autofree char *rule = g_strconcat("::", config->endpoint.connect_to, NULL);
        http->connect_to = curl_slist_append(NULL, rule);
    }
    return http;
}

void http_free(struct http *http)
{
    close_idle(http);
    curl_slist_free_all(http->connect_to);
    pthread_mutex_destroy(&http->lock);
    g_free(http);
}

static size_t on_body(char *bytes, G_GNUC_UNUSED size_t one, size_t length, void *context)
{
    struct transfer *transfer = context;
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2)
        return transfer->request->receive(transfer->request->context, bytes, length, &transfer->error) ? length : 0;

    GString *refusal = transfer->response->refusal;
    g_string_append_len(refusal, bytes, (gssize)MIN(length, REFUSAL_LIMIT - refusal->len));
    return length;
}

/* When a reused connection ends without an answer, libcurl sends the request again, though it may have taken effect. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libcurl's
static int on_send(void *context, G_GNUC_UNUSED char *peer, G_GNUC_UNUSED char *local, G_GNUC_UNUSED int peer_port,
                   G_GNUC_UNUSED int local_port)
{
    struct transfer *transfer = context;
    if (transfer->sent && !text_equal(transfer->request->method, "GET")) {
        fail(&transfer->error, ERROR_UNAVAILABLE, "the connection closed before the answer");
        return CURL_PREREQFUNC_ABORT;
    }
    transfer->sent = true;
    return CURL_PREREQFUNC_OK;
}

static void set_pem(CURL *easy, CURLoption option, const char *pem)
{
    if (pem)
        curl_easy_setopt(easy, option, (&(struct curl_blob){ (void *)pem, strlen(pem), CURL_BLOB_COPY }));
}

static void set_route(CURL *easy, const struct http *http, const struct credential *credential)
{
    const struct endpoint *endpoint = &http->config->endpoint;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, http->connect_to);
    curl_easy_setopt(easy, CURLOPT_PROXY, endpoint->proxy);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_SIZE);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or a deadline would wait for a name lookup that hangs */

    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L); /* a resumed session could keep a rotated certificate */
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, endpoint->insecure ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, endpoint->insecure ? 0L : 2L);
    if (endpoint->authority || endpoint->insecure) {
        /* Or the system's roots would be trusted as well. From libcurl 8.21 a NULL path means the built-in one. */
        curl_easy_setopt(easy, CURLOPT_CAINFO, (char *)NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, "/dev/null");
    }
    set_pem(easy, CURLOPT_CAINFO_BLOB, endpoint->authority);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, credential->certificate);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, credential->key);
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, ""); /* or OpenSSL would ask the terminal about an encrypted key */
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *start, const char *value)
{
    if (!value)
        return headers;

    char *line = g_strconcat(start, value, NULL);
    headers = curl_slist_append(headers, line);
    wipe_and_free(line);
    return headers;
}

static struct curl_slist *make_headers(const struct kube_config *config, const struct http_request *request)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    headers = add_header(headers, "Host: ", config->endpoint.host);
    headers = add_header(headers, "User-Agent: capstan/", CAPSTAN_VERSION);
    headers = add_header(headers, "Accept: ", request->accept);
    headers = add_header(headers, "Content-Type: ", request->body ? request->content_type : NULL);
    headers = add_header(headers, "Authorization: Bearer ", request->credential->token);
    EACH (const char, line, config->headers)
        headers = curl_slist_append(headers, line);
    return headers;
}

static void set_request(struct transfer *transfer, const struct http *http, struct curl_slist *headers)
{
    CURL *easy = transfer->easy;
    const struct http_request *request = transfer->request;
    g_autofree char *url = g_strconcat(http->config->endpoint.url, request->path, NULL);
    const int64_t left_ms = request->deadline_ms - clock_monotonic_ms();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    if (request->body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)MAX(left_ms, 1));
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
}

static CURLcode drive(CURLM *multi, const struct flag *cancel)
{
    while (!flag_raised(cancel)) {
        int count = 0;
        if (curl_multi_perform(multi, &count) != CURLM_OK)
            return CURLE_FAILED_INIT;
        const CURLMsg *done = curl_multi_info_read(multi, &count);
        if (done)
            return done->data.result;

        struct curl_waitfd raised = { .fd = cancel->fd, .events = CURL_WAIT_POLLIN };
        if (curl_multi_poll(multi, &raised, 1, FLAG_POLL_MS, NULL) != CURLM_OK)
            return CURLE_FAILED_INIT;
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

/* libcurl's details mostly hold timings, and the same trouble should give the same message. */
static bool explain(const struct http *http, struct transfer *transfer, CURLcode code, GError **error)
{
    if (transfer->error) {
        g_propagate_error(error, transfer->error);
        return false;
    }
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail(error, ERROR_UNAVAILABLE, "interrupted");
    if (http->discreet)
        return fail(error, ERROR_UNAVAILABLE, "%s", curl_easy_strerror(code));

    const bool detailed = code == CURLE_PEER_FAILED_VERIFICATION && *transfer->detail;
    return fail(error, ERROR_UNAVAILABLE, "%s: %s", http->config->endpoint.server,
                detailed ? transfer->detail : curl_easy_strerror(code));
}

bool http_exchange(struct http *http, const struct http_request *request, struct http_response *response,
                   GError **error)
{
    struct http_connection *connection = take_connection(http);
    struct transfer transfer = { .request = request, .response = response, .easy = connection->easy };
    struct curl_slist *headers = make_headers(http->config, request);
    set_route(connection->easy, http, request->credential);
    set_request(&transfer, http, headers);

    curl_multi_add_handle(connection->multi, connection->easy);
    const CURLcode code = drive(connection->multi, request->cancel);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(connection->easy, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(connection->easy, CURLINFO_RETRY_AFTER, &retry_after);
    curl_easy_getinfo(connection->easy, CURLINFO_ACTIVESOCKET, &connection->socket);
    curl_multi_remove_handle(connection->multi, connection->easy);
    response->retry_after_ms = CLAMP(retry_after, 0, 3600) * SECOND_MS;

    if (code == CURLE_OK)
        return_connection(http, connection);
    else
        connection_free(connection);
    if (code == CURLE_OPERATION_TIMEDOUT)
        close_idle(http);
    curl_slist_free_all(headers);
    return code == CURLE_OK || explain(http, &transfer, code, error);
}
