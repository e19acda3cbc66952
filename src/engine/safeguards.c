#include "safeguards.h"

#include "checkpoint.h"
#include "checks/check.h"
#include "report.h"
#include "triggers/trigger.h"

static struct blocker *ask(const struct engine *engine, enum point point, const struct occasion *occasion)
{
    return checks_run(point, &(struct query){ engine, .occasion = occasion });
}

static struct blocker *ask_before_checks(const struct engine *engine, const struct occasion *occasion)
{
    return ask(engine,
               occasion->point == AFTER_MACHINE   ? POINT_SOAK
               : occasion->point == AFTER_UPGRADE ? POINT_END
                                                  : POINT_START,
               occasion);
}

bool safeguards_apply(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    return cluster->safeguards || cluster->safeguards_error || cluster->hold || snapshot->placement;
}

struct blocker *safeguards_ask(const struct engine *engine, const struct occasion *occasion)
{
    struct blocker *blocker = ask_before_checks(engine, occasion);
    return blocker ? blocker : ask(engine, POINT_CHECKED, occasion);
}

static struct blocker *pass(struct engine *engine, const struct occasion *occasion, bool for_hook)
{
    struct blocker *blocker = ask_before_checks(engine, occasion);
    if (blocker)
        checkpoint_interrupt(engine, occasion, for_hook);
    else if (for_hook)
        checkpoint_keep_fresh(engine, occasion);
    else
        checkpoint_advance(engine, occasion);

    if (!blocker)
        blocker = ask(engine, POINT_CHECKED, occasion);
    if (blocker && blocker->until_ms > engine->now_ms)
        changes_again(engine->changes, blocker->until_ms - engine->now_ms);
    if (blocker && occasion->track && occasion->point != AFTER_MACHINE)
        engine->turned_back[track_kind_of(occasion->track)] = blocker->reason;
    return blocker;
}

/* A dry run lists these waits instead, and shows what comes after them. */
struct blocker *safeguards_pass(struct engine *engine, const struct occasion *occasion)
{
    return engine->dry_run && occasion->point != AFTER_MACHINE ? NULL : pass(engine, occasion, false);
}

struct blocker *safeguards_await_addons(struct engine *engine, const struct operation *operation)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (!cluster->has_addons || engine_skip(engine, operation).addons || engine->dry_run)
        return NULL;
    engine->changes->wants_addons |= !engine->snapshot->addons_judged;
    return ask(engine, POINT_ADDONS, NULL);
}

enum subject_state safeguards_state(const struct blocker *blocker)
{
    return blocker->reason == REASON_CHECK_FAILED    ? SUBJECT_FAILED
           : blocker->reason == REASON_CHECK_RUNNING ? SUBJECT_WORKING
                                                     : SUBJECT_HELD;
}

static bool is_clear(const struct engine *engine, enum point point)
{
    g_autoptr(blocker_t) blocker =
        checks_run(point, &(struct query){ engine, .version = engine->control_plane->group->version });
    return !blocker;
}

/* Where a hook holds, or is about to, with nothing else in its way. CHECK_POINT_COUNT for nowhere. */
static enum check_point point_of_hooks(const struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (snapshot_at_gate(engine->snapshot))
        return occasion_workers_are_next(engine) && (engine->skip.gate || is_clear(engine, POINT_GATE))
                   ? BEFORE_WORKERS
                   : CHECK_POINT_COUNT;
    if (!version_text_equal(engine->control_plane->group->version, cluster->topology_version))
        return cluster->control_plane_initialized && is_clear(engine, POINT_STEP) && !engine->step_refusal
                   ? BEFORE_UPGRADE
                   : CHECK_POINT_COUNT;

    /* Before 1.12 AfterClusterUpgrade cannot hold, so the checkpoint is what remembers that these checks are due. */
    const struct occasion end = occasion_of_topology(engine, AFTER_UPGRADE);
    const struct checkpoint *checkpoint = occasion_peek_checkpoint(engine, &end);
    const bool due = checkpoint ? !checkpoint->done : text_list_has(cluster->pending_hooks, "AfterClusterUpgrade");
    EACH (const struct subject, group, engine->groups)
        if (group->step || group->catch_up)
            return CHECK_POINT_COUNT;
    return due && topology_has_arrived(engine) ? AFTER_UPGRADE : CHECK_POINT_COUNT;
}

void safeguards_serve_hooks(struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    if (!cluster->topology_version || !engine->control_plane || cluster->record.deleting || engine->not_understood ||
        engine->dry_run || !safeguards_apply(engine->snapshot))
        return;

    const struct occasion end = occasion_of_topology(engine, AFTER_UPGRADE);
    if (text_list_has(cluster->pending_hooks, "AfterClusterUpgrade"))
        checkpoint_open(engine, &end);
    const enum check_point point = engine->cluster->step ? CHECK_POINT_COUNT : point_of_hooks(engine);
    if (point == CHECK_POINT_COUNT)
        return;

    /* Only Cluster API knows when the workers are done, a MachinePool's too. It then calls this hook, which passes. */
    engine->concluding = point == AFTER_UPGRADE && occasion_has_checks(engine, &end) &&
                         text_list_has(cluster->pending_hooks, engine->snapshot->installation.minor >= CAPI_STEP_HOOKS
                                                                   ? "AfterWorkersUpgrade"
                                                                   : "AfterClusterUpgrade");
    if (engine->concluding)
        return;

    /* The hook waits for the addons too, and both a backup and a slot are best taken after that. */
    const struct occasion occasion = occasion_of_topology(engine, point);
    const bool addons_first =
        point == BEFORE_UPGRADE && (occasion_has_checks(engine, &occasion) || engine->snapshot->placement);
    g_autoptr(blocker_t) blocker = addons_first ? safeguards_await_addons(engine, NULL) : NULL;
    if (!blocker && !(blocker = pass(engine, &occasion, point != AFTER_UPGRADE)))
        return;

    engine->concluding = point == AFTER_UPGRADE;
    const enum subject_state state = safeguards_state(blocker);
    if (state == SUBJECT_FAILED)
        report_advise_retry(engine, blocker);
    if (state != SUBJECT_WORKING)
        subject_notice_take(engine, engine->cluster, state == SUBJECT_FAILED ? EVENT_WARNING : EVENT_NORMAL,
                            state == SUBJECT_FAILED ? EVENT_OF(false, "Failed") : EVENT_HELD, blocker_copy(blocker));
    if (!engine->cluster->owner)
        subject_set_take(engine->cluster, state, g_steal_pointer(&blocker));
}

static const struct blocker *timeless_wait(const struct subject *subject)
{
    const struct blocker *blocker = subject->blocker;
    return blocker && (blocker->reason == REASON_ON_HOLD || blocker->reason == REASON_OUTSIDE_WINDOW) ? blocker : NULL;
}

static bool is_awaited(const struct engine *engine, const struct node *node)
{
    EACH (const struct checkpoint, checkpoint, node->machine->checkpoints->items)
        if (engine_operation_of(engine, &(struct claim){ .operation = checkpoint->operation }, node->group))
            return true;
    return false;
}

void safeguards_tidy(struct engine *engine)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    const struct blocker *wait = timeless_wait(engine->cluster);
    EACH (const struct subject, group, engine->groups)
        if (!wait)
            wait = timeless_wait(group);
    g_autofree char *text = wait ? wait_record_format(&(struct wait_record){
                                       .reason = (char *)reason_name(wait->reason), .since_ms = wait->since_ms })
                                 : NULL;
    subject_annotate(engine, engine->cluster, CAPSTAN_WAITING,
                     cluster->progress.wait ? cluster->progress.wait->stored.text : NULL, text);

    if (engine->not_understood && !cluster->record.deleting)
        return;
    if (!engine_user_checks(engine) && !cluster->safeguards_error)
        checkpoint_remove_all(engine, NULL);
    EACH (struct node, node, engine->nodes)
        if (node->machine->checkpoints && !node->checkpoints && !node->claim && !is_awaited(engine, node))
            checkpoint_remove_all(engine, node);
}
