#include "capstan/cache/config_cache.h"

#include "capstan/base/clock.h"
#include "capstan/base/text.h"

#include <pthread.h>

enum {
    SIZE_LIMIT = 96 << 20, /* as LAYER_SIZE_LIMIT counts; past it the largest go, and are read again when needed */
    READ_LIMIT = 4, /* at once: at the start, each worker would otherwise open a connection and parse a megabyte */
};

struct cached_config {
    struct config *config;
    bool catalog;
    char *uid;
    char *resource_version; /* NULL for an immutable ConfigMap, whose data outlasts its versions */
};

struct confirmation {
    int64_t began_ms;
    char found[];
};

/* One ConfigMap's lock, for as long as anyone holds it or waits for it. */
struct turns {
    int users;
    enum config_read read;              /* the holder's */
    int64_t held_ms;                    /* since when, or 0 */
    int64_t read_ms[CONFIG_READ_COUNT]; /* when the last of each began */
};

struct config_cache {
    pthread_mutex_t lock;
    GHashTable *by_key;
    size_t size;           /* no less than that of all in by_key */
    GHashTable *supposed;  /* of configs, by the same keys */
    GHashTable *confirmed; /* of confirmations, likewise */
    GHashTable *locked;    /* of turns, by uid */
    pthread_cond_t unlocked;
};

static void cached_free(void *value)
{
    struct cached_config *cached = value;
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
    cache->supposed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)config_unref);
    cache->confirmed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    cache->locked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    pthread_cond_init(&cache->unlocked, NULL);
    return cache;
}

void config_cache_free(struct config_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->by_key);
    g_hash_table_unref(cache->supposed);
    g_hash_table_unref(cache->confirmed);
    g_hash_table_unref(cache->locked);
    pthread_cond_destroy(&cache->unlocked);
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
    g_hash_table_remove(cache->confirmed, own_key);
    pthread_mutex_unlock(&cache->lock);
}

struct config *config_cache_get(struct config_cache *cache, const struct record *metadata, bool catalog)
{
    g_autofree char *key = cache_key(metadata->namespace, metadata->name, catalog);
    pthread_mutex_lock(&cache->lock);
    const struct cached_config *cached = g_hash_table_lookup(cache->by_key, key);
    const bool current =
        cached && text_equal(cached->uid, metadata->uid) &&
        (!cached->resource_version || text_equal(cached->resource_version, metadata->resource_version));
    struct config *config = current ? config_ref(cached->config) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return config;
}

/* Under the lock. The catalog stays, since every Cluster needs it. */
static void make_room(struct config_cache *cache, size_t wanted)
{
    while (cache->size + wanted > SIZE_LIMIT) {
        const void *largest = NULL;
        size_t most = 0;
        cache->size = 0;
        GHashTableIter each;
        g_hash_table_iter_init(&each, cache->by_key);
        for (void *key, *value; g_hash_table_iter_next(&each, &key, &value);) {
            const struct cached_config *cached = value;
            cache->size += cached->config->size;
            if (!cached->catalog && cached->config->size > most) {
                most = cached->config->size;
                largest = key;
            }
        }
        if (cache->size + wanted <= SIZE_LIMIT || !largest)
            break;
        g_hash_table_remove(cache->by_key, largest);
    }
    cache->size += wanted;
}

struct config *config_cache_put(struct config_cache *cache, const struct config_map *map, bool catalog)
{
    if (!cache)
        return config_parse(map->data, catalog);

    char *key = cache_key(map->record.namespace, map->record.name, catalog);
    g_autofree char *digest = config_digest(map->data);
    pthread_mutex_lock(&cache->lock);
    const struct cached_config *known = g_hash_table_lookup(cache->by_key, key);
    struct config *config = known && text_equal(known->config->digest, digest) ? config_ref(known->config) : NULL;
    pthread_mutex_unlock(&cache->lock);
    if (!config)
        config = config_parse(map->data, catalog);

    struct cached_config *cached = g_new0(struct cached_config, 1);
    cached->config = config_ref(config);
    cached->catalog = catalog;
    cached->uid = g_strdup(map->record.uid);
    cached->resource_version = map->immutable ? NULL : g_strdup(map->record.resource_version);
    pthread_mutex_lock(&cache->lock);
    g_hash_table_remove(cache->by_key, key);
    make_room(cache, config->size);
    g_hash_table_insert(cache->by_key, key, cached);
    pthread_mutex_unlock(&cache->lock);
    return config;
}

/* Under the lock. Waits for a second at most, so that one tenant's reads cannot stop another's. */
static struct turns *join_turns(struct config_cache *cache, const char *uid)
{
    const gint64 until_us = g_get_real_time() + G_USEC_PER_SEC;
    const struct timespec until = { until_us / G_USEC_PER_SEC, until_us % G_USEC_PER_SEC * 1000 };
    struct turns *turns = g_hash_table_lookup(cache->locked, uid);
    for (int late = 0; !turns && !late && g_hash_table_size(cache->locked) >= READ_LIMIT;) {
        late = pthread_cond_timedwait(&cache->unlocked, &cache->lock, &until);
        turns = g_hash_table_lookup(cache->locked, uid);
    }
    if (!turns) {
        turns = g_new0(struct turns, 1);
        g_hash_table_insert(cache->locked, g_strdup(uid), turns);
    }
    turns->users++;
    return turns;
}

bool config_cache_lock(struct config_cache *cache, const struct record *metadata, enum config_read read,
                       int64_t after_ms)
{
    pthread_mutex_lock(&cache->lock);
    struct turns *turns = join_turns(cache, metadata->uid);
    while (turns->held_ms)
        pthread_cond_wait(&cache->unlocked, &cache->lock);
    turns->read = read;
    turns->held_ms = clock_monotonic_ms();
    const bool answered = turns->read_ms[read] > after_ms;
    pthread_mutex_unlock(&cache->lock);
    return answered;
}

void config_cache_unlock(struct config_cache *cache, const struct record *metadata, bool has_read)
{
    pthread_mutex_lock(&cache->lock);
    struct turns *turns = g_hash_table_lookup(cache->locked, metadata->uid);
    if (has_read)
        turns->read_ms[turns->read] = turns->held_ms;
    turns->held_ms = 0;
    if (--turns->users == 0)
        g_hash_table_remove(cache->locked, metadata->uid);
    pthread_cond_broadcast(&cache->unlocked);
    pthread_mutex_unlock(&cache->lock);
}

void config_cache_confirm(struct config_cache *cache, const struct record *metadata, const char *found,
                          int64_t began_ms)
{
    const size_t size = strlen(found) + 1;
    struct confirmation *confirmation = g_malloc(sizeof *confirmation + size);
    confirmation->began_ms = began_ms;
    g_strlcpy(confirmation->found, found, size);
    pthread_mutex_lock(&cache->lock);
    g_hash_table_replace(cache->confirmed, cache_key(metadata->namespace, metadata->name, false), confirmation);
    pthread_mutex_unlock(&cache->lock);
}

bool config_cache_is_confirmed(struct config_cache *cache, const struct record *metadata, const char *expected,
                               int64_t after_ms)
{
    g_autofree char *key = cache_key(metadata->namespace, metadata->name, false);
    pthread_mutex_lock(&cache->lock);
    const struct confirmation *last = g_hash_table_lookup(cache->confirmed, key);
    const bool confirmed = last && last->began_ms > after_ms && text_equal(last->found, expected);
    pthread_mutex_unlock(&cache->lock);
    return confirmed;
}

void config_cache_suppose(struct config_cache *cache, const char *namespace, const char *name, const json_t *data,
                          bool catalog)
{
    struct config *config = config_parse(data, catalog);
    pthread_mutex_lock(&cache->lock);
    g_hash_table_replace(cache->supposed, cache_key(namespace, name, catalog), config);
    pthread_mutex_unlock(&cache->lock);
}

struct config *config_cache_get_supposed(struct config_cache *cache, const char *namespace, const char *name,
                                         bool catalog)
{
    if (!cache)
        return NULL;
    g_autofree char *key = cache_key(namespace, name, catalog);
    pthread_mutex_lock(&cache->lock);
    struct config *config = config_ref(g_hash_table_lookup(cache->supposed, key));
    pthread_mutex_unlock(&cache->lock);
    return config;
}
