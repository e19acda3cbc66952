/* The objects of both API servers. A write makes a new JSON value, so whoever keeps an old one has a stale copy. */
#pragma once

#include "capstan/kube/record.h"

enum object_kind {
    CLUSTERS,
    CONTROL_PLANES,
    DEPLOYMENTS,
    MACHINES,
    WATCHED_KINDS, /* the kinds above change while Capstan watches them */
    CRDS = WATCHED_KINDS,
    EXTENSION_CONFIGS,
    SECRETS,
    EVENTS,
    NODES, /* from here on, the workload cluster's */
    LEASES,
    PODS,
    JOBS,
    NAMESPACES,
    STORAGE_CLUSTERS,
    OBJECT_KINDS,
};

/* It lasts as long as the history, so that nobody is left with a dangling pointer. */
struct object {
    enum object_kind kind;
    char *namespace; /* "" for none */
    char *name;
    json_t *json;          /* NULL once it is deleted */
    struct record *record; /* parsed on demand, until the next write */
    bool unwatched;        /* its last change has not reached Capstan's cache */
    void *owner;           /* the struct node, group, pod or job that it stands for */
};

/* `changed` hears of each write, with the value before it: NULL for a new object. */
void objects_begin(void (*changed)(struct object *object, const json_t *before));
void objects_end(void);

/* It changes with every write. */
int objects_revision(void);

/* Deleted ones too. */
const GPtrArray *objects_peek(enum object_kind kind);
struct object *object_find(enum object_kind kind, const char *namespace, const char *name);

struct object *object_add_take(enum object_kind kind, const char *namespace, const char *name, void *owner,
                               json_t *json);
void object_replace_take(struct object *object, json_t *json);
void object_delete(struct object *object);

/* Merge patches. One that changes nothing is no write, and nor is one to a deleted object. */
void object_merge(struct object *object, const json_t *patch);
void object_patch(struct object *object, const char *pack_format, ...);
void object_annotate(struct object *object, const char *key, const char *value);

const char *annotation_of(const json_t *json, const char *key);
json_t *condition_new(const char *type, const char *status);
json_t *timestamp_new(int64_t epoch_ms);
