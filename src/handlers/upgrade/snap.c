/* The snap executor: the per-Machine annotations that Canonical Kubernetes acts on. */
#include "engine.h"

/* What an earlier refresh left would be taken for this one's: the provider resumes a change-id that it finds. */
void snap_ask(json_t *patch, const char *option)
{
    patch_annotate(patch, K8SD_TO, option);
    patch_annotate(patch, K8SD_STATUS, NULL);
    patch_annotate(patch, K8SD_RELEASE, NULL);
    patch_annotate(patch, K8SD_CHANGE_ID, NULL);
    patch_annotate(patch, K8SD_LAST_FAILED, NULL);
}

enum outcome snap_judge(struct machine_state *state)
{
    const struct machine *machine = state->machine;
    const char *option = state->claim->option;

    /* The provider ends a success by moving the request into the release. */
    if (!machine->snap_to && text_equal(machine->snap_release, option))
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
