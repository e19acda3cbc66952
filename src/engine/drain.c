#include "drain.h"

#include <string.h>

enum {
    POD_HASH_DIGITS = 8,
};

#define BLOCKED_POLL_MS (10 * SECOND_MS)

static void patch_node(struct engine *engine, const struct workload_node *node, bool cordon)
{
    json_t *patch = changes_patch(engine->changes, API_WORKLOAD, &node_resource, &node->record);
    patch_annotate(patch, CAPSTAN_CORDONED, cordon ? "true" : NULL);
    json_object_set_new(patch, "spec", json_pack("{so}", "unschedulable", cordon ? json_true() : json_null()));
}

struct write *drain_uncordon(struct engine *engine, const struct workload_node *node)
{
    if (!node || !node->cordoned_by_us)
        return NULL;
    patch_node(engine, node, false);
    return g_ptr_array_index(engine->changes->writes, engine->changes->last_write);
}

static bool takes_pods(const struct workload_node *node)
{
    return node->ready && !node->unschedulable;
}

/* Another node for this one's pods: one that takes them now, else one that could later, else NULL. A node that is down
 * may carry a taint for that alone. */
static const struct workload_node *find_room(const struct node_view *view)
{
    const struct workload_node *room = NULL;
    EACH (const struct workload_node, other, view->nodes)
        if (!text_equal(other->record.name, view->node->record.name) &&
            (!other->tainted || !other->ready || view->node->tainted) &&
            (!room || (takes_pods(other) && !takes_pods(room))))
            room = other;
    return room;
}

/* What a drain does with one pod. Lower orders go first, and the next waits until those have gone. */
struct treatment {
    const struct pod *pod;
    enum drain_behavior behavior;
    int64_t order;
};

static const json_t *namespace_labels(const struct node_view *view, const struct pod *pod)
{
    EACH (const struct labelled, namespace, view->namespaces)
        if (text_equal(namespace->record.name, pod->record.namespace))
            return namespace->labels;
    return NULL;
}

/* The pod's own label comes first, then the first rule by name. */
static struct treatment treatment_of(const struct engine *engine, const struct node_view *view, const struct pod *pod)
{
    EACH (const struct drain_rule, rule, pod->behavior == DRAIN_EVICT ? view->drain_rules : NULL)
        if (drain_rule_selects_machine(rule, view->machine_labels->labels, engine->snapshot->cluster->labels) &&
            drain_rule_selects_pod(rule, pod->labels, namespace_labels(view, pod)))
            return (struct treatment){ pod, rule->behavior, rule->order };
    return (struct treatment){ pod, pod->behavior, 0 };
}

/* Only the pods that were there at first: one that tolerates the cordon comes straight back, under a new uid. */
static GArray *next_batch(const struct engine *engine, struct claim *claim, const struct node_view *view)
{
    GArray *batch = g_array_new(false, false, sizeof(struct treatment));
    g_autoptr(GString) present = g_string_new(NULL);
    EACH (const struct pod, pod, view->pods) {
        g_autofree char *hash = text_hash(pod->record.uid, POD_HASH_DIGITS);
        const struct treatment treatment = treatment_of(engine, view, pod);
        if (treatment.behavior == DRAIN_SKIP || (claim->pods && !strstr(claim->pods, hash)))
            continue;

        g_string_append_printf(present, "%s%s", present->len ? "," : "", hash);
        const int64_t lowest = batch->len ? g_array_index(batch, struct treatment, 0).order : treatment.order;
        if (treatment.order < lowest)
            g_array_set_size(batch, 0);
        if (treatment.order <= lowest)
            g_array_append_val(batch, treatment);
    }
    if (!claim->pods)
        claim->pods = g_strdup(present->str);
    return batch;
}

/* Whatever the server answers concerns this pod alone, as when two budgets select it. */
static void evict(struct engine *engine, const struct record *pod)
{
    g_autofree char *path = resource_path(&pod_resource, pod->namespace, pod->name);
    json_t *eviction =
        json_pack("{ss ss s{ss ss} s{s{ss}}}", "apiVersion", "policy/v1", "kind", "Eviction", "metadata", "namespace",
                  pod->namespace, "name", pod->name, "deleteOptions", "preconditions", "uid", pod->uid);
    struct write *write =
        changes_write_take(engine->changes, API_WORKLOAD, API_CREATE, g_strconcat(path, "/eviction", NULL), eviction);
    write->harmless = HARMLESS_ALWAYS;
    write->pod = g_strdup(pod->uid);
    changes_set_aside(engine->changes);
}

static struct blocker *wait_for_pod(const struct treatment *treatment, const struct node_view *view)
{
    const struct record *pod = &treatment->pod->record;
    g_autofree char *name = g_strconcat(pod->namespace, "/", pod->name, NULL);
    const char *refusal = view->evictions ? g_hash_table_lookup(view->evictions, pod->uid) : NULL;
    if (pod->deleting)
        return blocker_about("Pod", name, REASON_POD_TERMINATING, "draining: pod %s is still terminating", name);
    if (treatment->behavior == DRAIN_WAIT_COMPLETED)
        return blocker_about("Pod", name, REASON_POD_NOT_COMPLETED, "draining: pod %s is left to complete", name);
    return blocker_about("Pod", name, REASON_POD_NOT_EVICTED, "draining: pod %s is not evicted yet; %s", name,
                         refusal ? refusal : "a PodDisruptionBudget may forbid it");
}

static enum outcome evict_next(struct engine *engine, struct node *node, const struct node_view *view)
{
    if (!node->claim->pods)
        node_patch(engine, node); /* first, so that they are noted before any is evicted */
    g_autoptr(GArray) batch = next_batch(engine, node->claim, view);
    const struct treatment *shown = NULL;
    for (guint i = 0; i < batch->len; i++) {
        const struct treatment *each = &g_array_index(batch, struct treatment, i);
        if (each->behavior == DRAIN_EVICT && !each->pod->record.deleting)
            evict(engine, &each->pod->record);
        if (!shown || (shown->pod->record.deleting && !each->pod->record.deleting))
            shown = each;
    }
    return shown ? node_wait_take(node, wait_for_pod(shown, view)) : OUTCOME_DONE;
}

static enum outcome skip(struct node *node, const char *why)
{
    NODE_WAIT(node, REASON_DRAIN_SKIPPED, "its node is not drained, as %s", why);
    return OUTCOME_DONE;
}

/* Whether Capstan itself has that node out of service, for a time that has a limit of its own. */
static bool is_in_our_hands(const struct engine *engine, const struct workload_node *room)
{
    EACH (const struct node, other, room->cordoned_by_us ? engine->nodes : NULL)
        if (text_equal(other->machine->node, room->record.name))
            return node_is_under_way(other);
    return false;
}

static enum outcome await_room(const struct engine *engine, struct node *node, const struct workload_node *room)
{
    node_wait_take(node, blocker_about("Node", room->record.name, REASON_NO_ROOM_TO_DRAIN,
                                       "waiting to drain until another node can take its pods: %s is %s",
                                       room->record.name, room->ready ? "cordoned" : "not ready"));

    /* Its clock starts anew rather than run out, and early enough to leave the drain half its time. */
    struct claim *claim = node->claim;
    if (is_in_our_hands(engine, room) && engine->now_ms - claim->since_ms > claim->timeout_ms / 2)
        claim->since_ms = engine->now_ms;
    return OUTCOME_WAITING;
}

static enum outcome take_step(struct engine *engine, struct node *node, const struct node_view *view)
{
    if (!view->node)
        return NODE_WAIT(node, REASON_NODE_MISSING, "its node is missing from the workload cluster");

    /* A drain that has begun is seen through, whatever becomes of the other nodes. */
    const bool begun = view->node->cordoned_by_us && view->node->unschedulable;
    const struct workload_node *room = find_room(view);
    if (!begun && !room)
        return skip(node, "no other node could ever take its pods");
    if (!begun && !takes_pods(room))
        return await_room(engine, node, room);
    if (view->node->unschedulable)
        return evict_next(engine, node, view);

    /* One cordon a pass, or two nodes could each count on the other for room. */
    if (!engine->cordoning) {
        patch_node(engine, view->node, true);
        changes_set_aside(engine->changes);
    }
    engine->cordoning = true;
    g_clear_pointer(&node->claim->pods, g_free); /* more may have come if someone uncordoned it */
    return node->blocker->reason == REASON_DRAINING ? OUTCOME_WAITING
                                                    : NODE_WAIT(node, REASON_DRAINING, "cordoning its node");
}

/* A budget may say no for hours, and each eviction costs a live read of the Cluster. */
static int64_t poll_ms(const struct engine *engine, const struct node *node)
{
    const enum reason reason = node->blocker->reason;
    const int64_t so_far_ms = engine->now_ms - node->claim->since_ms;
    const bool blocked =
        reason == REASON_POD_NOT_EVICTED || reason == REASON_POD_NOT_COMPLETED || reason == REASON_NO_ROOM_TO_DRAIN;
    if (!blocked || so_far_ms < BLOCKED_POLL_MS)
        return WORKLOAD_POLL_MS;
    return so_far_ms < MINUTE_MS ? WORKLOAD_RETRY_MS : BLOCKED_POLL_MS;
}

enum outcome drain_advance(struct engine *engine, struct node *node)
{
    if (node->machine->never_drained)
        return skip(node, "the Machine has the annotation " ANNOTATION_EXCLUDE_DRAINING);
    const struct node_view *view = node_read_workload(engine, node, READ_NODE | READ_DRAIN);
    if (!view)
        return OUTCOME_WAITING;

    const enum outcome outcome = take_step(engine, node, view);
    changes_again(engine->changes, outcome == OUTCOME_WAITING ? poll_ms(engine, node) : WORKLOAD_POLL_MS);
    return outcome;
}
