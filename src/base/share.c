#include "capstan/base/share.h"

#include "capstan/base/json.h"

#include <glib.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>

enum {
    JSON_TEXT_LIMIT = 1024, /* a larger value is seldom repeated */
    JSON_COUNT_LIMIT = 64,
};

struct shared_text {
    unsigned holders;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *texts;  /* a set of the `text` of each shared_text */
static GHashTable *values; /* of recent JSON values, by their text */

static struct shared_text *holder_of(const char *text)
{
    return (struct shared_text *)(void *)(text - offsetof(struct shared_text, text));
}

const char *text_share(const char *text)
{
    if (!text)
        return NULL;
    pthread_mutex_lock(&lock);
    texts = texts ? texts : g_hash_table_new(g_str_hash, g_str_equal);
    char *shared = g_hash_table_lookup(texts, text);
    if (!shared) {
        const size_t size = strlen(text) + 1;
        struct shared_text *first = g_malloc0(sizeof *first + size);
        shared = first->text;
        g_strlcpy(shared, text, size);
        g_hash_table_add(texts, shared);
    }
    holder_of(shared)->holders++;
    pthread_mutex_unlock(&lock);
    return shared;
}

const char *text_share_take(char *text)
{
    const char *shared = text_share(text);
    g_free(text);
    return shared;
}

void text_unshare(const char *shared)
{
    if (!shared)
        return;
    pthread_mutex_lock(&lock);
    if (--holder_of(shared)->holders == 0) {
        g_hash_table_remove(texts, shared);
        g_free(holder_of(shared));
    }
    pthread_mutex_unlock(&lock);
}

static void release_value(void *value)
{
    json_decref(value);
}

/* Only recent values are remembered, since nothing tells when the last holder of one has let it go. */
json_t *json_share(json_t *value)
{
    g_autofree char *text = value ? json_to_text(value) : NULL;
    if (!text || strlen(text) > JSON_TEXT_LIMIT)
        return json_incref(value);

    pthread_mutex_lock(&lock);
    values = values ? values : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_value);
    json_t *shared = g_hash_table_lookup(values, text);
    if (!shared) {
        if (g_hash_table_size(values) == JSON_COUNT_LIMIT)
            g_hash_table_remove_all(values);
        shared = json_deep_copy(value); /* the caller may yet change its own */
        g_hash_table_insert(values, g_steal_pointer(&text), shared);
    }
    json_incref(shared);
    pthread_mutex_unlock(&lock);
    return shared;
}

void json_unshare(json_t *shared)
{
    pthread_mutex_lock(&lock);
    json_decref(shared);
    pthread_mutex_unlock(&lock);
}
