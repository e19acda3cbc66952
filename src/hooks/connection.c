#include "webhook.h"

#include "capstan/base/clock.h"
#include "capstan/hooks/limits.h"

#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

enum {
    RECORD_BYTES = 16384, /* the most that one TLS record holds */
    RECORDS_PER_TURN = 16,
};

/* What a step needs before it can go on. */
enum need {
    NEED_INPUT = EV_READ,
    NEED_ROOM = EV_WRITE,
    NEED_CLOSE = 0,
};

#define HTTP2_ONLY "hooks are served over HTTP/2 only: offer h2 in the TLS handshake"

void connection_note_refusal(const struct connection *connection, enum refusal reason, const char *why)
{
    refusal_note(&connection->webhook->refusals, reason, connection->peer, why);
}

static void connection_free(struct connection *connection)
{
    /* Deleting a session does not report its streams as closed. */
    nghttp2_session_del(connection->session);
    while (connection->calls.head)
        call_free(g_queue_peek_head(&connection->calls));

    const int fd = event_get_fd(connection->ready);
    g_queue_unlink(&connection->webhook->connections, &connection->link);
    event_free(connection->ready);
    SSL_free(connection->ssl);
    close(fd);
    if (connection->output)
        g_string_free(connection->output, true);
    g_free(connection->peer);
    g_free(connection);
}

static enum need tls_need(const struct connection *connection, int result)
{
    const int code = SSL_get_error(connection->ssl, result);
    if (code == SSL_ERROR_WANT_READ)
        return NEED_INPUT;
    if (code == SSL_ERROR_WANT_WRITE)
        return NEED_ROOM;

    const char *reason = code == SSL_ERROR_SSL ? ERR_reason_error_string(ERR_peek_error()) : NULL;
    if (reason) {
        g_autofree char *why = g_strconcat("TLS failed: ", reason, NULL);
        connection_note_refusal(connection, REFUSAL_TLS, why);
    }
    /* SSL_get_error reads the thread's queue, so one connection's error must not be left for the next. */
    ERR_clear_error();
    return NEED_CLOSE;
}

static void choose_protocol(struct connection *connection)
{
    if (!tls_chose_http2(connection->ssl)) {
        connection->state = CONNECTION_HTTP1;
        return;
    }
    connection->state = CONNECTION_HTTP2;
    connection->session = session_new(connection);
    if (connection->dismissed_ms)
        connection_dismiss(connection);
}

static void refuse_http1(struct connection *connection)
{
    connection_note_refusal(connection, REFUSAL_PROTOCOL, HTTP2_ONLY);
    connection->state = CONNECTION_REFUSED;
    connection->output = g_string_new(NULL);
    g_string_printf(connection->output,
                    "HTTP/1.1 505 HTTP Version Not Supported\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                    "Connection: close\r\n\r\n%s\n",
                    strlen(HTTP2_ONLY) + 1, HTTP2_ONLY);
}

static bool consume(struct connection *connection, const uint8_t *bytes, size_t length)
{
    if (connection->state == CONNECTION_HTTP1)
        refuse_http1(connection);
    if (connection->state != CONNECTION_HTTP2)
        return true;

    const ssize_t result = nghttp2_session_mem_recv(connection->session, bytes, length);
    if (result < 0)
        connection_note_refusal(connection, REFUSAL_PROTOCOL, nghttp2_strerror((int)result));
    return result >= 0;
}

static enum need receive(struct connection *connection)
{
    for (int i = 0; i < RECORDS_PER_TURN; i++) {
        uint8_t bytes[RECORD_BYTES];
        const int length = SSL_read(connection->ssl, bytes, sizeof bytes);
        if (length <= 0)
            return tls_need(connection, length);
        if (!consume(connection, bytes, (size_t)length))
            return NEED_CLOSE;
        if (!SSL_has_pending(connection->ssl))
            return NEED_INPUT;
    }
    /* TLS holds more, which the socket will not announce. Asking for room comes back after the others' turn. */
    return NEED_ROOM;
}

/* Many small frames become one record and one system call. */
static bool gather_frames(struct connection *connection)
{
    while (connection->session && (!connection->output || connection->output->len < RECORD_BYTES)) {
        const uint8_t *bytes = NULL;
        const ssize_t length = nghttp2_session_mem_send(connection->session, &bytes);
        if (length <= 0)
            return length == 0;
        if (!connection->output)
            connection->output = g_string_sized_new(1000);
        g_string_append_len(connection->output, (const char *)bytes, length);
    }
    return true;
}

static enum need transmit(struct connection *connection)
{
    for (;;) {
        /* A write that could not finish must be repeated with the same bytes. */
        if (!connection->output && !gather_frames(connection))
            return NEED_CLOSE;
        if (!connection->output)
            return NEED_INPUT;

        const int result = SSL_write(connection->ssl, connection->output->str, (int)connection->output->len);
        if (result <= 0) {
            if (connection->blocked_ms == 0)
                connection->blocked_ms = clock_monotonic_ms();
            return tls_need(connection, result);
        }
        connection->blocked_ms = 0;
        g_string_free(g_steal_pointer(&connection->output), true);
    }
}

static bool is_finished(const struct connection *connection)
{
    return connection->session && !nghttp2_session_want_read(connection->session) &&
           !nghttp2_session_want_write(connection->session);
}

static enum need advance(struct connection *connection)
{
    if (connection->state == CONNECTION_HANDSHAKE) {
        const int result = SSL_do_handshake(connection->ssl);
        if (result != 1)
            return tls_need(connection, result);
        choose_protocol(connection);
    }

    /* Nothing is read from a caller who does not take what it is owed, so it cannot make the queue of frames grow. */
    enum need need = connection->output ? transmit(connection) : NEED_INPUT;
    if (need != NEED_INPUT)
        return need;
    const enum need to_receive = receive(connection);
    if (to_receive == NEED_CLOSE)
        return NEED_CLOSE;
    need = transmit(connection);
    if (need != NEED_INPUT)
        return need;
    return is_finished(connection) ? NEED_CLOSE : to_receive;
}

static void on_ready(evutil_socket_t fd, short what G_GNUC_UNUSED, void *argument)
{
    struct connection *connection = argument;
    const enum need need = advance(connection);
    if (need == NEED_CLOSE) {
        connection_free(connection);
    } else if (!(event_get_events(connection->ready) & (short)need)) {
        event_del(connection->ready);
        event_assign(connection->ready, connection->webhook->loop, fd, (short)(need | EV_PERSIST), on_ready,
                     connection);
        event_add(connection->ready, NULL);
    }
}

void connection_wake(struct connection *connection)
{
    event_active(connection->ready, EV_WRITE, 0);
}

void connection_touch(struct connection *connection)
{
    connection->used_ms = clock_monotonic_ms();
    g_queue_unlink(&connection->webhook->connections, &connection->link);
    g_queue_push_tail_link(&connection->webhook->connections, &connection->link);
}

/* One in mid-handshake may finish it: a caller tries again after a GOAWAY, but not after a broken handshake. */
void connection_dismiss(struct connection *connection)
{
    connection->dismissed_ms = connection->used_ms = clock_monotonic_ms();
    if (!connection->session)
        return;
    session_dismiss(connection->session);
    connection_wake(connection);
}

void connection_close(struct connection *connection)
{
    if (connection->session) {
        nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR);
        transmit(connection);
    }
    connection_free(connection);
}

static bool awaits_worker(const struct connection *connection)
{
    for (const GList *link = connection->calls.head; link; link = link->next)
        if (((const struct hook_call *)link->data)->state == CALL_DEFERRED)
            return true;
    return false;
}

/*
 * Turning the newcomer away would let idle connections shut Cluster API out. So the one unused for longest goes, unless
 * Capstan owes it an answer. The newest are safe, idle or not: they may be about to make their first call.
 */
static bool make_room(struct webhook *webhook)
{
    for (const GList *link = webhook->connections.head; link; link = link->next) {
        struct connection *connection = link->data;
        if (awaits_worker(connection))
            continue;
        if (connection->calls.length > 0 || !connection->session)
            connection_note_refusal(connection, REFUSAL_CONNECTIONS, "too many connections: closed the stalest");
        connection_close(connection);
        return true;
    }
    return false;
}

void connection_accept(struct webhook *webhook, int fd, const char *peer)
{
    const bool room = webhook->connections.length < LIMIT_CONNECTIONS || make_room(webhook);
    SSL *ssl = room ? tls_accept(webhook->tls, fd) : NULL;
    if (!ssl) {
        refusal_note(&webhook->refusals, REFUSAL_CONNECTIONS, peer, "too many connections");
        close(fd);
        return;
    }

    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){
        .webhook = webhook,
        .link.data = connection,
        .peer = g_strdup(peer),
        .ssl = ssl,
        .ready = event_new(webhook->loop, fd, EV_READ | EV_PERSIST, on_ready, connection),
        .used_ms = clock_monotonic_ms(),
    };
    g_queue_push_tail_link(&webhook->connections, &connection->link);
    event_add(connection->ready, NULL);
}

static bool is_too_slow(const struct connection *connection, int64_t now_ms)
{
    if (!connection->session)
        return now_ms - connection->used_ms >= LIMIT_SLOW_MS;

    /* A caller that goes on calling after a GOAWAY cannot stay: from then on nghttp2 no longer counts its resets. */
    if (connection->dismissed_ms && now_ms - connection->dismissed_ms >= LIMIT_DISMISSED_MS + LIMIT_SLOW_MS)
        return true;

    bool slow = connection->blocked_ms != 0 && now_ms - connection->blocked_ms >= LIMIT_SLOW_MS;
    for (const GList *link = connection->calls.head; link; link = link->next)
        slow |= !call_sweep(link->data, now_ms);
    return slow;
}

void connection_sweep(struct connection *connection, int64_t now_ms)
{
    const int64_t idle_ms = connection->calls.length == 0 && !connection->output ? now_ms - connection->used_ms : 0;
    if (is_too_slow(connection, now_ms)) {
        connection_note_refusal(connection, REFUSAL_SLOW,
                                "too slow to finish the handshake, to take an answer or to leave");
        connection_close(connection);
    } else if (connection->dismissed_ms && idle_ms >= LIMIT_DISMISSED_MS) {
        connection_close(connection);
    } else if (idle_ms >= LIMIT_IDLE_MS) {
        connection_dismiss(connection);
    }
}
