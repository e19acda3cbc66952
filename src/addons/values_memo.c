#include "values.h"

#include "capstan/base/text.h"

#include <pthread.h>
#include <string.h>

enum {
    MEMO_SIZE_LIMIT = 2 * LAYER_SIZE_LIMIT, /* past it, the memo starts afresh */
    MEMO_OVERHEAD = 256,
    MEMO_HASH_DIGITS = 32,
};

struct values_memo {
    pthread_mutex_t lock;
    GHashTable *by_key;
    size_t size;
};

static void values_free(void *values)
{
    values_clear(values);
    g_free(values);
}

struct values_memo *values_memo_new(void)
{
    struct values_memo *memo = g_new0(struct values_memo, 1);
    pthread_mutex_init(&memo->lock, NULL);
    memo->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, values_free);
    return memo;
}

void values_memo_free(struct values_memo *memo)
{
    g_hash_table_unref(memo->by_key);
    pthread_mutex_destroy(&memo->lock);
    g_free(memo);
}

static struct values values_copy(const struct values *values)
{
    return (struct values){ g_strdup(values->text), g_strdup(values->problem) };
}

struct values values_recall(struct values_memo *memo, const char *key, const struct entry *const entries[LAYER_COUNT])
{
    if (!memo)
        return values_compose(entries);
    const struct entry *chart = entries[LAYER_CHARTS];
    g_autofree char *whole = g_strjoin(" ", key, chart ? json_string_value(chart->fields[FIELD_VALUES]) : NULL, NULL);
    g_autofree char *hash = text_hash(whole, MEMO_HASH_DIGITS);

    pthread_mutex_lock(&memo->lock);
    const struct values *known = g_hash_table_lookup(memo->by_key, hash);
    struct values values = known ? values_copy(known) : (struct values){ 0 };
    pthread_mutex_unlock(&memo->lock);
    if (known)
        return values;

    values = values_compose(entries);
    const struct values kept = values_copy(&values);
    pthread_mutex_lock(&memo->lock);
    if (memo->size > MEMO_SIZE_LIMIT) {
        g_hash_table_remove_all(memo->by_key);
        memo->size = 0;
    }
    memo->size += MEMO_OVERHEAD + strlen(text_or_empty(kept.text));
    g_hash_table_replace(memo->by_key, g_steal_pointer(&hash), g_memdup2(&kept, sizeof kept));
    pthread_mutex_unlock(&memo->lock);
    return values;
}
