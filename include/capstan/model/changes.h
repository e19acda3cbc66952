/* What a decision wants done, and what it wants read first. Building this does no I/O. */
#pragma once

#include "capstan/base/error.h"
#include "capstan/kube/request.h"
#include "capstan/kube/resource.h"
#include "capstan/model/blocker.h"

struct write {
    enum api_site site;
    enum api_verb verb;
    char *path;
    json_t *body; /* or NULL */
    guint chain;
    unsigned harmless; /* the error codes, as HARMLESS bits, that neither fail the pass nor stop the chain */
    char *pod;         /* of an eviction: the uid by which the next snapshot tells of a refusal */
};
#define HARMLESS(code) (1U << (code))
#define HARMLESS_ALWAYS (~0U)

struct event {
    char *api_version;
    char *kind;
    struct record *about;
    enum event_type type;
    const char *name;        /* the Event's own reason, such as InPlaceUpgradeHeld: a literal */
    struct blocker *blocker; /* its message; with REASON_NONE unless it tells of a wait or a failure */
    bool told;               /* a notice that another Event has made needless */
    guint after;             /* it is sent once the write of this index has succeeded; unused in a notice */
};

typedef struct changes {
    GPtrArray *writes;      /* in order; a failure stops the rest of its chain */
    GPtrArray *events;      /* of things done: each is sent, and logged, when its write succeeds */
    GPtrArray *notices;     /* of things that stand: each is sent, and logged, when it first appears */
    GPtrArray *reads;       /* of node_read: what the snapshot lacks of the nodes */
    GPtrArray *check_reads; /* of check_read: the same, for the user's checks */
    bool wants_addons;      /* it lacks addons_waiting */
    int64_t again_ms;       /* look again after this long even if nothing changes; 0 for no need */
    bool needs_live;        /* the cache lacked something that the decision needs */
    guint chain;
    guint last_write;
} changes_t;

struct changes *changes_new(void);
void changes_free(struct changes *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(changes_t, changes_free)

/* Later writes go ahead even if earlier ones fail. */
void changes_new_chain(struct changes *changes);

/* Takes `path` and `body`. A DELETE of what is gone succeeds. The result is borrowed. */
struct write *changes_write_take(struct changes *changes, enum api_site site, enum api_verb verb, char *path,
                                 json_t *body);

/* Takes the write that was last added out of its chain: it waits for no other, and none waits for it. */
void changes_set_aside(struct changes *changes);

/* The body of a merge patch of the object, locked to the resourceVersion that was read, for the caller to fill. All
 * changes to one object share one patch, which keeps the place in the order that it got first. */
json_t *changes_patch(struct changes *changes, enum api_site site, const struct resource *resource,
                      const struct record *object);

/* Sets an annotation in such a patch; NULL removes it. */
void patch_annotate(json_t *patch, const char *key, const char *value);

/* Patches an annotation in the management cluster, if `wanted` differs from `current`. Returns whether it does. */
bool changes_annotate(struct changes *changes, const struct resource *resource, const struct record *object,
                      const char *key, const char *current, const char *wanted);

/* Tells of the write that was last added or changed. */
void changes_event_take(struct changes *changes, const struct resource *resource, const struct record *about,
                        enum event_type type, const char *name, struct blocker *blocker);

void changes_notice_take(struct changes *changes, const struct resource *resource, const struct record *about,
                         enum event_type type, const char *name, struct blocker *blocker);

/* Of several delays the shortest counts. */
void changes_again(struct changes *changes, int64_t delay_ms);

/* Whether these may be acted on only if they came from a live read. */
bool changes_want_live(const struct changes *changes);
