#include "capstan/kube/record.h"

#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"

#include <string.h>

/* The texts that are its alone follow it in the same block. */
struct record *record_new(const struct record_type *type, const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const char *name = text_or_empty(json_peek_entry(metadata, "name"));
    const char *uid = text_or_empty(json_peek_entry(metadata, "uid"));
    const char *version = text_or_empty(json_peek_entry(metadata, "resourceVersion"));
    struct record *record = g_malloc0(type->size + strlen(name) + strlen(uid) + strlen(version) + 3);
    atomic_init(&record->references, 1);
    record->type = type;
    record->namespace = text_share(text_or_empty(json_peek_entry(metadata, "namespace")));
    record->name = (char *)record + type->size;
    record->uid = g_stpcpy(record->name, name) + 1;
    record->resource_version = g_stpcpy(record->uid, uid) + 1;
    g_stpcpy(record->resource_version, version);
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
    text_unshare(record->namespace);
    text_unshare(record->index);
    g_free(record);
}

static void unref_element(void *record)
{
    record_unref(record);
}

uint64_t resource_version_parse(const char *resource_version)
{
    return resource_version ? g_ascii_strtoull(resource_version, NULL, 10) : 0;
}

uint64_t record_version(const struct record *record)
{
    return resource_version_parse(record->resource_version);
}

bool record_is_at_least(const struct record *record, const char *resource_version)
{
    return resource_version && record_version(record) >= resource_version_parse(resource_version);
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
