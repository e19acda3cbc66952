/* A history as text: its index, and the keys of its ConfigMap's data. */
#include "history_private.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#define NUMBER_LIMIT (G_MAXINT64 / 2)

enum {
    COUNT_LIMIT = 1000000,
};

static const char *const causes[] = { "request", "topology", "rollout", "maintenance", "catch-up", "addon", NULL };
static const char *const scopes[] = { "cluster", "control-plane", "deployment", NULL };
static const char *const stages[] = { "closed", "open", "ending", NULL };
static const char *const results[] = { "in-progress", "done", "failed", "cancelled", "superseded", NULL };

const char *history_kind_name(enum history_cause cause)
{
    return cause <= CAUSE_ROLLOUT ? "upgrade" : causes[cause];
}

const char *history_result_name(enum history_result result)
{
    return results[result];
}

/* A member that is left out has the first of its names. */
static unsigned read_choice(const json_t *object, const char *key, const char *const *names, bool *understood)
{
    for (unsigned i = 0; names[i]; i++)
        if (text_equal(names[i], json_peek_entry(object, key)))
            return i;
    *understood &= !json_object_get(object, key);
    return 0;
}

static int64_t read_number(const json_t *object, const char *key, int64_t most)
{
    const int64_t number = json_integer_or(object, key, 0);
    return CLAMP(number, 0, most);
}

static void read_machine(struct history_entry *entry, const json_t *object)
{
    const char *name = json_peek_entry(object, "name");
    bool understood = name != NULL;
    const unsigned result = read_choice(object, "result", results, &understood);
    if (!understood)
        return;
    struct history_machine *machine = history_add_machine(entry, name);
    machine->result = (enum history_result)result;
    machine->retries = (int)read_number(object, "retries", COUNT_LIMIT);
    machine->started_ms = clock_parse(json_peek_entry(object, "started"));
    machine->finished_ms = clock_parse(json_peek_entry(object, "finished"));
}

/* Adds it to the history, or gives NULL. */
static struct history_entry *read_entry(struct history *history, const json_t *object)
{
    bool understood = json_peek_entry(object, "name") && json_peek_entry(object, "cause");
    const struct history_entry read = {
        .cause = (enum history_cause)read_choice(object, "cause", causes, &understood),
        .scope = (enum history_scope)read_choice(object, "scope", scopes, &understood),
        .stage = (enum history_stage)read_choice(object, "stage", stages, &understood),
        .result = (enum history_result)read_choice(object, "result", results, &understood),
        .id = (char *)json_peek_entry(object, "id"),
        .name = (char *)json_peek_entry(object, "name"),
        .from = (char *)json_peek_entry(object, "from"),
        .to = (char *)json_peek_entry(object, "to"),
        .retry = (char *)json_peek_entry(object, "retry"),
        .reason = (char *)json_peek_entry(object, "reason"),
        .message = (char *)json_peek_entry(object, "message"),
        .retries = (int)read_number(object, "retries", COUNT_LIMIT),
        .machines_omitted = (int)read_number(object, "machinesOmitted", COUNT_LIMIT),
        .started_ms = clock_parse(json_peek_entry(object, "started")),
        .finished_ms = clock_parse(json_peek_entry(object, "finished")),
    };
    if (!understood || (read.cause == CAUSE_ADDON ? read.stage == ENTRY_ENDING : !read.id || !read.to))
        return NULL;

    struct history_entry *entry = history_add(history, &read);
    entry->number = read_number(object, "number", NUMBER_LIMIT);
    history->last = MAX(history->last, entry->number);
    size_t i;
    const json_t *machine;
    json_array_foreach (json_object_get(object, "machines"), i, machine)
        read_machine(entry, machine);
    return entry;
}

struct history *history_parse(const char *index)
{
    struct history *history = history_new();
    json_auto_t *object = index ? json_loads(index, 0, NULL) : NULL;
    const int64_t format = json_integer_or(object, "format", 0);
    history->later = format > HISTORY_FORMAT;
    history->whole = !index || history->later;
    if (history->whole)
        return history;

    const json_t *entries = json_object_get(object, "entries");
    history->last = read_number(object, "last", NUMBER_LIMIT);
    history->damaged = format != HISTORY_FORMAT || !json_is_array(entries);
    size_t i;
    const json_t *entry;
    json_array_foreach (entries, i, entry)
        history->damaged |= !read_entry(history, entry);
    return history;
}

/* Of two with one number the stored one has more, unless the other has changed since. */
static void drop_twin(struct history *history, struct history_entry *stored)
{
    EACH (struct history_entry, known, history->entries) {
        if (known != stored && known->number == stored->number) {
            g_ptr_array_remove(history->entries, known->unsaved ? stored : known);
            return;
        }
    }
}

unsigned history_fill(struct history *history, const json_t *data)
{
    unsigned unreadable = 0;
    const char *key;
    const json_t *text;
    json_object_foreach ((json_t *)data, key, text) {
        json_auto_t *object = json_is_string(text) ? json_loads(json_string_value(text), 0, NULL) : NULL;
        struct history_entry *entry = json_integer_or(object, "number", 0) > 0 ? read_entry(history, object) : NULL;
        if (entry)
            drop_twin(history, entry);
        else
            unreadable++;
    }
    history->whole = true;
    return unreadable;
}

static json_t *count_or_null(int count)
{
    return count ? json_integer(count) : NULL;
}

static json_t *outcome_to_json(enum history_result result, int retries, int64_t started_ms, int64_t finished_ms)
{
    g_autofree char *started = started_ms ? clock_format(started_ms) : NULL;
    g_autofree char *finished = finished_ms ? clock_format(finished_ms) : NULL;
    return json_pack("{ss so* ss* ss*}", "result", results[result], "retries", count_or_null(retries), "started",
                     started, "finished", finished);
}

static json_t *identity_to_json(const struct history_entry *entry)
{
    return json_pack("{sI ss ss* ss* ss ss* ss*}", "number", (json_int_t)entry->number, "cause", causes[entry->cause],
                     "scope", entry->scope ? scopes[entry->scope] : NULL, "stage",
                     entry->stage ? stages[entry->stage] : NULL, "name", entry->name, "id", entry->id, "to", entry->to);
}

static json_t *entry_to_json(const struct history_entry *entry)
{
    json_t *object =
        json_pack("{ss* ss* ss* ss* so*}", "from", entry->from, "retry", entry->retry, "reason", entry->reason,
                  "message", entry->message, "machinesOmitted", count_or_null(entry->machines_omitted));
    json_object_update_new(object, identity_to_json(entry));
    json_object_update_new(object,
                           outcome_to_json(entry->result, entry->retries, entry->started_ms, entry->finished_ms));
    return object;
}

char *history_format_index(const struct history *history)
{
    json_t *entries = json_array();
    EACH (const struct history_entry, entry, history->entries)
        if (history_is_indexed(history, entry))
            json_array_append_new(entries,
                                  entry->stage == ENTRY_CLOSED ? identity_to_json(entry) : entry_to_json(entry));
    json_auto_t *index =
        json_pack("{si sI so}", "format", HISTORY_FORMAT, "last", (json_int_t)history->last, "entries", entries);
    return json_to_text(index);
}

static char *format_entry(const struct history_entry *entry)
{
    json_auto_t *object = entry_to_json(entry);
    json_auto_t *items = json_array();
    g_autoptr(GPtrArray) machines = history_list_machines(entry);
    EACH (const struct history_machine, machine, machines) {
        json_t *item = outcome_to_json(machine->result, machine->retries, machine->started_ms, machine->finished_ms);
        json_object_set_new(item, "name", json_string(machine->name));
        json_array_append_new(items, item);
    }
    if (machines->len > 0)
        json_object_set(object, "machines", items);
    return json_to_text(object);
}

json_t *history_format_unsaved(const struct history *history)
{
    json_t *data = json_object();
    EACH (const struct history_entry, entry, history->entries) {
        if (!entry->unsaved || !history_is_recent(history, entry))
            continue;
        g_autofree char *key = g_strdup_printf("%02d", (int)(entry->number % HISTORY_LIMIT));
        g_autofree char *text = format_entry(entry);
        json_object_set_new(data, key, json_string(text));
    }
    return data;
}
