#include "capstan/hooks/server.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"
#include "capstan/base/thread.h"
#include "capstan/hooks/limits.h"
#include "listener.h"
#include "plain.h"
#include "webhook.h"

#include <event2/thread.h>

static const struct timeval serving_tick = { .tv_sec = 1 };
static const struct timeval stopping_tick = { .tv_usec = 50000 };

struct server {
    struct webhook webhook;
    struct listener *listener;
    struct plain_server *health;
    struct plain_server *diagnostics;
    struct event *tick;
    struct event *stop;
    int64_t stop_by_ms;
    pthread_t thread;
};

static char *render_health(void *server G_GNUC_UNUSED)
{
    return g_strdup("ok\n");
}

/* Neither the API server nor the Lease counts: Cluster API itself cannot start while discovery goes unanswered. */
static char *render_readiness(void *context)
{
    const struct server *server = context;
    return server->webhook.stopping ? NULL : g_strdup("ok\n");
}

static char *render_metrics(void *server G_GNUC_UNUSED)
{
    return metrics_render();
}

static const struct page health_pages[] = {
    { "/healthz", "text/plain", render_health },
    { "/readyz", "text/plain", render_readiness },
    { 0 },
};

static const struct page diagnostics_pages[] = {
    { "/metrics", "text/plain; version=0.0.4; charset=utf-8", render_metrics },
    { 0 },
};

static void on_accepted(void *webhook, int fd, const char *peer)
{
    connection_accept(webhook, fd, peer);
}

/* Sweeping one connection neither frees nor moves another. */
static void sweep(struct webhook *webhook, int64_t now_ms)
{
    for (GList *link = webhook->connections.head, *next; link; link = next) {
        next = link->next;
        connection_sweep(link->data, now_ms);
    }
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *argument)
{
    struct server *server = argument;
    struct webhook *webhook = &server->webhook;
    const int64_t now_ms = clock_monotonic_ms();
    sweep(webhook, now_ms);
    if (!webhook->stopping)
        tls_reload(webhook->tls);
    else if (webhook->connections.length == 0 || now_ms >= server->stop_by_ms)
        event_base_loopbreak(webhook->loop);
}

static void on_stop(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *argument)
{
    struct server *server = argument;
    server->webhook.stopping = true;
    server->stop_by_ms = clock_monotonic_ms() + LIMIT_STOP_MS;
    listener_drain(server->listener);
    g_clear_pointer(&server->listener, listener_free);

    for (const GList *link = server->webhook.connections.head; link; link = link->next)
        connection_dismiss(link->data);
    event_add(server->tick, &stopping_tick);
}

static void *run(void *argument)
{
    struct webhook *webhook = argument;
    event_base_dispatch(webhook->loop);
    if (webhook->connections.length > 0)
        log_warning(NULL, "stopping with calls unanswered on %u connections", webhook->connections.length);
    while (webhook->connections.head)
        connection_close(g_queue_peek_head(&webhook->connections));
    return NULL;
}

static void server_free(struct server *server)
{
    workers_free(server->webhook.workers);
    listener_free(server->listener);
    plain_server_free(server->health);
    plain_server_free(server->diagnostics);
    g_clear_pointer(&server->tick, event_free);
    g_clear_pointer(&server->stop, event_free);
    g_clear_pointer(&server->webhook.loop, event_base_free);
    router_free(server->webhook.router);
    tls_free(server->webhook.tls);
    g_free(server);
}

static bool serve_pages(struct server *server, const char *flag, const char *address, const struct page *pages,
                        struct plain_server **out, GError **error)
{
    if (!address || text_equal(address, "0"))
        return true;
    *out = plain_server_new(server->webhook.loop, address, pages, server, error);
    if (!*out)
        g_prefix_error(error, "%s: ", flag);
    return *out != NULL;
}

static bool bind_ports(struct server *server, const struct server_options *options, GError **error)
{
    struct webhook *webhook = &server->webhook;
    server->listener =
        listener_new(webhook->loop, options->webhook_host, options->webhook_port, on_accepted, webhook, error);
    if (!server->listener) {
        g_prefix_error(error, "--webhook-host, --webhook-port: ");
        return false;
    }
    return serve_pages(server, "--health-addr", options->health_address, health_pages, &server->health, error) &&
           serve_pages(server, "--diagnostics-address", options->diagnostics_address, diagnostics_pages,
                       &server->diagnostics, error);
}

static bool start(struct server *server, const struct server_options *options, GError **error)
{
    struct webhook *webhook = &server->webhook;
    webhook->tls = tls_new(options->cert_dir, options->client_ca_file, error);
    if (!webhook->tls)
        return false;
    webhook->loop = evthread_use_pthreads() == 0 ? event_base_new() : NULL;
    if (!webhook->loop)
        return fail(error, ERROR_UNAVAILABLE, "cannot create the event loop");
    if (!bind_ports(server, options, error))
        return false;

    webhook->workers = workers_new(webhook->loop, webhook->router, call_finish_deferred);
    server->stop = event_new(webhook->loop, -1, 0, on_stop, server);
    server->tick = event_new(webhook->loop, -1, EV_PERSIST, on_tick, server);
    event_add(server->tick, &serving_tick);
    server->thread = thread_start("loop", run, webhook);
    return true;
}

struct server *server_start(const struct server_options *options, struct hook_table table, GError **error)
{
    struct server *server = g_new0(struct server, 1);
    server->webhook.router = router_new(table);
    if (!start(server, options, error))
        g_clear_pointer(&server, server_free);
    return server;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    event_active(server->stop, 0, 0);
    pthread_join(server->thread, NULL);
    server_free(server);
}
