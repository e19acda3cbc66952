/* One Machine's way: claim and exempt, drain, execute, wait for the node, uncordon, release. */
#include "engine.h"

json_t *machine_patch(struct upgrade *upgrade, const struct machine *machine)
{
    const struct resource machines = kind_resource(KIND_MACHINE, &upgrade->snapshot->installation);
    return changes_patch(upgrade->changes, API_MANAGEMENT, &machines, &machine->record);
}

/* Events go to the object that holds the request, or to the Cluster once there is none. */
static void tell(struct upgrade *upgrade, const struct machine_state *state, enum event_type type, const char *reason)
{
    const struct holder *holder = holder_of_run(upgrade, state);
    if (!holder)
        holder = upgrade->cluster;
    changes_event(upgrade->changes, &holder->resource, holder->record, type, reason, "Machine %s: %s",
                  state->machine->record.name, state->detail);
}

void machine_enter(struct upgrade *upgrade, struct machine_state *state, enum phase phase)
{
    state->claim->phase = phase;
    g_autofree char *claim = claim_format(state->claim);
    if (!text_equal(claim, state->machine->claim))
        patch_annotate(machine_patch(upgrade, state->machine), CAPSTAN_CLAIM, claim);
}

static void execute(struct upgrade *upgrade, struct machine_state *state)
{
    const struct claim *claim = state->claim;
    machine_enter(upgrade, state, claim->job ? PHASE_STARTING : PHASE_EXECUTING);
    if (claim->job) {
        text_set(&state->detail, "creating Job " JOB_NAMESPACE "/%s", claim->job);
    } else {
        snap_ask(machine_patch(upgrade, state->machine), claim->option);
        text_set(&state->detail, "refreshing the snap to %s", claim->option);
    }
}

void machine_start(struct upgrade *upgrade, const struct target *target, struct machine_state *state, bool first)
{
    const struct machine *machine = state->machine;
    g_autoptr(claim_t) failed = state->claim;
    /* A Job is told the version before its first attempt; a refresh is judged against that before this one. */
    const bool job_again = failed && !target->option && text_equal(failed->run, target->run->id);
    state->claim = g_new(struct claim, 1);
    *state->claim = (struct claim){
        .run = g_strdup(target->run->id),
        .option = g_strdup(target->option),
        .version = g_strdup(target->version),
        .from = g_strdup(job_again ? failed->from : machine->kubelet),
        .drain = upgrade->settings->drain || (failed && failed->drain), /* a failed attempt's cordon is ours to undo */
        .first = first,
        .since_ms = upgrade->now_ms,
        .timeout_ms = upgrade->settings->machine_timeout_ms,
    };
    if (!target->option)
        state->claim->job = job_name(machine, state->claim);

    state->stage = STAGE_UNDER_WAY;
    if (!machine->skip_remediation)
        patch_annotate(machine_patch(upgrade, machine), ANNOTATION_SKIP_REMEDIATION, MARK_OURS);
    if (upgrade->settings->drain) {
        machine_enter(upgrade, state, PHASE_DRAINING);
        text_set(&state->detail, "draining, to install %s", target->run->value);
    } else {
        execute(upgrade, state);
    }
    tell(upgrade, state, EVENT_NORMAL, EVENT_IN_PROGRESS);
}

const struct node_view *machine_view(struct upgrade *upgrade, struct machine_state *state)
{
    const struct workload *workload = upgrade->snapshot->workload;
    if (!workload) {
        upgrade->changes->needs_live = true;
        if (state->stage != STAGE_FAILED)
            text_set(&state->detail, "%s", state->claim->phase == PHASE_DRAINING ? "draining" : "upgrading");
        return NULL;
    }
    if (workload->read_error) {
        changes_again(upgrade->changes, WORKLOAD_RETRY_MS);
        text_set(&state->detail, "waiting for the workload cluster: %s", workload->read_error);
        return NULL;
    }
    return g_hash_table_lookup(workload->views, state->machine->record.name);
}

enum outcome machine_verify(struct machine_state *state)
{
    const struct machine *machine = state->machine;
    const char *version = state->claim->version;
    if (machine_ready_at(machine, version) && !machine->sick_component)
        return OUTCOME_DONE;

    if (version && !version_text_at_least(machine->kubelet, version))
        text_set(&state->detail, "waiting for its kubelet to go from %s to %s",
                 machine->kubelet ? machine->kubelet : "none", version);
    else if (!machine->node_ready)
        text_set(&state->detail, "waiting for its node to be ready");
    else
        text_set(&state->detail, "waiting for it to be healthy: it has %s", machine->sick_component);
    return OUTCOME_WAITING;
}

/* Only a request that is ours: after a failure, one that stands there is somebody's own. */
static void take_request_off(struct upgrade *upgrade, const struct machine_state *state)
{
    const char *request = state->machine->snap_to;
    if (request && state->claim->phase == PHASE_EXECUTING && text_equal(request, state->claim->option))
        patch_annotate(machine_patch(upgrade, state->machine), K8SD_TO, NULL);
}

static void release(struct upgrade *upgrade, struct machine_state *state)
{
    json_t *patch = machine_patch(upgrade, state->machine);
    patch_annotate(patch, CAPSTAN_CLAIM, NULL);
    if (text_equal(state->machine->skip_remediation, MARK_OURS))
        patch_annotate(patch, ANNOTATION_SKIP_REMEDIATION, NULL);
    state->released = true;
}

/* Before the claim goes, since the claim is what remembers them. False while the workload cluster is not at hand. */
static bool undo_workload_marks(struct upgrade *upgrade, struct machine_state *state)
{
    if (!state->claim->drain && !state->claim->job)
        return true;

    const struct node_view *view = machine_view(upgrade, state);
    if (!view)
        return false;
    drain_uncordon(upgrade, view->node);
    if (state->stage != STAGE_FAILED)
        job_clean_up(upgrade, view->job);
    return true;
}

static void warn_if_ahead(struct upgrade *upgrade, const struct machine_state *state)
{
    const char *topology = upgrade->snapshot->cluster->topology_version;
    const struct machine *machine = state->machine;
    const struct holder *cluster = upgrade->cluster;
    if (topology && version_text_at_least(machine->kubelet, topology) && !version_text_same(machine->kubelet, topology))
        changes_event(
            upgrade->changes, &cluster->resource, cluster->record, EVENT_WARNING, EVENT_WARNED,
            "Machine %s runs kubelet %s, ahead of the topology's %s. Cluster API 1.14 and later will wait for "
            "spec.topology.version to name it%s",
            machine->record.name, machine->kubelet, topology,
            machine->control_plane ? "" : ", yet refuse that edit while this worker differs: replace it");
}

bool machine_finish(struct upgrade *upgrade, struct machine_state *state)
{
    if (!undo_workload_marks(upgrade, state))
        return false;

    release(upgrade, state);
    patch_annotate(machine_patch(upgrade, state->machine), CAPSTAN_LAST_UPGRADE, state->claim->run);
    state->stage = STAGE_DONE;
    text_set(&state->detail, "upgraded; its node is ready at %s",
             state->machine->kubelet ? state->machine->kubelet : "an unknown version");
    tell(upgrade, state, EVENT_NORMAL, EVENT_DONE);
    warn_if_ahead(upgrade, state);
    return true;
}

/* It stays cordoned and exempt, for someone to look at, until a retry or a cancel. */
static void give_up(struct upgrade *upgrade, struct machine_state *state)
{
    take_request_off(upgrade, state);
    state->claim->failure = text_one_line(state->detail, MESSAGE_LIMIT * 2 / 3);
    state->claim->retry = g_strdup(upgrade->snapshot->cluster->retry);
    text_set(&state->detail, "%s", state->claim->failure);
    machine_enter(upgrade, state, PHASE_FAILED);
    state->stage = STAGE_FAILED;
    tell(upgrade, state, EVENT_WARNING, EVENT_FAILED);
}

/* A pause freezes the Machine's status, so the clock starts again after one. A heartbeat gets its time however late the
 * refresh ends. */
int64_t machine_deadline_ms(const struct machine_state *state)
{
    const int64_t start_ms = MAX(state->claim->since_ms, state->machine->resumed_ms);
    return MAX(start_ms + state->claim->timeout_ms, snap_status_fresh_ms(state));
}

static enum outcome drain_then_execute(struct upgrade *upgrade, struct machine_state *state)
{
    if (drain_advance(upgrade, state) != OUTCOME_DONE)
        return OUTCOME_WAITING;

    /* A drain can take long enough for a peer to fall ill. */
    g_autofree char *trouble = peer_trouble(upgrade, state);
    if (trouble)
        text_set(&state->detail, "drained, but %s", trouble);
    else if (upgrade->now_ms >= machine_deadline_ms(state))
        text_set(&state->detail, "draining left no time to upgrade");
    else
        execute(upgrade, state);
    return OUTCOME_WAITING;
}

static void watch_deadline(struct upgrade *upgrade, struct machine_state *state)
{
    const int64_t left_ms = machine_deadline_ms(state) - upgrade->now_ms;
    if (left_ms > 0) {
        changes_again(upgrade->changes, left_ms);
        return;
    }

    /* Success wins, so no timeout is called before all that could show one has been read, and is fresh. */
    const bool thawing = state->machine->frozen && !state->machine->paused;
    if (upgrade->changes->needs_live || thawing)
        return;
    state->executing = false;
    text_set(&state->detail, "timed out after %" G_GINT64_FORMAT "s: %s", state->claim->timeout_ms / SECOND_MS,
             state->detail);
    give_up(upgrade, state);
}

void machine_advance(struct upgrade *upgrade, struct machine_state *state)
{
    const enum phase phase = state->claim->phase;
    enum outcome outcome;
    if (phase == PHASE_DRAINING)
        outcome = drain_then_execute(upgrade, state);
    else
        outcome = state->claim->job ? job_advance(upgrade, state) : snap_judge(upgrade, state);

    if (state->claim->phase != phase)
        return; /* the write brings the next pass */
    if (outcome == OUTCOME_FAILED)
        give_up(upgrade, state);
    else if (outcome == OUTCOME_WAITING || !machine_finish(upgrade, state))
        watch_deadline(upgrade, state);
}

void machine_withdraw(struct upgrade *upgrade, struct machine_state *state)
{
    if (!undo_workload_marks(upgrade, state))
        return;
    release(upgrade, state);
    state->stage = STAGE_IDLE;
    text_set(&state->detail, "its failed upgrade is no longer asked for; Capstan's marks are taken back");
    tell(upgrade, state, EVENT_NORMAL, EVENT_CANCELLED);
}

void machine_abandon(struct upgrade *upgrade, struct machine_state *state)
{
    /* The cordon of a Machine that is being deleted stays: Cluster API is draining that node, and then removes it. */
    if (state->claim->drain && !state->machine->record.deleting) {
        const struct node_view *view = machine_view(upgrade, state);
        struct write *uncordon = view ? drain_uncordon(upgrade, view->node) : NULL;
        if (uncordon)
            uncordon->harmless = HARMLESS_ALWAYS;
    }
    take_request_off(upgrade, state);
    release(upgrade, state);
    state->stage = STAGE_IDLE;
    text_set(&state->detail, "its upgrade is stopped, as it is being deleted");
    tell(upgrade, state, EVENT_NORMAL, EVENT_CANCELLED);
}
