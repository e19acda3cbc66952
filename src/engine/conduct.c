/* Taking one run a pass further: over which groups it goes, and how it begins, fails, ends or is cancelled. */
#include "engine.h"

/* The groups that the run upgrades, in order. */
static GPtrArray *groups_of(const struct upgrade *upgrade, struct holder *holder, const struct run *run)
{
    GPtrArray *groups = g_ptr_array_new();
    EACH (struct holder, group, upgrade->groups)
        if (holder->group ? group == holder : run->way != WAY_TOPOLOGY || group == upgrade->control_plane)
            g_ptr_array_add(groups, group);
    return groups;
}

static void clear_report(struct upgrade *upgrade, const struct holder *holder)
{
    holder_annotate(upgrade, holder, CAPSTAN_MESSAGE, holder->progress->message, NULL);
    if (!provider_has_request(upgrade, holder))
        holder_annotate(upgrade, holder, K8SD_STATUS, holder->progress->status, NULL);
}

static void cancel(struct upgrade *upgrade, struct holder *holder, const struct run *run, const GPtrArray *groups)
{
    /* A group keeps the status that it has earned, and one that another run is reporting. */
    EACH (const struct holder, group, groups)
        if (group != holder && !group->owner && !group->request && !group->step &&
            !text_equal(group->progress->status, STATUS_DONE))
            clear_report(upgrade, group);
    if (!holder->owner && !text_equal(holder->progress->status, STATUS_DONE))
        clear_report(upgrade, holder);
    run_store(upgrade, holder, run);

    const struct machine_state *last = NULL;
    EACH (const struct holder, group, groups)
        if (!last)
            last = group_under_way(group);
    g_autofree char *rest =
        last ? g_strdup_printf("Machine %s finishes, and no other starts", last->machine->record.name)
             : g_strdup("no Machine is under way");
    changes_event(upgrade->changes, &holder->resource, holder->record, EVENT_NORMAL, EVENT_CANCELLED,
                  "The upgrade to %s is cancelled: %s", run->value, rest);
}

static char *refusal_of(const struct upgrade *upgrade, const struct holder *holder, const struct target *target,
                        const GPtrArray *groups)
{
    if (holder == upgrade->control_plane && control_plane_hosted(upgrade->snapshot))
        return g_strdup("this control plane has no Machines to upgrade in place; change its spec.version instead");

    EACH (const struct holder, group, groups) {
        char *refusal = target_refusal(upgrade, target, group);
        if (refusal)
            return refusal;
    }
    return NULL;
}

/* A step also deletes the workers' standing orders, which would downgrade the Machines that are about to roll. */
static bool delete_standing_orders(struct upgrade *upgrade, const struct run *run, const GPtrArray *groups)
{
    bool deleted = false;
    EACH (const struct holder, group, run->way == WAY_TOPOLOGY ? upgrade->groups : groups) {
        if (upgrade->snapshot->installation.provider && group->progress->release &&
            !provider_has_request(upgrade, group)) {
            holder_annotate(upgrade, group, K8SD_RELEASE, group->progress->release, NULL);
            deleted = true;
        }
    }
    return deleted;
}

/* Walks the groups up to the first that is not done, and returns that one; or NULL. */
static const struct holder *walk(struct upgrade *upgrade, const struct target *target, const GPtrArray *groups,
                                 enum leave leave)
{
    const struct holder *current = NULL;
    EACH (struct holder, group, groups) {
        group->owner = target->run;
        group_queue(target, group);
        if (current) {
            holder_tell(group, STANDING_IDLE, "queued behind %s", current->record->name);
            continue;
        }
        group_walk(upgrade, target, group, leave);
        if (target->run->way == WAY_TOPOLOGY && group->standing == STANDING_DONE && leave == LEAVE_START)
            hand_over_advance(upgrade, target->version);
        if (group->standing != STANDING_DONE)
            current = group;
    }
    return current;
}

static const char *way_out(const struct run *run)
{
    if (run->way == WAY_K8SD)
        return "to cancel, remove the status annotation";
    return run->way == WAY_CAPSTAN ? "to cancel, remove the request"
                                   : "to stop, set " CAPSTAN_SKIP " to VERSION:in-place";
}

static void fail_run(struct upgrade *upgrade, struct holder *holder, struct run *run, const char *reason)
{
    g_autofree char *cut = text_one_line(reason, MESSAGE_LIMIT * 4 / 5);
    holder_tell(holder, STANDING_FAILED, "%s. To resume, give the Cluster's " CAPSTAN_RETRY " a new value; %s", cut,
                way_out(run));
    run->state = RUN_FAILED;
    run->retry = g_strdup(upgrade->snapshot->cluster->retry);
}

/* Nothing is touched but the annotated object's status and message. */
static void refuse(struct upgrade *upgrade, struct holder *holder, struct run *run, const GPtrArray *groups,
                   const char *refusal)
{
    EACH (const struct holder, group, groups)
        if (group != holder && run->turn == TURN_NONE && !text_equal(group->progress->status, STATUS_DONE))
            clear_report(upgrade, group);

    g_autofree char *reason = g_strconcat("Refused: ", refusal, NULL);
    fail_run(upgrade, holder, run, reason);
    holder_annotate(upgrade, holder, CAPSTAN_MESSAGE, holder->progress->message, holder->message);
    if (!provider_has_request(upgrade, holder))
        holder_annotate(upgrade, holder, K8SD_STATUS, holder->progress->status, STATUS_FAILED);
    run_store(upgrade, holder, run);
    changes_event(upgrade->changes, &holder->resource, holder->record, EVENT_WARNING, EVENT_FAILED, "%s", reason);
}

static void announce(struct upgrade *upgrade, const struct holder *holder, const struct run *run)
{
    struct changes *changes = upgrade->changes;
    const struct snapshot *snapshot = upgrade->snapshot;
    if (run->turn == TURN_BEGIN && !run_is_step(run) && snapshot->cluster->topology_version &&
        snapshot->installation.minor >= CAPI_WATCHES_KUBELETS)
        changes_event(
            changes, &holder->resource, holder->record, EVENT_WARNING, EVENT_WARNED,
            "This Cluster has a topology: if %s leaves a worker's kubelet at another version than %s, Cluster API "
            "blocks later edits of spec.topology.version",
            run->value, snapshot->cluster->topology_version);
    if (run->state == RUN_DONE)
        changes_event(changes, &holder->resource, holder->record, EVENT_NORMAL, EVENT_DONE, "The upgrade to %s is done",
                      run->value);
    if (holder->standing == STANDING_HELD)
        changes_notice(changes, &holder->resource, holder->record, EVENT_NORMAL, EVENT_HELD, "%s", holder->message);
}

static void proceed(struct upgrade *upgrade, struct holder *holder, struct run *run, const struct target *target,
                    const GPtrArray *groups)
{
    /* A run is recorded, and the Cluster kept from moving, in a plan before the one that starts a Machine. */
    const bool ordered = delete_standing_orders(upgrade, run, groups);
    const bool prepared = run->turn == TURN_NONE && upgrade->snapshot->cluster->block_move && !ordered;
    const struct holder *current = walk(upgrade, target, groups, prepared ? LEAVE_START : LEAVE_PREPARE);

    if (current && current->standing == STANDING_FAILED) {
        fail_run(upgrade, holder, run, current->message);
    } else if (current && current != holder) {
        holder_tell(holder, current->standing, "%s %s: %s", current->resource.kind, current->record->name,
                    current->message);
    } else if (!current && !prepared) {
        holder_tell(holder, STANDING_WORKING, "starting");
    } else if (!current) {
        holder_tell(holder, STANDING_DONE, "upgraded to %s", run->value);
        run->state = RUN_DONE;
    }

    /* The holder comes last: once its record says that the run has ended, nothing would mend the groups. */
    EACH (const struct holder, group, groups)
        if (group != holder && run->turn == TURN_NONE)
            holder_report(upgrade, group, target->option);
    holder_report(upgrade, holder, target->option);
    run_store(upgrade, holder, run);
    announce(upgrade, holder, run);
}

static char *awaited_first(const struct upgrade *upgrade, const struct holder *holder, const GPtrArray *groups)
{
    if (!upgrade->control_plane)
        return g_strdup("the Cluster's control plane object to exist");

    const struct run *other = holder->owner;
    EACH (const struct holder, group, groups)
        if (!other)
            other = group->owner;
    return other ? g_strconcat("the upgrade to ", other->value, NULL) : NULL;
}

/* A failed step keeps its place until it is retried or skipped; a failed request lets others by. */
static void stay_failed(struct upgrade *upgrade, struct holder *holder, const struct run *run, const GPtrArray *groups)
{
    if (holder->owner)
        return;
    holder_tell(holder, STANDING_FAILED, "%s",
                holder->progress->message ? holder->progress->message : "the upgrade has failed");
    if (!holder->progress->status && !provider_has_request(upgrade, holder))
        holder_annotate(upgrade, holder, K8SD_STATUS, NULL, STATUS_FAILED);
    if (!run_is_step(run))
        return;
    holder->owner = run;
    EACH (struct holder, group, groups)
        group->owner = run;
}

void run_conduct(struct upgrade *upgrade, struct holder *holder, struct run *run)
{
    g_autoptr(GPtrArray) groups = groups_of(upgrade, holder, run);
    if (run->turn == TURN_CANCEL) {
        cancel(upgrade, holder, run, groups);
        return;
    }
    if (run->state == RUN_FAILED) {
        stay_failed(upgrade, holder, run, groups);
        return;
    }

    g_autofree char *awaited = awaited_first(upgrade, holder, groups);
    if (awaited) {
        changes_notice(upgrade->changes, &holder->resource, holder->record, EVENT_NORMAL, EVENT_HELD,
                       "The upgrade to %s waits for %s", run->value, awaited);
        if (!holder->owner)
            holder_tell(holder, STANDING_HELD, "waiting for %s", awaited);
        return;
    }

    holder->owner = run;
    g_auto(target_t) target = { 0 };
    g_autofree char *refusal = NULL;
    if (target_read(upgrade, run, &target, &refusal))
        refusal = refusal_of(upgrade, holder, &target, groups);
    if (refusal)
        refuse(upgrade, holder, run, groups, refusal);
    else
        proceed(upgrade, holder, run, &target, groups);
}
