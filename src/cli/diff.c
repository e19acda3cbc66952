#include "diff.h"

#include "capstan/base/each.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Lines with the same text under the same keys are one. */
struct line {
    struct line *parent;
    char *text;
    size_t depth;
    unsigned left[2]; /* how often it has yet to come in each text */
};

enum side {
    BEFORE,
    AFTER,
};

static guint line_hash(const void *key)
{
    const struct line *line = key;
    return g_direct_hash(line->parent) * 31 + g_str_hash(line->text);
}

static gboolean line_equal(const void *a, const void *b)
{
    const struct line *left = a;
    const struct line *right = b;
    return left->parent == right->parent && g_str_equal(left->text, right->text);
}

/* A list may be indented no further than its key. */
static size_t depth_of(const char *text)
{
    const size_t indent = strspn(text, " ");
    return text[indent] ? 2 * indent + (text[indent] == '-') : SIZE_MAX;
}

static GPtrArray *read_lines(GHashTable *known, char **texts, enum side side)
{
    GPtrArray *lines = g_ptr_array_new();
    struct line *last = NULL;
    for (char **text = texts; *text && (**text || text[1]); text++) {
        struct line line = { last, *text, depth_of(*text), { 0 } };
        while (line.parent && line.parent->depth >= line.depth)
            line.parent = line.parent->parent;
        if (!(last = g_hash_table_lookup(known, &line)))
            g_hash_table_add(known, last = g_memdup2(&line, sizeof line));
        last->left[side]++;
        g_ptr_array_add(lines, last);
    }
    return lines;
}

static bool leads_to(const struct line *key, const struct line *line)
{
    while (line && line != key)
        line = line->parent;
    return line == key;
}

static void add_line(GPtrArray *diff, const struct line *line, const char *mark, const struct line *shown)
{
    const guint at = diff->len;
    for (const struct line *key = line->parent; key && !leads_to(key, shown); key = key->parent)
        g_ptr_array_insert(diff, (gint)at, g_strconcat("  ", key->text, NULL));
    g_ptr_array_add(diff, g_strconcat(mark, line->text, NULL));
}

/* Where both have changed, the deeper line first ends the key above. A line that has moved goes, and comes later. */
static bool comes_first(const struct line *old, const struct line *new)
{
    return new->left[BEFORE] == 0 &&
           (old->left[AFTER] > 0 || (new->parent != old->parent &&leads_to(old->parent, new)));
}

GPtrArray *diff_yaml(const char *before, const char *after)
{
    GPtrArray *diff = g_ptr_array_new_with_free_func(g_free);
    if (g_str_equal(before, after))
        return diff;

    g_auto(GStrv) old_texts = g_strsplit(before, "\n", -1);
    g_auto(GStrv) new_texts = g_strsplit(after, "\n", -1);
    g_autoptr(GHashTable) known = g_hash_table_new_full(line_hash, line_equal, g_free, NULL);
    g_autoptr(GPtrArray) old_lines = read_lines(known, old_texts, BEFORE);
    g_autoptr(GPtrArray) new_lines = read_lines(known, new_texts, AFTER);

    /* Under its keys nearly every line is unique, so one pass finds what the two have in common. */
    const struct line *shown = NULL;
    for (guint i = 0, j = 0;;) {
        struct line *old = each_peek(old_lines, i);
        struct line *new = each_peek(new_lines, j);
        const bool comes = new && (!old || old == new || comes_first(old, new));
        const bool goes = old && (!comes || old == new);
        if (!comes && !goes)
            return diff;
        if (comes != goes) {
            add_line(diff, comes ? new : old, comes ? "+ " : "- ", shown);
            shown = comes ? new : old;
        }
        if (goes) {
            old->left[BEFORE]--;
            i++;
        }
        if (comes) {
            new->left[AFTER]--;
            j++;
        }
    }
}
