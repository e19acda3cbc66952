/* Cluster API's topology controller with its lifecycle hooks, and its rollouts with the in-place hooks. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

#define RETRY_AFTER_MS (3 * SECOND_MS)

enum stage {
    BEFORE_CLUSTER,
    BEFORE_CONTROL_PLANE,
    WRITING_VERSION,
    AFTER_CONTROL_PLANE,
    BEFORE_WORKERS,
    ROLLING_WORKERS,
    AFTER_WORKERS,
    AFTER_CLUSTER,
    FINISHED,
};

static const struct {
    const char *hook;
    int since_minor;
} stages[FINISHED] = {
    [BEFORE_CLUSTER] = { "BeforeClusterUpgrade", 8 },
    [BEFORE_CONTROL_PLANE] = { "BeforeControlPlaneUpgrade", 12 },
    [AFTER_CONTROL_PLANE] = { "AfterControlPlaneUpgrade", 8 },
    [BEFORE_WORKERS] = { "BeforeWorkersUpgrade", 12 },
    [AFTER_WORKERS] = { "AfterWorkersUpgrade", 12 },
    [AFTER_CLUSTER] = { "AfterClusterUpgrade", 8 },
};

static struct {
    struct timer timer;
    enum stage stage;
    int64_t held_until_ms;
} topology;

bool topology_finished(void)
{
    return topology.stage == FINISHED;
}

/* A hook that holds is called again only once something has changed, which saves most of the calls. */
void topology_wake(void)
{
    if (!sim.scenario.by_topology || topology_finished())
        return;
    if (topology.stage != WRITING_VERSION)
        timer_wake(&topology.timer, MAX(topology.held_until_ms - schedule.now_ms, 50));
    EACH (struct node, node, sim.nodes)
        if (node->updating)
            timer_wake(&node->update, RETRY_AFTER_MS);
}

static int64_t until_next_call_ms(void)
{
    return sim.scenario.thorough ? RETRY_AFTER_MS : 2 * MINUTE_MS;
}

static json_t *machine_at(const struct node *node, int minor)
{
    return json_pack("{s{s{ss ss} s{ss ss}}}", "machine", "metadata", "namespace", NAMESPACE, "name", node->name,
                     "spec", "clusterName", CLUSTER_NAME, "version", version_of(minor));
}

static json_t *machine_set_at(const struct node *node, int minor)
{
    return json_pack("{s{s{ss ss} s{ss s{s{ss}}}}}", "machineSet", "metadata", "namespace", NAMESPACE, "name",
                     node->group->name, "spec", "clusterName", CLUSTER_NAME, "template", "spec", "version",
                     version_of(minor));
}

static void mark_updating(struct node *node, bool updating)
{
    node->updating = updating;
    object_patch(node->machine, "{s{s{ss? ss?}} s{ss}}", "metadata", "annotations", ANNOTATION_UPDATE_IN_PROGRESS,
                 updating ? "" : NULL, ANNOTATION_PENDING_HOOKS, updating ? "UpdateMachine" : NULL, "spec", "version",
                 version_of(NEW_MINOR));
}

static void update_machine(void *context)
{
    struct node *node = context;
    if (!node->updating || node->status.deleting)
        return;
    json_auto_t *document = json_pack("{so}", "desired", machine_at(node, NEW_MINOR));
    if (sim.paused_ms ||
        capstan_call_hook("UpdateMachine", &(struct hook_request){ .document = document }, NULL) != HOOK_PASS) {
        timer_wake(&node->update, until_next_call_ms());
        return;
    }
    verdict.sights[SIGHT_UPDATE_MACHINE]++;
    mark_updating(node, false);
}

enum offer topology_offer_update(struct node *node)
{
    const bool control_plane = node->group->control_plane;
    json_t *(*describe)(const struct node *, int) = control_plane ? machine_at : machine_set_at;
    json_auto_t *document =
        json_pack("{so so}", "current", describe(node, node->spec_minor), "desired", describe(node, NEW_MINOR));
    bool claimed = false;
    if (capstan_call_hook(control_plane ? "CanUpdateMachine" : "CanUpdateMachineSet",
                          &(struct hook_request){ .document = document }, &claimed) != HOOK_PASS)
        return OFFER_UNANSWERED;
    if (!claimed)
        return OFFER_DECLINED;

    TELL("topology", "%s is to be updated in place", node->name);
    node->update.fire = update_machine;
    node->update.context = node;
    mark_updating(node, true);
    return OFFER_TAKEN;
}

/* Returns whether the MachineDeployment is done. */
static bool roll(struct group *group)
{
    if (group->minor != NEW_MINOR) {
        TELL("topology", "%s gets the new version", group->name);
        group->minor = NEW_MINOR;
        object_patch(group->object, "{s{s{s{ss}}}}", "spec", "template", "spec", "version", version_of(NEW_MINOR));
    }

    int unavailable = group->replacing;
    struct node *next = NULL;
    EACH (struct node, node, sim.nodes) {
        unavailable += node->group == group && node->updating;
        if (!next && node->group == group && node->spec_minor != NEW_MINOR && node->joined_ms && !node->life.due_ms)
            next = node;
    }
    if (!next || unavailable >= (sim.scenario.in_place_hooks ? sim.scenario.max_unavailable : 1))
        return !next && unavailable == 0;

    const enum offer offer = sim.scenario.in_place_hooks ? topology_offer_update(next) : OFFER_DECLINED;
    if (offer == OFFER_DECLINED && sim.scenario.in_place_hooks)
        breach(RULE_REPLACED, "Capstan declined to update %s in place", next->name);
    if (offer == OFFER_DECLINED) {
        judge_overlap(next->name, false);
        machine_delete(next);
    }
    return false;
}

static void note_pending_hooks(enum stage from)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (enum stage stage = from; stage < FINISHED; stage++)
        if (stages[stage].hook && stages[stage].since_minor <= sim.scenario.capi_minor)
            g_string_append_printf(names, "%s%s", names->len ? "," : "", stages[stage].hook);
    object_annotate(sim.cluster, ANNOTATION_PENDING_HOOKS, names->len ? names->str : NULL);
}

static enum stage stage_before_version(void)
{
    return sim.scenario.capi_minor >= 12 ? BEFORE_CONTROL_PLANE : BEFORE_CLUSTER;
}

static void write_version(void)
{
    const int mishap = sim.faults ? dice_below(&sim.jitter, 10) : -1;
    if (mishap == 0 || mishap == 1) {
        TELL("topology", "another extension holds the same hook");
        topology.stage = stage_before_version();
        topology.held_until_ms = schedule.now_ms + lag_ms(20 * SECOND_MS, 3 * MINUTE_MS);
    } else if (mishap == 2) {
        /* The later hooks are marked as pending first, so they are now called for the old version. */
        TELL("topology", "the write of the control plane's version fails");
        topology.stage = AFTER_CONTROL_PLANE;
        note_pending_hooks(topology.stage);
    } else {
        TELL("topology", "the control plane gets the new version");
        judge_point(AT_BEFORE_UPGRADE, "the control plane", version_of(NEW_MINOR));
        topology.stage = AFTER_CONTROL_PLANE;
        note_pending_hooks(topology.stage);
        sim.groups[0].minor = NEW_MINOR;
        object_patch(sim.groups[0].object, "{s{ss}}", "spec", "version", version_of(NEW_MINOR));
        faults_tempt();
    }
    topology_wake();
}

static bool stage_passes(void)
{
    if (topology.stage == ROLLING_WORKERS) {
        for (int i = 1; sim.groups[0].minor == NEW_MINOR && i < sim.group_count; i++)
            if (!roll(&sim.groups[i]))
                return false;
        return true;
    }
    if (topology.stage == AFTER_CONTROL_PLANE && control_plane_upgrading())
        return false;
    if (stages[topology.stage].since_minor > sim.scenario.capi_minor)
        return true;

    const int minor = topology.stage < WRITING_VERSION ? NEW_MINOR : sim.groups[0].minor;
    const struct hook_request request = { NAMESPACE, CLUSTER_NAME, version_of(minor), NULL };
    const enum hook_outcome outcome = capstan_call_hook(stages[topology.stage].hook, &request, NULL);
    const bool can_hold = topology.stage != AFTER_CLUSTER || sim.scenario.capi_minor >= 12;
    if (outcome == HOOK_PASS || (outcome == HOOK_HOLD && !can_hold))
        return true;
    topology.held_until_ms = schedule.now_ms + RETRY_AFTER_MS;
    if (topology.timer.due_ms)
        timer_set(&topology.timer, RETRY_AFTER_MS);
    return false;
}

static void reconcile(void *context)
{
    (void)context;
    if (topology.stage == WRITING_VERSION) {
        write_version();
        return;
    }
    if (sim.paused_ms || minor_of_version(json_peek_text(sim.cluster->json, "spec.topology.version")) != NEW_MINOR)
        return;

    while (!topology_finished() && stage_passes()) {
        if (++topology.stage == WRITING_VERSION) {
            timer_set(&topology.timer, lag_ms(100, 2 * SECOND_MS));
            return;
        }
        if (topology.stage > AFTER_CONTROL_PLANE)
            note_pending_hooks(topology.stage);
        if (topology.stage == AFTER_CLUSTER && sim.groups[0].minor != NEW_MINOR)
            topology.stage = stage_before_version();
    }
    if (!topology_finished())
        timer_wake(&topology.timer, until_next_call_ms());
}

void topology_begin(void)
{
    memset(&topology, 0, sizeof topology);
    topology.timer.fire = reconcile;
}
