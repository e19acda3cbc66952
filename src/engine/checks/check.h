/* Every "is it safe to go on?" is a row in the table of table.c. */
#pragma once

#include "../occasion.h"

enum point {
    /* Of an operation. */
    POINT_ADMIT = 1 << 0,      /* for each group, on every pass: a blocker here refuses it */
    POINT_GROUP = 1 << 1,      /* before any Machine of a group starts */
    POINT_MACHINE = 1 << 2,    /* before one starts */
    POINT_EXECUTE = 1 << 3,    /* after its drain, before its executor starts */
    POINT_DONE = 1 << 4,       /* before it counts as done */
    POINT_GROUP_DONE = 1 << 5, /* before a group does */
    POINT_HAND_OVER = 1 << 6,  /* before the provider is paused, and for as long as it is without the version */

    /* Of operations, hooks and the status alike: before workers move. capstan/skip can lift it. */
    POINT_GATE = 1 << 7,

    /* Of occasions, which operations and hooks both come to. */
    POINT_ADDONS = 1 << 8,   /* before a group begins, where no hook has waited for them */
    POINT_START = 1 << 9,    /* before work starts */
    POINT_SOAK = 1 << 10,    /* once a Machine is healthy again */
    POINT_END = 1 << 11,     /* before the checks that follow an upgrade */
    POINT_CHECKED = 1 << 12, /* after any of the last three */

    /* Of hooks. */
    POINT_WORKERS = 1 << 13,    /* after the gate */
    POINT_UPGRADE = 1 << 14,    /* before Cluster API begins an upgrade */
    POINT_STEP_ASKED = 1 << 15, /* on each call for a step of the control plane */
    POINT_STEP = 1 << 16,       /* before that step is recorded */
    POINT_STEP_ADMIT = 1 << 17, /* likewise, but no wait will cure it */
};

/* What is asked about. Each point gives the members that it can. */
struct query {
    const struct engine *engine;
    const struct operation *operation; /* NULL for a hook, the status and a claimed Machine */
    const struct subject *group;
    const struct node *node;
    const struct node_view *view; /* with the parts that checks_reads names */
    const struct occasion *occasion;
    const char *version; /* or NULL for any */
};

/* The blocker of the first check at this point that does not pass, or NULL. */
struct blocker *checks_run(enum point point, const struct query *query);

/* The parts of a node_view that the checks at this point need. */
unsigned checks_reads(enum point point);

typedef struct blocker *check_function(const struct query *query);

/* skew.c */
check_function check_has_nodes, check_version_skew, check_release_skew, check_stays_in_topology;

/* machine.c */
check_function check_can_start, check_rollout_order, check_quorum, check_goal_and_health, check_live_node,
    check_heartbeat, check_static_pods;

/* group.c */
check_function check_records, check_provider_caught_up, check_nobody_else, check_no_lost_refresh, check_addons,
    check_earlier_groups, check_replicas;

/* gate.c */
check_function check_control_plane_done, check_control_plane_healthy, check_handed_over, check_not_to_be_replaced,
    check_nobody_else_on_control_plane, check_no_control_plane_request, check_hooks_discovered;

/* step.c */
check_function check_step_plausible, check_cluster_at_rest, check_no_maintenance, check_no_request, check_step_settings,
    check_none_left_behind, check_feature_gate;

/* safeguards.c */
check_function check_safeguards_valid, check_hold, check_window, check_turn, check_soak, check_user_checks;
