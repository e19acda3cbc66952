/* `capstan rollout`: once, or following the cache's watches. */
#include "commands.h"
#include "follow.h"
#include "rollout_print.h"
#include "status_read.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <stdlib.h>

#define NO_POLICY "there are no RolloutPolicies"

typedef struct viewer {
    struct follower follower; /* first, so that on_frame finds the rest */
    const char *name;         /* of the only policy to show, or NULL */
    const char *selector;     /* or NULL */
    GPtrArray *selected;      /* the policies that had its labels at the start */
} viewer_t;

static void viewer_clear(struct viewer *viewer)
{
    follower_clear(&viewer->follower);
    g_clear_pointer(&viewer->selected, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(viewer_t, viewer_clear)

static bool is_chosen(const struct viewer *viewer, const char *name)
{
    EACH (const struct record, policy, viewer->selected)
        if (text_equal(policy->name, name))
            return true;
    return !viewer->selector && (!viewer->name || text_equal(viewer->name, name));
}

/* A status may lag behind an edit, and a confined Capstan writes none. */
static bool decides_here(const struct viewer *viewer)
{
    return viewer->follower.wait || viewer->follower.session->namespace;
}

static GPtrArray *views_of(const struct viewer *viewer, const GPtrArray *policies, const GPtrArray *statuses)
{
    GPtrArray *views = decides_here(viewer) ? rollout_views_decide(policies, statuses,
                                                                   viewer->follower.session->namespace, clock_now_ms())
                                            : rollout_views_stored(policies);
    for (guint i = views->len; i-- > 0;)
        if (!is_chosen(viewer, ((const struct rollout_view *)views->pdata[i])->policy->record.name))
            g_ptr_array_remove_index(views, i);
    return views;
}

static GPtrArray *list(const struct session *session, enum kind kind, const char *labels, GError **error)
{
    const struct resource resource = kind_resource(kind, &session->installation);
    return api_list(session->api, &resource, &(struct selector){ .labels = labels }, error);
}

/* A Cluster's status does without the namespaces if it must, and a count of the waves cannot. */
static GPtrArray *read_policies(const struct viewer *viewer, GError **error)
{
    g_auto(pass_t) pass = session_pass(viewer->follower.session, NULL);
    g_autoptr(GPtrArray) policies = observe_policies(&pass, SOURCE_LIVE, error);
    if (!decides_here(viewer) || !policies_select_namespaces(policies))
        return g_steal_pointer(&policies);
    g_autoptr(GPtrArray) namespaces = list(viewer->follower.session, KIND_NAMESPACE, NULL, error);
    return namespaces ? g_steal_pointer(&policies) : NULL;
}

static GPtrArray *read_views(const struct viewer *viewer, GError **error)
{
    g_autoptr(GPtrArray) policies = read_policies(viewer, error);
    const bool with_clusters = policies && policies->len > 0 && decides_here(viewer);
    g_autoptr(GPtrArray) statuses = with_clusters ? statuses_read(viewer->follower.session, NULL, error) : NULL;
    return policies && (statuses || !with_clusters) ? views_of(viewer, policies, statuses) : NULL;
}

static int tell_of_absence(const struct viewer *viewer)
{
    /* A wrong name or context must not pass for success. */
    const int status = viewer->name || viewer->follower.wait ? EXIT_FAILURE : EXIT_SUCCESS;
    if (!viewer->follower.session->installation.rollouts)
        return complain(status, NO_POLICY ", as the CRD " POLICY_CRD " is not installed; Capstan's chart has it");
    if (viewer->name)
        return complain(status, "there is no " POLICY_KIND " %s; `capstan rollout` lists them all", viewer->name);
    return complain(status, viewer->selector ? NO_POLICY " with those labels"
                                             : NO_POLICY ", so each Cluster takes a change at once");
}

static bool show(struct viewer *viewer, const GPtrArray *views, bool last)
{
    g_auto(screen_t) screen = screen_new();
    json_auto_t *json = json_pack("{s[]}", "items");
    json_t *items = json_object_get(json, "items");
    EACH (const struct rollout_view, view, views) {
        if (viewer->follower.json) {
            json_array_append_new(items, rollout_to_json(view));
            continue;
        }
        if (view_index > 0)
            screen_end_line(&screen);
        rollout_show(&screen, view);
    }
    if (viewer->follower.json)
        screen_add_json(&screen, viewer->name ? json_array_get(items, 0) : json, viewer->follower.watch);
    else if (views->len == 0)
        screen_add_wrapped(&screen, STYLE_DIM, NO_POLICY);
    return follower_show(&viewer->follower, &screen, last);
}

/* What calls for most attention. *out_text says why, unless all is settled. */
static enum state state_of(const GPtrArray *views, char **out_text)
{
    enum state state = STATE_SETTLED;
    EACH (const struct rollout_view, view, views) {
        if (view->state > state)
            text_set(out_text, POLICY_KIND " %s: %s", view->policy->record.name, view->why);
        state = MAX(state, view->state);
    }
    return state;
}

/* A watch can lag, so only a fresh read ends the wait. */
static int confirm(struct viewer *viewer, bool timed_out)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) views = read_views(viewer, &error);
    if (views && views->len == 0)
        return tell_of_absence(viewer);
    g_autofree char *text = NULL;
    const enum state state = state_of(views, &text);
    if (!views || !(timed_out || state_is_final(state)))
        return follower_retry(&viewer->follower, error, timed_out);
    return show(viewer, views, true) ? follower_conclude(state, text) : EXIT_FAILURE;
}

static int on_frame(struct follower *follower, const GPtrArray *statuses, bool timed_out)
{
    struct viewer *viewer = (struct viewer *)follower;
    g_auto(pass_t) pass = pass_begin(follower->cache, NULL, NULL);
    g_autoptr(GPtrArray) policies = observe_policies(&pass, SOURCE_CACHE, NULL);
    g_autoptr(GPtrArray) views = views_of(viewer, policies, statuses);
    g_autofree char *text = NULL;
    const enum state state = state_of(views, &text);
    if (follower->wait && (timed_out || state_is_final(state)))
        return confirm(viewer, timed_out);
    if (viewer->name && views->len == 0)
        return tell_of_absence(viewer);

    if (!follower->watch)
        follower_tell(follower, text);
    else if (!show(viewer, views, timed_out))
        return EXIT_FAILURE;
    return timed_out ? EXIT_SUCCESS : KEEP_GOING;
}

static int run(struct viewer *viewer)
{
    const struct session *session = viewer->follower.session;
    g_autoptr(GError) error = NULL;
    if (viewer->selector && session->installation.rollouts)
        viewer->selected = list(session, KIND_ROLLOUT_POLICY, viewer->selector, &error);
    if (viewer->follower.watch || viewer->follower.wait) {
        /* The cache would take policies that may not be listed for none. */
        g_autoptr(GPtrArray) policies = error ? NULL : read_policies(viewer, &error);
        if (!policies)
            return complain(EXIT_FAILURE, "%s", error->message);
        return session->installation.rollouts ? follower_run(&viewer->follower) : tell_of_absence(viewer);
    }

    g_autoptr(GPtrArray) views = error ? NULL : read_views(viewer, &error);
    if (!views)
        return complain(EXIT_FAILURE, "%s", error->message);
    if (views->len == 0 && (viewer->name || !viewer->follower.json))
        return tell_of_absence(viewer);
    return show(viewer, views, true) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct usage usage = {
    .arguments = "[POLICY]",
    .summary = "Shows how far each open change has come through the waves of the RolloutPolicies.",
    .examples = "  capstan rollout                            # every policy\n"
                "  capstan rollout edge --watch               # follow a change\n"
                "  capstan rollout edge --wait --timeout 8h   # 0 settled, 1 failed, 3 timed out\n"
                "  capstan rollout -n team-a                  # where Capstan is confined to team-a\n",
    .most_arguments = 1,
};

static bool check_name(const char *name, const struct session_flags *flags)
{
    if (name && flags->selector)
        return complain(false, "give either a policy's name or --selector, not both");
    return !name || text_is_dns_subdomain(name) ||
           complain(false, "\"%.100s\" is not a valid name for a " POLICY_KIND, name);
}

int rollout_main(int argc, char **argv)
{
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *shared = session_flags_table(&flags, FLAGS_CATALOG | FLAGS_LIST | FLAGS_POLICIES);
    g_auto(viewer_t) viewer = { .follower.on_frame = on_frame };
    g_autofree GOptionEntry *own = follower_flags_table(&viewer.follower);
    if (!flags_parse(&usage, own, shared, &argc, &argv) || !session_flags_check(&flags, NULL) ||
        !check_name(argv[1], &flags) || !follower_flags_check(&viewer.follower))
        return EXIT_USAGE;

    flags.all_namespaces |= !flags.namespace;
    g_autoptr(session_t) session = session_open(&flags);
    if (!session)
        return EXIT_FAILURE;
    session->labels = NULL; /* they are the policies', and every Cluster counts */
    viewer.follower.session = session;
    viewer.follower.json = flags.json;
    viewer.name = argv[1];
    viewer.selector = flags.selector;
    return run(&viewer);
}
