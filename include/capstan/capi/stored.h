/* The records that Capstan stores as JSON in annotations. docs/architecture.md lists their members.
 * Any string may be NULL. Each `_parse` gives NULL for NULL, and each `_format` keeps the members that it does not
 * know. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    STORED_FORMAT = 2, /* a record without one has format 1 */
};

struct stored {
    char *text;
    bool understood; /* if not, a later build or a person wrote it, and no other member may be trusted */
};

enum phase {
    PHASE_DRAINING,
    PHASE_STARTING, /* its executor has yet to be seen at work */
    PHASE_EXECUTING,
    PHASE_VERIFYING,
    PHASE_FAILED,
};

/* On a Machine that is being worked on. It holds all that is needed to finish, whatever becomes of the request. */
struct claim {
    struct stored stored;
    char *operation;   /* the id of the one that made it */
    char *option;      /* snap: what to install */
    char *lost_change; /* snap: the change id of an earlier refresh whose end was not seen */
    char *job;         /* job: the Job's name */
    char *maintenance; /* its id, if this is one */
    char *reboot;      /* a maintenance's Always or IfRequired */
    char *boot_id;     /* the node's, before that reboot */
    char *version;     /* the least kubelet version that counts as success, if the goal names one */
    char *from;        /* the kubelet version before */
    char *pods;        /* while it drains: a hash of the uid of each pod that was there, with commas between */
    char *heartbeat;   /* while it is verified: the renewTime of the kubelet's Lease when first read */
    char *retry;       /* the value that capstan/retry had when it failed */
    char *reason;      /* this and the next two: what it is doing, waits for or failed on */
    char *object;
    char *message;
    enum phase phase;
    bool drain;
    bool first;         /* the first control-plane Machine of its operation */
    bool kubeadm;       /* its Job is the built-in one */
    bool rebooting;     /* its Job is the one that reboots */
    bool job_done;      /* ... and the user's has run before it */
    bool interim;       /* it goes only part of the way to its operation's goal */
    bool installed;     /* a retry has only to verify it */
    bool repeats;       /* an earlier attempt may have installed the version; once its Job is seen, it had */
    int64_t healthy_ms; /* while it soaks: since when it has been healthy; or 0 */
    int64_t since_ms;   /* when the phase began */
    int64_t mark_ms;    /* when a wait within the phase began, or 0 */
    int64_t timeout_ms;
};

struct claim *claim_parse(const char *text);
struct claim *claim_copy(const struct claim *claim);
bool claim_equal(const struct claim *a, const struct claim *b); /* `b` may be NULL */
char *claim_format(const struct claim *claim);
void claim_free(struct claim *claim);

enum trigger_name {
    TRIGGER_K8SD,     /* k8sd/in-place-upgrade-to */
    TRIGGER_CAPSTAN,  /* capstan/in-place-upgrade-to */
    TRIGGER_TOPOLOGY, /* a hook recorded a step of the control plane */
    TRIGGER_ROLLOUT,  /* Cluster API's rollout is updating the group's Machines in place */
    TRIGGER_MAINTENANCE,
    TRIGGER_CATCH_UP,
};

/* The annotations that hold the record of an operation. */
enum operation_key {
    KEY_REQUEST, /* by one of the first two triggers */
    KEY_STEP,    /* by one of the next two, with a version as its value */
    KEY_MAINTENANCE,
    KEY_CATCH_UP,
};

enum operation_state {
    OPERATION_ACTIVE,
    OPERATION_FAILED,
    OPERATION_DONE,
};

/* On a Cluster or a group. */
struct operation_record {
    struct stored stored;
    enum trigger_name trigger;
    enum operation_state state;
    char *id;
    char *value;  /* the option, the version or the maintenance's id */
    char *retry;  /* the value that capstan/retry had when it failed */
    char *reason; /* this and the next: why it did */
    char *failure;
    char *spent;           /* the capstan/in-place-upgrade-to that this request replaced, which must not run after it */
    int64_t not_before_ms; /* no Machine starts earlier; or 0 */
};

struct operation_record *operation_record_parse(const char *text, enum operation_key key);
struct operation_record *operation_record_copy(const struct operation_record *record);
char *operation_record_format(const struct operation_record *record);
/* Likewise, but the text of `stored`, which may be NULL, if nothing has changed: most passes change nothing. */
char *operation_record_reformat(const struct operation_record *record, const struct operation_record *stored);
void operation_record_free(struct operation_record *record);

/* On a control plane that is paused to be given a version. */
struct hand_over {
    struct stored stored;
    char *version;
    char *shape;          /* the group's, before that version */
    int64_t copied_ms;    /* when the Machines had been given it, or 0 */
    int64_t unhealthy_ms; /* since when a Machine has been unhealthy, or 0 */
};

struct hand_over *hand_over_parse(const char *text);
char *hand_over_format(const struct hand_over *hand_over);
void hand_over_free(struct hand_over *hand_over);

/* How far the user's checks have come at one point of one operation. */
struct checkpoint {
    struct stored stored;
    char *operation;
    char *point;
    char *passed; /* the names of those that have, with commas between */
    char *check;  /* the one that is waited for, or has failed */
    char *job;    /* ... and its Job's name */
    char *retry;  /* the value that capstan/retry had when it failed */
    char *reason; /* this and the next two: its blocker */
    char *object;
    char *message;
    int64_t since_ms;
    bool job_is_new; /* its name is not stored yet, and neither is this */
    bool job_seen;
    bool job_done;  /* it has succeeded, and is being deleted */
    bool job_spent; /* it is of an attempt that has failed: it may yet pass the check, but cannot fail it again */
    bool done;
};

/* On a Cluster, or on a Machine for the points that concern one. */
struct checkpoints {
    struct stored stored;
    GPtrArray *items; /* oldest first */
};

struct checkpoints *checkpoints_new(void);
struct checkpoints *checkpoints_parse(const char *text);
char *checkpoints_format(const struct checkpoints *checkpoints); /* NULL if there are none */
void checkpoints_free(struct checkpoints *checkpoints);

/* On a Cluster that waits for a window or a hold, neither of which tells when it began. */
struct wait_record {
    struct stored stored;
    char *reason;
    int64_t since_ms;
};

struct wait_record *wait_record_parse(const char *text);
char *wait_record_format(const struct wait_record *record);
void wait_record_free(struct wait_record *record);
