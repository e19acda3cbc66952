#include "webhook.h"

#include "capstan/hooks/limits.h"

#include <string.h>

enum {
    WINDOW_BYTES = 1 << 20,
    HEADER_OVERHEAD_BYTES = 32, /* RFC 9113 section 6.5.2 */
    /* Compression lets a small block expand without end, so far past the limit the connection goes too. */
    HEADER_FLOOD_BYTES = 8 * LIMIT_HEADER_BYTES,
};

static struct hook_call *call_peek(nghttp2_session *session, int32_t stream_id)
{
    return nghttp2_session_get_stream_user_data(session, stream_id);
}

static bool opens_request(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool bytes_are(const uint8_t *bytes, size_t length, const char *text)
{
    return length == strlen(text) && memcmp(bytes, text, length) == 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *connection)
{
    if (opens_request(frame))
        nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, call_new(connection, frame->hd.stream_id));
    return 0;
}

/* nghttp2 has checked the fields, content-length's digits included, and ends each with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t value_length, uint8_t flags G_GNUC_UNUSED, void *argument)
{
    const struct connection *connection = argument;
    struct hook_call *call = call_peek(session, frame->hd.stream_id);
    if (!call)
        return 0;
    call->header_bytes += name_length + value_length + HEADER_OVERHEAD_BYTES;
    if (call->header_bytes > HEADER_FLOOD_BYTES)
        return nghttp2_session_terminate_session(session, NGHTTP2_ENHANCE_YOUR_CALM) == 0
                   ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                   : NGHTTP2_ERR_CALLBACK_FAILURE;
    if (!opens_request(frame))
        return 0;

    if (bytes_are(name, name_length, ":path")) {
        call->hook = router_find_peek(connection->webhook->router, (const char *)value, value_length);
    } else if (bytes_are(name, name_length, ":method")) {
        call->is_post = bytes_are(value, value_length, "POST");
        call->is_head = bytes_are(value, value_length, "HEAD");
    } else if (bytes_are(name, name_length, "content-length")) {
        call->declared_bytes = MIN(g_ascii_strtoull((const char *)value, NULL, 10), G_MAXSIZE);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags G_GNUC_UNUSED, int32_t stream_id, const uint8_t *bytes,
                   size_t length, void *connection G_GNUC_UNUSED)
{
    struct hook_call *call = call_peek(session, stream_id);
    if (call)
        call_receive(call, bytes, length);
    return 0;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
    const struct connection *connection = argument;
    const nghttp2_frame_hd *head = &frame->hd;
    /* The caller has read the warning, so every call that it sent before has arrived. */
    if (head->type == NGHTTP2_PING && (head->flags & NGHTTP2_FLAG_ACK) && connection->dismissed_ms)
        nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(session),
                              NGHTTP2_NO_ERROR, NULL, 0);

    struct hook_call *call = call_peek(session, head->stream_id);
    if (!call || (head->type != NGHTTP2_HEADERS && head->type != NGHTTP2_DATA))
        return 0;

    if (opens_request(frame))
        call_headers_done(call);
    if (head->flags & NGHTTP2_FLAG_END_STREAM)
        call_request_done(call);
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *connection)
{
    /* Not sooner: nghttp2 would let the PING overtake the warning. */
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX)
        nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL);
    if (frame->hd.type != NGHTTP2_GOAWAY || frame->goaway.error_code == NGHTTP2_NO_ERROR)
        return 0;
    g_autofree char *why =
        g_strdup_printf("it broke a rule or a limit of HTTP/2 (%s)", nghttp2_http2_strerror(frame->goaway.error_code));
    connection_note_refusal(connection, REFUSAL_PROTOCOL, why);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream_id, uint32_t code G_GNUC_UNUSED, void *connection)
{
    struct hook_call *call = call_peek(session, stream_id);
    if (!call)
        return 0;
    nghttp2_session_set_stream_user_data(session, stream_id, NULL);
    call_free(call);
    connection_touch(connection);
    return 0;
}

static nghttp2_session_callbacks *callbacks_new(void)
{
    nghttp2_session_callbacks *callbacks = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        g_error("out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    return callbacks;
}

static nghttp2_option *options_new(void)
{
    nghttp2_option *options = NULL;
    if (nghttp2_option_new(&options) != 0)
        g_error("out of memory");
    nghttp2_option_set_stream_reset_rate_limit(options, LIMIT_RESET_BURST, LIMIT_RESETS_PER_SECOND);
    nghttp2_option_set_max_continuations(options, LIMIT_CONTINUATIONS);
    nghttp2_option_set_no_closed_streams(options, 1);
    return options;
}

nghttp2_session *session_new(struct connection *connection)
{
    static const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, LIMIT_STREAMS },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, LIMIT_HEADER_BYTES },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES },
        { NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1 },
    };
    nghttp2_session_callbacks *callbacks = callbacks_new();
    nghttp2_option *options = options_new();
    nghttp2_session *session = NULL;
    if (nghttp2_session_server_new2(&session, callbacks, connection, options) != 0 ||
        nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, G_N_ELEMENTS(settings)) != 0 ||
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_BYTES) != 0)
        g_error("out of memory");
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

void session_dismiss(nghttp2_session *session)
{
    nghttp2_submit_shutdown_notice(session);
}
