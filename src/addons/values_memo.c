#include "values.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <pthread.h>
#include <string.h>

enum {
    MEMO_NOTE_LIMIT = 32 * 1024,   /* past it, the memo starts afresh */
    MEMO_TEXT_LIMIT = 1024 * 1024, /* what a ConfigMap holds without aliases; past it, a text is composed when needed */
    MEMO_HASH_DIGITS = 32,
    LONG_TEXT = 4096, /* a shorter one is hashed about as fast as its revision is looked up */
};

/* What composing has come to; or, in `text` alone, a revision. */
struct note {
    bool accepted;
    size_t length;
    char *text; /* NULL if there was no room for it */
    char *problem;
};

struct values_memo {
    pthread_mutex_t lock;
    GHashTable *by_key;
    size_t text_size;
    GSList *claimed; /* the keys that a thread is composing */
    pthread_cond_t released;
};

static void note_free(void *element)
{
    struct note *note = element;
    g_free(note->text);
    g_free(note->problem);
    g_free(note);
}

struct values_memo *values_memo_new(void)
{
    struct values_memo *memo = g_new0(struct values_memo, 1);
    pthread_mutex_init(&memo->lock, NULL);
    memo->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, note_free);
    pthread_cond_init(&memo->released, NULL);
    return memo;
}

void values_memo_free(struct values_memo *memo)
{
    g_hash_table_unref(memo->by_key);
    pthread_cond_destroy(&memo->released);
    pthread_mutex_destroy(&memo->lock);
    g_free(memo);
}

/* Gives the note's numbers, and a copy of each string that is asked for. */
static bool recall(struct values_memo *memo, const char *key, struct note *out, char **out_text, char **out_problem)
{
    if (!memo)
        return false;
    pthread_mutex_lock(&memo->lock);
    const struct note *note = g_hash_table_lookup(memo->by_key, key);
    if (note)
        *out = (struct note){ .accepted = note->accepted, .length = note->length };
    if (note && out_text)
        *out_text = g_strdup(note->text);
    if (note && out_problem)
        *out_problem = g_strdup(note->problem);
    pthread_mutex_unlock(&memo->lock);
    return note != NULL;
}

static void remember(struct values_memo *memo, const char *key, struct note note)
{
    if (!memo)
        return;
    pthread_mutex_lock(&memo->lock);
    if (g_hash_table_size(memo->by_key) >= MEMO_NOTE_LIMIT) {
        g_hash_table_remove_all(memo->by_key);
        memo->text_size = 0;
    }
    if (!g_hash_table_contains(memo->by_key, key)) {
        const bool fits = note.text && note.length <= MEMO_TEXT_LIMIT - memo->text_size;
        memo->text_size += fits ? note.length : 0;
        note.text = fits ? g_strdup(note.text) : NULL;
        note.problem = g_strdup(note.problem);
        g_hash_table_insert(memo->by_key, g_strdup(key), g_memdup2(&note, sizeof note));
    }
    pthread_mutex_unlock(&memo->lock);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* An edit reaches all of a ConfigMap's Clusters at once. One thread composes, and the others wait for its note. */
static void claim(struct values_memo *memo, char *key)
{
    if (!memo)
        return;
    pthread_mutex_lock(&memo->lock);
    while (g_slist_find_custom(memo->claimed, key, compare_keys))
        pthread_cond_wait(&memo->released, &memo->lock);
    memo->claimed = g_slist_prepend(memo->claimed, key);
    pthread_mutex_unlock(&memo->lock);
}

static void release(struct values_memo *memo, const char *key)
{
    if (!memo)
        return;
    pthread_mutex_lock(&memo->lock);
    memo->claimed = g_slist_remove(memo->claimed, key);
    pthread_cond_broadcast(&memo->released);
    pthread_mutex_unlock(&memo->lock);
}

char *values_key(const char *addon, const struct config *catalog, const struct entry *const entries[LAYER_COUNT])
{
    const struct entry *chart = entries[LAYER_CHARTS];
    g_autofree char *whole = g_strjoin(" ", addon, catalog ? catalog->digest : "",
                                       chart ? json_string_value(chart->fields[FIELD_VALUES]) : NULL, NULL);
    return text_hash(whole, MEMO_HASH_DIGITS);
}

bool values_check(const struct addon *addon, char **out_problem)
{
    struct note note;
    if (recall(addon->memo, addon->values_key, &note, NULL, out_problem))
        return note.accepted;

    claim(addon->memo, addon->values_key);
    if (!recall(addon->memo, addon->values_key, &note, NULL, out_problem)) {
        g_auto(values_t) values = values_compose(addon->entries);
        note = (struct note){ values.text != NULL, strlen(text_or_empty(values.text)), values.text, values.problem };
        if (note.length < SMALL_ENTRY_SIZE)
            note.text = NULL;
        remember(addon->memo, addon->values_key, note);
        *out_problem = g_steal_pointer(&values.problem);
    }
    release(addon->memo, addon->values_key);
    return note.accepted;
}

char *addon_values(const struct addon *addon)
{
    struct note note;
    char *text = NULL;
    if (recall(addon->memo, addon->values_key, &note, &text, NULL) && text)
        return text;
    g_auto(values_t) values = values_compose(addon->entries);
    return g_steal_pointer(&values.text);
}

/* NULL if the revision is not worth a note. */
static char *revision_key(const struct addon *addon, const json_t *spec)
{
    struct note note;
    if (!recall(addon->memo, addon->values_key, &note, NULL, NULL) || note.length < LONG_TEXT)
        return NULL;
    g_autofree char *written = json_to_text(spec);
    g_autofree char *whole = g_strconcat(addon->values_key, written, NULL);
    return text_hash(whole, MEMO_HASH_DIGITS);
}

char *values_recall_revision(const struct addon *addon, const json_t *spec)
{
    g_autofree char *key = revision_key(addon, spec);
    struct note note;
    char *revision = NULL;
    if (key && recall(addon->memo, key, &note, &revision, NULL))
        return revision;

    g_autofree char *text = addon_values(addon);
    revision = values_revision(text, spec);
    if (key)
        remember(addon->memo, key, (struct note){ .text = revision });
    return revision;
}
