#include "capstan/kube/store.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "wait.h"

/* The records of one namespace that have one index, borrowed. Most groups have one or a few, so each is one block. */
struct index_group {
    const char *namespace; /* both are borrowed from the records, which share them */
    const char *index;
    size_t count;
    struct record *records[];
};

struct store {
    pthread_mutex_t lock;
    GHashTable *records; /* a set that owns them, compared by namespace and name */
    GHashTable *groups;  /* a set that owns them */
    unsigned lists;
    uint64_t version;
    pthread_cond_t advanced;
};

static guint hash_identity(const void *element)
{
    const struct record *record = element;
    return g_str_hash(record->namespace) * 31 + g_str_hash(record->name);
}

static gboolean same_identity(const void *a, const void *b)
{
    const struct record *left = a;
    const struct record *right = b;
    return text_equal(left->name, right->name) && text_equal(left->namespace, right->namespace);
}

static void unref_record(void *record)
{
    record_unref(record);
}

static guint hash_group(const void *element)
{
    const struct index_group *group = element;
    return g_str_hash(group->namespace) * 31 + g_str_hash(group->index);
}

static gboolean same_group(const void *a, const void *b)
{
    const struct index_group *left = a;
    const struct index_group *right = b;
    return text_equal(left->index, right->index) && text_equal(left->namespace, right->namespace);
}

static struct index_group *find_group(const struct store *store, const char *namespace, const char *index)
{
    const struct index_group probe = { text_or_empty(namespace), index, 0 };
    return index ? g_hash_table_lookup(store->groups, &probe) : NULL;
}

static void join_group(struct store *store, struct record *record)
{
    struct index_group *group = find_group(store, record->namespace, record->index);
    const size_t count = group ? group->count : 0;
    if (group)
        g_hash_table_steal(store->groups, group);
    group = g_realloc(group, sizeof *group + (count + 1) * sizeof(struct record *));
    group->namespace = record->namespace;
    group->index = record->index;
    group->count = count + 1;
    group->records[count] = record;
    g_hash_table_add(store->groups, group);
}

static void leave_group(struct store *store, const struct record *record)
{
    struct index_group *group = find_group(store, record->namespace, record->index);
    size_t place = 0;
    while (group->records[place] != record)
        place++;
    group->records[place] = group->records[--group->count];
    if (group->count == 0)
        g_hash_table_remove(store->groups, group);
}

static struct record *find(const struct store *store, const char *namespace, const char *name)
{
    const struct record probe = { .namespace = namespace ? namespace : "", .name = (char *)name };
    return name ? g_hash_table_lookup(store->records, &probe) : NULL;
}

static void insert(struct store *store, const struct record *record)
{
    struct record *kept = record_ref(record);
    g_hash_table_add(store->records, kept);
    store->version = MAX(store->version, record_version(record));
    pthread_cond_broadcast(&store->advanced);
    if (record->index)
        join_group(store, kept);
}

static struct record *extract(struct store *store, const char *namespace, const char *name)
{
    struct record *record = find(store, namespace, name);
    if (!record)
        return NULL;

    g_hash_table_steal(store->records, record);
    if (record->index)
        leave_group(store, record);
    return record;
}

static GPtrArray *collect(const struct store *store, const char *namespace)
{
    GPtrArray *records = records_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, store->records);
    for (void *element; g_hash_table_iter_next(&each, &element, NULL);) {
        const struct record *record = element;
        if (!namespace || text_equal(record->namespace, namespace))
            g_ptr_array_add(records, record_ref(record));
    }
    return records;
}

struct store *store_new(void)
{
    struct store *store = g_new0(struct store, 1);
    pthread_mutex_init(&store->lock, NULL);
    condition_init(&store->advanced);
    store->records = g_hash_table_new_full(hash_identity, same_identity, unref_record, NULL);
    store->groups = g_hash_table_new_full(hash_group, same_group, g_free, NULL);
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;

    g_hash_table_unref(store->groups);
    g_hash_table_unref(store->records);
    pthread_cond_destroy(&store->advanced);
    pthread_mutex_destroy(&store->lock);
    g_free(store);
}

unsigned store_count_lists(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    const unsigned lists = store->lists;
    pthread_mutex_unlock(&store->lock);
    return lists;
}

bool store_synced(struct store *store)
{
    return store_count_lists(store) > 0;
}

uint64_t store_version(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    const uint64_t version = store->version;
    pthread_mutex_unlock(&store->lock);
    return version;
}

void store_await(struct store *store, uint64_t version, int64_t deadline_ms)
{
    pthread_mutex_lock(&store->lock);
    while (store->version < version && clock_monotonic_ms() < deadline_ms)
        condition_wait_until(&store->advanced, &store->lock, deadline_ms);
    pthread_mutex_unlock(&store->lock);
}

struct record *store_get(struct store *store, const char *namespace, const char *name)
{
    pthread_mutex_lock(&store->lock);
    const struct record *found = find(store, namespace, name);
    struct record *record = found ? record_ref(found) : NULL;
    pthread_mutex_unlock(&store->lock);
    return record;
}

GPtrArray *store_by_index(struct store *store, const char *namespace, const char *index)
{
    GPtrArray *records = records_new();
    pthread_mutex_lock(&store->lock);
    const struct index_group *group = find_group(store, namespace, index);
    for (size_t i = 0; group && i < group->count; i++)
        g_ptr_array_add(records, record_ref(group->records[i]));
    pthread_mutex_unlock(&store->lock);
    records_sort_by_name(records);
    return records;
}

size_t store_count_index(struct store *store, const char *namespace, const char *index)
{
    pthread_mutex_lock(&store->lock);
    const struct index_group *group = find_group(store, namespace, index);
    const size_t count = group ? group->count : 0;
    pthread_mutex_unlock(&store->lock);
    return count;
}

GPtrArray *store_all(struct store *store, const char *namespace)
{
    pthread_mutex_lock(&store->lock);
    GPtrArray *records = collect(store, namespace);
    pthread_mutex_unlock(&store->lock);
    return records;
}

struct record *store_put(struct store *store, const struct record *record)
{
    pthread_mutex_lock(&store->lock);
    struct record *before = extract(store, record->namespace, record->name);
    insert(store, record);
    pthread_mutex_unlock(&store->lock);
    return before;
}

struct record *store_remove(struct store *store, const char *namespace, const char *name)
{
    pthread_mutex_lock(&store->lock);
    struct record *before = extract(store, namespace, name);
    pthread_mutex_unlock(&store->lock);
    return before;
}

GPtrArray *store_replace(struct store *store, const GPtrArray *records)
{
    pthread_mutex_lock(&store->lock);
    GPtrArray *before = collect(store, NULL);
    g_hash_table_remove_all(store->groups);
    g_hash_table_remove_all(store->records);
    store->version = 0;
    EACH (const struct record, record, records)
        if (!find(store, record->namespace, record->name))
            insert(store, record);
    store->lists++;
    pthread_mutex_unlock(&store->lock);
    return before;
}
