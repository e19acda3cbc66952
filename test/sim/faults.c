/* What goes wrong around Capstan: at random times, and just after its most delicate steps. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

struct source {
    struct timer timer;
    struct dice dice;
};

struct outage {
    const char *name;
    bool *down;
    struct timer end;
};

static struct {
    struct source by_chance, by_temptation;
    struct outage outages[3];
    struct timer unpause, relapse, calm;
} faults;

static int64_t draw_duration_ms(struct dice *dice)
{
    return dice_between(dice, 2 * SECOND_MS, dice_one_in(dice, 3) ? 8 * MINUTE_MS : 70 * SECOND_MS);
}

/* NULL if the one drawn is coming or going. */
static struct node *draw_node(struct dice *dice)
{
    struct node *node = g_ptr_array_index(sim.nodes, (guint)dice_below(dice, (int)sim.nodes->len));
    return node->joined_ms && !node->status.deleting ? node : NULL;
}

static void kill_node(struct dice *dice)
{
    struct node *node = draw_node(dice);
    const int64_t duration_ms = draw_duration_ms(dice);
    if (node && sim.scenario.kubeadm && node->group->control_plane && dice_one_in(dice, 2))
        node_stop_services(node, duration_ms);
    else if (node)
        node_kill(node, duration_ms);
    if (node && node->dead && sim.scenario.upkeep.asked)
        node->powered_off |= dice_one_in(dice, 2);
}

/* Neither a provider nor a careful user removes an etcd member while another is down. */
static bool may_remove(const struct node *node)
{
    EACH (const struct node, peer, sim.nodes)
        if (node->group->control_plane && peer->group == node->group && peer != node &&
            (!node_well(peer) || install_running(peer) || node_being_maintained(peer)))
            return false;
    return !node->group->replacing && (!node->group->control_plane || node->group->replicas > 1);
}

static void replace_machine(struct dice *dice)
{
    struct node *node = draw_node(dice);
    const bool by_hand = dice_one_in(dice, 2);
    if (!node || !may_remove(node) || sim.paused_ms)
        return;
    if (by_hand)
        machine_delete(node);
    else if (!annotation_of(node->machine->json, ANNOTATION_SKIP_REMEDIATION))
        machine_condemn(node);
}

static void set_outage(struct outage *outage, bool down)
{
    if (*outage->down == down)
        return;
    TELL("network", "%s %s", outage->name, down ? "is cut" : "is back");
    *outage->down = down;
    if (outage->down == &sim.management_down)
        sim.hindered_ms = schedule.now_ms;
    capstan_workload_changed();
    world_shifted();
    topology_wake();
}

static void end_outage(void *outage)
{
    set_outage(outage, false);
}

static void cut_network(struct dice *dice)
{
    struct outage *outage = &faults.outages[dice_below(dice, G_N_ELEMENTS(faults.outages))];
    set_outage(outage, true);
    timer_set(&outage->end, draw_duration_ms(dice));
}

static void unpause(void *context)
{
    (void)context;
    user_pause(false);
}

static void pause_cluster(struct dice *dice)
{
    user_pause(true);
    timer_set(&faults.unpause, draw_duration_ms(dice));
}

static void block_evictions(struct dice *dice)
{
    const enum eviction answer = dice_one_in(dice, 3) ? EVICTION_TWO_BUDGETS : EVICTION_OVER_BUDGET;
    pods_refuse_evictions(answer, draw_duration_ms(dice));
}

static void kill_capstan(struct dice *dice)
{
    (void)dice;
    capstan_kill();
}

/* As a replace from Git does. */
static void strip_step(struct dice *dice)
{
    (void)dice;
    if (!annotation_of(sim.groups[0].object->json, CAPSTAN_HAND_OVER))
        return;
    TELL("user", "strips " CAPSTAN_STEP);
    object_annotate(sim.cluster, CAPSTAN_STEP, NULL);
}

static void retry(struct dice *dice)
{
    (void)dice;
    user_retry();
}

/* These come on top of the others, so that a history with safeguards has no fewer of those. */
static void trouble_operations(struct dice *dice)
{
    if (sim.scenario.guards.holds && dice_one_in(dice, 4))
        operator_hold(draw_duration_ms(dice));
    if (dice_one_in(dice, 6))
        storage_degrade(draw_duration_ms(dice));
    if (dice_one_in(dice, 3))
        operator_approve();
    if (dice_one_in(dice, 8))
        operator_change_maintenance(dice);
}

static void strike(void *context)
{
    static void (*const kinds[])(struct dice *) = {
        kill_node,       kill_node,    kill_node,  replace_machine, cut_network, cut_network, pause_cluster,
        block_evictions, kill_capstan, strip_step, retry,           retry,       user_meddle, user_meddle,
    };
    struct source *source = context;
    /* A fault has dice of its own, so that what it finds does not change the faults that follow. */
    struct dice own = dice_new(sim.seed, (uint32_t)dice_below(&source->dice, G_MAXINT));
    kinds[dice_below(&own, G_N_ELEMENTS(kinds))](&own);
    trouble_operations(&own);
    if (source == &faults.by_chance)
        timer_set(&source->timer, dice_between(&source->dice, 0, 2 * MINUTE_MS));
}

void faults_tempt(void)
{
    struct source *source = &faults.by_temptation;
    /* The moment between the control plane's new version and its Machines' is too short for chance to find. */
    if (sim.faults && sim.groups[0].minor == NEW_MINOR && dice_one_in(&source->dice, 8))
        strip_step(&source->dice);
    if (sim.faults && dice_one_in(&source->dice, 6))
        timer_wake(&source->timer, dice_between(&source->dice, 0, dice_one_in(&source->dice, 2) ? 50 : 4 * SECOND_MS));
}

static void relapse(void *context)
{
    struct node *node = context;
    if (sim.faults && !node->status.deleting)
        node_kill(node, dice_between(&node->luck, 100 * SECOND_MS, 3 * MINUTE_MS));
}

void faults_tempt_soak(struct node *node)
{
    if (!sim.faults || !dice_one_in(&node->luck, 4))
        return;
    faults.relapse.context = node;
    timer_set(&faults.relapse, dice_between(&node->luck, 0, sim.scenario.guards.soak_ms / 2));
}

static void calm_down(void *context)
{
    (void)context;
    judge_waits();
    TELL("faults", "stop");
    sim.faults = false;
    timer_stop(&faults.by_chance.timer);
    timer_stop(&faults.by_temptation.timer);
    for (size_t i = 0; i < G_N_ELEMENTS(faults.outages); i++)
        set_outage(&faults.outages[i], false);
    user_pause(false);
    EACH (struct node, node, sim.nodes) {
        node_mend(node);
        if (node->install.fate == FATE_HANGS)
            install_abort(node);
    }
    tasks_hurry();
    storage_degrade(0);
    user_wind_up();
}

void faults_begin(void)
{
    memset(&faults, 0, sizeof faults);
    faults.by_chance = (struct source){ { .fire = strike, .context = &faults.by_chance }, dice_new(sim.seed, 'f') };
    faults.by_temptation =
        (struct source){ { .fire = strike, .context = &faults.by_temptation }, dice_new(sim.seed, 't') };
    faults.outages[0] = (struct outage){ .name = "the way to the workload cluster", .down = &sim.partitioned };
    faults.outages[1] = (struct outage){ .name = "Capstan's way to the workload cluster", .down = &sim.firewalled };
    faults.outages[2] =
        (struct outage){ .name = "Capstan's way to the management cluster", .down = &sim.management_down };
    for (size_t i = 0; i < G_N_ELEMENTS(faults.outages); i++)
        faults.outages[i].end = (struct timer){ .fire = end_outage, .context = &faults.outages[i] };
    faults.unpause.fire = unpause;
    faults.relapse.fire = relapse;
    faults.calm.fire = calm_down;

    sim.faults = sim.scenario.faults_ms > 0;
    timer_set(&faults.calm, sim.scenario.faults_ms + 2 * SECOND_MS);
    if (sim.faults)
        timer_set(&faults.by_chance.timer, dice_between(&faults.by_chance.dice, 0, MINUTE_MS));
}
