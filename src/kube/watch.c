#include "capstan/kube/watch.h"

#include "api_private.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"
#include "capstan/base/thread.h"

/* An idle watch and a dead one look alike, and libcurl cannot ping during a transfer. So the server is asked to end
 * each watch soon, and one that outlasts that has gone silent. Going on from its last bookmark costs one request, no
 * list. */
#define WATCH_SECONDS_LEAST 35
#define WATCH_SECONDS_MOST 40
#define WATCH_GRACE_MS (5 * SECOND_MS)

#define PAGE_TIMEOUT_MS MINUTE_MS
#define CHECK_TIMEOUT_MS (15 * SECOND_MS)
#define HEALTHY_WATCH_MS (2 * SECOND_MS) /* one that ends sooner counts as a failure, so that nothing spins */
#define FIRST_BACKOFF_MS 100
#define BACKOFF_LIMIT_MS (15 * SECOND_MS)

/* A new CRD is served a moment after it appears, so a missing one gets a few quick tries before it is left alone. */
#define MISSING_QUICK_TRIES 6
#define MISSING_RETRY_MS (5 * MINUTE_MS)

/* Restoring etcd takes the server's versions back. It accepts a watch from one that is now in the future, and sends
 * nothing. No restore leaves a watch undisturbed, so only one that has run its course is simply renewed. */
enum step {
    STEP_LIST,
    STEP_CHECK, /* whether the server has gone back */
    STEP_FOLLOW,
};

struct watch {
    struct api *api;
    struct store *store;
    struct watch_listener listener;
    GStringChunk *strings; /* those of the next two */
    struct resource resource;
    struct selector selector;
    pthread_t thread;
    struct flag stopping;
    struct flag woken;

    /* The thread's own. */
    char *version; /* the last one seen; NULL before the first list */
    enum step next;
    bool listed;
    GPtrArray *listing;
    unsigned failures;
    bool expired;      /* the last watch ended with a 410 */
    unsigned reported; /* a bit for each error code logged since it last worked */
};

static void notify(const struct watch *watch, const struct record *before, const struct record *after)
{
    if (watch->listener.changed && (before || after))
        watch->listener.changed(watch->listener.context, before, after);
}

/* Logs each kind of trouble once. A single failure that the next attempt fixes is not worth a line. */
static void report(struct watch *watch, const GError *error)
{
    const char *plural = watch->resource.plural;
    const char *api_version = watch->resource.api_version;
    const bool lasting = error_is(error, ERROR_FORBIDDEN) || error_is(error, ERROR_NOT_FOUND);
    const unsigned bit = 1U << error->code;
    log_debug(NULL, "watch of %s: %s", plural, error->message);
    if ((watch->reported & bit) || (!lasting && watch->failures < 2))
        return;

    watch->reported |= bit;
    if (error_is(error, ERROR_NOT_FOUND))
        log_info(NULL, "%s (%s) are not served; they will be watched once their CRD is installed", plural, api_version);
    else if (error_is(error, ERROR_FORBIDDEN))
        log_warning(NULL, "cannot watch %s (%s): check which user this is, and grant it list and watch on them: %s",
                    plural, api_version, error->message);
    else
        log_warning(NULL, "cannot watch %s (%s), and will keep trying: check the API server and the way to it: %s",
                    plural, api_version, error->message);
}

static void report_recovery(struct watch *watch)
{
    if (watch->reported)
        log_info(NULL, "watching %s (%s) now", watch->resource.plural, watch->resource.api_version);
    watch->reported = 0;
}

/* An unchanged object keeps its record, so that a relist does not hold the fleet twice. Records that another watch left
 * in the store may have been read through another API version, and are never kept. */
static void on_listed(void *context, const struct record *record)
{
    struct watch *watch = context;
    g_autoptr(record_t) known = watch->listed ? store_get(watch->store, record->namespace, record->name) : NULL;
    const bool unchanged =
        known && text_equal(known->resource_version, record->resource_version) && text_equal(known->uid, record->uid);
    g_ptr_array_add(watch->listing, record_ref(unchanged ? known : record));
}

static void replace_all(struct watch *watch, const GPtrArray *records)
{
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    EACH (struct record, record, watch->listed ? records : NULL) {
        g_autoptr(record_t) known = store_get(watch->store, record->namespace, record->name);
        if (!known)
            g_ptr_array_add(added, record);
    }

    g_autoptr(GPtrArray) previous = store_replace(watch->store, records);
    if (!watch->listed) {
        watch->listed = true;
        if (watch->listener.synced)
            watch->listener.synced(watch->listener.context);
        return;
    }
    EACH (const struct record, before, previous) {
        g_autoptr(record_t) after = store_get(watch->store, before->namespace, before->name);
        if (after != before)
            notify(watch, before, after);
    }
    EACH (const struct record, record, added)
        notify(watch, NULL, record);
}

static bool is_older(const char *version, const char *than)
{
    guint64 first = 0;
    guint64 second = 0;
    return than && g_ascii_string_to_unsigned(version, 10, 0, G_MAXUINT64, &first, NULL) &&
           g_ascii_string_to_unsigned(than, 10, 0, G_MAXUINT64, &second, NULL) && first < second;
}

static bool list(struct watch *watch, GError **error)
{
    g_autoptr(GPtrArray) records = records_new();
    watch->listing = records;
    const struct bounds bounds = { clock_monotonic_ms() + HOUR_MS, &watch->stopping };
    char *version =
        api_list_each(watch->api, bounds, PAGE_TIMEOUT_MS, &watch->resource, &watch->selector, on_listed, watch, error);
    watch->listing = NULL;
    if (!version) {
        if (error_is(*error, ERROR_NOT_FOUND))
            replace_all(watch, NULL);
        return false;
    }

    if (is_older(version, watch->version))
        log_warning(NULL,
                    "%s (%s) went back from resourceVersion %s to %s, as after a restore of etcd; listed them again",
                    watch->resource.plural, watch->resource.api_version, watch->version, version);
    g_free(watch->version);
    watch->version = version;
    watch->next = STEP_FOLLOW;
    replace_all(watch, records);
    return true;
}

/* A server that was away may have been restored, and have passed our version again since. Only a list can tell. */
static bool check(struct watch *watch, GError **error)
{
    const struct bounds bounds = { clock_monotonic_ms() + CHECK_TIMEOUT_MS, &watch->stopping };
    const struct selector any = { .namespace = watch->selector.namespace }; /* labels would have it search them all */
    g_autofree char *current = api_current_version(watch->api, bounds, &watch->resource, &any, error);
    if (!error_is(*error, ERROR_THROTTLED))
        watch->next = !current || is_older(current, watch->version) ? STEP_LIST : STEP_FOLLOW;
    return current != NULL;
}

static void on_change(void *context, const struct change *change)
{
    struct watch *watch = context;
    g_free(watch->version);
    watch->version = g_strdup(change->resource_version);
    report_recovery(watch);

    const struct record *record = change->record;
    if (change->type == CHANGE_PUT) {
        g_autoptr(record_t) before = store_put(watch->store, record);
        notify(watch, before, record);
    } else if (change->type == CHANGE_DELETE) {
        g_autoptr(record_t) before = store_remove(watch->store, record->namespace, record->name);
        notify(watch, before, NULL);
    }
}

/* True if the watch ran its course. */
static bool follow(struct watch *watch, GError **error)
{
    g_autofree char *version = g_strdup(watch->version);
    const int seconds = g_random_int_range(WATCH_SECONDS_LEAST, WATCH_SECONDS_MOST + 1);
    const struct watch_request request = { &watch->resource, &watch->selector, version, seconds, on_change, watch };
    const int64_t start_ms = clock_monotonic_ms();
    const struct bounds bounds = { start_ms + seconds * SECOND_MS + WATCH_GRACE_MS, &watch->stopping };
    long status = 0;
    const bool ended = api_watch(watch->api, bounds, &request, &status, error);

    const int64_t lasted_ms = clock_monotonic_ms() - start_ms;
    const bool healthy = status == 200 && lasted_ms >= HEALTHY_WATCH_MS;
    /* The first 410 shows that the server is back, so the list need not sit out the back-off that its outage built up.
     */
    const bool expired = error_is(*error, ERROR_EXPIRED);
    if (healthy || (expired && !watch->expired))
        watch->failures = 0;
    watch->expired = expired;
    if (ended)
        report_recovery(watch);

    /* A 429 says nothing of the version. Any other refusal may be about it. */
    const bool cut_short =
        ended ? lasted_ms < seconds * SECOND_MS - WATCH_GRACE_MS : status == 200 && error_is(*error, ERROR_UNAVAILABLE);
    if (cut_short)
        watch->next = STEP_CHECK;
    else if (!ended && !error_is(*error, ERROR_THROTTLED))
        watch->next = STEP_LIST;

    const char *reason = ended ? "ended" : error_is(*error, ERROR_EXPIRED) ? "expired" : "failed";
    metric_add(METRIC_WATCH_RESTARTS, LABELS(watch->resource.kind, reason), 1);
    return ended && healthy;
}

static void back_off(struct watch *watch, const GError *error)
{
    const bool missing = error_is(error, ERROR_NOT_FOUND) && watch->failures >= MISSING_QUICK_TRIES;
    const int64_t delay_ms = backoff_ms(watch->failures++, FIRST_BACKOFF_MS, BACKOFF_LIMIT_MS);
    if (flag_wait(&watch->woken, missing ? MISSING_RETRY_MS : delay_ms))
        watch->failures = 0;
}

static void *run(void *argument)
{
    static bool (*const steps[])(struct watch *, GError **) = {
        [STEP_LIST] = list,
        [STEP_CHECK] = check,
        [STEP_FOLLOW] = follow,
    };
    struct watch *watch = argument;
    for (;;) {
        flag_lower(&watch->woken);
        if (flag_raised(&watch->stopping))
            return NULL;

        g_autoptr(GError) error = NULL;
        if (steps[watch->next](watch, &error))
            continue;
        if (error && !flag_raised(&watch->stopping))
            report(watch, error);
        back_off(watch, error);
    }
}

static const char *keep_text(struct watch *watch, const char *text)
{
    return text ? g_string_chunk_insert(watch->strings, text) : NULL;
}

struct watch *watch_start(struct api *api, const struct resource *resource, const struct selector *selector,
                          struct store *store, struct watch_listener listener)
{
    struct watch *watch = g_new0(struct watch, 1);
    watch->api = api;
    watch->store = store;
    watch->listener = listener;
    watch->strings = g_string_chunk_new(256);
    watch->resource = *resource;
    watch->resource.api_version = keep_text(watch, resource->api_version);
    watch->resource.kind = keep_text(watch, resource->kind);
    watch->resource.plural = keep_text(watch, resource->plural);
    if (selector)
        watch->selector = (struct selector){ keep_text(watch, selector->namespace), keep_text(watch, selector->labels),
                                             keep_text(watch, selector->fields) };
    flag_init(&watch->stopping);
    flag_init(&watch->woken);
    watch->thread = thread_start("watch", run, watch);
    return watch;
}

void watch_wake(struct watch *watch)
{
    flag_raise(&watch->woken);
}

void watch_stop(struct watch *watch)
{
    if (!watch)
        return;

    flag_raise(&watch->stopping);
    flag_raise(&watch->woken);
    pthread_join(watch->thread, NULL);
    flag_clear(&watch->stopping);
    flag_clear(&watch->woken);
    g_string_chunk_free(watch->strings);
    g_free(watch->version);
    g_free(watch);
}
