#include "occasion.h"

/* A chain of steps is one upgrade, with one beginning and one end. Its workers may move more than once. */
static void aim_at_topology(const struct engine *engine, struct occasion *occasion)
{
    occasion->step = occasion->target;
    occasion->target = engine->snapshot->cluster->topology_version;
    if (occasion->point == BEFORE_UPGRADE || occasion->point == AFTER_UPGRADE)
        occasion->id = occasion->target;
}

const char *occasion_track_of(const struct operation *operation)
{
    const struct goal *goal = &operation->goal;
    if (goal->scope == SCOPE_CATCH_UP)
        return NULL;
    return track_names[goal->maintenance ? TRACK_MAINTENANCE : goal->declared ? TRACK_KUBERNETES : TRACK_SNAP];
}

struct occasion occasion_of_operation(const struct engine *engine, const struct operation *operation,
                                      enum check_point point, struct node *node)
{
    const struct hand_over *hand_over = engine->control_plane ? engine->control_plane->group->hand_over : NULL;
    struct occasion occasion = {
        .point = point,
        .id = operation->record->id,
        .target = operation->record->value,
        .node = node,
        .track = occasion_track_of(operation),
        .skip = engine_skip(engine, operation),
        .maintenance = operation->goal.maintenance != NULL,
        .handing_over =
            operation->pace.hands_over && hand_over && text_equal(hand_over->version, operation->goal.version),
    };
    if (operation->goal.declared && operation->goal.scope != SCOPE_CATCH_UP &&
        engine->snapshot->cluster->topology_version)
        aim_at_topology(engine, &occasion);
    return occasion;
}

struct occasion occasion_of_claim(const struct engine *engine, struct node *node)
{
    const struct claim *claim = node->claim;
    const struct operation *operation = engine_operation_of(engine, claim, node->group);
    if (operation)
        return occasion_of_operation(engine, operation, AFTER_MACHINE, node);

    const char *target = claim->maintenance ? claim->maintenance : claim->job ? claim->version : claim->option;
    const struct skip own = skip_for(engine->snapshot->cluster->skip, target);
    return (struct occasion){ AFTER_MACHINE,
                              claim->operation,
                              target,
                              .node = node,
                              .skip = *own.target_hash ? own : engine->skip,
                              .maintenance = claim->maintenance != NULL,
                              .orphaned = true };
}

struct occasion occasion_of_topology(const struct engine *engine, enum check_point point)
{
    const struct group *control_plane = engine->snapshot->control_plane;
    const char *topology = engine->snapshot->cluster->topology_version;
    const char *version =
        point == BEFORE_WORKERS && control_plane && control_plane->version ? control_plane->version : topology;
    struct occasion occasion = { point, version, version, .track = track_names[TRACK_KUBERNETES],
                                 .skip = engine->skip };
    aim_at_topology(engine, &occasion);
    return occasion;
}

/* Cluster API also calls AfterControlPlaneUpgrade on a step that the workers leave out, and, if it has failed to write
 * the control plane's version, both hooks for the version that the workers have. */
bool occasion_workers_are_next(const struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    const char *pending = snapshot->cluster->pending_hooks;
    if (!snapshot->control_plane ||
        (snapshot->installation.minor >= CAPI_STEP_HOOKS && text_list_has(pending, "AfterControlPlaneUpgrade") &&
         !text_list_has(pending, "BeforeWorkersUpgrade")))
        return false;
    EACH (const struct group, deployment, snapshot->deployments)
        if (deployment->topology_owned)
            return snapshot_lacks_version(snapshot, snapshot->control_plane->version);
    return snapshot->cluster->has_machine_pools;
}

const GPtrArray *engine_user_checks(const struct engine *engine)
{
    const struct safeguards *safeguards = engine->snapshot->cluster->safeguards;
    return safeguards && safeguards->checks && safeguards->checks->len > 0 ? safeguards->checks : NULL;
}

bool occasion_applies(const struct occasion *occasion, const struct user_check *check)
{
    return (check->points & 1U << occasion->point) && !occasion->skip.checks &&
           !(occasion->orphaned && check->kind == CHECK_APPROVAL);
}

bool occasion_has_checks(const struct engine *engine, const struct occasion *occasion)
{
    EACH (const struct user_check, check, engine_user_checks(engine))
        if (occasion_applies(occasion, check))
            return true;
    return false;
}

const struct user_check *occasion_find_check(const struct engine *engine, const struct occasion *occasion,
                                             const char *name)
{
    EACH (const struct user_check, check, engine_user_checks(engine))
        if (text_equal(check->name, name) && occasion_applies(occasion, check))
            return check;
    return NULL;
}

bool occasion_is_approved(const struct engine *engine, const struct occasion *occasion, const struct user_check *check)
{
    const char *given = engine->snapshot->cluster->approve;
    g_autofree char *of_target = g_strconcat(occasion->target, ":", check->name, NULL);
    g_autofree char *of_step = occasion->step ? g_strconcat(occasion->step, ":", check->name, NULL) : NULL;
    return text_list_has(given, of_target) || (of_step && text_list_has(given, of_step));
}

struct checkpoint *occasion_peek_checkpoint(const struct engine *engine, const struct occasion *occasion)
{
    const struct node *node = occasion->node;
    const struct checkpoints *changed = node ? node->checkpoints : engine->checkpoints;
    const struct checkpoints *stored = node ? node->machine->checkpoints : engine->cluster->progress->checkpoints;
    const struct checkpoints *all = changed ? changed : stored;
    EACH (struct checkpoint, checkpoint, all && (changed || stored->stored.understood) ? all->items : NULL)
        if (text_equal(checkpoint->operation, occasion->id) &&
            text_equal(checkpoint->point, check_point_names[occasion->point]))
            return checkpoint;
    return NULL;
}

bool occasion_has_failed(const struct engine *engine, const struct occasion *occasion)
{
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, occasion);
    return checkpoint && reason_named(checkpoint->reason, REASON_NONE) == REASON_CHECK_FAILED &&
           !engine_retry_asked(engine, checkpoint->retry) && occasion_find_check(engine, occasion, checkpoint->check);
}
