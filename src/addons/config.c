#include "capstan/addons/config.h"

#include "capstan/addons/decide.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <pthread.h>
#include <string.h>

enum {
    DIGEST_DIGITS = 32,
};

/* GLib's own counted boxes would hide their atomics from the thread sanitizer. */
struct counted_config {
    struct config config;
    atomic_uint references;
};

static char *digest_of(const json_t *data)
{
    g_autofree char *text = json_to_text(data);
    return text_hash(text, DIGEST_DIGITS);
}

static void free_entry(void *entry)
{
    entry_free(entry);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp((*(const struct entry *const *)a)->name, (*(const struct entry *const *)b)->name);
}

struct config *config_parse(const json_t *data, bool catalog)
{
    struct counted_config *counted = g_new0(struct counted_config, 1);
    atomic_init(&counted->references, 1);
    struct config *config = &counted->config;
    config->entries = g_ptr_array_new_with_free_func(free_entry);
    config->digest = digest_of(data);
    config->too_many = json_object_size(data) > ADDON_COUNT_LIMIT;

    const char *name;
    const json_t *text;
    json_object_foreach (config->too_many ? NULL : (json_t *)data, name, text)
        g_ptr_array_add(config->entries, entry_parse(name, text, catalog));
    g_ptr_array_sort(config->entries, compare_entries);
    return config;
}

struct config *config_ref(const struct config *config)
{
    if (config)
        atomic_fetch_add(&((struct counted_config *)config)->references, 1);
    return (struct config *)config;
}

void config_unref(struct config *config)
{
    if (!config || atomic_fetch_sub(&((struct counted_config *)config)->references, 1) > 1)
        return;
    g_ptr_array_unref(config->entries);
    g_free(config->digest);
    g_free(config);
}

const struct entry *config_peek(const struct config *config, const char *name)
{
    EACH (const struct entry, entry, config ? config->entries : NULL)
        if (text_equal(entry->name, name))
            return entry;
    return NULL;
}

struct cached {
    struct config *config;
    char *uid;
    char *resource_version; /* NULL for an immutable ConfigMap, whose data outlasts its versions */
};

struct config_cache {
    pthread_mutex_t lock;
    GHashTable *by_key;
};

static void cached_free(void *value)
{
    struct cached *cached = value;
    config_unref(cached->config);
    g_free(cached->uid);
    g_free(cached->resource_version);
    g_free(cached);
}

/* A Cluster may name the catalog as its own, and an entry's problems say which of the two it was read as. */
static char *cache_key(const char *namespace, const char *name, bool catalog)
{
    return g_strconcat(namespace, "/", name, catalog ? "/catalog" : "", NULL);
}

struct config_cache *config_cache_new(void)
{
    struct config_cache *cache = g_new0(struct config_cache, 1);
    pthread_mutex_init(&cache->lock, NULL);
    cache->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cached_free);
    return cache;
}

void config_cache_free(struct config_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->by_key);
    pthread_mutex_destroy(&cache->lock);
    g_free(cache);
}

void config_cache_forget(struct config_cache *cache, const char *namespace, const char *name)
{
    g_autofree char *own_key = cache_key(namespace, name, false);
    g_autofree char *catalog_key = cache_key(namespace, name, true);
    pthread_mutex_lock(&cache->lock);
    g_hash_table_remove(cache->by_key, own_key);
    g_hash_table_remove(cache->by_key, catalog_key);
    pthread_mutex_unlock(&cache->lock);
}

struct config *config_cache_get(struct config_cache *cache, const struct record *metadata, bool catalog)
{
    g_autofree char *key = cache_key(metadata->namespace, metadata->name, catalog);
    pthread_mutex_lock(&cache->lock);
    const struct cached *cached = g_hash_table_lookup(cache->by_key, key);
    const bool current =
        cached && text_equal(cached->uid, metadata->uid) &&
        (!cached->resource_version || text_equal(cached->resource_version, metadata->resource_version));
    struct config *config = current ? config_ref(cached->config) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return config;
}

struct config *config_cache_put(struct config_cache *cache, const struct config_map *map, bool catalog)
{
    if (!cache)
        return config_parse(map->data, catalog);

    char *key = cache_key(map->record.namespace, map->record.name, catalog);
    g_autofree char *digest = digest_of(map->data);
    pthread_mutex_lock(&cache->lock);
    const struct cached *known = g_hash_table_lookup(cache->by_key, key);
    struct config *config = known && text_equal(known->config->digest, digest) ? config_ref(known->config) : NULL;
    pthread_mutex_unlock(&cache->lock);
    if (!config)
        config = config_parse(map->data, catalog);

    struct cached *cached = g_new0(struct cached, 1);
    cached->config = config_ref(config);
    cached->uid = g_strdup(map->record.uid);
    cached->resource_version = map->immutable ? NULL : g_strdup(map->record.resource_version);
    pthread_mutex_lock(&cache->lock);
    g_hash_table_replace(cache->by_key, key, cached);
    pthread_mutex_unlock(&cache->lock);
    return config;
}
