/* What a snap refresh or an upgrade Job really does to its node. */
#include "judge.h"

static int64_t draw_ms(struct node *node, int64_t least_s, int64_t most_s)
{
    return dice_between(&node->luck, least_s * SECOND_MS, most_s * SECOND_MS);
}

static bool has_static_pods(const struct node *node)
{
    return sim.scenario.kubeadm && node->group->control_plane;
}

static enum fate draw_fate(struct node *node, bool by_job)
{
    static const enum fate odd_fates[] = {
        FATE_REBOOTS, FATE_LINGERS,      FATE_FAILS,      FATE_FAILS,          FATE_FAILS,
        FATE_HANGS,   FATE_DOES_NOTHING, FATE_KILLS_NODE, FATE_KILLS_SERVICES, FATE_KILLS_NODE,
    };
    const int roll = dice_below(&node->luck, 6 * G_N_ELEMENTS(odd_fates));
    const enum fate fate = sim.faults && roll < (int)G_N_ELEMENTS(odd_fates) ? odd_fates[roll] : FATE_WORKS;
    if (fate == FATE_KILLS_SERVICES && !has_static_pods(node))
        return FATE_KILLS_NODE;
    return !by_job && (fate == FATE_LINGERS || fate == FATE_DOES_NOTHING) ? FATE_FAILS : fate;
}

bool install_running(const struct node *node)
{
    return node->install.state > INSTALL_NONE && node->install.state < INSTALL_SUCCEEDED;
}

static void end(struct node *node, enum install_state state)
{
    TELL("truth", "%s: the installation %s", node->name, state == INSTALL_SUCCEEDED ? "succeeds" : "fails");
    node->install.state = state;
    timer_stop(&node->install.timer);
    snap_wake(node);
    jobs_wake();
}

void install_abort(struct node *node)
{
    if (node->install.state == INSTALL_PREPARING || node->install.state == INSTALL_FINISHING)
        end(node, INSTALL_FAILED);
}

/* A new kubelet restarts the static pods a moment after it has started, and its Node stays ready. */
static void restart_services(void *context)
{
    struct node *node = context;
    const bool broken = node->install.fate == FATE_KILLS_SERVICES && sim.faults;
    verdict.sights[SIGHT_BROKEN_BUILD] += broken;
    const int64_t down_ms = broken ? draw_ms(node, 60, 600) : draw_ms(node, 10, 30);
    if (dice_one_in(&node->luck, 4))
        node->mirror_missing_until_ms = schedule.now_ms + draw_ms(node, 30, 80);
    node->harmed = true;
    node_stop_services(node, down_ms);
}

static void stop_kubelet(struct node *node)
{
    TELL("truth", "%s: the kubelet stops", node->name);
    nodes_renew_leases();
    node->restarting = node->harmed = true;
    node->install.state = INSTALL_RESTARTING;
    const int64_t longest_s = node->install.option ? 20 : 3;
    timer_set(&node->install.timer,
              node->install.fate == FATE_REBOOTS ? draw_ms(node, 50, 100) : draw_ms(node, 1, longest_s));
    node_changed(node);
}

static void start_kubelet(struct node *node)
{
    struct install *install = &node->install;
    TELL("truth", "%s: the kubelet starts at %s", node->name, version_of(install->minor));
    nodes_renew_leases();
    node->restarting = false;
    node->minor = install->minor;
    node->snap = install->option;
    install->state = INSTALL_FINISHING;
    if (has_static_pods(node))
        timer_set(&node->services, dice_between(&node->luck, 200, 5 * SECOND_MS));
    timer_set(&install->timer,
              install->fate == FATE_LINGERS ? draw_ms(node, 20, 170) : dice_between(&node->luck, 200, 2 * SECOND_MS));
    node_changed(node);
    if (node_up(node) && sim.quorum)
        node->renewed_ms = schedule.now_ms;
}

static void advance(void *context)
{
    struct node *node = context;
    const struct install *install = &node->install;
    if (install->state == INSTALL_RESTARTING)
        start_kubelet(node);
    else if (install->state == INSTALL_FINISHING) /* a reboot ends a Job's pod */
        end(node, install->fate == FATE_REBOOTS && !install->option ? INSTALL_FAILED : INSTALL_SUCCEEDED);
    else if (install->fate == FATE_FAILS || install->fate == FATE_HANGS)
        end(node, INSTALL_FAILED);
    else if (install->fate == FATE_DOES_NOTHING)
        end(node, INSTALL_SUCCEEDED);
    else
        stop_kubelet(node);
}

void install_begin(struct node *node, int minor, const char *option)
{
    TELL("truth", "%s begins to install %s", node->name, option ? option : version_of(minor));
    judge_install(node, minor);

    struct install *install = &node->install;
    install->state = INSTALL_PREPARING;
    install->fate = draw_fate(node, option == NULL);
    install->serial++;
    install->minor = minor;
    install->option = option;
    install->timer.fire = advance;
    node->services.fire = restart_services;
    install->timer.context = node->services.context = node;
    if (has_static_pods(node) && install->fate == FATE_WORKS && dice_one_in(&node->luck, 3))
        timer_set(&node->services, 2 * SECOND_MS); /* kubeadm replaces them itself, before the kubelet does again */
    timer_set(&install->timer, install->fate == FATE_HANGS ? draw_ms(node, 200, 900) : draw_ms(node, 3, 25));
}

void install_reported(struct node *node)
{
    if (node->install.fate != FATE_KILLS_NODE || node->install.state != INSTALL_SUCCEEDED || !sim.faults)
        return;
    verdict.sights[SIGHT_BROKEN_BUILD]++;
    node->install.fate = FATE_WORKS;
    node->harmed = true;
    node_kill(node, draw_ms(node, 60, 600));
}
