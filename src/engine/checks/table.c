#include "check.h"

struct check {
    const char *name;
    unsigned points;
    unsigned reads;
    check_function *run;
};

/* At each point they are asked in this order, and the first blocker is the answer. */
// clang-format off
static const struct check checks[] = {
    { "records are understood",       POINT_GROUP | POINT_GROUP_DONE | POINT_GATE | POINT_UPGRADE | POINT_STEP_ASKED,
                                                                         0,                check_records },

    { "has nodes",                    POINT_ADMIT,                       0,                check_has_nodes },
    { "version skew",                 POINT_ADMIT,                       0,                check_version_skew },
    { "release skew",                 POINT_ADMIT,                       0,                check_release_skew },
    { "stays in its topology",        POINT_ADMIT,                       0,                check_stays_in_topology },

    { "nobody else is upgrading",     POINT_GROUP | POINT_GROUP_DONE,    0,                check_nobody_else },
    { "no refresh was lost sight of", POINT_GROUP,                       0,                check_no_lost_refresh },
    { "provider has caught up",       POINT_GROUP,                       0,                check_provider_caught_up },
    { "earlier groups are healthy",   POINT_GROUP,                       0,                check_earlier_groups },
    { "has its replicas",             POINT_GROUP_DONE,                  0,                check_replicas },

    { "can start",                    POINT_MACHINE,                     0,                check_can_start },
    { "rollout order",                POINT_MACHINE,                     0,                check_rollout_order },
    { "quorum",                       POINT_MACHINE | POINT_EXECUTE,     0,                check_quorum },

    { "at its goal and healthy",      POINT_DONE,                        0,                check_goal_and_health },
    { "live node",                    POINT_DONE,                        READ_NODE,        check_live_node },
    { "heartbeat",                    POINT_DONE,                        READ_HEARTBEAT,   check_heartbeat },
    { "static pods",                  POINT_DONE,                        READ_STATIC_PODS, check_static_pods },

    { "control plane is healthy",     POINT_EXECUTE | POINT_HAND_OVER,   0,                check_control_plane_healthy },
    { "control plane is done",        POINT_GATE,                        0,                check_control_plane_done },
    { "version is handed over",       POINT_GATE,                        0,                check_handed_over },
    { "not about to be replaced",     POINT_GATE,                        0,                check_not_to_be_replaced },
    { "nobody else is upgrading it",  POINT_GATE,                        0,                check_nobody_else_on_control_plane },
    { "no request is open on it",     POINT_GATE,                        0,                check_no_control_plane_request },
    { "in-place hooks are known",     POINT_WORKERS,                     0,                check_hooks_discovered },

    { "addons are deployed",          POINT_ADDONS,                      0,                check_addons },
    { "safeguards can be read",       POINT_START | POINT_SOAK | POINT_END,
                                                                         0,                check_safeguards_valid },
    { "not on hold",                  POINT_START | POINT_END,           0,                check_hold },
    { "inside a window",              POINT_START,                       0,                check_window },
    { "its turn in the rollout",      POINT_START,                       0,                check_turn },
    { "has soaked",                   POINT_SOAK,                        0,                check_soak },
    { "the user's checks",            POINT_CHECKED,                     0,                check_user_checks },

    { "step is plausible",            POINT_STEP_ASKED,                  0,                check_step_plausible },
    { "Cluster is at rest",           POINT_STEP,                        0,                check_cluster_at_rest },
    { "no maintenance is under way",  POINT_STEP | POINT_UPGRADE,        0,                check_no_maintenance },
    { "no request is under way",      POINT_STEP | POINT_UPGRADE,        0,                check_no_request },
    { "settings can install it",      POINT_STEP_ADMIT,                  0,                check_step_settings },
    { "no Machine is left behind",    POINT_STEP_ADMIT,                  0,                check_none_left_behind },
    { "kubeadm's feature gate stays", POINT_STEP_ADMIT,                  0,                check_feature_gate },
};
// clang-format on

struct blocker *checks_run(enum point point, const struct query *query)
{
    struct blocker *blocker = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(checks) && !blocker; i++)
        if (checks[i].points & point)
            blocker = checks[i].run(query);
    return blocker;
}

unsigned checks_reads(enum point point)
{
    unsigned reads = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++)
        if (checks[i].points & point)
            reads |= checks[i].reads;
    return reads;
}
