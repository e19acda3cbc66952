/* How one Cluster stands: what `capstan status` shows, made from the server's own decisions. */
#pragma once

#include "screen.h"

#include "capstan/addons/decide.h"
#include "capstan/engine/decide.h"

/* In rising order of how much they call for attention. */
enum state {
    STATE_SETTLED,
    STATE_IN_PROGRESS,
    STATE_HELD,
    STATE_UNKNOWN, /* something could not be read */
    STATE_FAILED,
};

enum activity {
    ACTIVITY_READY,
    ACTIVITY_NOT_READY,
    ACTIVITY_PROVISIONING,
    ACTIVITY_DELETING,
    ACTIVITY_OUTDATED, /* Cluster API or the provider has yet to bring it to its group's version */
    ACTIVITY_QUEUED,
    ACTIVITY_DRAINING,
    ACTIVITY_UPGRADING,
    ACTIVITY_UPGRADED,
    ACTIVITY_FAILED,
};

struct machine_status {
    const struct machine *machine;
    enum activity activity;
    char *detail; /* or NULL */
    bool ahead;   /* its kubelet is above the topology's version */
    bool differs; /* its kubelet is not its spec.version */
};

struct group_status {
    const struct holder *holder;
    const char *target; /* the option or version that `done` counts towards, or NULL */
    int done;
    int total;
    enum state state;
    char *message; /* or NULL */
    bool hosted;
    bool by_provider;
    GPtrArray *machines; /* of machine_status */
};

typedef struct status {
    struct snapshot *snapshot;
    struct upgrade *upgrade;
    struct addons_decision *addons;

    enum state state;
    char *message;       /* why it is not settled, or NULL */
    bool managed;        /* it has Capstan's variable, a request or a mark */
    const char *version; /* the oldest that runs, or NULL */
    const char *target;  /* the option or version that it is going to, or NULL */
    bool gate_open;
    char *gate_reason;
    GPtrArray *groups;         /* of group_status, in the order of upgrading */
    GPtrArray *other_machines; /* of machine_status: those in no group, such as a MachinePool's */
    GPtrArray *warnings;       /* of strings */
} status_t;

#define PROVIDER_NOTE                                                                                                  \
    "The Canonical Kubernetes provider itself carries out v1beta2.k8sd.io/in-place-upgrade-to on a group, with no "    \
    "gate or drain. Capstan's promises cover only requests on the Cluster and capstan/in-place-upgrade-to"

/* Pure. Takes the snapshot, which has PART_MACHINES, PART_CLASS and PART_ADDONS. */
struct status *status_new_take(struct snapshot *snapshot, int64_t now_ms);
void status_free(struct status *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(status_t, status_free)

/* An empty array that owns the statuses put in it. */
GPtrArray *statuses_new(void);

/* Whether the control plane, or a MachineDeployment of the topology, has not been given this version. */
bool some_group_lacks(const struct snapshot *snapshot, const char *version);

/* Whether a group has yet to be given the topology's version, or Cluster API still owes a hook a call. */
bool topology_pending(const struct snapshot *snapshot);

/* status_group.c */
struct group_status *group_status_new(const struct upgrade *upgrade, const struct holder *holder);
void group_status_free(struct group_status *group);
GPtrArray *machines_in_no_group(const struct upgrade *upgrade);
bool any_machine_failed(const struct upgrade *upgrade);

/* The decision's message, or the server's where that has more to tell. It may be NULL. */
const char *holder_peek_message(const struct upgrade *upgrade, const struct holder *holder);

/* Adds the warnings of the addons' decision that no addon's own report repeats. */
void add_addon_warnings(GPtrArray *warnings, const struct addons_decision *addons);

/* Adds a copy of the text, unless it is there already. */
void add_once(GPtrArray *texts, const char *text);

const char *state_name(enum state state);
const char *activity_name(enum activity activity);

/* status_print.c */
void status_show(struct screen *screen, const struct status *status);
void status_show_table(struct screen *screen, const GPtrArray *statuses, bool with_namespace);
json_t *status_to_json(const struct status *status);
json_t *statuses_to_json(const GPtrArray *statuses);
