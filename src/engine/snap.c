/* The snap executor: the per-Machine annotations that Canonical Kubernetes acts on. */
#include "engine.h"

/* Cluster API keeps a Machine's NodeReady for five minutes after it loses the workload cluster. One that still shows as
 * ready after this long has been seen alive. */
#define STATUS_LAG_MS (6 * MINUTE_MS)

/* What an earlier refresh left would be taken for this one's: the provider resumes a change-id that it finds. */
void snap_ask(json_t *patch, const char *option)
{
    patch_annotate(patch, K8SD_TO, option);
    patch_annotate(patch, K8SD_STATUS, NULL);
    patch_annotate(patch, K8SD_RELEASE, NULL);
    patch_annotate(patch, K8SD_CHANGE_ID, NULL);
    patch_annotate(patch, K8SD_LAST_FAILED, NULL);
}

/* The provider ends a success by moving the request into the release. */
static bool refreshed(const struct machine *machine, const struct claim *claim)
{
    return claim->option && !machine->snap_to && text_equal(machine->snap_release, claim->option);
}

/* A new kubelet version proves that the kubelet came back. Without one, "ready" may date from before the refresh, and
 * to take a peer down on the strength of that could cost the control plane its quorum. */
bool snap_owes_heartbeat(const struct machine *machine, const struct claim *claim)
{
    return machine->control_plane && claim->phase == PHASE_EXECUTING && refreshed(machine, claim) &&
           text_equal(machine->kubelet, claim->from);
}

int64_t snap_status_fresh_ms(const struct machine_state *state)
{
    const struct claim *claim = state->claim;
    return claim->option && claim->ready_ms ? MAX(claim->ready_ms, state->machine->resumed_ms) + STATUS_LAG_MS : 0;
}

const char *peek_renewal(const struct node_view *view)
{
    return view->heartbeat ? view->heartbeat->renewed : NULL;
}

/* The renewTime has to change, so that no two clocks are compared. A node without a Lease has no such sign to give. */
bool seen_alive(const struct node_view *view, const struct claim *claim)
{
    const char *renewed = peek_renewal(view);
    return view->node && view->node->ready &&
           (!renewed || (claim->heartbeat && !text_equal(renewed, claim->heartbeat)));
}

static bool presumed_alive(const struct upgrade *upgrade, const struct machine_state *state)
{
    return upgrade->snapshot->workload->no_kubeconfig ||
           (state->claim->ready_ms && !state->machine->frozen && upgrade->now_ms >= snap_status_fresh_ms(state));
}

static enum outcome await_heartbeat(struct upgrade *upgrade, struct machine_state *state)
{
    struct claim *claim = state->claim;
    const struct node_view *view = machine_view(upgrade, state);
    if (!upgrade->snapshot->workload)
        return OUTCOME_WAITING;
    if (view ? seen_alive(view, claim) : presumed_alive(upgrade, state))
        return OUTCOME_DONE;

    if (!claim->ready_ms)
        claim->ready_ms = upgrade->now_ms;
    if (view) {
        if (!claim->heartbeat)
            claim->heartbeat = g_strdup(peek_renewal(view));
        text_set(&state->detail, "refreshed at the same kubelet version; waiting for a heartbeat from its node");
        changes_again(upgrade->changes, WORKLOAD_POLL_MS);
    }
    machine_enter(upgrade, state, PHASE_EXECUTING);
    return OUTCOME_WAITING;
}

enum outcome snap_judge(struct upgrade *upgrade, struct machine_state *state)
{
    const struct machine *machine = state->machine;
    const char *option = state->claim->option;
    if (snap_owes_heartbeat(machine, state->claim) && machine_verify(state) == OUTCOME_DONE)
        return await_heartbeat(upgrade, state);
    if (refreshed(machine, state->claim))
        return machine_verify(state);

    state->executing = machine->snap_to != NULL;
    if (machine->snap_failed) {
        text_set(&state->detail, "the snap refresh to %s failed", option);
        return OUTCOME_FAILED;
    }
    if (!text_equal(machine->snap_to, option)) {
        text_set(&state->detail, "its request for %s was removed or changed by someone else", option);
        return OUTCOME_FAILED;
    }
    text_set(&state->detail, "refreshing the snap to %s", option);
    return OUTCOME_WAITING;
}
