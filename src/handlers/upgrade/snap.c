/* The snap executor: the per-Machine annotations that Canonical Kubernetes acts on. */
#include "engine.h"

/* Kubernetes marks a silent node as not ready within a minute. One that is still ready after this long is alive. */
#define HEARTBEAT_LIMIT_MS (2 * MINUTE_MS)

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

/* It waits for the renewTime to change, so that no two clocks are compared. */
static enum outcome await_heartbeat(struct upgrade *upgrade, struct machine_state *state)
{
    struct claim *claim = state->claim;
    if (upgrade->now_ms >= machine_deadline_ms(state) ||
        (claim->ready_ms && upgrade->now_ms >= claim->ready_ms + HEARTBEAT_LIMIT_MS))
        return OUTCOME_DONE;

    const struct node_view *view = machine_view(upgrade, state);
    const struct workload *workload = upgrade->snapshot->workload;
    if (!workload)
        return OUTCOME_WAITING;

    const char *renewed = view && view->heartbeat ? view->heartbeat->renewed : NULL;
    const bool none_to_be_had = view ? !renewed : workload->no_kubeconfig;
    if (none_to_be_had || (renewed && claim->heartbeat && !text_equal(renewed, claim->heartbeat)))
        return OUTCOME_DONE;

    if (!claim->ready_ms)
        claim->ready_ms = upgrade->now_ms;
    if (!claim->heartbeat)
        claim->heartbeat = g_strdup(renewed);
    machine_enter(upgrade, state, PHASE_EXECUTING);
    if (view) {
        text_set(&state->detail, "refreshed at the same kubelet version; waiting for a heartbeat from its node");
        plan_again(upgrade->plan, WORKLOAD_POLL_MS);
    }
    return OUTCOME_WAITING;
}

enum outcome snap_judge(struct upgrade *upgrade, struct machine_state *state)
{
    const struct machine *machine = state->machine;
    const char *option = state->claim->option;
    if (snap_owes_heartbeat(machine, state->claim) && machine_ready_at(machine, state->claim->version))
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
