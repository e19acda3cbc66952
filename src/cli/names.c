/* `capstan __names`: the words that shell completion cannot read from the help, one to a line. */
#include "commands.h"
#include "screen.h"
#include "session.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/engine/decide.h"

#include <stdlib.h>

static bool add_names(struct screen *screen, const struct session *session, bool policies, GError **error)
{
    const struct resource resource =
        kind_resource(policies ? KIND_ROLLOUT_POLICY : KIND_CLUSTER, &session->installation);
    const struct selector selector = { .namespace = policies ? NULL : session->namespace };
    g_autoptr(GPtrArray) records = api_list(session->api, &resource, &selector, error);
    EACH (const struct record, record, records)
        screen_add_wrapped(screen, STYLE_PLAIN, record->name);
    return records != NULL;
}

static bool add_approvals(struct screen *screen, const struct session *session, const char *name, GError **error)
{
    g_autoptr(snapshot_t) snapshot = session_observe(session, name, PART_MACHINES, error);
    if (!snapshot)
        return false;
    g_autoptr(upgrade_status_t) status = engine_dry_run(snapshot, clock_now_ms(), NULL);
    EACH (const struct approval, approval, status->approvals)
        screen_add_wrapped(screen, STYLE_PLAIN, approval->name);
    return true;
}

int names_main(int argc, char **argv)
{
    static const struct usage usage = {
        .arguments = "[CLUSTER]",
        .summary = "Prints the names of the Clusters, or of the approvals that one has yet to get.",
        .examples = "  capstan __names -n team-a\n",
        .most_arguments = 1,
    };
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *table = session_flags_table(&flags, 0);
    gboolean policies = false;
    const GOptionEntry own[] = {
        { "policies", 0, 0, G_OPTION_ARG_NONE, &policies, "The names of the RolloutPolicies instead", NULL },
        { 0 },
    };
    if (!flags_parse(&usage, own, table, &argc, &argv) || !session_flags_check(&flags, argv[1]))
        return EXIT_USAGE;

    g_autoptr(session_t) session = session_open(&flags);
    if (!session)
        return EXIT_FAILURE;
    g_auto(screen_t) screen = screen_new();
    g_autoptr(GError) error = NULL;
    if (!(argv[1] ? add_approvals(&screen, session, argv[1], &error) : add_names(&screen, session, policies, &error)))
        return complain(EXIT_FAILURE, "%s", error->message);
    return screen_print(&screen) ? EXIT_SUCCESS : EXIT_FAILURE;
}
