#include "engine.h"

#include "capstan/engine/marks.h"

const struct holder *holder_of_run(const struct upgrade *upgrade, const struct machine_state *state)
{
    const struct holder *holders[] = { upgrade->cluster, state->group };
    for (size_t i = 0; i < G_N_ELEMENTS(holders) && holders[i]; i++) {
        const struct run *runs[] = { holders[i]->step, holders[i]->request };
        for (size_t j = 0; j < G_N_ELEMENTS(runs); j++)
            if (runs[j] && runs[j]->turn != TURN_CANCEL && text_equal(runs[j]->id, state->claim->run))
                return holders[i];
    }
    return NULL;
}

static bool step_wanted(const struct upgrade *upgrade, const char *version)
{
    const struct cluster *cluster = upgrade->snapshot->cluster;
    return wants_in_place(cluster) && !upgrade->skip.in_place &&
           version_text_at_least(cluster->topology_version, version);
}

static bool all_at(const struct holder *group, const char *version)
{
    EACH (const struct machine_state, state, group->machines)
        if (!state->machine->record.deleting && !version_text_equal(state->machine->version, version))
            return false;
    return true;
}

static bool topology_step_stands(const struct upgrade *upgrade, const char *version)
{
    const struct holder *holder = upgrade->control_plane;
    if (!holder || upgrade->skip.in_place || !upgrade->snapshot->cluster->topology_version)
        return false;
    if (!version_taken(holder->group, version))
        return step_wanted(upgrade, version);

    /* The provider has the version. Unless we hold it paused, or are done, it is replacing the Machines. */
    return hand_over_begun(holder->group, version) || all_at(holder, version);
}

static const char *version_being_rolled_out(const struct holder *group)
{
    EACH (const struct machine_state, state, group->machines)
        if (state->machine->update_due && state->machine->version && !state->machine->record.deleting &&
            (state->claim || step_wants(state->machine, state->machine->version)))
            return state->machine->version;
    return NULL;
}

/* A rollout begins when Cluster API first calls for a Machine, which it records on that Machine. */
static void reconsider_rollout(const struct upgrade *upgrade, struct holder *group)
{
    const char *due = version_being_rolled_out(group);
    struct run *step = group->step;
    if (step && (step->way != WAY_ROLLOUT || !step_wanted(upgrade, step->value) ||
                 (!text_equal(due, step->value) && !version_text_equal(group->group->version, step->value))))
        step->turn = TURN_CANCEL;
    else if (!step && due && upgrade->snapshot->in_place_hooks && step_wanted(upgrade, due))
        group->step = run_begin_step(WAY_ROLLOUT, due);
}

static void reconsider_steps(struct upgrade *upgrade)
{
    struct run *step = upgrade->cluster->step;
    if (step && (step->way != WAY_TOPOLOGY || !topology_step_stands(upgrade, step->value)))
        step->turn = TURN_CANCEL;
    EACH (struct holder, group, upgrade->groups)
        reconsider_rollout(upgrade, group);
}

/* A new request takes over a failed Machine, still cordoned, rather than put it back into service in between. */
static bool will_be_adopted(const struct upgrade *upgrade, const struct machine_state *state)
{
    const struct holder *group = state->group;
    if (!group)
        return false;
    return run_active(upgrade->cluster->request) || run_active(group->request) || run_active(group->step) ||
           (group == upgrade->control_plane && run_active(upgrade->cluster->step));
}

static void advance_machines(struct upgrade *upgrade)
{
    EACH (struct machine_state, state, upgrade->machines) {
        if (!state->claim)
            continue;
        if (state->machine->record.deleting || upgrade->cluster->record->deleting)
            machine_abandon(upgrade, state);
        else if (state->stage == STAGE_UNDER_WAY)
            machine_advance(upgrade, state);
        else if (!holder_of_run(upgrade, state) && !will_be_adopted(upgrade, state))
            machine_withdraw(upgrade, state);
    }
}

/* If someone has removed a claim by hand, its exemption is still ours to take back. */
static void sweep_exemptions(struct upgrade *upgrade)
{
    EACH (const struct machine_state, state, upgrade->machines)
        if (!state->claim && text_equal(state->machine->skip_remediation, MARK_OURS))
            patch_annotate(machine_patch(upgrade, state->machine), ANNOTATION_SKIP_REMEDIATION, NULL);
}

static void sweep_releases(struct upgrade *upgrade)
{
    EACH (const struct holder, group, upgrade->groups)
        if (release_left_behind(upgrade->snapshot, group->group))
            holder_annotate(upgrade, group, K8SD_RELEASE, group->progress->release, NULL);
}

/* In order of precedence: where two runs want one group, the later waits. */
static void conduct_runs(struct upgrade *upgrade)
{
    struct holder *cluster = upgrade->cluster;
    if (cluster->step)
        run_conduct(upgrade, cluster, cluster->step);
    EACH (struct holder, group, upgrade->groups)
        if (group->step)
            run_conduct(upgrade, group, group->step);
    if (cluster->request)
        run_conduct(upgrade, cluster, cluster->request);
    EACH (struct holder, group, upgrade->groups)
        if (group->request)
            run_conduct(upgrade, group, group->request);
}

static void cancel_for_deletion(struct holder *holder)
{
    if (holder->step)
        holder->step->turn = TURN_CANCEL;
    if (holder->request && holder->request->turn == TURN_BEGIN)
        g_clear_pointer(&holder->request, run_free);
    else if (holder->request)
        holder->request->turn = TURN_CANCEL;
}

static bool has_active_run(const struct holder *holder)
{
    return run_active(holder->step) || run_active(holder->request);
}

static bool at_work(const struct upgrade *upgrade)
{
    EACH (const struct machine_state, state, upgrade->machines)
        if (state->stage == STAGE_UNDER_WAY)
            return true;
    EACH (const struct holder, group, upgrade->groups)
        if (has_active_run(group))
            return true;
    return has_active_run(upgrade->cluster);
}

static void set_block_move(struct upgrade *upgrade, bool wanted)
{
    const char *current = upgrade->snapshot->cluster->block_move;
    if (wanted ? !current : text_equal(current, MARK_OURS))
        holder_annotate(upgrade, upgrade->cluster, ANNOTATION_BLOCK_MOVE, current, wanted ? MARK_OURS : NULL);
}

/* Work that no run reports: a Machine that finishes after a cancel, and what the provider does by itself. */
static void describe_the_rest(const struct upgrade *upgrade, struct holder *group)
{
    if (group->standing != STANDING_IDLE || group->owner)
        return;
    if (provider_has_request(upgrade, group))
        holder_tell(group, text_equal(group->progress->status, STATUS_FAILED) ? STANDING_FAILED : STANDING_WORKING,
                    "the provider itself is upgrading this group to %s, ungated", group->progress->k8sd_to);
    EACH (const struct machine_state, state, group->machines)
        if (state->stage == STAGE_UNDER_WAY || state->stage == STAGE_FAILED)
            holder_tell(group, state->stage == STAGE_FAILED ? STANDING_FAILED : STANDING_WORKING, "Machine %s: %s",
                        state->machine->record.name, state->detail);
}

static void decide(struct upgrade *upgrade)
{
    reconsider_steps(upgrade);
    if (upgrade->cluster->record->deleting) {
        cancel_for_deletion(upgrade->cluster);
        EACH (struct holder, group, upgrade->groups)
            cancel_for_deletion(group);
    }

    advance_machines(upgrade);

    /* A hand-over without its step is over. The pause stays until no Machine is in our hands, lest two go down. */
    const struct run *step = upgrade->cluster->step;
    if (upgrade->control_plane && (!step || step->turn == TURN_CANCEL) && !group_under_way(upgrade->control_plane))
        hand_over_end(upgrade);

    conduct_runs(upgrade);
    sweep_exemptions(upgrade);
    sweep_releases(upgrade);
    set_block_move(upgrade, at_work(upgrade));
    note_skip(upgrade);
    warn_of_topology(upgrade);
    EACH (struct holder, group, upgrade->groups)
        describe_the_rest(upgrade, group);
}

/* `clusterctl move` pauses the Cluster and then waits for block-move to go, so that is the one write allowed. */
static void withhold_for_pause(struct upgrade *upgrade)
{
    g_autoptr(changes_t) withheld = upgrade->changes;
    upgrade->changes = changes_new();
    if (upgrade_foremost(upgrade)->standing > STANDING_DONE)
        holder_tell(upgrade->cluster, STANDING_HELD, "the Cluster is paused");
    if (!text_equal(upgrade->snapshot->cluster->block_move, MARK_OURS))
        return;

    upgrade->changes->needs_live = withheld->needs_live;
    bool executing = false;
    EACH (const struct machine_state, state, upgrade->machines) {
        if (state->executing && upgrade->now_ms < machine_deadline_ms(state)) {
            changes_again(upgrade->changes,
                          state->claim->job ? WORKLOAD_RETRY_MS : machine_deadline_ms(state) - upgrade->now_ms);
            executing = true;
        }
    }
    set_block_move(upgrade, executing);
}

struct upgrade *upgrade_decide(const struct snapshot *snapshot, int64_t now_ms)
{
    struct upgrade *upgrade = upgrade_new(snapshot, now_ms);
    if (snapshot->read_error || !cluster_is_ours(snapshot))
        return upgrade;

    decide(upgrade);
    if (snapshot->cluster->paused)
        withhold_for_pause(upgrade);
    return upgrade;
}
