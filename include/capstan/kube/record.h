/* What is kept of an API object: immutable once parsed, reference-counted, and so safe to share between threads. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct record record_t; /* g_autoptr needs a one-word name */

/* How one kind becomes records. Its struct starts with a `struct record`. A `const char *` there is from text_share,
 * unless it says otherwise. */
struct record_type {
    size_t size;
    /* Fills the fields after the header. It takes whatever the server sends: what is missing stays zero. */
    void (*read)(struct record *record, const json_t *object);
    void (*clear)(struct record *record); /* may be NULL */
    /* The dotted paths that `read` looks at, ending in NULL; NULL for all. The rest is dropped before it is parsed, but
     * for apiVersion, kind and what the header needs. A path passes through arrays: "status.conditions.type" keeps that
     * member of each element. A key that holds dots is written as it is. metadata.managedFields is never kept. */
    const char *const *keep;
};

struct record {
    atomic_uint references;
    bool deleting;
    const struct record_type *type;
    const char *namespace; /* "" for a cluster-scoped object; none of these four is NULL */
    char *name;
    char *uid;
    char *resource_version;
    const char *index; /* set by `read` with text_share, or NULL: by this a store groups records within a namespace */
};

struct record *record_new(const struct record_type *type, const json_t *object);
struct record *record_ref(const struct record *record);
void record_unref(struct record *record); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(record_t, record_unref)

/* A resourceVersion is a number that only rises, and all custom resources share one such number. 0 for NULL. */
uint64_t resource_version_parse(const char *resource_version);
uint64_t record_version(const struct record *record);

/* Whether it is no older than a resourceVersion of the same kind. */
bool record_is_at_least(const struct record *record, const char *resource_version);

/* An empty array that owns the records put in it. */
GPtrArray *records_new(void);
void records_sort_by_name(GPtrArray *records);
