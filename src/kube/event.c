#include "capstan/kube/event.h"

#include "api_private.h"
#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/base/thread.h"

enum {
    BACKLOG_LIMIT = 1024,
    ATTEMPTS = 5,
    MESSAGE_LIMIT = 1024, /* the API's */
    INSTANCE_LIMIT = 128, /* likewise */
    NAME_PREFIX_LIMIT = 200,
};

#define SEND_TIMEOUT_MS (10 * SECOND_MS)
#define FIRST_BACKOFF_MS 500
#define BACKOFF_LIMIT_MS (5 * SECOND_MS)
#define FAREWELL_MS SECOND_MS

static const struct resource events = { .api_version = "v1", .kind = "Event", .plural = "events" };

struct recorder {
    struct api *api;
    char *instance;
    pthread_t thread;
    struct flag abandoned;
    bool warned; /* the thread's own */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    GQueue backlog;  /* of json_t; the first stays there while it is being sent */
    bool overflowed; /* since the backlog was last empty */
    bool stopping;
};

/* The Event's name is fixed, so a conflict means that an earlier attempt arrived. */
static bool try_send(struct recorder *recorder, const json_t *event, GError **error)
{
    g_autofree char *path = resource_path(&events, json_peek_text(event, "metadata.namespace"), NULL);
    const struct bounds bounds = { clock_monotonic_ms() + SEND_TIMEOUT_MS, &recorder->abandoned };
    json_auto_t *created = api_call_within(recorder->api, bounds, API_CREATE, path, event, error);
    return created || error_is(*error, ERROR_CONFLICT);
}

static void deliver(struct recorder *recorder, const json_t *event)
{
    g_autoptr(GError) error = NULL;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        g_clear_error(&error);
        if (try_send(recorder, event, &error)) {
            recorder->warned = false;
            return;
        }
        const bool passing = error_is(error, ERROR_UNAVAILABLE) || error_is(error, ERROR_THROTTLED);
        if (!passing || flag_wait(&recorder->abandoned, backoff_ms(attempt, FIRST_BACKOFF_MS, BACKOFF_LIMIT_MS)))
            break;
    }

    if (!recorder->warned && !flag_raised(&recorder->abandoned))
        log_warning(NULL, "cannot record Events%s: %s",
                    error_is(error, ERROR_FORBIDDEN) ? "; Capstan needs the permission to create them" : "",
                    error->message);
    recorder->warned = true;
}

static void *run(void *argument)
{
    struct recorder *recorder = argument;
    pthread_mutex_lock(&recorder->lock);
    for (;;) {
        json_t *event = g_queue_peek_head(&recorder->backlog);
        if (!event && recorder->stopping)
            break;
        if (!event) {
            pthread_cond_wait(&recorder->changed, &recorder->lock);
            continue;
        }
        pthread_mutex_unlock(&recorder->lock);
        if (!flag_raised(&recorder->abandoned))
            deliver(recorder, event);
        pthread_mutex_lock(&recorder->lock);
        json_decref(g_queue_pop_head(&recorder->backlog));
        pthread_cond_broadcast(&recorder->changed);
    }
    pthread_mutex_unlock(&recorder->lock);
    return NULL;
}

struct recorder *recorder_start(struct api *api, const char *instance)
{
    struct recorder *recorder = g_new0(struct recorder, 1);
    recorder->api = api;
    recorder->instance = text_one_line(instance, INSTANCE_LIMIT);
    flag_init(&recorder->abandoned);
    pthread_mutex_init(&recorder->lock, NULL);
    condition_init(&recorder->changed);
    recorder->thread = thread_start("events", run, recorder);
    return recorder;
}

/* Timestamps count seconds, so the name carries the order in which Events happened. */
static char *name_for(const struct record *about)
{
    g_autofree char *prefix = text_shorten_name(about->name, NAME_PREFIX_LIMIT);
    return g_strdup_printf("%s.%" G_GINT64_MODIFIER "x%04x", prefix, (guint64)g_get_real_time(),
                           g_random_int() & 0xFFFF);
}

void recorder_add(struct recorder *recorder, const struct resource *resource, const struct record *about,
                  enum event_type type, const char *reason, const char *message, const char *cause)
{
    g_autofree char *name = name_for(about);
    g_autofree char *now = clock_format(clock_now_ms());
    g_autofree char *line = text_one_line(message, MESSAGE_LIMIT);
    json_t *metadata =
        json_pack("{ss ss}", "name", name, "namespace", *about->namespace ? about->namespace : "default");
    if (cause)
        json_object_set_new(metadata, "labels", json_pack("{ss}", "capstan/reason", cause));
    json_t *involved = json_pack("{ss ss ss ss ss}", "apiVersion", resource->api_version, "kind", resource->kind,
                                 "namespace", about->namespace, "name", about->name, "uid", about->uid);
    json_auto_t *event =
        json_pack("{ss ss so so ss ss ss ss ss si s{ss} ss ss}", "apiVersion", "v1", "kind", "Event", "metadata",
                  metadata, "involvedObject", involved, "type", type == EVENT_WARNING ? "Warning" : "Normal", "reason",
                  reason, "message", line, "firstTimestamp", now, "lastTimestamp", now, "count", 1, "source",
                  "component", "capstan", "reportingComponent", "capstan", "reportingInstance", recorder->instance);

    pthread_mutex_lock(&recorder->lock);
    const bool full = recorder->backlog.length >= BACKLOG_LIMIT;
    if (full && !recorder->overflowed)
        log_warning(NULL, "%d Events wait to be recorded, so further ones go only to this log", BACKLOG_LIMIT);
    recorder->overflowed = full || (recorder->overflowed && recorder->backlog.length > 0);
    if (event && !full) {
        g_queue_push_tail(&recorder->backlog, g_steal_pointer(&event));
        pthread_cond_broadcast(&recorder->changed);
    }
    pthread_mutex_unlock(&recorder->lock);
}

void recorder_stop(struct recorder *recorder)
{
    if (!recorder)
        return;

    const int64_t deadline_ms = clock_monotonic_ms() + FAREWELL_MS;
    pthread_mutex_lock(&recorder->lock);
    recorder->stopping = true;
    pthread_cond_broadcast(&recorder->changed);
    while (!g_queue_is_empty(&recorder->backlog) && clock_monotonic_ms() < deadline_ms)
        condition_wait_until(&recorder->changed, &recorder->lock, deadline_ms);
    pthread_mutex_unlock(&recorder->lock);

    flag_raise(&recorder->abandoned);
    pthread_join(recorder->thread, NULL);
    flag_clear(&recorder->abandoned);
    pthread_cond_destroy(&recorder->changed);
    pthread_mutex_destroy(&recorder->lock);
    g_free(recorder->instance);
    g_free(recorder);
}
