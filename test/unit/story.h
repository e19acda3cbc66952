/* A world in which the others act too, as a test scripts them: Cluster API's topology controller, the control plane's
 * provider, Canonical Kubernetes' snap controller and the Jobs on the nodes. After every write it checks that
 * control-plane Machines go one at a time and only beside healthy peers, that workers wait for them, that no kubelet
 * goes back, and that the provider has no cause to replace a Machine. */
#pragma once

#include "upgrading.h"

#define CHANNEL(minor) "channel=" minor "-classic/stable"
#define NEXT_VERSION "v1.33.0"

/* How an installation goes. It is read at every turn, so changing it steers one that is under way. */
enum script {
    SCRIPT_WORKS,
    SCRIPT_HOLDS, /* it does not end */
    SCRIPT_FAILS,
    SCRIPT_SILENT,   /* snap: the node answers nothing */
    SCRIPT_IDLE,     /* Job: it completes, and has changed nothing */
    SCRIPT_LINGERS,  /* Job: it installs the version, and runs on */
    SCRIPT_RESTARTS, /* Job: it installs the version, and ends as failed */
};

/* How a reboot goes. In all but the last, its pod is killed at once. */
enum boot {
    BOOT_RETURNS, /* the Node stays ready for a while, is then not ready, and comes back with a new boot id */
    BOOT_UNSEEN,  /* it is back before anyone has missed it */
    BOOT_HANGS,   /* it does not come back */
    BOOT_IGNORED, /* the host runs on as it was */
    BOOT_REFUSED, /* the pod cannot ask for it, and exits with 1 */
};

typedef struct story {
    struct world *world;
    GHashTable *hosts;
    const char *snap_brings; /* the kubelet after any refresh; or NULL for what the option names */
    bool workers_may_go_early;
    void (*others)(struct story *story); /* if set, it acts in place of the topology controller and the provider */
    void *context;                       /* for that */

    /* What has happened. */
    /* The Machine of each refresh, with spaces between. For an upgrade's Job it is "MACHINE:CAPSTAN_FIRST", for a
     * maintenance's "MACHINE:ID", and for a host that goes down "MACHINE:reboot". */
    GString *installs;
    int install_count;
    int starts; /* how often a Machine was claimed or asked to refresh */
    int cordons;
    bool workers_went_early;
    GPtrArray *events;
    struct blocker *hold; /* why a hook holds Cluster API now, or NULL */
} story_t;

/* A group's set-up: in the stories that follow, no pass of Capstan's outlives its first write. */
int story_kill_after_each_write(void **state);

/* Runs the tests, and then again in that way. */
#define story_run_tests_twice(tests)                                                                                   \
    (cmocka_run_group_tests(tests, NULL, NULL) ||                                                                      \
     cmocka_run_group_tests_name("killed after each write", tests, story_kill_after_each_write, NULL))

/* As world_new. */
struct story *story_new(int control_planes, int workers, const char *upgrade);
void story_free(struct story *story);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(story_t, story_free)

void story_script(struct story *story, const char *name, enum script script);
void story_script_reboot(struct story *story, const char *name, enum boot boot);
void story_require_reboot(struct story *story, const char *name);

/* Everyone acts once, and a second passes. */
void story_turn(struct story *story);

/* Everyone acts for 90 seconds: enough for any upgrade here, and less than any default deadline. */
void story_play(struct story *story);

/* Each makes its change and plays. */
void story_annotate(struct story *story, struct object *object, const char *key, const char *value);
void story_set_version(struct story *story, const char *version);
void story_set_node(struct story *story, const char *name, const char *kubelet, bool ready);
void story_release(struct story *story, const char *name);
void story_join(struct story *story, const char *name, const char *version, const char *kubelet); /* a scale-up */
void story_update_machine(struct story *story, const char *name, const char *version); /* md's rollout chooses it */

/* The YAML of the whole variable or, without a topology, of capstan/config. It plays too. */
void story_configure(struct story *story, const char *format, ...) G_GNUC_PRINTF(2, 3);

void story_set_variable(struct story *story, const char *upgrade);
void story_forget_installs(struct story *story);
const char *story_kubelet(const struct story *story, const char *name);
bool story_is_cordoned(const struct story *story, const char *name);

/* There must be exactly one. */
struct object *story_only_job(const struct story *story);

/* The container of the first Job whose name begins so, of which there must be one. */
const json_t *story_job_container(const struct story *story, const char *prefix);
const char *container_variable(const json_t *container, const char *name);
bool container_has_argument(const json_t *container, const char *argument);

/* Counts the Events that mention `part`. NULL stands for any name, and REASON_NONE for any reason. */
int story_count_events(const struct story *story, const char *name, enum event_type type, enum reason reason,
                       const char *part);

/* Plays, and expects no Machine to be claimed, asked or refreshed meanwhile. */
void expect_standstill(struct story *story);

/* The object's status annotation, and a part of its message. */
void expect_status(const struct object *object, const char *status, const char *part);

/* How Capstan finds that the Cluster's operations stand. */
void expect_operations(struct story *story, enum state state, enum reason reason);

/* What the condition CapstanNodesUpToDate goes by, and a part of its message. */
void expect_nodes(struct story *story, enum state state, enum reason reason, const char *part);

void expect_hold(const struct story *story, enum reason reason, const char *part);

/* Each of these also expects that no mark is left. */
void expect_no_marks(const struct story *story);
void expect_released(const struct story *story, const struct object *object, const char *option);
void expect_up_to_date(struct story *story, const char *installs); /* and that nothing more happens */
void expect_cancelled(struct story *story);
void expect_settled_at(const struct story *story, const char *version);
