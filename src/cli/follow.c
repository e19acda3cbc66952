#include "follow.h"

#include "commands.h"
#include "status_read.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <stdio.h>
#include <stdlib.h>

#define FRAME_MS 100 /* a burst of changes makes one frame */
#define RETRY_MS (2 * SECOND_MS)

/* In the queue beside the Clusters' keys, each of which has a slash. */
#define KEY_FRAME "frame"
#define KEY_TIMEOUT "timeout"

enum {
    PROGRESS_LIMIT = 2048,
};

GOptionEntry *follower_flags_table(struct follower *follower)
{
    const GOptionEntry table[] = {
        { "watch", 'w', 0, G_OPTION_ARG_NONE, &follower->watch, "Show each change as it happens", NULL },
        { "wait", 0, 0, G_OPTION_ARG_NONE, &follower->wait, "Return once it has settled or failed", NULL },
        { "timeout", 0, 0, G_OPTION_ARG_STRING, (void *)&follower->timeout, "End --wait or --watch after, say, 30m",
          "TIME" },
        { 0 },
    };
    return g_memdup2(table, sizeof table);
}

bool follower_flags_check(struct follower *follower)
{
    const char *timeout = follower->timeout;
    if (timeout && !text_equal(timeout, "0") && !duration_parse(timeout, &follower->timeout_ms))
        return complain(false, "--timeout \"%.100s\" is no duration; write it like 90s, 30m or 1h30m", timeout);
    return !timeout || follower->wait || follower->watch || complain(false, "--timeout needs --wait or --watch");
}

void follower_clear(struct follower *follower)
{
    g_free(follower->timeout);
    g_free(follower->shown);
}

bool follower_show(struct follower *follower, const struct screen *screen, bool last)
{
    if (!follower->watch)
        return screen_print(screen);

    const bool first = !follower->shown;
    const bool same = text_equal(follower->shown, screen->text->str);
    text_set(&follower->shown, "%s", screen->text->str);
    if (screen->terminal && !follower->json) {
        /* What the terminal showed is scrolled away, not overwritten. */
        for (size_t i = 1; first && i < screen->height; i++)
            putchar('\n');
        return (same && !last) || screen_redraw(screen, last);
    }
    if (!first && !same && !follower->json)
        putchar('\n');
    return same || screen_print(screen);
}

void follower_tell(struct follower *follower, const char *text)
{
    g_autofree char *line = text_one_line(text, PROGRESS_LIMIT);
    if (!text_equal(line, follower->shown))
        fprintf(stderr, "%s\n", line);
    text_set(&follower->shown, "%s", line);
}

int follower_retry(struct follower *follower, const GError *error, bool timed_out)
{
    if (error && timed_out)
        return complain(EXIT_TIMEOUT, "timed out: %s", error->message);
    if (error && !error_is(error, ERROR_UNAVAILABLE) && !error_is(error, ERROR_THROTTLED))
        return complain(EXIT_FAILURE, "%s", error->message);
    queue_add_after(follower->work, KEY_FRAME, RETRY_MS);
    return KEEP_GOING;
}

int follower_conclude(enum state state, const char *text)
{
    if (state == STATE_SETTLED)
        return EXIT_SUCCESS;
    return state == STATE_FAILED ? complain(EXIT_FAILURE, "%s", text) : complain(EXIT_TIMEOUT, "timed out: %s", text);
}

static int on_frame(struct follower *follower, bool timed_out)
{
    g_autoptr(GPtrArray) statuses = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, follower->statuses);
    for (void *status; g_hash_table_iter_next(&iterator, NULL, &status);)
        g_ptr_array_add(statuses, status);
    statuses_sort(statuses);
    return follower->on_frame(follower, statuses, timed_out);
}

static void on_change(struct follower *follower, const char *namespace, const char *name)
{
    if (follower->name && !text_equal(name, follower->name))
        return;

    g_autofree char *key = g_strconcat(namespace, "/", name, NULL);
    struct cluster_status *status = status_recall(follower->session, follower->cache, namespace, name);
    if (status && status->verdict.state == STATE_UNKNOWN) /* no watch tells when a failed read would succeed */
        queue_add_backoff(follower->work, key);
    else
        queue_forget(follower->work, key);

    if (status)
        g_hash_table_insert(follower->statuses, g_steal_pointer(&key), status);
    else
        g_hash_table_remove(follower->statuses, key);
    queue_add_after(follower->work, KEY_FRAME, FRAME_MS);
}

static int follow_changes(struct follower *follower)
{
    g_autoptr(GPtrArray) clusters = store_all(cache_peek_store(follower->cache, KIND_CLUSTER, NULL), NULL);
    EACH (const struct record, cluster, clusters)
        on_change(follower, cluster->namespace, cluster->name);

    int result = on_frame(follower, false);
    if (result == KEEP_GOING)
        cache_start(follower->cache);
    while (result == KEEP_GOING) {
        g_autofree char *key = queue_next(follower->work);
        g_auto(GStrv) parts = g_strsplit(key, "/", 2);
        if (parts[1])
            on_change(follower, parts[0], parts[1]);
        else
            result = on_frame(follower, text_equal(key, KEY_TIMEOUT));
        queue_done(follower->work, key);
    }
    return result;
}

int follower_run(struct follower *follower)
{
    follower->work = queue_new();
    follower->statuses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)cluster_status_free);
    if (follower->timeout_ms > 0)
        queue_add_after(follower->work, KEY_TIMEOUT, follower->timeout_ms);

    g_autoptr(GError) error = NULL;
    follower->cache = cache_new(follower->session->api, &follower->session->options, follower->work);
    const int result = status_cache_fill(follower->session, follower->cache, &error)
                           ? follow_changes(follower)
                           : complain(EXIT_FAILURE, "%s", error->message);

    cache_stop(follower->cache);
    g_hash_table_unref(follower->statuses);
    queue_free(follower->work);
    return result;
}
