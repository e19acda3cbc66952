/* One history: a Cluster, what is really true of it, and everyone who acts on it. */
#pragma once

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "objects.h"
#include "schedule.h"

#define NAMESPACE "ns"
#define CLUSTER_NAME "c"
#define NEW_OPTION "channel=1.33-classic/stable"
#define APPROVAL "sign-off"
#define LEASE_INTERVAL_MS (10 * SECOND_MS)

enum {
    OLD_MINOR = 32,
    NEW_MINOR = 33,
    STATIC_PODS = 4,
    GROUP_LIMIT = 3,
};

enum point {
    AT_BEFORE_UPGRADE,
    AT_BEFORE_WORKERS,
    AT_BEFORE_MACHINE,
    AT_AFTER_MACHINE,
    AT_AFTER_UPGRADE,
    POINTS,
};

/* The operator's safeguards. A check has a bit for each point at which it applies. */
struct guards {
    bool holds;
    bool windows;
    bool in_berlin;
    int first_window; /* the minute in which it opens */
    int64_t soak_ms;
    unsigned storage_points, job_points, approval_points;
    bool storage_times_out;
    bool job_on_node;
};

/* The maintenance that is asked for beside the upgrade. */
struct upkeep {
    bool asked;
    bool job;
    enum {
        REBOOTS_NEVER,
        REBOOTS_IF_REQUIRED,
        REBOOTS_ALWAYS,
    } reboot;
};

enum {
    FIRST_LARGE_SEED = 1000000001,
};

/* What a seed decides before the history starts. */
struct scenario {
    int capi_minor; /* 10, 12 or 14 */
    bool by_topology;
    bool kubeadm;               /* KubeadmControlPlane, with static pods; else Canonical Kubernetes */
    bool by_job;                /* else by snap */
    bool in_place_hooks;        /* workers are updated by UpdateMachine; else they are replaced */
    bool control_plane_rollout; /* so is the control plane; else it is handed over */
    const char *provider_label; /* of Canonical's CRD; NULL where its orchestrators do not run */
    bool standing_orders;       /* an earlier upgrade left a -release on each group */
    bool drain;
    int max_unavailable;
    int64_t timeout_ms;
    int64_t faults_ms; /* for how long things go wrong; 0 for not at all */
    bool large;        /* Capstan takes the Cluster for one whose Machines are too many to list at each step */
    bool thorough;     /* no short cut: each poll is made, and each object goes through its text */

    bool by_own_job;   /* the kubeadm executor, instead of the user's image */
    bool joins_behind; /* new Machines boot an image of the old version, and are caught up */
    bool kill_after_each_write;
    struct guards guards;
    struct upkeep upkeep;
};

/* The control plane, or a MachineDeployment. */
struct group {
    const char *name;
    struct object *object;
    bool control_plane;
    int replicas;
    int minor;      /* of its spec */
    bool replacing; /* a Machine is on its way out, or its successor on its way in */
    struct timer join;
    struct timer orchestrator;
    const char *order_seen; /* the option that the provider's orchestrator has in its cache */
    struct timer order_cache;
};

/* How an installation will go. */
enum fate {
    FATE_WORKS,
    FATE_REBOOTS,        /* it works, but takes long enough for the Node to show as not ready */
    FATE_LINGERS,        /* it works, and its Job runs on */
    FATE_FAILS,          /* before it has changed anything */
    FATE_HANGS,          /* likewise */
    FATE_DOES_NOTHING,   /* a Job that completes all the same */
    FATE_KILLS_NODE,     /* just as its success is reported */
    FATE_KILLS_SERVICES, /* etcd and the API server stay down, while the Node is ready */
};

enum install_state {
    INSTALL_NONE,
    INSTALL_PREPARING,
    INSTALL_RESTARTING,
    INSTALL_FINISHING,
    INSTALL_SUCCEEDED,
    INSTALL_FAILED,
};

struct install {
    enum install_state state;
    enum fate fate;
    int serial;
    int minor;
    const char *option; /* NULL for a Job */
    struct timer timer;
};

enum health {
    HEALTH_TRUE,
    HEALTH_FALSE,
    HEALTH_UNKNOWN,
};

/* A Machine's status: a copy of a copy of the truth. */
struct machine_status {
    int minor; /* 0 without a node */
    enum health ready;
    enum health components;
    bool frozen; /* Paused=True */
    int64_t frozen_changed_ms;
    bool condemned; /* marked for remediation */
    bool deleting;
};

/* What the judge remembers of Capstan's work on a node. */
struct dealings {
    int64_t claimed_ms;
    bool claimed_in_calm; /* nothing was wrong then, and nothing would go wrong */
    int64_t ordered_ms;
    const char *ordered;  /* the option or version */
    int orders;           /* of that one */
    bool failed;          /* Capstan has said so since */
    bool may_patch_again; /* or since its last Job of a maintenance */
    int newcomers_evicted;
    int64_t recovered_ms;    /* when it last came out of an illness that Capstan must have seen */
    const char *maintenance; /* the last that it was claimed for */
    int first_boot;          /* what its Node showed then */
};

/* A host, with its Machine and its Node. Options are interned, so they compare by address. */
struct node {
    char name[16];
    struct group *group;
    struct dice luck;
    int64_t created_ms;
    int64_t joined_ms; /* 0 until it has a Node */

    /* The truth. */
    int minor;
    const char *snap;
    bool dead;
    bool restarting;
    bool services_down;  /* etcd and the API server */
    bool harmed;         /* an installation took it down, and it has not been well since */
    int64_t returned_ms; /* from that */
    int boot;
    bool powered_off; /* it is dead, and comes back with a new boot id */
    bool needs_reboot;
    struct install install;
    struct timer services, mend, shutdown;

    /* What the workload cluster shows. */
    struct object *object, *lease, *static_pods[STATIC_PODS];
    int shown_minor;
    int shown_boot;
    bool shown_ready;
    bool shown_services;
    int64_t mirror_missing_until_ms;
    int64_t renewed_ms;
    int64_t renewal_shown_ms;
    struct timer report;

    /* What the management cluster shows. */
    struct object *machine;
    struct machine_status status;
    int64_t unwell_since_ms; /* by that status; 0 while it looks well */
    int64_t first_shown_ms;  /* when that first had a kubelet */
    int spec_minor;
    int64_t spec_seen_ms; /* when the control-plane provider's cache has that */
    bool updating;
    struct timer copy_status, life, update;

    /* The snap provider's work on it. */
    json_t *provider_copy;
    int change_id; /* of a refresh that it has asked for and not yet written down; -1 for none */
    bool provider_ordered;
    struct timer provider;

    struct dealings dealings;
};

enum task_state {
    TASK_PENDING,
    TASK_RUNNING,
    TASK_SUCCEEDED,
    TASK_FAILED,
};

/* The work of a Job that installs nothing. */
struct task {
    const struct object *job;
    enum {
        TASK_PATCH,
        TASK_REBOOT,
        TASK_CHECK,
    } kind;
    const char *target;       /* interned: a maintenance's id, or what a check is for */
    enum point point;         /* of a check */
    const struct node *about; /* NULL for a check of the whole Cluster */
    struct node *host;
    enum task_state state;
    int exit_code;
    int boot; /* that a reboot is to end, or in which a patch succeeded */
    bool if_required;
    bool asked;    /* for a reboot */
    bool outdated; /* a check that has passed, before another operation's work on its Machine */
    struct timer timer;
};

struct simulation {
    uint32_t seed;
    struct scenario scenario;
    struct dice jitter;
    int asks;    /* the user's requests and retries */
    bool faults; /* things still go wrong */
    bool over;
    bool meddled; /* the user has made other requests than one for the whole Cluster */

    struct object *cluster;
    struct group groups[GROUP_LIMIT]; /* the control plane first */
    int group_count;
    GPtrArray *nodes; /* those that have a Machine */
    GPtrArray *tasks; /* all that there have been */
    GPtrArray *owned; /* freed at the end */

    int64_t paused_ms;          /* since when the Cluster is paused; or 0 */
    int64_t hindered_ms;        /* when Capstan was last paused, dead or cut off */
    int64_t provider_paused_ms; /* when Capstan last paused the control plane */
    int64_t held_ms;            /* since when capstan/hold is set; or 0 */
    const char *maintenance;    /* the id that is asked for, interned; or NULL */
    int64_t maintenance_ms;     /* since when */

    bool quorum; /* the workload cluster's API server works */
    int64_t quorum_ms;
    bool partitioned;           /* the management cluster cannot reach it */
    bool firewalled;            /* Capstan alone cannot */
    bool management_down;       /* for Capstan */
    int64_t connection_lost_ms; /* Cluster API's to it; 0 while it is connected */
};
extern struct simulation sim;

/* history.c */
void history_run(uint32_t seed, bool timeline);
void *history_allocate(size_t size);
/* A controller's delay: mostly short, but while there are faults sometimes as long as `worst_ms`. */
int64_t lag_ms(int64_t usual_ms, int64_t worst_ms);
/* After a node or the network has gone down or come back. */
void world_shifted(void);

/* scenario.c */
void scenario_build(void);
/* Writes the settings, as they are now, to the Cluster. */
void scenario_publish(void);
/* Whether it has no safeguard, maintenance or catch-up. */
bool scenario_is_plain(void);
const char *version_of(int minor);
const char *channel_of(int minor);
int minor_of_version(const char *version);
int minor_of_option(const char *option); /* 0 for one that the provider cannot parse */
/* A status with these conditions where this version of Cluster API keeps them. */
json_t *status_with_take(json_t *conditions);

/* node.c */
void node_join(struct node *node);
void node_leave(struct node *node);
bool node_up(const struct node *node);
bool node_well(const struct node *node);
void node_kill(struct node *node, int64_t duration_ms);
void node_stop_services(struct node *node, int64_t duration_ms);
void node_mend(struct node *node);
void node_report(struct node *node);
void node_changed(struct node *node);
void nodes_renew_leases(void);
/* Brings the Lease up to date for a reader. Returns the time to the next renewal. */
int64_t node_show_lease(struct node *node);

/* install.c */
void install_begin(struct node *node, int minor, const char *option);
bool install_running(const struct node *node);
void install_abort(struct node *node);
void install_reported(struct node *node);

/* machine.c */
struct node *machine_create(struct group *group, const char *name);
void machine_show(struct node *node, struct machine_status status);
void machine_wake(struct node *node);
void machine_changed(struct node *node);
void machine_condemn(struct node *node);
void machine_delete(struct node *node);
void machines_begin(void);
void machines_follow_connection(void);
void machines_follow_pause(void);

/* control_plane.c */
void control_plane_begin(void);
void control_plane_wake(void);
bool control_plane_paused(void); /* as its provider sees it */
bool control_plane_upgrading(void);

/* topology.c */
void topology_begin(void);
void topology_wake(void);
bool topology_finished(void);
/* Asks CanUpdateMachine or CanUpdateMachineSet, and starts the update if Capstan claims it. */
enum offer {
    OFFER_TAKEN,
    OFFER_DECLINED,
    OFFER_UNANSWERED
};
enum offer topology_offer_update(struct node *node);

/* snap.c */
void snap_begin(struct node *node);
void snap_wake(struct node *node);
void snap_begin_group(struct group *group);
void snap_wake_group(struct group *group);

/* job.c */
void job_changed(struct object *object);
void jobs_wake(void);
/* Returns whether that is a check's pod, whose Job then fails. */
bool job_evict_check(const struct object *pod);

/* task.c */
const char *job_variable(const json_t *job, const char *name);
struct task *task_new(const struct object *job); /* NULL for a Job that installs */
void task_begin(struct task *task, struct node *host);
void task_abort(struct task *task);
void tasks_lose_host(struct node *host);
void tasks_hurry(void);
bool node_being_maintained(const struct node *node);

/* guards.c */
extern const char *const point_names[POINTS];
enum point point_named(const char *name);
void guards_describe(json_t *upgrade);
bool window_is_open(int64_t at_ms);
void storage_begin(void);
void storage_follow_nodes(void);
void storage_degrade(int64_t duration_ms); /* 0 ends that */
bool storage_was_healthy(int64_t since_ms);
json_t *storage_discovery_new(const char *path); /* NULL for another path than its API group's */

/* pods.c */
enum eviction {
    EVICTION_GRANTED,
    EVICTION_OVER_BUDGET,
    EVICTION_TWO_BUDGETS
};
void pods_begin(void);
void pods_deploy(void);
void pods_wake(void);
void pods_refuse_evictions(enum eviction answer, int64_t duration_ms);
enum eviction pod_evict(struct object *object);
bool pods_guarded_on(const struct node *node);

/* faults.c */
void faults_begin(void);
/* Capstan has just taken a step after which a fault is most telling. */
void faults_tempt(void);
void faults_tempt_soak(struct node *node);

/* user.c */
void user_begin(void);
void user_meddle(struct dice *dice);
void user_pause(bool paused);
void user_retry(void);
void user_wind_up(void);

/* operator.c */
void operator_begin(void);
void operator_hold(int64_t duration_ms);
void operator_approve(void);
bool operator_has_approved(const char *target);
void operator_change_maintenance(struct dice *dice);
