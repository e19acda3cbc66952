#include "foresight.h"

#include "checks/check.h"

/* Which of the five points an upgrade or a maintenance has yet to come to, as bits. */
#define AT(point) (1U << (point))
#define AT_MACHINES (AT(BEFORE_MACHINE) | AT(AFTER_MACHINE))

static const char *const moments[CHECK_POINT_COUNT] = {
    [BEFORE_UPGRADE] = "before it begins",    [BEFORE_WORKERS] = "before the workers",
    [BEFORE_MACHINE] = "before each Machine", [AFTER_MACHINE] = "after each Machine",
    [AFTER_UPGRADE] = "at the end",
};

static struct blocker *describe(const struct occasion *occasion, const struct user_check *check)
{
    const struct object_check *object = &check->object;
    if (check->kind == CHECK_APPROVAL)
        return blocker_new(REASON_AWAITING_APPROVAL, "waits for the approval %s:%s", occasion->target, check->name);
    if (check->kind == CHECK_JOB)
        return blocker_new(REASON_CHECK_RUNNING, "runs its Job%s", check->job.on_node ? " on a node" : "");
    return blocker_about(object->kind, object->name, REASON_CHECK_NOT_PASSED, "waits until %s %s has %s=%s",
                         object->kind, object->name, object->condition ? object->condition : object->path,
                         object->condition ? "True" : object->value);
}

static bool is_awaited(const struct checkpoints *checkpoints, const struct occasion *occasion,
                       const struct user_check *check)
{
    EACH (const struct checkpoint, checkpoint, checkpoints ? checkpoints->items : NULL)
        if (text_equal(checkpoint->operation, occasion->id) && text_equal(checkpoint->check, check->name))
            return true;
    return false;
}

static void add_approval(struct upgrade_status *status, const struct engine *engine, const struct occasion *occasion,
                         const struct user_check *check)
{
    bool awaited = is_awaited(engine->cluster->progress->checkpoints, occasion, check);
    EACH (const struct node, node, engine->nodes)
        awaited |= is_awaited(node->machine->checkpoints, occasion, check);

    EACH (struct approval, known, status->approvals) {
        if (text_equal(known->target, occasion->target) && text_equal(known->name, check->name)) {
            known->awaited |= awaited;
            return;
        }
    }
    const struct approval approval = { g_strdup(occasion->target), check->name, awaited };
    g_ptr_array_add(status->approvals, g_memdup2(&approval, sizeof approval));
}

static void foresee_checks(struct upgrade_status *status, const struct engine *engine, const struct occasion *occasion)
{
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, occasion);
    EACH (const struct user_check, check, checkpoint && checkpoint->done ? NULL : engine_user_checks(engine)) {
        const bool approval = check->kind == CHECK_APPROVAL;
        if (!occasion_applies(occasion, check) || (approval && occasion_is_approved(engine, occasion, check)) ||
            (check->kind == CHECK_JOB && checkpoint && text_list_has(checkpoint->passed, check->name)))
            continue;
        if (approval)
            add_approval(status, engine, occasion, check);
        if (engine->dry_run)
            blockers_add_take(status->foreseen, blocker_prefix(describe(occasion, check), "%s: check %s ",
                                                               moments[occasion->point], check->name));
    }
}

static void foresee_start(struct upgrade_status *status, const struct engine *engine, const struct occasion *occasion)
{
    const struct safeguards *safeguards = engine->snapshot->cluster->safeguards;
    const struct query query = { engine, .occasion = occasion };
    struct blocker *shut = check_window(&query);
    blockers_add_take(status->foreseen, check_hold(&query));
    if (!shut && safeguards && safeguards->windows && safeguards->windows->len > 0 && !occasion->skip.windows)
        shut = blocker_new(REASON_OUTSIDE_WINDOW,
                           "a window is open now; what has not started when it closes waits for the next");
    blockers_add_take(status->foreseen, shut);
    blockers_add_take(status->foreseen, check_turn(&query));
}

/* The version that a Cluster has been given and that Cluster API has yet to take it to, or NULL. */
static const char *version_ahead(const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    if (snapshot->cluster->topology_version)
        return snapshot_topology_pending(snapshot) || engine->concluding ? snapshot->cluster->topology_version : NULL;
    EACH (const struct node, node, snapshot_in_place(snapshot) ? engine->nodes : NULL)
        if (node->group && node->machine->version &&
            !version_text_at_least(node->machine->version, node->group->group->version))
            return node->group->group->version;
    return NULL;
}

/* Of the version ahead if `operation` is NULL. */
static void foresee_points(struct upgrade_status *status, const struct engine *engine,
                           const struct operation *operation, unsigned points)
{
    const struct safeguards *safeguards = engine->snapshot->cluster->safeguards;
    const char *version = version_ahead(engine);
    static const enum check_point order[] = { BEFORE_UPGRADE, BEFORE_MACHINE, AFTER_MACHINE, BEFORE_WORKERS,
                                              AFTER_UPGRADE };
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        const struct occasion occasion =
            operation ? occasion_of_operation(engine, operation, order[i], NULL)
                      : (struct occasion){ order[i], version, version, .track = track_names[TRACK_KUBERNETES],
                                           .skip = engine->skip };
        if (order[i] == BEFORE_UPGRADE && engine->dry_run)
            foresee_start(status, engine, &occasion);
        if (!(points & AT(order[i])))
            continue;
        if (order[i] == AFTER_MACHINE && engine->dry_run && safeguards && safeguards->soak_ms)
            blockers_add_take(status->foreseen, blocker_new(REASON_SOAKING, "%s: it soaks for %" G_GINT64_FORMAT "s",
                                                            moments[AFTER_MACHINE], safeguards->soak_ms / SECOND_MS));
        foresee_checks(status, engine, &occasion);
    }
}

static unsigned points_of(const struct operation *operation)
{
    unsigned points = AT(BEFORE_UPGRADE) | AT_MACHINES | (operation->pace.concludes ? AT(AFTER_UPGRADE) : 0);
    EACH (const struct subject, group, operation->groups)
        points |= group->group->control_plane ? 0 : AT(BEFORE_WORKERS);
    return points;
}

void foresee(struct upgrade_status *status, const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    if (!cluster->safeguards && !cluster->hold && !snapshot->placement)
        return;

    if (version_ahead(engine) && snapshot->control_plane) {
        const bool begun = version_text_equal(snapshot->control_plane->version, cluster->topology_version);
        const bool has_workers = engine->groups->len > 1 || cluster->has_machine_pools;
        foresee_points(status, engine, NULL,
                       (begun ? 0 : AT(BEFORE_UPGRADE)) |
                           (snapshot_in_place(snapshot) && !engine->concluding ? AT_MACHINES : 0) |
                           (has_workers && !engine->concluding ? AT(BEFORE_WORKERS) : 0) | AT(AFTER_UPGRADE));
    }
    EACH (const struct operation, operation, engine->operations)
        if (operation_is_active(operation) || operation_has_failed(operation))
            foresee_points(status, engine, operation, points_of(operation));
}
