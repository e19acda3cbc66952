/* `capstan status`: once, or following the cache's watches. */
#include "commands.h"
#include "status_print.h"
#include "status_read.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FRAME_MS 100 /* a burst of changes makes one frame */
#define RETRY_MS (2 * SECOND_MS)

/* In the queue beside the Clusters' keys, each of which has a slash. */
#define KEY_FRAME "frame"
#define KEY_TIMEOUT "timeout"

enum {
    EXIT_TIMEOUT = 3,
    KEEP_GOING = -1,
    PROGRESS_LIMIT = 2048,
};

struct viewer {
    const struct session *session;
    const char *name; /* NULL for the table */
    bool json;
    bool watch;
    bool wait;
    int64_t timeout_ms; /* 0 for none */

    struct queue *work;
    struct cache *cache;
    GHashTable *statuses; /* by key */
    char *shown;          /* the last frame or line of progress */
};

static void render(struct screen *screen, const struct viewer *viewer, const GPtrArray *statuses)
{
    const struct cluster_status *one = viewer->name ? g_ptr_array_index(statuses, 0) : NULL;
    if (viewer->json) {
        json_auto_t *json = one ? status_to_json(one) : statuses_to_json(statuses);
        screen_add_json(screen, json, viewer->watch);
    } else if (one) {
        status_show(screen, one);
    } else {
        status_show_table(screen, statuses, !viewer->session->namespace);
    }
}

/* False if nobody reads any more. */
static bool show(struct viewer *viewer, const GPtrArray *statuses, bool last)
{
    g_auto(screen_t) screen = screen_new();
    render(&screen, viewer, statuses);
    if (!viewer->watch)
        return screen_print(&screen);

    const bool first = !viewer->shown;
    const bool same = text_equal(viewer->shown, screen.text->str);
    text_set(&viewer->shown, "%s", screen.text->str);
    if (screen.terminal && !viewer->json) {
        /* What the terminal showed is scrolled away, not overwritten. */
        for (size_t i = 1; first && i < screen.height; i++)
            putchar('\n');
        return (same && !last) || screen_redraw(&screen, last);
    }
    if (!first && !same && !viewer->json)
        putchar('\n');
    return same || screen_print(&screen);
}

/* NULL if there is none. */
static const struct cluster_status *peek_foremost(const GPtrArray *statuses)
{
    const struct cluster_status *foremost = NULL;
    EACH (const struct cluster_status, status, statuses)
        if (!foremost || status->verdict.state > foremost->verdict.state)
            foremost = status;
    return foremost;
}

static enum state state_of(const GPtrArray *statuses)
{
    const struct cluster_status *foremost = peek_foremost(statuses);
    return foremost ? foremost->verdict.state : STATE_SETTLED;
}

static char *describe(const struct cluster_status *status)
{
    const struct record *cluster = &status->snapshot->cluster->record;
    g_autofree char *line =
        g_strdup_printf("%s/%s %s: %s", cluster->namespace, cluster->name, state_name(status->verdict.state),
                        status->verdict.blocker ? status->verdict.blocker->message : "");
    return text_one_line(line, PROGRESS_LIMIT);
}

static void tell_progress(struct viewer *viewer, const GPtrArray *statuses)
{
    if (state_of(statuses) == STATE_SETTLED)
        return;
    g_autofree char *line = describe(peek_foremost(statuses));
    if (!text_equal(line, viewer->shown))
        fprintf(stderr, "%s\n", line);
    text_set(&viewer->shown, "%s", line);
}

static int finish(struct viewer *viewer, const GPtrArray *statuses)
{
    if (!show(viewer, statuses, true))
        return EXIT_FAILURE;
    const enum state state = state_of(statuses);
    if (!viewer->wait || state == STATE_SETTLED)
        return EXIT_SUCCESS;

    g_autofree char *line = describe(peek_foremost(statuses));
    return state == STATE_FAILED ? complain(EXIT_FAILURE, "%s", line) : complain(EXIT_TIMEOUT, "timed out: %s", line);
}

static bool is_final(enum state state)
{
    return state == STATE_SETTLED || state == STATE_FAILED;
}

/* A watch can lag, so only a fresh read ends the wait. */
static int confirm(struct viewer *viewer, bool timed_out)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) statuses = statuses_read(viewer->session, viewer->name, &error);
    if (statuses && statuses->len == 0) /* a wrong namespace or context must not pass for success */
        return session_tell_of_absence(viewer->session, NULL, EXIT_FAILURE);
    if (statuses && (timed_out || is_final(state_of(statuses))))
        return finish(viewer, statuses);
    if (error && timed_out)
        return complain(EXIT_TIMEOUT, "timed out: %s", error->message);
    if (error && !error_is(error, ERROR_UNAVAILABLE) && !error_is(error, ERROR_THROTTLED))
        return complain(EXIT_FAILURE, "%s", error->message);

    queue_add_after(viewer->work, KEY_FRAME, RETRY_MS);
    return KEEP_GOING;
}

static int on_frame(struct viewer *viewer, bool timed_out)
{
    g_autoptr(GPtrArray) statuses = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, viewer->statuses);
    for (void *status; g_hash_table_iter_next(&iterator, NULL, &status);)
        g_ptr_array_add(statuses, status);
    statuses_sort(statuses);

    if (viewer->name && statuses->len == 0)
        return session_tell_of_absence(viewer->session, viewer->name, EXIT_FAILURE);
    if (viewer->wait && (timed_out || is_final(state_of(statuses))))
        return confirm(viewer, timed_out);
    if (timed_out)
        return finish(viewer, statuses);

    if (!viewer->watch)
        tell_progress(viewer, statuses);
    return !viewer->watch || show(viewer, statuses, false) ? KEEP_GOING : EXIT_FAILURE;
}

static void on_change(struct viewer *viewer, const char *namespace, const char *name)
{
    if (viewer->name && !text_equal(name, viewer->name))
        return;

    g_autofree char *key = g_strconcat(namespace, "/", name, NULL);
    struct cluster_status *status = status_recall(viewer->session, viewer->cache, namespace, name);
    if (status && status->verdict.state == STATE_UNKNOWN) /* no watch tells when a failed read would succeed */
        queue_add_backoff(viewer->work, key);
    else
        queue_forget(viewer->work, key);

    if (status)
        g_hash_table_insert(viewer->statuses, g_steal_pointer(&key), status);
    else
        g_hash_table_remove(viewer->statuses, key);
    queue_add_after(viewer->work, KEY_FRAME, FRAME_MS);
}

static int follow_changes(struct viewer *viewer)
{
    g_autoptr(GPtrArray) clusters = store_all(cache_peek_store(viewer->cache, KIND_CLUSTER, NULL), NULL);
    EACH (const struct record, cluster, clusters)
        on_change(viewer, cluster->namespace, cluster->name);

    int result = on_frame(viewer, false);
    if (result == KEEP_GOING)
        cache_start(viewer->cache);
    while (result == KEEP_GOING) {
        g_autofree char *key = queue_next(viewer->work);
        g_auto(GStrv) parts = g_strsplit(key, "/", 2);
        if (parts[1])
            on_change(viewer, parts[0], parts[1]);
        else
            result = on_frame(viewer, text_equal(key, KEY_TIMEOUT));
        queue_done(viewer->work, key);
    }
    return result;
}

static int follow(struct viewer *viewer)
{
    viewer->work = queue_new();
    viewer->statuses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)cluster_status_free);
    if (viewer->timeout_ms > 0)
        queue_add_after(viewer->work, KEY_TIMEOUT, viewer->timeout_ms);

    g_autoptr(GError) error = NULL;
    viewer->cache = cache_new(viewer->session->api, &viewer->session->options, viewer->work);
    const int result = status_cache_fill(viewer->session, viewer->cache, &error)
                           ? follow_changes(viewer)
                           : complain(EXIT_FAILURE, "%s", error->message);

    cache_stop(viewer->cache);
    g_hash_table_unref(viewer->statuses);
    queue_free(viewer->work);
    g_free(viewer->shown);
    return result;
}

static int show_once(struct viewer *viewer)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) statuses = statuses_read(viewer->session, viewer->name, &error);
    if (!statuses)
        return complain(EXIT_FAILURE, "%s", error->message);

    if (statuses->len == 0 && !viewer->json)
        return session_tell_of_absence(viewer->session, NULL, EXIT_SUCCESS);
    const struct cluster_status *one = viewer->name ? g_ptr_array_index(statuses, 0) : NULL;
    if (one && one->snapshot->read_error)
        return complain(EXIT_FAILURE, "%s", one->snapshot->read_error);
    return finish(viewer, statuses);
}

static const struct usage usage = {
    .arguments = "[CLUSTER]",
    .summary = "Shows how Clusters stand: a table of them, or one's addons, Machines and gate.",
    .examples = "  capstan status -A                         # every Cluster\n"
                "  capstan status prod -n team-a --watch     # follow an upgrade\n"
                "  capstan status prod --wait --timeout 2h   # 0 settled, 1 failed, 3 timed out\n"
                "  capstan status prod -o json | jq .gate\n",
    .most_arguments = 1,
};

int status_main(int argc, char **argv)
{
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *shared = session_flags_table(&flags, FLAGS_CATALOG | FLAGS_LIST);
    g_autofree char *timeout = NULL;
    gboolean watch = false;
    gboolean wait = false;
    const GOptionEntry own[] = {
        { "watch", 'w', 0, G_OPTION_ARG_NONE, &watch, "Show each change as it happens", NULL },
        { "wait", 0, 0, G_OPTION_ARG_NONE, &wait, "Return once it has settled or failed", NULL },
        { "timeout", 0, 0, G_OPTION_ARG_STRING, (void *)&timeout, "End --wait or --watch after, say, 30m", "TIME" },
        { 0 },
    };
    if (!flags_parse(&usage, own, shared, &argc, &argv))
        return EXIT_USAGE;

    struct viewer viewer = { .name = argc > 1 ? argv[1] : NULL, .watch = watch, .wait = wait };
    if (!session_flags_check(&flags, viewer.name))
        return EXIT_USAGE;
    if (timeout && !text_equal(timeout, "0") && !duration_parse(timeout, &viewer.timeout_ms))
        return complain(EXIT_USAGE, "--timeout \"%.100s\" is no duration; write it like 90s, 30m or 1h30m", timeout);
    if (timeout && !wait && !watch)
        return complain(EXIT_USAGE, "--timeout needs --wait or --watch");

    g_autoptr(session_t) session = session_open(&flags);
    if (!session)
        return EXIT_FAILURE;
    viewer.session = session;
    viewer.json = flags.json;
    return watch || wait ? follow(&viewer) : show_once(&viewer);
}
