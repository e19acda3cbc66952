/* Walking one group's Machines, in name order, towards a target. */
#include "engine.h"

enum {
    SMALLEST_WITH_MARGIN = 3, /* the fewest etcd members that outlast one going down */
};

static bool claimed_by(const struct machine_state *state, const struct run *run)
{
    return state->claim && text_equal(state->claim->run, run->id);
}

static bool still_claimed(const struct machine_state *state)
{
    return state->claim && !state->released;
}

void group_queue(const struct target *target, struct holder *group)
{
    EACH (struct machine_state, state, group->machines) {
        if (state->machine->record.deleting || still_claimed(state))
            continue;
        /* A Machine that another run lets go in this plan is judged in the next, by what it shows then. */
        const bool finished = state->stage == STAGE_DONE && claimed_by(state, target->run);
        const bool wanted = state->released ? !finished : target_wants(target, state->machine);
        state->stage = wanted ? STAGE_QUEUED : STAGE_DONE;
    }
}

/* One too few leaves no margin for etcd's quorum; with one too many the provider is about to remove another. */
static char *count_trouble(const struct holder *holder, const struct machine *machine)
{
    const int count = holder ? (int)holder->machines->len : 0;
    const int replicas = holder ? holder->group->replicas : 0;
    if (replicas <= 0 || count == replicas)
        return NULL;

    /* A provider that is paused, or is waiting for this Machine, will not change the count. */
    const bool count_is_fixed = holder->group->paused || machine->update_due;
    if (count_is_fixed && count >= MIN(replicas, SMALLEST_WITH_MARGIN))
        return NULL;
    return g_strdup_printf("the control plane has %d Machines, and its spec.replicas is %d", count, replicas);
}

char *peer_trouble(const struct upgrade *upgrade, const struct machine_state *state)
{
    if (!state->machine->control_plane)
        return NULL;

    EACH (const struct machine_state, other, upgrade->machines) {
        const struct machine *peer = other->machine;
        if (other == state || !peer->control_plane)
            continue;
        if (peer->record.deleting)
            return g_strdup_printf("its peer %s is being deleted", peer->record.name);
        if (still_claimed(other) || peer->snap_to)
            return g_strdup_printf("the upgrade of its peer %s has not ended", peer->record.name);
        if (peer->paused || peer->frozen)
            return g_strdup_printf("its peer %s is paused, so its health is unknown", peer->record.name);
        if (!peer->node_ready)
            return g_strdup_printf("the node of its peer %s is not ready", peer->record.name);
        if (peer->sick_component)
            return g_strdup_printf("its peer %s has %s", peer->record.name, peer->sick_component);
    }
    return count_trouble(upgrade->control_plane, state->machine);
}

/* Why the Machine cannot start now, or NULL. */
static char *unfit(const struct upgrade *upgrade, const struct target *target, const struct machine_state *state)
{
    const struct machine *machine = state->machine;
    if (state->released)
        return g_strdup("it is finishing an earlier upgrade");
    if (!machine->node || !machine->kubelet)
        return g_strdup("it has no node yet");
    if (machine->paused)
        return g_strdup("it is paused; remove its " ANNOTATION_PAUSED " annotation");
    if (machine->frozen)
        return g_strdup("Cluster API has not resumed it after a pause");
    if (machine->snap_to)
        return g_strdup("it has an upgrade request of its own");

    if (target->run->way != WAY_ROLLOUT)
        return machine->updating ? g_strdup("Cluster API is updating it in place") : peer_trouble(upgrade, state);
    if (!machine->update_due || !text_equal(machine->version, target->version))
        return g_strdup("Cluster API's rollout has not chosen it yet");
    return peer_trouble(upgrade, state);
}

static char *workers_held(const struct upgrade *upgrade, const struct target *target)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    if (upgrade->skip.gate)
        return NULL;

    /* A request that has yet to begin waits for these runs, so they must not wait for it. */
    if (target->run == upgrade->cluster->request || run_is_step(target->run))
        return gate_shut_by_machines(snapshot, target->version);

    char *reason = gate_shut(snapshot, target->version);
    if (reason)
        return reason;

    /* A request on the Cluster that was refused never reached the control plane's own status. */
    const char *status = snapshot->control_plane->progress.status;
    const struct run *whole = upgrade->cluster->request;
    const bool whole_failed = whole && whole->state == RUN_FAILED && whole->turn != TURN_CANCEL;
    if (text_equal(status, STATUS_FAILED) || (whole_failed && !text_equal(status, STATUS_DONE)))
        return g_strdup("the control plane's upgrade has failed");
    return NULL;
}

/* Why no Machine of the group can start now, or NULL. */
static char *group_held(const struct upgrade *upgrade, const struct target *target, const struct holder *group)
{
    char *others = others_at_work(upgrade->snapshot, group->group);
    if (others || group->group->control_plane)
        return others;

    g_autofree char *gate = workers_held(upgrade, target);
    return gate ? g_strconcat("the gate is shut: ", gate, NULL) : NULL;
}

struct tally {
    int total;
    int done;
    int under_way;
    int waiting;                          /* queued, or failed and to be tried again */
    const struct machine_state *foremost; /* the first that is under way */
    const struct machine_state *failure;  /* the first whose failure stops this run */
};

static struct tally count(const struct upgrade *upgrade, const struct run *run, const struct holder *group)
{
    struct tally tally = { 0 };
    EACH (const struct machine_state, state, group->machines) {
        tally.total += state->stage != STAGE_IDLE;
        tally.done += state->stage == STAGE_DONE;
        tally.waiting += state->stage == STAGE_QUEUED || state->stage == STAGE_FAILED;
        if (state->stage == STAGE_UNDER_WAY && tally.under_way++ == 0)
            tally.foremost = state;
        if (state->stage == STAGE_FAILED && !tally.failure && claimed_by(state, run) &&
            !retry_asked(upgrade->snapshot->cluster->retry, state->claim->retry))
            tally.failure = state;
    }
    return tally;
}

/* Exactly one control-plane Machine of a run is its first, however often that one is tried. */
static bool is_first(const struct holder *group, const struct run *run, const struct machine_state *state)
{
    EACH (const struct machine_state, other, group->machines)
        if (other != state && (text_equal(other->machine->last_upgrade, run->id) || claimed_by(other, run)))
            return false;
    return group->group->control_plane;
}

static int room_for(const struct upgrade *upgrade, const struct run *run, const struct holder *group)
{
    if (group->group->control_plane)
        return 1;
    return run->way == WAY_ROLLOUT ? G_MAXINT : upgrade->settings->max_unavailable; /* a rollout sets its own pace */
}

/* Starts Machines of one stage while there is room. Keeps in *held why the first that could not start did not. */
static void start_stage(struct upgrade *upgrade, const struct target *target, struct holder *group, enum stage stage,
                        int *room, char **held)
{
    EACH (struct machine_state, state, group->machines) {
        if (state->stage != stage || *room <= 0)
            continue;

        g_autofree char *reason = unfit(upgrade, target, state);
        if (!reason) {
            machine_start(upgrade, target, state, is_first(group, target->run, state));
            (*room)--;
            continue;
        }
        if (!*held || state->machine->update_due)
            text_set(held, "Machine %s waits: %s", state->machine->record.name, reason);
        /* A failed Machine is still out of service. The control plane keeps its order, unless a rollout sets one. */
        if (stage == STAGE_FAILED)
            (*room)--;
        else if (group->group->control_plane && (target->run->way != WAY_ROLLOUT || state->machine->update_due))
            *room = 0;
    }
}

/* A failed Machine that has since come right is not upgraded again. False while one cannot be let go yet. */
static bool finish_recovered(struct upgrade *upgrade, const struct target *target, struct holder *group)
{
    bool finished = true;
    EACH (struct machine_state, state, group->machines)
        if (state->stage == STAGE_FAILED && state->machine->node_ready && !state->machine->sick_component &&
            !state->machine->snap_to && !target_wants(target, state->machine))
            finished &= machine_finish(upgrade, state);
    return finished;
}

/* A node shows as ready for most of a minute after it dies, so a broken build may come to light only after its Machine
 * was let go. Such a worker takes up room, or the walk would go on to break the whole group. */
static void count_relapses(const struct holder *group, int *room, char **held)
{
    EACH (const struct machine_state, state, group->machines) {
        const struct machine *machine = state->machine;
        if (state->stage != STAGE_DONE || machine->node_ready)
            continue;
        (*room)--;
        if (!*held)
            text_set(held, "the node of Machine %s has been upgraded and is not ready; mend it, or delete the Machine",
                     machine->record.name);
    }
}

static char *start_machines(struct upgrade *upgrade, const struct target *target, struct holder *group, int under_way)
{
    char *held = group_held(upgrade, target, group);
    if (held)
        return held;

    if (!finish_recovered(upgrade, target, group))
        return g_strdup("waiting for the workload cluster, to uncordon a node");

    int room = room_for(upgrade, target->run, group) - under_way;
    if (!group->group->control_plane && !run_is_step(target->run))
        count_relapses(group, &room, &held);
    start_stage(upgrade, target, group, STAGE_FAILED, &room, &held);
    start_stage(upgrade, target, group, STAGE_QUEUED, &room, &held);
    return held;
}

/* A request changes no template, so it is not done while a Machine is being replaced or is still to be made. */
static bool expects_more(const struct upgrade *upgrade, const struct run *run, const struct holder *group, int machines)
{
    const bool hosted = group->group->control_plane && control_plane_hosted(upgrade->snapshot);
    return !run_is_step(run) && !hosted && machines < group->group->replicas;
}

void group_walk(struct upgrade *upgrade, const struct target *target, struct holder *group, enum leave leave)
{
    struct tally tally = count(upgrade, target->run, group);
    if (tally.failure) {
        holder_tell(group, STANDING_FAILED, "Machine %s failed: %s", tally.failure->machine->record.name,
                    tally.failure->claim->failure);
        return;
    }

    g_autofree char *held = NULL;
    if (tally.waiting == 0)
        held = others_at_work(upgrade->snapshot, group->group);
    else if (leave == LEAVE_START)
        held = start_machines(upgrade, target, group, tally.under_way);
    else
        held = group_held(upgrade, target, group);

    tally = count(upgrade, target->run, group);
    if (tally.foremost)
        holder_tell(group, STANDING_WORKING, "Machine %s: %s (%d of %d done)", tally.foremost->machine->record.name,
                    tally.foremost->detail, tally.done, tally.total);
    else if (held)
        holder_tell(group, STANDING_HELD, "%s", held);
    else if (tally.waiting > 0)
        holder_tell(group, STANDING_WORKING, "starting (%d of %d done)", tally.done, tally.total);
    else if (tally.total == 0 && group->group->control_plane && !control_plane_hosted(upgrade->snapshot))
        holder_tell(group, STANDING_HELD, "the control plane has no Machines yet");
    else if (expects_more(upgrade, target->run, group, tally.total))
        holder_tell(group, STANDING_HELD, "it has %d of its %d Machines, and the rest will join at the old version",
                    tally.total, group->group->replicas);
    else
        holder_tell(group, STANDING_DONE, "upgraded to %s (%d of %d done)", target->run->value, tally.done,
                    tally.total);
}
