/* Cordon, evict, uncordon. */
#include "engine.h"

static void patch_node(struct upgrade *upgrade, const struct workload_node *node, bool cordon)
{
    json_t *patch = changes_patch(upgrade->changes, API_WORKLOAD, &node_resource, &node->record);
    patch_annotate(patch, CAPSTAN_CORDONED, cordon ? "true" : NULL);
    json_object_set_new(patch, "spec", json_pack("{so}", "unschedulable", cordon ? json_true() : json_null()));
}

struct write *drain_uncordon(struct upgrade *upgrade, const struct workload_node *node)
{
    if (!node || !node->cordoned_by_us)
        return NULL;
    patch_node(upgrade, node, false);
    return g_ptr_array_index(upgrade->changes->writes, upgrade->changes->last_write);
}

enum room {
    ROOM_FREE,  /* another node can take this one's pods */
    ROOM_LATER, /* one can when we have upgraded it */
    ROOM_NONE,
};

static enum room room_elsewhere(const struct upgrade *upgrade, const struct workload_node *node)
{
    enum room room = ROOM_NONE;
    EACH (const struct workload_node, other, upgrade->snapshot->workload->nodes) {
        if (text_equal(other->record.name, node->record.name) || (other->tainted && !node->tainted))
            continue;
        if (other->ready && !other->unschedulable)
            return ROOM_FREE;
        if (other->cordoned_by_us)
            room = ROOM_LATER;
    }
    return room;
}

static void evict(struct upgrade *upgrade, const struct record *pod)
{
    g_autofree char *path = resource_path(&pod_resource, pod->namespace, pod->name);
    json_t *eviction =
        json_pack("{ss ss s{ss ss} s{s{ss}}}", "apiVersion", "policy/v1", "kind", "Eviction", "metadata", "namespace",
                  pod->namespace, "name", pod->name, "deleteOptions", "preconditions", "uid", pod->uid);
    struct write *write =
        changes_write_take(upgrade->changes, API_WORKLOAD, API_CREATE, g_strconcat(path, "/eviction", NULL), eviction);
    write->harmless = HARMLESS(ERROR_THROTTLED) | HARMLESS(ERROR_NOT_FOUND) | HARMLESS(ERROR_CONFLICT);
    changes_set_aside(upgrade->changes);
}

static enum outcome evict_all(struct upgrade *upgrade, struct machine_state *state, const GPtrArray *pods)
{
    const struct record *first = NULL;
    EACH (const struct pod, pod, pods) {
        if (pod->stays)
            continue;
        if (!pod->record.deleting)
            evict(upgrade, &pod->record);
        if (!first || (first->deleting && !pod->record.deleting))
            first = &pod->record;
    }
    if (!first)
        return OUTCOME_DONE;

    text_set(&state->detail, "draining: pod %s/%s %s", first->namespace, first->name,
             first->deleting ? "is still terminating" : "is not evicted yet; a PodDisruptionBudget may forbid it");
    return OUTCOME_WAITING;
}

enum outcome drain_advance(struct upgrade *upgrade, struct machine_state *state)
{
    const struct node_view *view = machine_view(upgrade, state);
    if (!view)
        return OUTCOME_WAITING;

    changes_again(upgrade->changes, WORKLOAD_POLL_MS);
    if (!view->node) {
        text_set(&state->detail, "its node is missing from the workload cluster");
        return OUTCOME_WAITING;
    }

    /* A drain that has begun is seen through, whatever becomes of the other nodes. */
    const bool begun = view->node->cordoned_by_us && view->node->unschedulable;
    const enum room room = begun ? ROOM_FREE : room_elsewhere(upgrade, view->node);
    if (room == ROOM_NONE)
        return OUTCOME_DONE; /* evicted pods would have nowhere to go */
    if (room == ROOM_LATER) {
        text_set(&state->detail, "waiting to drain until another node can take its pods");
        return OUTCOME_WAITING;
    }
    if (view->node->unschedulable)
        return evict_all(upgrade, state, view->pods);

    /* One cordon a pass, or two nodes could each count on the other for room. */
    if (!upgrade->cordoning) {
        patch_node(upgrade, view->node, true);
        changes_set_aside(upgrade->changes);
    }
    upgrade->cordoning = true;
    text_set(&state->detail, "cordoning its node");
    return OUTCOME_WAITING;
}
