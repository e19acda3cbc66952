#include "capstan/kube/record.h"

#include "capstan/base/json.h"

#include <string.h>

static char *dup_or_empty(const json_t *metadata, const char *key)
{
    const char *text = json_peek_entry(metadata, key);
    return g_strdup(text ? text : "");
}

struct record *record_new(const struct record_type *type, const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    struct record *record = g_malloc0(type->size);
    atomic_init(&record->references, 1);
    record->type = type;
    record->namespace = dup_or_empty(metadata, "namespace");
    record->name = dup_or_empty(metadata, "name");
    record->uid = dup_or_empty(metadata, "uid");
    record->resource_version = dup_or_empty(metadata, "resourceVersion");
    record->deleting = json_peek_entry(metadata, "deletionTimestamp") != NULL;
    type->read(record, object);
    return record;
}

struct record *record_ref(const struct record *record)
{
    struct record *shared = (struct record *)record; /* the count is the one part that changes */
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void record_unref(struct record *record)
{
    if (!record || atomic_fetch_sub(&record->references, 1) > 1)
        return;

    if (record->type->clear)
        record->type->clear(record);
    g_free(record->namespace);
    g_free(record->name);
    g_free(record->uid);
    g_free(record->resource_version);
    g_free(record->index);
    g_free(record);
}

static void unref_element(void *record)
{
    record_unref(record);
}

bool record_is_at_least(const struct record *record, const char *resource_version)
{
    return resource_version &&
           g_ascii_strtoull(record->resource_version, NULL, 10) >= g_ascii_strtoull(resource_version, NULL, 10);
}

GPtrArray *records_new(void)
{
    return g_ptr_array_new_with_free_func(unref_element);
}

static int compare_names(const void *a, const void *b)
{
    const struct record *const *left = a;
    const struct record *const *right = b;
    return strcmp((*left)->name, (*right)->name);
}

void records_sort_by_name(GPtrArray *records)
{
    g_ptr_array_sort(records, compare_names);
}
