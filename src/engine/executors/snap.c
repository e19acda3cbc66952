/* The snap executor: the per-Machine annotations that Canonical Kubernetes acts on. */
#include "../health.h"
#include "executor.h"

/* The provider tries a failed refresh again at once, often before the request can be taken off, and without a request
 * it no longer tells when that refresh ends. This is no valid option, so with it in the request's place the provider
 * follows a refresh that it has begun, and can begin no other. */
#define WITHDRAWN "withdrawn-by-capstan"

/* The provider notes a refresh only once the node has accepted it. */
#define PROVIDER_QUIET_MS (10 * SECOND_MS)

static struct blocker *accept(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal)
{
    (void)snapshot;
    if (!goal->declared)
        return NULL;

    g_autofree char *text = placeholders_expand(settings->snap_option, goal->version);
    g_autoptr(GError) error = NULL;
    struct option option;
    struct version wanted;
    if (!option_parse(text, &option, &error))
        return blocker_new(REASON_INVALID_SETTINGS, "upgrade.inPlace.snap.option: %s", error->message);
    goal->option = option.text;
    if (!option.names_minor || !version_parse(goal->version, &wanted) ||
        version_minors_between(option.minor, wanted) == 0)
        return NULL;
    return blocker_new(REASON_INVALID_SETTINGS,
                       "upgrade.inPlace.snap.option gives %s, which cannot install %s; write {major}.{minor} in it",
                       text, goal->version);
}

static char *describe(const struct cluster *cluster, const struct goal *goal)
{
    (void)cluster;
    return g_strconcat("snap ", goal->option, NULL);
}

static void claim(const struct engine *engine, const struct node *node, const struct goal *goal,
                  const struct claim *failed)
{
    (void)engine;
    (void)failed;
    node->claim->option = g_strdup(goal->option);
}

static void set_keys(json_t *patch, const char *request, const char *release)
{
    patch_annotate(patch, K8SD_TO, request);
    patch_annotate(patch, K8SD_RELEASE, release);
    patch_annotate(patch, K8SD_STATUS, release ? STATUS_DONE : NULL);
    patch_annotate(patch, K8SD_CHANGE_ID, NULL);
    patch_annotate(patch, K8SD_LAST_FAILED, NULL);
}

static enum outcome refreshing(struct node *node)
{
    return NODE_WAIT(node, REASON_SNAP_REFRESHING, "refreshing the snap to %s", node->claim->option);
}

/* What an earlier refresh left would be taken for this one's: the provider resumes a change-id that it finds. */
static enum outcome start(struct engine *engine, struct node *node)
{
    if (health_refresh_is_lost(node->machine))
        text_set(&node->claim->lost_change, "%s", node->machine->snap_change);
    set_keys(node_patch(engine, node), node->claim->option, NULL);
    node->claim->phase = PHASE_EXECUTING;
    return refreshing(node);
}

static bool is_ours(const struct node *node, const char *option)
{
    return option && (text_equal(option, node->claim->option) || text_equal(option, WITHDRAWN));
}

static enum outcome stop(struct engine *engine, struct node *node)
{
    struct claim *claim = node->claim;
    if (!text_equal(node->machine->snap_to, WITHDRAWN)) {
        patch_annotate(node_patch(engine, node), K8SD_TO, WITHDRAWN);
        claim->mark_ms = engine->now_ms;
    }

    const int64_t quiet_ms = claim->mark_ms + PROVIDER_QUIET_MS;
    if (node->machine->snap_change || engine->now_ms < quiet_ms) {
        NODE_WAIT(node, REASON_SNAP_STOPPING, "the snap refresh to %s failed; waiting for the provider to stop",
                  claim->option);
        node->blocker->until_ms = quiet_ms;
        if (engine->now_ms < quiet_ms)
            changes_again(engine->changes, quiet_ms - engine->now_ms);
        return OUTCOME_WAITING;
    }

    const struct node_view *view = node_read(engine, node, READ_SNAP_ERROR);
    if (!view)
        return OUTCOME_WAITING;
    NODE_WAIT(node, REASON_SNAP_FAILED, "the snap refresh to %s failed%s%s", claim->option,
              view->snap_error ? ": " : "", text_or_empty(view->snap_error));
    return OUTCOME_FAILED;
}

static enum outcome poll(struct engine *engine, struct node *node)
{
    const struct machine *machine = node->machine;
    if (node->claim->phase == PHASE_STARTING)
        return OUTCOME_NOT_STARTED;

    /* The provider ends a success by moving the request into the release. With nothing to install it never ends. */
    if (!machine->snap_to && text_equal(machine->snap_release, WITHDRAWN))
        set_keys(node_patch(engine, node), NULL, node->claim->option); /* at once: it is what rules out a downgrade */
    if (machine->snap_to ? text_equal(machine->snap_change, "") && is_ours(node, machine->snap_to)
                         : is_ours(node, machine->snap_release))
        return OUTCOME_DONE;
    if (!is_ours(node, machine->snap_to)) {
        NODE_WAIT(node, REASON_SNAP_FAILED, "its request for %s was removed or changed by someone else",
                  node->claim->option);
        return OUTCOME_FAILED;
    }
    node->executing = true;
    return machine->snap_failed || text_equal(machine->snap_to, WITHDRAWN) ? stop(engine, node) : refreshing(node);
}

/* Only a request that is ours: after a failure, one that stands there is somebody's own. */
static void abort_refresh(struct engine *engine, struct node *node)
{
    if ((node->state != NODE_EXECUTING && node->state != NODE_VERIFYING) || !is_ours(node, node->machine->snap_to))
        return;
    json_t *patch = node_patch(engine, node);
    patch_annotate(patch, K8SD_TO, NULL);

    /* This attempt has shown nothing of the earlier one, which may still have succeeded. */
    if (node->claim->lost_change && !node->machine->snap_change) {
        patch_annotate(patch, K8SD_STATUS, STATUS_IN_PROGRESS);
        patch_annotate(patch, K8SD_CHANGE_ID, node->claim->lost_change);
    }
}

/* Leaves the keys as any other success does. */
static void clean_up(struct engine *engine, const struct node *node, const struct node_view *view)
{
    (void)view;
    if (is_ours(node, node->machine->snap_to) || text_equal(node->machine->snap_release, WITHDRAWN))
        set_keys(node_patch(engine, node), NULL, node->claim->option);
}

const struct executor snap_executor = { 0,     accept, describe,      claim,    start,
                                        start, poll,   abort_refresh, clean_up, PROVIDER_QUIET_MS };
