/* `capstan status`: once, or following the cache's watches. */
#include "commands.h"
#include "follow.h"
#include "status_print.h"
#include "status_read.h"

#include "capstan/base/each.h"

#include <stdlib.h>

static void render(struct screen *screen, const struct follower *viewer, const GPtrArray *statuses)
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

static bool show(struct follower *viewer, const GPtrArray *statuses, bool last)
{
    g_auto(screen_t) screen = screen_new();
    render(&screen, viewer, statuses);
    return follower_show(viewer, &screen, last);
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
    return g_strdup_printf("%s/%s %s: %s", cluster->namespace, cluster->name, state_name(status->verdict.state),
                           status->verdict.blocker ? status->verdict.blocker->message : "");
}

static int finish(struct follower *viewer, const GPtrArray *statuses)
{
    if (!show(viewer, statuses, true))
        return EXIT_FAILURE;
    g_autofree char *line = viewer->wait ? describe(peek_foremost(statuses)) : NULL;
    return line ? follower_conclude(state_of(statuses), line) : EXIT_SUCCESS;
}

/* A watch can lag, so only a fresh read ends the wait. */
static int confirm(struct follower *viewer, bool timed_out)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) statuses = statuses_read(viewer->session, viewer->name, &error);
    if (statuses && statuses->len == 0) /* a wrong namespace or context must not pass for success */
        return session_tell_of_absence(viewer->session, NULL, EXIT_FAILURE);
    if (statuses && (timed_out || state_is_final(state_of(statuses))))
        return finish(viewer, statuses);
    return follower_retry(viewer, error, timed_out);
}

static int on_frame(struct follower *viewer, const GPtrArray *statuses, bool timed_out)
{
    if (viewer->name && statuses->len == 0)
        return session_tell_of_absence(viewer->session, viewer->name, EXIT_FAILURE);
    if (viewer->wait && (timed_out || state_is_final(state_of(statuses))))
        return confirm(viewer, timed_out);
    if (timed_out)
        return finish(viewer, statuses);
    if (viewer->watch)
        return show(viewer, statuses, false) ? KEEP_GOING : EXIT_FAILURE;

    g_autofree char *line = describe(peek_foremost(statuses));
    follower_tell(viewer, line);
    return KEEP_GOING;
}

static int show_once(struct follower *viewer)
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
    g_auto(follower_t) viewer = { .on_frame = on_frame };
    g_autofree GOptionEntry *own = follower_flags_table(&viewer);
    if (!flags_parse(&usage, own, shared, &argc, &argv) || !session_flags_check(&flags, argv[1]) ||
        !follower_flags_check(&viewer))
        return EXIT_USAGE;

    g_autoptr(session_t) session = session_open(&flags);
    if (!session)
        return EXIT_FAILURE;
    viewer.session = session;
    viewer.name = argv[1];
    viewer.json = flags.json;
    return viewer.watch || viewer.wait ? follower_run(&viewer) : show_once(&viewer);
}
