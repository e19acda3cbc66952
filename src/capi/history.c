/* The entries of a history, in memory. */
#include "capstan/capi/history.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "history_private.h"

enum {
    OBJECT_NAME_LIMIT = 253,
    TEXT_LIMIT = 256,
};

const struct resource history_resource = { "v1", "ConfigMap", "configmaps", &config_map_type, false };

char *history_map_name(const char *cluster)
{
    g_autofree char *name = g_strconcat(cluster, HISTORY_SUFFIX, NULL);
    return text_shorten_name(name, OBJECT_NAME_LIMIT);
}

bool history_is_of(const struct config_map *map, const struct record *cluster)
{
    g_autofree char *uid = g_strconcat("\"", cluster->uid, "\"", NULL);
    return map->history && (!map->owners || strstr(map->owners, uid));
}

static char *cut(const char *text)
{
    return text ? text_one_line(text, TEXT_LIMIT) : NULL;
}

bool history_text_is(const char *kept, const char *text)
{
    if (text_equal(kept, text))
        return true;
    g_autofree char *shortened = cut(text);
    return text_equal(kept, shortened);
}

static void entry_free(struct history_entry *entry)
{
    g_free(entry->id);
    g_free(entry->name);
    g_free(entry->from);
    g_free(entry->to);
    g_free(entry->retry);
    g_free(entry->reason);
    g_free(entry->message);
    g_clear_pointer(&entry->machines, g_hash_table_unref);
    g_free(entry);
}

struct history *history_new(void)
{
    struct history *history = g_new0(struct history, 1);
    history->entries = ARRAY_OWNING(entry_free);
    return history;
}

void history_free(struct history *history)
{
    if (history)
        g_ptr_array_unref(history->entries);
    g_free(history);
}

struct history_entry *history_add(struct history *history, const struct history_entry *entry)
{
    struct history_entry *copy = g_memdup2(entry, sizeof *entry);
    char **texts[] = { &copy->id, &copy->name, &copy->from, &copy->to, &copy->retry, &copy->reason, &copy->message };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = cut(*texts[i]);
    copy->number = 0;
    copy->machines = NULL;
    g_ptr_array_add(history->entries, copy);
    return copy;
}

struct history *history_copy_without_machines(const struct history *history)
{
    struct history *copy = history_new();
    copy->last = history->last;
    EACH (const struct history_entry, entry, history->entries)
        history_add(copy, entry)->number = entry->number;
    return copy;
}

bool history_is_recent(const struct history *history, const struct history_entry *entry)
{
    return entry->number > MAX(history->last - HISTORY_LIMIT, 0);
}

void history_touch(struct history *history, struct history_entry *entry)
{
    if (!history_is_recent(history, entry))
        entry->number = ++history->last;
    entry->unsaved = true;
}

void history_end(struct history *history, struct history_entry *entry, enum history_result result, int64_t now_ms)
{
    if (entry->result != RESULT_FAILED || result == RESULT_DONE) {
        entry->result = result;
        entry->finished_ms = now_ms;
    }
    entry->stage = entry->cause == CAUSE_ADDON ? ENTRY_CLOSED : ENTRY_ENDING;
    history_touch(history, entry);
}

void history_fail(struct history *history, struct history_entry *entry, const char *reason, const char *message,
                  int64_t now_ms)
{
    g_free(entry->reason);
    g_free(entry->message);
    entry->reason = cut(reason);
    entry->message = cut(message);
    entry->result = RESULT_FAILED;
    entry->finished_ms = now_ms;
    history_touch(history, entry);
}

bool history_has_open_operation(const struct history *history)
{
    EACH (const struct history_entry, entry, history->entries)
        if (entry->cause != CAUSE_ADDON && entry->stage != ENTRY_CLOSED)
            return true;
    return false;
}

struct history_entry *history_peek_addon(const struct history *history, const char *name)
{
    struct history_entry *newest = NULL;
    EACH (struct history_entry, entry, history->entries)
        if (entry->cause == CAUSE_ADDON && text_equal(entry->name, name) && (!newest || entry->number > newest->number))
            newest = entry;
    return newest;
}

bool history_is_indexed(const struct history *history, const struct history_entry *entry)
{
    return entry->stage != ENTRY_CLOSED ||
           (entry->cause == CAUSE_ADDON && entry->to && history_peek_addon(history, entry->name) == entry);
}

/* All are judged before any goes: without the removal of an addon, its installation would be its newest entry. */
void history_prune(struct history *history)
{
    g_autoptr(GPtrArray) spent = g_ptr_array_new();
    EACH (struct history_entry, entry, history->entries)
        if (!history_is_indexed(history, entry) &&
            !(history_is_recent(history, entry) && (history->whole || entry->unsaved)))
            g_ptr_array_add(spent, entry);
    EACH (struct history_entry, entry, spent)
        g_ptr_array_remove(history->entries, entry);
}

void history_saved(struct history *history)
{
    history->damaged = false;
    history->whole &= history_has_open_operation(history);
    EACH (struct history_entry, entry, history->entries)
        entry->unsaved = false;
    history_prune(history);
}

static void machine_free(void *data)
{
    struct history_machine *machine = data;
    g_free(machine->name);
    g_free(machine);
}

struct history_machine *history_add_machine(struct history_entry *entry, const char *name)
{
    if (!entry->machines)
        entry->machines = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, machine_free);
    struct history_machine *machine = g_new0(struct history_machine, 1);
    machine->name = cut(name);
    g_hash_table_replace(entry->machines, machine->name, machine);
    return machine;
}

static int compare_machines(const void *a, const void *b)
{
    const struct history_machine *left = *(const struct history_machine *const *)a;
    const struct history_machine *right = *(const struct history_machine *const *)b;
    if (left->started_ms != right->started_ms)
        return left->started_ms < right->started_ms ? -1 : 1;
    return strcmp(left->name, right->name);
}

GPtrArray *history_list_machines(const struct history_entry *entry)
{
    GPtrArray *list = g_ptr_array_new();
    g_autoptr(GList) machines = entry->machines ? g_hash_table_get_values(entry->machines) : NULL;
    for (const GList *at = machines; at; at = at->next)
        g_ptr_array_add(list, at->data);
    g_ptr_array_sort(list, compare_machines);
    return list;
}
