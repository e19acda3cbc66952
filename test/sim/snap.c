/* Canonical Kubernetes' provider: the controller that refreshes a Machine's snap, and the orchestrators of groups.
 * Each acts on a copy that may be stale by then, and writes without a resourceVersion. */
#include "judge.h"

#define POLL_MS (5 * SECOND_MS)

enum {
    NO_CHANGE = -1,
    NOTHING_TO_INSTALL = 0, /* snapd's answer is then an empty change-id */
};

void snap_wake(struct node *node)
{
    if (!sim.scenario.kubeadm && node->machine && !node->provider.due_ms && annotation_of(node->machine->json, K8SD_TO))
        timer_set(&node->provider, lag_ms(20, 200));
}

static void send_event(const struct node *node, const char *reason, const char *message)
{
    g_autofree char *name = g_strdup_printf("%s.%u", node->name, objects_peek(EVENTS)->len);
    object_add_take(EVENTS, NAMESPACE, name, NULL,
                    json_pack("{s{ss ss ss sO} ss ss ss so}", "involvedObject", "kind", "Machine", "namespace",
                              NAMESPACE, "name", node->name, "uid", json_peek(node->machine->json, "metadata.uid"),
                              "type", "Warning", "reason", reason, "message", message, "lastTimestamp",
                              timestamp_new(schedule.now_ms)));
}

static void mark_failed(struct node *node)
{
    TELL("provider", "%s: failed", node->name);
    object_patch(node->machine, "{s{s{ss so}}}", "metadata", "annotations", K8SD_STATUS, "failed", K8SD_LAST_FAILED,
                 timestamp_new(schedule.now_ms));
    send_event(node, "InPlaceUpgradeFailed", "Failed to perform in place upgrade: snap refresh failed");
}

static void request_refresh(struct node *node, const json_t *copy)
{
    const char *option = annotation_of(copy, K8SD_TO);
    if (annotation_of(copy, K8SD_STATUS) || annotation_of(copy, K8SD_RELEASE))
        object_patch(node->machine, "{s{s{sn sn}}}", "metadata", "annotations", K8SD_STATUS, K8SD_RELEASE);
    /* snapd refuses a second change while one is running. */
    if (!minor_of_option(option) || !node_up(node) || install_running(node))
        return;

    verdict.sights[SIGHT_PROVIDER_RETRY] += annotation_of(copy, K8SD_LAST_FAILED) != NULL;
    option = g_intern_string(option);
    if (option == node->snap) {
        verdict.sights[SIGHT_NOTHING_TO_INSTALL]++;
        node->change_id = NOTHING_TO_INSTALL;
    } else {
        install_begin(node, minor_of_option(option), option);
        node->change_id = node->install.serial;
    }
    timer_set(&node->provider, lag_ms(300, 3 * SECOND_MS));
}

static void record_change(struct node *node)
{
    TELL("provider", "%s: in-progress, change %d", node->name, node->change_id);
    json_t *id = node->change_id == NOTHING_TO_INSTALL ? json_string("") : json_sprintf("%d", node->change_id);
    node->change_id = NO_CHANGE;
    object_patch(node->machine, "{s{s{ss so}}}", "metadata", "annotations", K8SD_STATUS, "in-progress", K8SD_CHANGE_ID,
                 id);
}

static void poll_change(struct node *node, const char *id)
{
    if (*id == '\0' || !node_up(node) || install_running(node))
        return;
    if (node->install.state == INSTALL_SUCCEEDED)
        object_annotate(node->machine, K8SD_STATUS, "done");
    else
        mark_failed(node);
}

static void act_on(struct node *node, const json_t *copy)
{
    const char *id = annotation_of(copy, K8SD_CHANGE_ID);
    const char *status = annotation_of(copy, K8SD_STATUS);
    if (!id) {
        request_refresh(node, copy);
    } else if (text_equal(status, "in-progress")) {
        poll_change(node, id);
    } else if (text_equal(status, "done")) {
        TELL("provider", "%s: released at %s", node->name, annotation_of(copy, K8SD_TO));
        object_patch(node->machine, "{s{s{sn sn sn ss}}}", "metadata", "annotations", K8SD_TO, K8SD_CHANGE_ID,
                     K8SD_LAST_FAILED, K8SD_RELEASE, annotation_of(copy, K8SD_TO));
        install_reported(node);
    } else if (text_equal(status, "failed")) {
        object_patch(node->machine, "{s{s{sn sn}}}", "metadata", "annotations", K8SD_STATUS, K8SD_CHANGE_ID);
    } else {
        mark_failed(node);
    }
}

/* It ignores a pause. One turn reads the Machine, and the next acts on that copy. */
static void reconcile_machine(void *context)
{
    struct node *node = context;
    json_auto_t *copy = g_steal_pointer(&node->provider_copy);
    if (node->change_id != NO_CHANGE) {
        record_change(node);
    } else if (copy) {
        if (sim.quorum && !sim.partitioned && node->status.minor)
            act_on(node, copy);
        if (copy != node->machine->json)
            snap_wake(node);
    } else if (annotation_of(node->machine->json, K8SD_TO)) {
        node->provider_copy = json_incref(node->machine->json);
        const bool polling = text_equal(annotation_of(node->machine->json, K8SD_STATUS), "in-progress");
        timer_set(&node->provider, polling ? lag_ms(SECOND_MS, POLL_MS) : lag_ms(20, 2 * SECOND_MS));
    }
}

void snap_begin(struct node *node)
{
    node->change_id = NO_CHANGE;
    node->provider = (struct timer){ .fire = reconcile_machine, .context = node };
}

static void mark_machine(struct group *group, struct node *node)
{
    TELL("provider", "the standing order on %s asks %s for %s", group->name, node->name, group->order_seen);
    if (machine_under_way(node->machine->json))
        breach(RULE_STANDING_ORDER, "a standing order took %s out of Capstan's hands", node->name);
    node->provider_ordered = true;
    object_patch(node->machine, "{s{s{ss sn sn sn sn}}}", "metadata", "annotations", K8SD_TO, group->order_seen,
                 K8SD_STATUS, K8SD_RELEASE, K8SD_CHANGE_ID, K8SD_LAST_FAILED);
    object_patch(group->object, "{s{s{ss ss sn}}}", "metadata", "annotations", K8SD_TO, group->order_seen, K8SD_STATUS,
                 "in-progress", K8SD_RELEASE);
}

/* A group's -release is a standing order: it is installed on any Machine that is released at something else. */
static void orchestrate(void *context)
{
    struct group *group = context;
    if (!group->order_seen)
        return;
    EACH (struct node, node, sim.nodes) {
        const char *request = annotation_of(node->machine->json, K8SD_TO);
        if (node->group != group || node->status.deleting ||
            text_equal(annotation_of(node->machine->json, K8SD_RELEASE), group->order_seen))
            continue;
        if (group->control_plane ? !text_equal(request, group->order_seen) : !request)
            mark_machine(group, node);
        return;
    }
    if (annotation_of(group->object->json, K8SD_TO))
        object_patch(group->object, "{s{s{sn ss ss}}}", "metadata", "annotations", K8SD_TO, K8SD_STATUS, "done",
                     K8SD_RELEASE, group->order_seen);
}

static const char *order_of(const struct group *group)
{
    const char *request = annotation_of(group->object->json, K8SD_TO);
    return request ? request : annotation_of(group->object->json, K8SD_RELEASE);
}

static void cache_order(void *context)
{
    struct group *group = context;
    group->order_seen = g_intern_string(order_of(group));
    snap_wake_group(group);
}

void snap_wake_group(struct group *group)
{
    if (!sim.scenario.provider_label || !group->object)
        return;
    if (!group->order_cache.due_ms && !text_equal(order_of(group), group->order_seen))
        timer_set(&group->order_cache, lag_ms(150, 2 * SECOND_MS));
    if (group->order_seen)
        timer_wake(&group->orchestrator,
                   group->control_plane ? lag_ms(20, 200) : dice_between(&sim.jitter, 1, POLL_MS));
}

void snap_begin_group(struct group *group)
{
    group->orchestrator = (struct timer){ .fire = orchestrate, .context = group };
    group->order_cache = (struct timer){ .fire = cache_order, .context = group };
}
