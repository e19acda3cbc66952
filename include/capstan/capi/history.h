/* A Cluster's history, as its ConfigMap stores it. docs/history.md describes the format. Any string may be NULL.
 *
 * Each entry has a key of the data to itself, in a ring. An annotation, the index, repeats the little that deciding
 * needs. So the watch of metadata tells whether anything is new, and an entry is added without reading the others. */
#pragma once

#include "capstan/capi/addon_kinds.h"
#include "capstan/kube/resource.h"

#include <stdint.h>

#define HISTORY_SUFFIX "-capstan-history" /* after a Cluster's name */

enum {
    HISTORY_FORMAT = 1,
    HISTORY_LIMIT = 50,
    HISTORY_MACHINE_LIMIT = 2000, /* in all entries together: with the longest names, that still fits in 1 MiB */
};

enum history_cause {
    CAUSE_REQUEST, /* an annotation */
    CAUSE_TOPOLOGY,
    CAUSE_ROLLOUT, /* Cluster API's, in place, without a topology */
    CAUSE_MAINTENANCE,
    CAUSE_CATCH_UP,
    CAUSE_ADDON,
};

enum history_scope {
    HISTORY_OF_CLUSTER,
    HISTORY_OF_CONTROL_PLANE,
    HISTORY_OF_DEPLOYMENT,
};

enum history_stage {
    ENTRY_CLOSED,
    ENTRY_OPEN,   /* under way, or failed and still asked for */
    ENTRY_ENDING, /* it has its result, and a Machine has yet to finish */
};

enum history_result {
    RESULT_IN_PROGRESS,
    RESULT_DONE,
    RESULT_FAILED,
    RESULT_CANCELLED,
    RESULT_SUPERSEDED,
};

/* Its last attempt. A time that nobody saw is 0. */
struct history_machine {
    char *name;
    enum history_result result;
    int retries;
    int64_t started_ms;
    int64_t finished_ms;
    bool watched; /* not stored: this process has seen it under way, and so can tell when it ends */
};

struct history_entry {
    int64_t number; /* from 1 on; 0 for an addon as it was found, which is no entry of the history */
    enum history_cause cause;
    enum history_scope scope;
    enum history_stage stage;
    enum history_result result;
    char *id;   /* the operation's, or the revision of the addon's proxy */
    char *name; /* of the Cluster, the group, the maintenance or the addon */
    char *from;
    char *to;    /* NULL for the removal of an addon */
    char *retry; /* a hash of capstan/retry at the last failure, which the next two describe */
    char *reason;
    char *message;
    int retries;
    int machines_omitted;
    int64_t started_ms;
    int64_t finished_ms;
    GHashTable *machines; /* by name; or NULL */
    bool unsaved;
};

typedef struct history {
    GPtrArray *entries;
    int64_t last; /* the highest number that has been given */
    bool whole;   /* it has the data's entries and Machines, not only the index's */
    bool damaged; /* the index could not be read, so the data has to be */
    bool later;   /* a later release wrote it, and nothing was read */
} history_t;

extern const struct resource history_resource; /* ConfigMaps, with their data */

char *history_map_name(const char *cluster);

/* False for a user's ConfigMap of that name, and for an earlier Cluster's, which is about to be collected. */
bool history_is_of(const struct config_map *map, const struct record *cluster);

const char *history_kind_name(enum history_cause cause);
const char *history_result_name(enum history_result result);

/* From the index, which may be anything. NULL gives the history of a Cluster that has none yet. */
struct history *history_parse(const char *index);

/* Adds the ConfigMap's data, which may be NULL. Returns how many of its keys cannot be read. */
unsigned history_fill(struct history *history, const json_t *data);

char *history_format_index(const struct history *history);

/* The keys of the data that have changed. */
json_t *history_format_unsaved(const struct history *history);

/* Forgets the entries that neither deciding nor the next write needs. */
void history_prune(struct history *history);

/* Notes that those keys have been written, and prunes. It stays whole only while an operation is open. */
void history_saved(struct history *history);

struct history *history_copy_without_machines(const struct history *history);
void history_free(struct history *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(history_t, history_free)

/* Adds a copy, with its texts cut to size and no number. It is stored once it is touched. */
struct history_entry *history_add(struct history *history, const struct history_entry *entry);

/* Notes a change. An entry that is not among the last HISTORY_LIMIT becomes the newest. */
void history_touch(struct history *history, struct history_entry *entry);

/* Ends an entry. One that has failed stays so, unless it has come right. */
void history_end(struct history *history, struct history_entry *entry, enum history_result result, int64_t now_ms);
void history_fail(struct history *history, struct history_entry *entry, const char *reason, const char *message,
                  int64_t now_ms);

/* Whether a text of an entry was made from this one. */
bool history_text_is(const char *kept, const char *text);

bool history_has_open_operation(const struct history *history);

/* The addon's newest entry, or NULL. */
struct history_entry *history_peek_addon(const struct history *history, const char *name);

struct history_machine *history_add_machine(struct history_entry *entry, const char *name);

/* Borrowed, in the order in which they started. */
GPtrArray *history_list_machines(const struct history_entry *entry);
