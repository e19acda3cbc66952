/* What the operator has said must hold: a window, no hold, its turn, the soak time and the checks. */
#include "check.h"

static struct blocker *since_stored(const struct engine *engine, struct blocker *blocker)
{
    const struct wait_record *wait = engine->cluster->progress->wait;
    const bool known = wait && wait->since_ms && reason_named(wait->reason, REASON_NONE) == blocker->reason;
    blocker->since_ms = known ? wait->since_ms : engine->now_ms;
    return blocker;
}

/* A typing mistake must never let an upgrade run unchecked. */
struct blocker *check_safeguards_valid(const struct query *query)
{
    const char *error = query->engine->snapshot->cluster->safeguards_error;
    const struct skip *skip = &query->occasion->skip;
    return error && !(skip->windows && skip->checks)
               ? SUBJECT_BLOCKER(query->engine->cluster, REASON_INVALID_SETTINGS, "%s", error)
               : NULL;
}

struct blocker *check_hold(const struct query *query)
{
    const struct cluster *cluster = query->engine->snapshot->cluster;
    if (!cluster->hold || query->occasion->handing_over)
        return NULL;
    return since_stored(query->engine,
                        SUBJECT_BLOCKER(query->engine->cluster, REASON_ON_HOLD,
                                        "on hold%s%s; `capstan resume %s -n %s` goes on", *cluster->hold ? ": " : "",
                                        cluster->hold, cluster->record.name, cluster->record.namespace));
}

struct blocker *check_window(const struct query *query)
{
    const struct engine *engine = query->engine;
    const struct safeguards *safeguards = engine->snapshot->cluster->safeguards;
    if (!safeguards || query->occasion->skip.windows || query->occasion->handing_over ||
        windows_are_open(safeguards->windows, engine->now_ms))
        return NULL;

    g_autofree char *opening = NULL;
    const int64_t until_ms = windows_next_opening_ms(safeguards->windows, engine->now_ms, &opening);
    struct blocker *blocker = SUBJECT_BLOCKER(engine->cluster, REASON_OUTSIDE_WINDOW,
                                              "outside its windows; the next window opens %s", opening);
    blocker->until_ms = until_ms;
    return since_stored(engine, blocker);
}

/* It follows the hold and the windows, so that a Cluster asks for a slot only when it can use one. A failure gives the
 * slot up, so a check that has failed is let by, to be reported as that. */
struct blocker *check_turn(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    const struct occasion *occasion = query->occasion;
    if (!snapshot->placement || !occasion->track || occasion->skip.rollout || occasion->handing_over ||
        occasion_has_failed(query->engine, occasion))
        return NULL;
    const struct edition wanted = { .facets[FACET_VERSION] = (char *)occasion->target };
    return turn_hold(snapshot->cluster, snapshot->placement, occasion->track, &wanted);
}

struct blocker *check_soak(const struct query *query)
{
    const struct safeguards *safeguards = query->engine->snapshot->cluster->safeguards;
    const struct node *node = query->occasion->node;
    if (!safeguards || query->engine->now_ms >= node->claim->healthy_ms + safeguards->soak_ms)
        return NULL;

    g_autofree char *end = clock_format((node->claim->healthy_ms + safeguards->soak_ms) / SECOND_MS * SECOND_MS);
    struct blocker *blocker =
        MACHINE_BLOCKER(node->machine, REASON_SOAKING, "soaking: it has to stay healthy until %s", end);
    blocker->since_ms = node->claim->healthy_ms;
    blocker->until_ms = node->claim->healthy_ms + safeguards->soak_ms;
    return blocker;
}

/* The reconciler runs them, and stores how they stand. So this needs no read, and a hook can ask it from memory. */
struct blocker *check_user_checks(const struct query *query)
{
    const struct occasion *occasion = query->occasion;
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(query->engine, occasion);
    if (!occasion_has_checks(query->engine, occasion) || (checkpoint && checkpoint->done))
        return NULL;
    if (!checkpoint || !checkpoint->message)
        return blocker_new(REASON_CHECK_RUNNING, "the %s checks have yet to run", check_point_names[occasion->point]);

    struct blocker *blocker =
        blocker_new(reason_named(checkpoint->reason, REASON_CHECK_NOT_PASSED), "%s", checkpoint->message);
    const struct user_check *check = occasion_find_check(query->engine, occasion, checkpoint->check);
    blocker->object = g_strdup(checkpoint->object);
    blocker->since_ms = checkpoint->since_ms;
    if (check && check->timeout_ms && checkpoint->since_ms && blocker->reason != REASON_CHECK_FAILED)
        blocker->until_ms = checkpoint->since_ms + check->timeout_ms;
    return blocker;
}
