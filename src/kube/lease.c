#include "capstan/kube/lease.h"

#include "api_private.h"
#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"
#include "capstan/base/thread.h"

#include <string.h>

#define DURATION_SECONDS 15
#define RENEW_DEADLINE_MS (10 * SECOND_MS)
#define RETRY_PERIOD_MS (2 * SECOND_MS)
#define ATTEMPT_TIMEOUT_MS (RENEW_DEADLINE_MS / 2) /* so that one call that hangs does not cost the Lease */

static const struct resource leases = { .api_version = "coordination.k8s.io/v1", .kind = "Lease", .plural = "leases" };

struct lease {
    struct api *api;
    char *collection;
    char *path;
    char *name;
    char *identity;
    struct lease_listener listener;
    pthread_t thread;
    struct flag stopping;
    _Atomic int64_t held_until_ms;

    /* The thread's own. Clocks differ between machines, so another's term runs from when we saw it change. */
    json_t *seen;
    int64_t seen_at_ms;
    bool warned;
};

/* The Lease's times must have exactly six decimals. */
static char *micro_time_now(void)
{
    g_autofree char *time = clock_format(clock_now_ms());
    return g_strdup_printf("%.*s000Z", (int)strlen(time) - 1, time);
}

static bool observe(struct lease *lease, struct bounds bounds, enum api_verb verb, const json_t *body, GError **error)
{
    json_t *object =
        api_call_within(lease->api, bounds, verb, verb == API_CREATE ? lease->collection : lease->path, body, error);
    if (!object)
        return false;

    if (!json_equal(json_peek(object, "spec"), json_peek(lease->seen, "spec")))
        lease->seen_at_ms = clock_monotonic_ms();
    json_decref(lease->seen);
    lease->seen = object;
    return true;
}

static bool is_ours(const struct lease *lease)
{
    return text_equal(json_peek_text(lease->seen, "spec.holderIdentity"), lease->identity);
}

static bool is_anothers(const struct lease *lease)
{
    return json_string_length(json_peek(lease->seen, "spec.holderIdentity")) > 0 && !is_ours(lease);
}

static bool has_run_out(const struct lease *lease)
{
    const int64_t seconds = json_integer_or(lease->seen, "spec.leaseDurationSeconds", DURATION_SECONDS);
    return (clock_monotonic_ms() - lease->seen_at_ms) / SECOND_MS >= seconds;
}

/* Under the version last seen, so that of two who try, one fails. */
static bool write_spec(struct lease *lease, struct bounds bounds, json_t *spec, GError **error)
{
    json_auto_t *patch = json_pack("{s{ss?} sO}", "metadata", "resourceVersion",
                                   json_peek_text(lease->seen, "metadata.resourceVersion"), "spec", spec);
    return observe(lease, bounds, API_MERGE_PATCH, patch, error);
}

static json_t *our_spec(const struct lease *lease)
{
    g_autofree char *now = micro_time_now();
    json_t *spec = json_pack("{ss si ss}", "holderIdentity", lease->identity, "leaseDurationSeconds", DURATION_SECONDS,
                             "renewTime", now);
    if (!is_ours(lease)) {
        const int64_t earlier = json_integer_or(lease->seen, "spec.leaseTransitions", 0);
        json_object_set_new(spec, "acquireTime", json_string(now));
        json_object_set_new(spec, "leaseTransitions", json_integer(lease->seen ? MIN(earlier, INT32_MAX - 1) + 1 : 0));
    }
    return spec;
}

static bool claim(struct lease *lease, struct bounds bounds, GError **error)
{
    json_auto_t *spec = our_spec(lease);
    return write_spec(lease, bounds, spec, error);
}

static bool create(struct lease *lease, struct bounds bounds, GError **error)
{
    json_auto_t *object = json_pack("{ss ss s{ss} so}", "apiVersion", leases.api_version, "kind", leases.kind,
                                    "metadata", "name", lease->name, "spec", our_spec(lease));
    return observe(lease, bounds, API_CREATE, object, error);
}

/* False without an error while another holds it. */
static bool acquire_or_renew(struct lease *lease, struct bounds bounds, GError **error)
{
    if (is_ours(lease) && claim(lease, bounds, NULL))
        return true;

    const bool found = observe(lease, bounds, API_GET, NULL, error);
    if (!found && !error_is(*error, ERROR_NOT_FOUND))
        return false;

    /* Deleting the Lease does not stop its holder, so its term is waited out even then. */
    g_clear_error(error);
    if (is_anothers(lease) && !has_run_out(lease))
        return false;
    return found ? claim(lease, bounds, error) : create(lease, bounds, error);
}

static bool attempt(struct lease *lease, int64_t deadline_ms)
{
    g_autoptr(GError) error = NULL;
    const bool won = acquire_or_renew(lease, (struct bounds){ deadline_ms, &lease->stopping }, &error);
    const bool trouble = error && !error_is(error, ERROR_CONFLICT) && !flag_raised(&lease->stopping);
    if (trouble && !lease->warned)
        log_warning(NULL, "cannot take or renew the Lease%s: %s",
                    error_is(error, ERROR_FORBIDDEN) ? "; Capstan needs get, create and patch on it" : "",
                    error->message);
    lease->warned = trouble;
    return won;
}

/* A term counts from before the write that began it, and so ends here before it does for anyone else. */
static bool campaign(struct lease *lease)
{
    do {
        const int64_t start_ms = clock_monotonic_ms();
        if (attempt(lease, start_ms + ATTEMPT_TIMEOUT_MS)) {
            atomic_store(&lease->held_until_ms, start_ms + RENEW_DEADLINE_MS);
            return true;
        }
    } while (!flag_wait(&lease->stopping, backoff_ms(0, RETRY_PERIOD_MS, RETRY_PERIOD_MS)));
    return false;
}

/* Returns when the Lease is lost or the thread is to stop. A term that has ended is never extended. */
static void hold(struct lease *lease)
{
    for (;;) {
        const int64_t until_ms = atomic_load(&lease->held_until_ms);
        const int64_t left_ms = until_ms - clock_monotonic_ms();
        if (flag_wait(&lease->stopping, MIN(RETRY_PERIOD_MS, left_ms)) || !lease_held(lease))
            return;

        const int64_t start_ms = clock_monotonic_ms();
        if (attempt(lease, MIN(start_ms + ATTEMPT_TIMEOUT_MS, until_ms)) && lease_held(lease))
            atomic_store(&lease->held_until_ms, start_ms + RENEW_DEADLINE_MS);
        else if (!is_ours(lease))
            return;
    }
}

static void *run(void *argument)
{
    struct lease *lease = argument;
    metric_set(METRIC_LEADER, NO_LABELS, 0);
    if (!campaign(lease))
        return NULL;

    metric_set(METRIC_LEADER, NO_LABELS, 1);
    lease->listener.acquired(lease->listener.context);
    hold(lease);
    atomic_store(&lease->held_until_ms, 0);
    metric_set(METRIC_LEADER, NO_LABELS, 0);
    if (!flag_raised(&lease->stopping))
        lease->listener.lost(lease->listener.context);
    return NULL;
}

/* It is read first, since the stop may have cut a renewal short and left the version unknown. */
static void release(struct lease *lease)
{
    const struct bounds bounds = { clock_monotonic_ms() + RENEW_DEADLINE_MS, &lease->stopping };
    json_auto_t *spec = json_pack("{ss si}", "holderIdentity", "", "leaseDurationSeconds", 1);
    g_autoptr(GError) error = NULL;
    do {
        g_clear_error(&error);
        if (observe(lease, bounds, API_GET, NULL, &error) && is_ours(lease))
            write_spec(lease, bounds, spec, &error);
    } while (error_is(error, ERROR_CONFLICT));
    if (error)
        log_warning(NULL, "cannot give up the Lease, so the next leader must wait it out: %s", error->message);
}

struct lease *lease_start(struct api *api, const char *namespace, const char *name, const char *identity,
                          struct lease_listener listener)
{
    struct lease *lease = g_new0(struct lease, 1);
    lease->api = api;
    lease->collection = resource_path(&leases, namespace, NULL);
    lease->path = resource_path(&leases, namespace, name);
    lease->name = g_strdup(name);
    lease->identity = g_utf8_make_valid(identity, -1);
    lease->listener = listener;
    atomic_init(&lease->held_until_ms, 0);
    flag_init(&lease->stopping);
    lease->thread = thread_start("lease", run, lease);
    return lease;
}

bool lease_held(struct lease *lease)
{
    return clock_monotonic_ms() < atomic_load(&lease->held_until_ms);
}

void lease_stop(struct lease *lease)
{
    if (!lease)
        return;

    flag_raise(&lease->stopping);
    pthread_join(lease->thread, NULL);
    flag_lower(&lease->stopping);
    if (is_ours(lease))
        release(lease);

    flag_clear(&lease->stopping);
    json_decref(lease->seen);
    g_free(lease->collection);
    g_free(lease->path);
    g_free(lease->name);
    g_free(lease->identity);
    g_free(lease);
}
