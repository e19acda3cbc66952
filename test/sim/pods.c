/* The pods that a drain meets, their controllers, and a disruption budget. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

enum app {
    APP_WEB,      /* two replicas, of which a budget keeps one */
    APP_OPERATOR, /* it tolerates the cordon, so its successor lands on the same node */
    APP_PINNED,   /* labelled for Cluster API's drain to skip */
    APP_DAEMON,
};
static const char *const app_names[] = { "web", "operator", "pinned", "daemon" };

enum {
    NEWCOMER_LIMIT = 3, /* a drain may begin again, after a retry or a kill */
};

struct pod {
    enum app app;
    struct node *node;     /* NULL until it is scheduled */
    struct object *object; /* likewise */
    int64_t placed_ms;
    int64_t ready_ms;
    int64_t gone_ms; /* 0 until it is evicted */
};

static struct {
    GPtrArray *all; /* those that are not gone */
    struct timer timer, refusal_end;
    int created;
    enum eviction refusal;
    int64_t refusing_until_ms;
    bool slow_drain_due; /* the next drain will use nearly all the time that its Machine has */
} pods;

static void place(struct pod *pod, struct node *node)
{
    g_autofree char *name = g_strdup_printf("%s-%d", app_names[pod->app], ++pods.created);
    json_t *json =
        json_pack("{s{s{ss ss*} s[{ss ss sb}]} s{ss} s{ss}}", "metadata", "labels", "app", app_names[pod->app],
                  "cluster.x-k8s.io/drain", pod->app == APP_PINNED ? "skip" : NULL, "ownerReferences", "kind",
                  pod->app == APP_DAEMON ? "DaemonSet" : "ReplicaSet", "name", app_names[pod->app], "controller", true,
                  "spec", "nodeName", node->name, "status", "phase", "Running");
    if (pod->app == APP_OPERATOR)
        json_object_set_new(json_object_get(json, "spec"), "tolerations", json_pack("[{ss}]", "operator", "Exists"));
    TELL("pod", "%s lands on %s", name, node->name);
    pod->node = node;
    pod->placed_ms = schedule.now_ms;
    pod->ready_ms = schedule.now_ms + lag_ms(5 * SECOND_MS, 15 * SECOND_MS);
    pod->object = object_add_take(PODS, "default", name, pod, json);
}

static struct pod *add(enum app app, struct node *node)
{
    struct pod *pod = history_allocate(sizeof *pod);
    pod->app = app;
    g_ptr_array_add(pods.all, pod);
    if (node)
        place(pod, node);
    return pod;
}

static struct node *schedulable_node(void)
{
    EACH (struct node, node, sim.nodes)
        if (!node->group->control_plane && node->shown_ready && !node->status.deleting &&
            !json_is_true(json_peek(node->object->json, "spec.unschedulable")))
            return node;
    return NULL;
}

/* A pod on a dead node stays Terminating. */
static bool is_gone(const struct pod *pod)
{
    if (pod->gone_ms > schedule.now_ms)
        timer_wake(&pods.timer, pod->gone_ms - schedule.now_ms);
    return !pod->node->object->json || (pod->gone_ms && pod->gone_ms <= schedule.now_ms && node_up(pod->node));
}

static void reconcile(void *context)
{
    (void)context;
    for (guint i = pods.all->len; sim.quorum && i-- > 0;) {
        struct pod *pod = g_ptr_array_index(pods.all, i);
        struct node *room = pod->node ? NULL : schedulable_node();
        if (room)
            place(pod, room);
        if (!pod->node || !is_gone(pod))
            continue;
        object_delete(pod->object);
        g_ptr_array_remove_index(pods.all, i);
        if (!pod->gone_ms && pod->app == APP_WEB) {
            add(APP_WEB, NULL);
            pods_wake();
        }
    }
}

void pods_wake(void)
{
    if (sim.scenario.drain)
        timer_wake(&pods.timer, lag_ms(200, SECOND_MS));
}

static bool budget_allows(const struct pod *evicted)
{
    EACH (const struct pod, pod, pods.all)
        if (pod != evicted && pod->app == APP_WEB && pod->node && !pod->gone_ms && pod->node->shown_ready &&
            pod->ready_ms <= schedule.now_ms)
            return true;
    return false;
}

static void judge_eviction(const struct object *object, const struct pod *pod)
{
    if (!pod || pod->app >= APP_PINNED)
        breach(RULE_EVICTION, "pod %s was evicted, which a drain must leave", object->name);
    if (pod && pod->app != APP_WEB && pod->placed_ms > pod->node->dealings.claimed_ms &&
        ++pod->node->dealings.newcomers_evicted > NEWCOMER_LIMIT) {
        breach(RULE_EVICTION, "the drain of %s chases a pod that tolerates the cordon", pod->node->name);
        sim.over = true;
    }
}

enum eviction pod_evict(struct object *object)
{
    struct pod *pod = object->owner;
    if (job_evict_check(object))
        return EVICTION_GRANTED;
    judge_eviction(object, pod);
    if (!pod || pod->gone_ms)
        return EVICTION_GRANTED;
    if (pod->app == APP_WEB && pods.slow_drain_due) {
        pods.slow_drain_due = false;
        pods_refuse_evictions(EVICTION_OVER_BUDGET, sim.scenario.timeout_ms - 25 * SECOND_MS);
    }
    if (pod->app == APP_WEB && sim.faults && schedule.now_ms < pods.refusing_until_ms) {
        timer_wake(&pods.refusal_end, pods.refusing_until_ms - schedule.now_ms);
        return pods.refusal;
    }
    if (pod->app == APP_WEB && !budget_allows(pod)) {
        EACH (const struct pod, other, pods.all)
            if (other->ready_ms > schedule.now_ms)
                timer_wake(&pods.refusal_end, other->ready_ms - schedule.now_ms);
        return EVICTION_OVER_BUDGET;
    }

    pod->gone_ms = schedule.now_ms + lag_ms(3 * SECOND_MS, 30 * SECOND_MS);
    object_patch(object, "{s{so}}", "metadata", "deletionTimestamp", timestamp_new(schedule.now_ms));
    add(pod->app, pod->app == APP_WEB ? NULL : pod->node);
    pods_wake();
    return EVICTION_GRANTED;
}

void pods_refuse_evictions(enum eviction answer, int64_t duration_ms)
{
    pods.refusal = answer;
    pods.refusing_until_ms = schedule.now_ms + duration_ms;
}

bool pods_guarded_on(const struct node *node)
{
    EACH (const struct pod, pod, pods.all)
        if (pod->node == node && pod->app == APP_WEB && !pod->gone_ms)
            return true;
    return false;
}

/* A budget is no object here, so Capstan's skipped polls would miss that it has changed. */
static void end_refusal(void *context)
{
    (void)context;
    capstan_workload_changed();
}

void pods_begin(void)
{
    GPtrArray *all = pods.all ? pods.all : g_ptr_array_new();
    g_ptr_array_set_size(all, 0);
    memset(&pods, 0, sizeof pods);
    pods.all = all;
    pods.timer.fire = reconcile;
    pods.refusal_end.fire = end_refusal;
}

void pods_deploy(void)
{
    struct dice dice = dice_new(sim.seed, 'p');
    add(APP_WEB, schedulable_node());
    add(APP_WEB, g_ptr_array_index(sim.nodes, sim.nodes->len - 1));
    for (enum app app = APP_OPERATOR; app <= APP_DAEMON; app++)
        if (dice_one_in(&dice, 6))
            add(app, g_ptr_array_index(sim.nodes, (guint)dice_below(&dice, (int)sim.nodes->len)));
    pods.slow_drain_due = dice_one_in(&dice, 6);
}
