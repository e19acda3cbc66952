/* The user: asks for the upgrade, changes their mind, and once the faults have stopped sees the upgrade through. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

#define PATIENCE_MS (90 * MINUTE_MS)

static struct {
    struct timer start, look;
    const char *option; /* the one that the Cluster has to end at; NULL while the user has yet to ask afresh */
    int64_t calm_ms;
    int64_t told_ms; /* when the condition last said that work is left, or none was */
    bool has_replaced;
    struct idle_wait idle_wait;
} user;

static void ask(struct object *object, const char *key, const char *value)
{
    TELL("user", "%s on %s: %s", key, object->name, value ? value : "removed");
    sim.asks += value != NULL;
    object_annotate(object, key, value);
}

void user_retry(void)
{
    g_autofree char *value = g_strdup_printf("%d", sim.asks);
    ask(sim.cluster, CAPSTAN_RETRY, value);
}

void user_pause(bool paused)
{
    if (paused == (sim.paused_ms != 0))
        return;
    TELL("user", "%s the Cluster", paused ? "pauses" : "unpauses");
    sim.paused_ms = paused ? schedule.now_ms : 0;
    sim.hindered_ms = schedule.now_ms;
    object_patch(sim.cluster, "{s{sb}}", "spec", "paused", paused);
    machines_follow_pause();
}

static struct object *subject_at(int index)
{
    return index == 0 ? sim.cluster : sim.groups[index - 1].object;
}

/* On a group, the provider's key is a request to the provider, for which Capstan promises nothing. */
static const char *draw_key(struct dice *dice, const struct object *subject)
{
    return dice_one_in(dice, 2) && (subject == sim.cluster || !sim.scenario.provider_label) ? K8SD_TO : CAPSTAN_TO;
}

void user_meddle(struct dice *dice)
{
    static const char *const options[] = {
        NEW_OPTION, NEW_OPTION, "channel=1.33/edge", "channel=1.32-classic/stable", "channel=1.35/stable", "bad",
    };
    struct object *subject = subject_at(dice_one_in(dice, 2) ? 0 : dice_below(dice, sim.group_count + 1));
    if (sim.scenario.by_topology && !dice_one_in(dice, 3))
        return;
    sim.meddled = true;
    if (dice_one_in(dice, 2))
        ask(subject, dice_one_in(dice, 3) ? K8SD_STATUS : draw_key(dice, subject), NULL);
    else
        ask(subject, draw_key(dice, subject), options[dice_below(dice, G_N_ELEMENTS(options))]);
}

static void start(void *context)
{
    (void)context;
    struct dice dice = dice_new(sim.seed, 'u');
    if (sim.scenario.by_topology) {
        TELL("user", "raises spec.topology.version");
        sim.asks++;
        object_patch(sim.cluster, "{s{s{ss}}}", "spec", "topology", "version", version_of(NEW_MINOR));
        return;
    }
    struct object *subject = subject_at(dice_one_in(&dice, 4) ? dice_below(&dice, sim.group_count + 1) : 0);
    sim.meddled |= subject != sim.cluster;
    user.option = channel_of(dice_one_in(&dice, 12) ? OLD_MINOR : NEW_MINOR);
    ask(subject, draw_key(&dice, subject), user.option);
}

/* Returns the key, and sets the object that has it; or NULL. */
static const char *mark_left(const struct object **marked)
{
    static const char *const marks[] = {
        CAPSTAN_CLAIM,     CAPSTAN_STEP,          CAPSTAN_HAND_OVER, CAPSTAN_CORDONED, ANNOTATION_SKIP_REMEDIATION,
        ANNOTATION_PAUSED, ANNOTATION_BLOCK_MOVE, K8SD_TO,           CAPSTAN_WOKEN,    CAPSTAN_CATCH_UP,
        CAPSTAN_WAITING,
    };
    static const enum object_kind kinds[] = { CLUSTERS, MACHINES, CONTROL_PLANES, DEPLOYMENTS, NODES };
    for (size_t k = 0; k < G_N_ELEMENTS(kinds); k++) {
        EACH (const struct object, object, objects_peek(kinds[k])) {
            *marked = object;
            const json_t *annotations = json_peek(object->json, "metadata.annotations");
            for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
                if (json_object_get(annotations, marks[i]))
                    return marks[i];
            if (json_is_true(json_peek(object->json, "spec.unschedulable")))
                return "a cordon";
            if (kinds[k] == MACHINES && json_object_get(annotations, CAPSTAN_CHECKS))
                return CAPSTAN_CHECKS;
        }
    }
    return NULL;
}

static bool anything_failed(void)
{
    for (int i = 0; i <= sim.group_count; i++)
        if (text_equal(annotation_of(subject_at(i)->json, K8SD_STATUS), "failed"))
            return true;
    return !scenario_is_plain() && text_equal(nodes_condition(sim.cluster->json, "reason"), "Failed");
}

static bool machines_at_rest(void)
{
    EACH (const struct node, node, sim.nodes)
        if (node->group->replacing || node->unwell_since_ms || install_running(node) || node_being_maintained(node) ||
            node->status.minor != node->minor)
            return false;
    for (int i = 0; i < sim.group_count; i++)
        if (sim.groups[i].replacing)
            return false;
    return true;
}

/* The provider polls for ever when a standing order finds nothing to install. Capstan rightly waits for it.
 * To take both requests away at once is a race with the provider's cache. A user who keeps losing it takes the group's
 * first, and the Machine's at the next look. */
static void call_off_the_provider(void)
{
    const bool in_turn = schedule.now_ms > user.calm_ms + PATIENCE_MS / 2;
    EACH (struct node, node, sim.nodes) {
        if (!node->provider_ordered)
            continue;
        const bool too_soon = in_turn && annotation_of(node->group->object->json, K8SD_TO);
        ask(node->group->object, K8SD_TO, NULL);
        ask(node->group->object, K8SD_STATUS, NULL);
        if (!too_soon && !machine_under_way(node->machine->json))
            ask(node->machine, K8SD_TO, NULL);
        node->provider_ordered = annotation_of(node->machine->json, K8SD_TO) != NULL;
    }
    for (int i = 0; sim.scenario.provider_label && i < sim.group_count; i++)
        if (annotation_of(sim.groups[i].object->json, K8SD_TO))
            ask(sim.groups[i].object, K8SD_TO, NULL);
}

/* As the message asks, the user looks at the node first. */
static void confirm_lost_refreshes(void)
{
    const bool asked = strstr(text_or_empty(nodes_condition(sim.cluster->json, "message")), K8SD_CHANGE_ID);
    EACH (const struct node, node, asked ? sim.nodes : NULL) {
        const bool ended = node->install.state == INSTALL_NONE || node->install.state >= INSTALL_SUCCEEDED;
        if (ended && !node->harmed && annotation_of(node->machine->json, K8SD_CHANGE_ID) &&
            !annotation_of(node->machine->json, K8SD_TO))
            ask(node->machine, K8SD_CHANGE_ID, NULL);
    }
}

static bool machines_have_work_left(void)
{
    const bool catches_up =
        sim.scenario.joins_behind && (sim.scenario.by_topology || text_equal(user.option, NEW_OPTION));
    EACH (const struct node, node, sim.nodes)
        if (node->joined_ms &&
            ((catches_up && node->minor != NEW_MINOR) || (sim.maintenance && !machine_has_had(node, sim.maintenance))))
            return true;
    return false;
}

/* A Machine that is behind keeps the condition False, unless a finished upgrade gives it something to catch up with. */
static bool is_told_of_work(void)
{
    return text_equal(nodes_condition(sim.cluster->json, "status"), "False") &&
           ((sim.scenario.joins_behind && (sim.scenario.by_topology || user.option)) ||
            !strstr(nodes_condition(sim.cluster->json, "message"), " is behind: "));
}

static bool goal_reached(void)
{
    if (machines_have_work_left() || sim.held_ms)
        return false;
    if (!sim.scenario.by_topology)
        return !user.option || text_equal(annotation_of(sim.cluster->json, K8SD_RELEASE), user.option);
    return topology_finished();
}

static void check_the_end(void)
{
    EACH (const struct node, node, sim.nodes)
        if ((sim.scenario.by_topology || sim.meddled) && node->minor != NEW_MINOR)
            breach(RULE_CLUSTER_DONE, "all has ended, and %s runs %s", node->name, version_of(node->minor));

    if (sim.scenario.by_topology)
        judge_point(AT_AFTER_UPGRADE, "the Cluster", version_of(NEW_MINOR));
    if (sim.maintenance)
        judge_point(AT_AFTER_UPGRADE, "the Cluster", sim.maintenance);

    schedule_spend(MINUTE_MS);
    if (sim.scenario.by_topology && text_equal(nodes_condition(sim.cluster->json, "status"), "False"))
        breach(RULE_ENDS, "all has ended, and CapstanNodesUpToDate is still False");

    const unsigned requests = capstan.requests;
    schedule_spend(HOUR_MS);
    if (capstan_pass() || capstan.requests != requests)
        breach(RULE_SETTLED, "a settled Cluster costs requests, or passes");

    const unsigned writes = verdict.sights[SIGHT_WRITE];
    if (sim.seed % 8 == 0) {
        capstan_kill();
        schedule_spend(MINUTE_MS);
    }
    if (verdict.sights[SIGHT_WRITE] != writes)
        breach(RULE_SETTLED, "a restart costs a settled Cluster a write");
    sim.over = true;
}

static void give_up(void)
{
    const struct object *marked = NULL;
    const char *mark = mark_left(&marked);
    if (mark && goal_reached())
        breach(RULE_MARK_LEFT, "%s still has %s", marked->name, mark);
    else
        breach(RULE_ENDS, "no end was reached: %s", text_or_empty(nodes_condition(sim.cluster->json, "message")));
    sim.over = true;
}

static void check_told(void)
{
    if (goal_reached() || sim.held_ms || is_told_of_work() || !user.told_ms)
        user.told_ms = schedule.now_ms;
    else if (user.told_ms < schedule.now_ms - 5 * MINUTE_MS)
        breach(RULE_SILENT_WAIT, "work is left, and for minutes CapstanNodesUpToDate has not said so");
}

static void look(void *context)
{
    (void)context;
    const struct object *marked = NULL;
    timer_set(&user.look, 30 * SECOND_MS);
    call_off_the_provider();
    confirm_lost_refreshes();
    check_told();
    judge_idle_wait(&user.idle_wait);
    operator_approve();
    if (schedule.now_ms > user.calm_ms + PATIENCE_MS) {
        give_up();
    } else if (!goal_reached() || !machines_at_rest() || mark_left(&marked) ||
               (!scenario_is_plain() && is_told_of_work())) {
        if (anything_failed())
            user_retry();
    } else if (capstan.calls > 0) {
        timer_set(&user.look, SECOND_MS); /* or that call would last as long as the last checks */
    } else if (sim.scenario.joins_behind && !user.has_replaced && (sim.scenario.by_topology || user.option)) {
        user.has_replaced = true;
        machine_delete(
            g_ptr_array_index(sim.nodes, sim.groups[0].replicas > 1 ? sim.seed % sim.nodes->len : sim.nodes->len - 1));
    } else if (sim.scenario.by_topology || user.option) {
        check_the_end();
    } else {
        user.option = NEW_OPTION;
        ask(sim.cluster, K8SD_TO, user.option);
    }
}

/* A user who has muddled the requests withdraws them all, and then asks for the whole Cluster afresh. */
void user_wind_up(void)
{
    static const char *const keys[] = { K8SD_TO, CAPSTAN_TO, K8SD_STATUS };
    user.calm_ms = schedule.now_ms;
    timer_set(&user.look, 10 * SECOND_MS);
    if (!sim.meddled)
        return;
    user.option = NULL;
    for (int i = 0; i <= sim.group_count; i++)
        for (size_t k = 0; k < G_N_ELEMENTS(keys); k++)
            if (annotation_of(subject_at(i)->json, keys[k]))
                ask(subject_at(i), keys[k], NULL);
}

void user_begin(void)
{
    memset(&user, 0, sizeof user);
    user.start.fire = start;
    user.look.fire = look;
    timer_set(&user.start, SECOND_MS);
}
