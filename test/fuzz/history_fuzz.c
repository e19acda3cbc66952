/* A history's ConfigMap: its index on the first line, and a key of its data on each other. Whatever they hold, a
 * Cluster with nothing under way closes every entry, and what is then written can be read again. */
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/model/history.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t length)
{
    g_autofree char *text = g_utf8_make_valid(bytes, (gssize)length);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 2 * HISTORY_LIMIT);
    json_auto_t *data = json_object();
    for (size_t i = 1; lines[0] && lines[i]; i++)
        json_object_set_new(data, lines[i], json_string(lines[i]));
    g_autoptr(history_t) history = history_parse(lines[0]);
    history_fill(history, data);

    struct cluster cluster = { .record.name = "c" };
    const struct snapshot snapshot = { .cluster = &cluster };
    history_follow_operations(history, &snapshot, 1);
    history_follow_machines(history, &snapshot, 1);
    history_follow_addons(history, NULL, NULL, 1);
    EACH (const struct history_entry, entry, history->entries)
        g_assert(entry->stage == ENTRY_CLOSED);

    g_autofree char *index = history_format_index(history);
    json_auto_t *written = history_format_unsaved(history);
    history_saved(history);
    g_autoptr(history_t) again = history_parse(index);
    g_assert(!again->damaged && !again->later);
    g_assert(json_object_size(written) <= HISTORY_LIMIT && history_fill(again, written) == 0);
}
