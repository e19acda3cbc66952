/*
 * The hook port, in three layers: connection.c moves bytes through TLS, session.c speaks HTTP/2, and call.c takes one
 * request to its answer. All of it runs on the loop's thread.
 *
 * The port owns its connections and a connection its calls. A connection is freed only from its own event, from a sweep
 * or to make room for another, never from inside nghttp2: whoever has queued a frame calls connection_wake.
 */
#pragma once

#include "capstan/hooks/protocol.h"
#include "refusal.h"
#include "tls.h"
#include "workers.h"

#include <nghttp2/nghttp2.h>

struct webhook {
    struct event_base *loop;
    struct tls *tls;
    struct router *router;
    struct workers *workers;
    struct refusals refusals;
    GQueue connections; /* the one that was used longest ago comes first */
    size_t buffered_bytes;
    bool stopping;
};

enum connection_state {
    CONNECTION_HANDSHAKE,
    CONNECTION_HTTP2,
    CONNECTION_HTTP1,   /* its request will be refused */
    CONNECTION_REFUSED, /* it was; the caller is to close */
};

struct connection {
    struct webhook *webhook;
    GList link;
    char *peer;
    enum connection_state state;
    SSL *ssl;
    struct event *ready;
    GString *output; /* what TLS has yet to take, or NULL */
    nghttp2_session *session;
    GQueue calls;
    size_t buffered_bytes;
    int64_t dismissed_ms; /* since when it is to close, once the caller has heard so and its calls are answered; or 0 */
    int64_t used_ms;      /* when it was accepted or dismissed, or a call last began or ended */
    int64_t blocked_ms;   /* since when the output has waited, or 0 */
};

enum call_state {
    CALL_RECEIVING,
    CALL_DEFERRED,
    CALL_ANSWERED,
};

struct hook_call {
    struct connection *connection;
    GList link;
    int32_t stream_id;
    enum call_state state;
    int64_t since_us; /* in this state */
    const struct hook *hook;
    bool is_post;
    bool is_head;
    size_t header_bytes;
    size_t declared_bytes;
    GString *buffer; /* the request's body, then the answer's; NULL for none */
    size_t sent_bytes;
    struct hook_job *job; /* while deferred */
};

/* Takes the descriptor. */
void connection_accept(struct webhook *webhook, int fd, const char *peer);
void connection_wake(struct connection *connection);
void connection_touch(struct connection *connection);
void connection_note_refusal(const struct connection *connection, enum refusal reason, const char *why);

/* Begins a close that loses no call. */
void connection_dismiss(struct connection *connection);

/* Enforces the deadlines, and may free the connection. */
void connection_sweep(struct connection *connection, int64_t now_ms);

/* Says goodbye if the socket takes it at once, and frees. */
void connection_close(struct connection *connection);

nghttp2_session *session_new(struct connection *connection);

/* RFC 9113 section 6.8: first a warning, then, a round trip later, the last stream that will be answered. */
void session_dismiss(nghttp2_session *session);

struct hook_call *call_new(struct connection *connection, int32_t stream_id);
void call_free(struct hook_call *call);
void call_headers_done(struct hook_call *call);
void call_receive(struct hook_call *call, const uint8_t *bytes, size_t length);
void call_request_done(struct hook_call *call);
void call_finish_deferred(struct hook_call *call, const struct hook_response *response);

/* Enforces the deadlines. False when the caller leaves an answer unread, so that the connection has to go. */
bool call_sweep(struct hook_call *call, int64_t now_ms);
