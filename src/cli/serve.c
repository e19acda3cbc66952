/* `capstan serve`: the wiring, and the life of the process. */
#include "commands.h"

#include "capstan/base/clock.h"
#include "capstan/base/metrics.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/controller/reconcile.h"
#include "capstan/handlers/table.h"
#include "capstan/hooks/server.h"
#include "capstan/kube/event.h"
#include "capstan/kube/lease.h"
#include "serve_flags.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define API_TIMEOUT_MS (8 * SECOND_MS) /* within the 10 s that Cluster API gives a hook */

/* The Lease's thread tells the main one by signal, so that all that can happen arrives in one place. */
#define SIGNAL_ACQUIRED SIGUSR1
#define SIGNAL_LOST SIGUSR2

static void on_acquired(void *context)
{
    (void)context;
    kill(getpid(), SIGNAL_ACQUIRED);
}

static void on_lost(void *context)
{
    (void)context;
    kill(getpid(), SIGNAL_LOST);
}

/* Before any thread starts, so that all of them inherit the mask. */
static sigset_t block_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGNAL_ACQUIRED);
    sigaddset(&signals, SIGNAL_LOST);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

struct service {
    struct api *api;
    struct queue *work;
    struct cache *cache;
    struct server *server;
    struct actor actor;
    struct reconciler *reconciler; /* NULL until this replica leads */
};

static void lead(struct service *service)
{
    service->reconciler = reconciler_start(service->cache, service->work, service->actor);
}

/* Instances that serve different namespaces do not contend. */
static struct lease *contend(struct api *api, const struct options *options)
{
    g_autofree char *name = g_strconcat("capstan", options->namespace ? "-" : NULL, options->namespace, NULL);
    g_autofree char *random = g_uuid_string_random();
    g_autofree char *identity = g_strconcat(g_get_host_name(), "_", random, NULL);
    return lease_start(api, options->catalog_namespace, name, identity,
                       (struct lease_listener){ on_acquired, on_lost, NULL });
}

static int wait_for_the_end(struct service *service, const sigset_t *signals)
{
    for (;;) {
        int received = 0;
        sigwait(signals, &received);
        if (received == SIGTERM || received == SIGINT) {
            log_info(NULL, "stopping");
            return EXIT_SUCCESS;
        }
        if (received == SIGNAL_LOST && service->reconciler && service->actor.lease) {
            log_error(NULL, "lost the Lease; exiting, to start again as a follower");
            return EXIT_FAILURE;
        }
        if (received == SIGNAL_ACQUIRED && !service->reconciler)
            lead(service);
    }
}

/* The Lease goes only once no worker can write, and before the rest, so that the next leader starts at once. */
static void stop(struct service *service)
{
    queue_shut_down(service->work);
    g_clear_pointer(&service->server, server_stop);
    api_interrupt(service->api);
    g_clear_pointer(&service->reconciler, reconciler_stop);
    g_clear_pointer(&service->actor.lease, lease_stop);
    g_clear_pointer(&service->actor.recorder, recorder_stop);
    cache_stop(service->cache);
    queue_free(service->work);
    api_free(service->api);
}

static int run(const struct serve_flags *flags, const struct options *options, struct kube_config *config)
{
    const sigset_t signals = block_signals();
    struct service service = { .api = api_new_take(config, API_MANAGEMENT, API_TIMEOUT_MS), .work = queue_new() };
    service.cache = cache_new(service.api, options, service.work);
    metric_set(METRIC_LEADER, NO_LABELS, !flags->leader_elect); /* the Lease keeps it from here */

    const struct server_options server_options = {
        .webhook_host = flags->webhook_host,
        .webhook_port = flags->webhook_port,
        .cert_dir = flags->cert_dir,
        .client_ca_file = flags->client_ca_file,
        .health_address = flags->health_address,
        .diagnostics_address = flags->diagnostics_address,
    };
    g_autoptr(GError) error = NULL;
    service.server = server_start(&server_options, handlers_table(service.cache), &error);
    if (!service.server) {
        stop(&service);
        return complain(EXIT_FAILURE, "%s", error->message);
    }

    log_info(NULL, "capstan " CAPSTAN_VERSION " serves hooks on port %d", flags->webhook_port);
    cache_start(service.cache);
    service.actor.recorder = recorder_start(service.api, g_get_host_name());
    if (flags->leader_elect)
        service.actor.lease = contend(service.api, options);
    else
        lead(&service);

    const int status = wait_for_the_end(&service, &signals);
    stop(&service);
    return status;
}

int serve_main(int argc, char **argv)
{
    g_auto(serve_flags_t) flags = { 0 };
    if (!serve_flags_parse(&flags, argc, argv))
        return EXIT_USAGE;
    log_configure(flags.log_format, flags.verbosity);

#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 2); /* glibc's arena for each thread would keep what that thread once needed */
#endif

    g_autoptr(GError) error = NULL;
    struct kube_config *config = kube_config_load(flags.kubeconfig, NULL, &error);
    if (!config)
        return complain(EXIT_FAILURE, "%s", error->message);
    if (!flags.catalog_namespace)
        flags.catalog_namespace = g_strdup(kube_config_peek_namespace(config));

    const struct options options = {
        .namespace = flags.namespace,
        .catalog_namespace = flags.catalog_namespace,
        .node_image = flags.node_image,
        .catalog_name = flags.catalog_name,
        .cluster_api_minor = flags.cluster_api_minor,
        .in_place_hooks = flags.in_place_hooks,
        .cluster_metrics = flags.cluster_metrics,
        .serving = true,
        .keeps_history = true,
        .large_cluster = LARGE_CLUSTER_MACHINES,
        .secret_check_ms = flags.secret_check_ms,
        .requests_per_second = flags.requests_per_second,
    };
    chart_proxies_omit_values();
    return run(&flags, &options, config);
}
