#include "webhook.h"

#include "capstan/base/clock.h"
#include "capstan/base/metrics.h"
#include "capstan/hooks/limits.h"

#include <string.h>

static const struct {
    const char *status;
    const char *why;
} refusals[REFUSAL_COUNT] = {
    [REFUSAL_PATH] = { "404", "no hook is served at this path; discovery lists the handlers" },
    [REFUSAL_METHOD] = { "405", "hooks are called with POST" },
    [REFUSAL_SLOW] = { "408", "the request took more than 10 s to arrive" },
    [REFUSAL_BODY_SIZE] = { "413", "the request's body is larger than 8 MiB" },
    [REFUSAL_HEADER_SIZE] = { "431", "the request's headers are larger than 16 KiB" },
    [REFUSAL_BUFFERS] = { "503", "too many bytes are buffered for other calls; try again" },
    [REFUSAL_BACKLOG] = { "503", "too many calls are waiting for the API server; try again" },
};

static size_t held_bytes(const struct hook_call *call)
{
    return call->buffer ? call->buffer->len : 0;
}

static void buffer_append(struct hook_call *call, const char *bytes, size_t length)
{
    if (!call->buffer)
        call->buffer = g_string_sized_new(length);
    g_string_append_len(call->buffer, bytes, (gssize)length);
    call->connection->buffered_bytes += length;
    call->connection->webhook->buffered_bytes += length;
}

static void buffer_drop(struct hook_call *call)
{
    if (!call->buffer)
        return;
    call->connection->buffered_bytes -= call->buffer->len;
    call->connection->webhook->buffered_bytes -= call->buffer->len;
    g_string_free(g_steal_pointer(&call->buffer), true);
}

static void enter(struct hook_call *call, enum call_state state)
{
    call->state = state;
    call->since_us = g_get_monotonic_time();
}

struct hook_call *call_new(struct connection *connection, int32_t stream_id)
{
    struct hook_call *call = g_new(struct hook_call, 1);
    *call = (struct hook_call){ .connection = connection, .link.data = call, .stream_id = stream_id };
    enter(call, CALL_RECEIVING);
    g_queue_push_tail_link(&connection->calls, &call->link);
    connection_touch(connection);
    return call;
}

void call_free(struct hook_call *call)
{
    if (call->job)
        workers_cancel(call->connection->webhook->workers, call->job);
    buffer_drop(call);
    g_queue_unlink(&call->connection->calls, &call->link);
    g_free(call);
}

static ssize_t on_answer_wanted(nghttp2_session *session, int32_t stream_id, uint8_t *out, size_t room, uint32_t *flags,
                                nghttp2_data_source *source G_GNUC_UNUSED, void *connection G_GNUC_UNUSED)
{
    struct hook_call *call = nghttp2_session_get_stream_user_data(session, stream_id);
    if (!call || !call->buffer)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

    const size_t length = MIN(room, call->buffer->len - call->sent_bytes);
    memcpy(out, call->buffer->str + call->sent_bytes, length);
    call->sent_bytes += length;
    if (call->sent_bytes == call->buffer->len)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

/* Both texts are constants. */
static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                         NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE };
}

static void send_answer(struct hook_call *call, const char *status, const char *content_type, const char *body)
{
    buffer_drop(call);
    buffer_append(call, body, strlen(body));
    enter(call, CALL_ANSWERED);

    const nghttp2_nv headers[] = { header(":status", status), header("content-type", content_type),
                                   header("allow", "POST") };
    const nghttp2_data_provider provider = { .read_callback = on_answer_wanted };
    nghttp2_submit_response(call->connection->session, call->stream_id, headers, call->is_post ? 2 : 3,
                            call->is_head ? NULL : &provider);
}

static void refuse(struct hook_call *call, enum refusal reason)
{
    connection_note_refusal(call->connection, reason, refusals[reason].why);
    g_autofree char *body = g_strconcat(refusals[reason].why, "\n", NULL);
    send_answer(call, refusals[reason].status, "text/plain", body);
}

static void reset(struct hook_call *call, uint32_t code)
{
    buffer_drop(call);
    nghttp2_submit_rst_stream(call->connection->session, NGHTTP2_FLAG_NONE, call->stream_id, code);
}

/* The largest call of the connection that holds the most. Something must be buffered. */
static struct hook_call *greediest_peek(const struct webhook *webhook)
{
    const struct connection *connection = webhook->connections.head->data;
    for (const GList *link = webhook->connections.head; link; link = link->next)
        if (((const struct connection *)link->data)->buffered_bytes > connection->buffered_bytes)
            connection = link->data;

    struct hook_call *call = connection->calls.head->data;
    for (const GList *link = connection->calls.head; link; link = link->next)
        if (held_bytes(link->data) > held_bytes(call))
            call = link->data;
    return call;
}

/* Whoever holds the most gives way, not whoever came last, so that a small call is served beside large ones. */
static void keep_within_budget(struct webhook *webhook)
{
    while (webhook->buffered_bytes > LIMIT_BUFFERED_BYTES) {
        struct hook_call *call = greediest_peek(webhook);
        if (call->state == CALL_RECEIVING) {
            refuse(call, REFUSAL_BUFFERS);
        } else {
            connection_note_refusal(call->connection, REFUSAL_BUFFERS, refusals[REFUSAL_BUFFERS].why);
            reset(call, NGHTTP2_ENHANCE_YOUR_CALM);
        }
        connection_wake(call->connection);
    }
}

static void answer(struct hook_call *call, const struct hook_response *response)
{
    static const char *const outcomes[] = { [HOOK_PASS] = "pass", [HOOK_HOLD] = "hold", [HOOK_FAIL] = "fail" };
    const struct labels labels = LABELS(call->hook->kind, outcomes[response_outcome(call->hook, response)]);
    const int64_t asked_us = call->since_us;

    g_autofree char *body = response_render(call->hook, response);
    send_answer(call, "200", "application/json", body);
    metric_add(METRIC_HOOK_CALLS, labels, 1);
    metric_observe(METRIC_HOOK_SECONDS, labels, (double)(call->since_us - asked_us) / G_USEC_PER_SEC);
    keep_within_budget(call->connection->webhook);
}

void call_headers_done(struct hook_call *call)
{
    if (call->state != CALL_RECEIVING)
        return;
    if (call->header_bytes > LIMIT_HEADER_BYTES)
        refuse(call, REFUSAL_HEADER_SIZE);
    else if (!call->hook)
        refuse(call, REFUSAL_PATH);
    else if (!call->is_post)
        refuse(call, REFUSAL_METHOD);
    else if (call->declared_bytes > LIMIT_BODY_BYTES)
        refuse(call, REFUSAL_BODY_SIZE);
}

void call_receive(struct hook_call *call, const uint8_t *bytes, size_t length)
{
    if (call->state != CALL_RECEIVING)
        return;
    if (length > LIMIT_BODY_BYTES - held_bytes(call)) {
        refuse(call, REFUSAL_BODY_SIZE);
        return;
    }
    buffer_append(call, (const char *)bytes, length);
    keep_within_budget(call->connection->webhook);
}

static void defer_take(struct hook_call *call, struct parsed_request *request)
{
    call->job = workers_submit_take(call->connection->webhook->workers, call->hook, request, call);
    if (!call->job)
        refuse(call, REFUSAL_BACKLOG);
}

/* A body that cannot be read gets a Failure, whose message Cluster API shows, and not an HTTP error. */
void call_request_done(struct hook_call *call)
{
    if (call->state != CALL_RECEIVING)
        return;
    enter(call, CALL_DEFERRED);

    g_autoptr(GError) error = NULL;
    struct parsed_request *request =
        request_parse(call->hook, call->buffer ? call->buffer->str : "", held_bytes(call), &error);
    buffer_drop(call);
    if (!request) {
        answer(call, &(struct hook_response){ .outcome = HOOK_FAIL, .message = error->message });
        return;
    }

    struct hook_response response =
        router_call(call->connection->webhook->router, call->hook, &request->view, HOOK_ON_LOOP);
    if (response.outcome == HOOK_DEFER)
        defer_take(call, g_steal_pointer(&request));
    else
        answer(call, &response);
    response_clear(&response);
    request_free(request);
}

void call_finish_deferred(struct hook_call *call, const struct hook_response *response)
{
    call->job = NULL;
    answer(call, response);
    connection_wake(call->connection);
}

bool call_sweep(struct hook_call *call, int64_t now_ms)
{
    const bool overdue = now_ms - call->since_us / 1000 >= LIMIT_SLOW_MS;
    if (call->state == CALL_RECEIVING && overdue) {
        refuse(call, REFUSAL_SLOW);
        connection_wake(call->connection);
        return true;
    }
    if (call->state != CALL_ANSWERED)
        return true;

    /* RFC 9113 section 8.1: the answer is out, and the rest of the request is not wanted. */
    if (nghttp2_session_get_stream_local_close(call->connection->session, call->stream_id) == 1) {
        reset(call, NGHTTP2_NO_ERROR);
        connection_wake(call->connection);
    }
    return !overdue;
}
