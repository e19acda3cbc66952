/* `capstan history`: past upgrades, maintenance and addon changes. */
#include "commands.h"
#include "screen.h"
#include "session.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/history.h"

#include <stdlib.h>

struct row {
    const struct record *cluster;
    const struct history_entry *entry;
};

static long long seconds_between(int64_t started_ms, int64_t finished_ms)
{
    return (MAX(finished_ms - started_ms, 0) + SECOND_MS / 2) / SECOND_MS;
}

static json_t *time_to_json(int64_t time_ms)
{
    g_autofree char *time = time_ms ? clock_format(time_ms) : NULL;
    return json_safe_text(time);
}

static json_t *outcome_to_json(enum history_result result, int retries, int64_t started_ms, int64_t finished_ms)
{
    return json_pack("{so so so ss si}", "started", time_to_json(started_ms), "finished", time_to_json(finished_ms),
                     "seconds",
                     started_ms && finished_ms ? json_integer(seconds_between(started_ms, finished_ms)) : json_null(),
                     "result", history_result_name(result), "retries", retries);
}

static json_t *machines_to_json(const struct history_entry *entry)
{
    json_t *items = json_array();
    g_autoptr(GPtrArray) machines = history_list_machines(entry);
    EACH (const struct history_machine, machine, machines) {
        json_t *item = json_pack("{so}", "name", json_safe_text(machine->name));
        json_object_update_new(
            item, outcome_to_json(machine->result, machine->retries, machine->started_ms, machine->finished_ms));
        json_array_append_new(items, item);
    }
    return items;
}

static json_t *rows_to_json(const GPtrArray *rows)
{
    json_t *items = json_array();
    EACH (const struct row, row, rows) {
        const struct history_entry *entry = row->entry;
        json_t *item = json_pack("{so so ss so so so}", "namespace", json_safe_text(row->cluster->namespace), "cluster",
                                 json_safe_text(row->cluster->name), "kind", history_kind_name(entry->cause), "name",
                                 json_safe_text(entry->name), "from", json_safe_text(entry->from), "to",
                                 json_safe_text(entry->to));
        json_object_update_new(item,
                               outcome_to_json(entry->result, entry->retries, entry->started_ms, entry->finished_ms));
        json_object_update_new(item, json_pack("{so so so si}", "reason", json_safe_text(entry->reason), "message",
                                               json_safe_text(entry->message), "machines", machines_to_json(entry),
                                               "machinesOmitted", entry->machines_omitted));
        json_array_append_new(items, item);
    }
    return json_pack("{so}", "items", items);
}

static void add_time(struct table *table, enum style style, int64_t time_ms)
{
    g_autofree char *time = clock_format(time_ms);
    if (time_ms)
        table_add_cell(table, style, "%.19sZ", time);
    else
        table_add_cell(table, style, "-");
}

static void add_outcome(struct table *table, enum history_result result, int retries, int64_t started_ms,
                        int64_t finished_ms)
{
    static const enum style styles[] = {
        [RESULT_IN_PROGRESS] = STYLE_BUSY,  [RESULT_DONE] = STYLE_GOOD,          [RESULT_FAILED] = STYLE_BAD,
        [RESULT_CANCELLED] = STYLE_WARNING, [RESULT_SUPERSEDED] = STYLE_WARNING,
    };
    const long long seconds = seconds_between(started_ms, finished_ms);
    table_add_cell(table, styles[result], "%s", history_result_name(result));
    if (!started_ms || !finished_ms)
        table_add_cell(table, STYLE_PLAIN, "-");
    else if (seconds < 60)
        table_add_cell(table, STYLE_PLAIN, "%llds", seconds);
    else if (seconds < 3600)
        table_add_cell(table, STYLE_PLAIN, "%lldm%02llds", seconds / 60, seconds % 60);
    else
        table_add_cell(table, STYLE_PLAIN, "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
    table_add_cell(table, retries ? STYLE_WARNING : STYLE_PLAIN, "%d", retries);
}

static void add_machines(struct table *table, const struct history_entry *entry)
{
    g_autoptr(GPtrArray) machines = history_list_machines(entry);
    EACH (const struct history_machine, machine, machines) {
        table_add_row(table);
        add_time(table, STYLE_DIM, machine->started_ms);
        table_add_cell(table, STYLE_DIM, "  machine");
        table_add_cell(table, STYLE_PLAIN, "%s", machine->name);
        table_add_cell(table, STYLE_PLAIN, "%s", "");
        table_add_cell(table, STYLE_PLAIN, "%s", "");
        add_outcome(table, machine->result, machine->retries, machine->started_ms, machine->finished_ms);
    }
    if (entry->machines_omitted > 0) {
        table_add_row(table);
        table_add_cell(table, STYLE_DIM, "-");
        table_add_cell(table, STYLE_DIM, "  machine");
        table_add_cell(table, STYLE_DIM, "(%d not kept)", entry->machines_omitted);
    }
}

static void add_rows(struct table *table, const GPtrArray *rows, const struct session *session, bool of_one)
{
    static const char *const titles[] = { "NAMESPACE", "CLUSTER", "STARTED", "KIND",    "NAME",   "FROM",
                                          "TO",        "RESULT",  "TOOK",    "RETRIES", "REASON", NULL };
    table_add_heading(table, titles + (session->namespace != NULL) + of_one);
    EACH (const struct row, row, rows) {
        const struct history_entry *entry = row->entry;
        table_add_row(table);
        if (!session->namespace)
            table_add_cell(table, STYLE_PLAIN, "%s", row->cluster->namespace);
        if (!of_one)
            table_add_cell(table, STYLE_PLAIN, "%s", row->cluster->name);
        add_time(table, STYLE_PLAIN, entry->started_ms);
        table_add_cell(table, STYLE_PLAIN, "%s", history_kind_name(entry->cause));
        table_add_cell(table, STYLE_BOLD, "%s", entry->name);
        table_add_cell(table, STYLE_PLAIN, "%s", or_dash(entry->from));
        table_add_cell(table, STYLE_PLAIN, "%s",
                       entry->cause == CAUSE_MAINTENANCE ? "-"
                       : entry->to                       ? entry->to
                                                         : "removed");
        add_outcome(table, entry->result, entry->retries, entry->started_ms, entry->finished_ms);
        if (entry->reason)
            table_add_cell(table, entry->result == RESULT_FAILED ? STYLE_BAD : STYLE_DIM, "%s", entry->reason);
        if (of_one)
            add_machines(table, entry);
    }
}

static bool print_rows(const GPtrArray *rows, const struct session *session, bool of_one, bool as_json)
{
    g_auto(screen_t) screen = screen_new();
    g_autoptr(table_t) table = table_new();
    json_auto_t *json = as_json ? rows_to_json(rows) : NULL;
    if (json)
        screen_add_json(&screen, json, false);
    else if (rows->len > 0)
        add_rows(table, rows, session, of_one);
    screen_add_table(&screen, table, 0);
    return screen_print(&screen);
}

static int compare_rows(const void *a, const void *b)
{
    const struct history_entry *left = (*(const struct row *const *)a)->entry;
    const struct history_entry *right = (*(const struct row *const *)b)->entry;
    if (left->started_ms != right->started_ms)
        return left->started_ms < right->started_ms ? -1 : 1;
    return (left->number > right->number) - (left->number < right->number);
}

/* The rows borrow from the result. `*status` becomes a failure if entries are missing from them. */
static struct history *add_history(GPtrArray *rows, const struct cluster *cluster, const struct config_map *map,
                                   int *status)
{
    g_autoptr(history_t) index = history_parse(map->history);
    struct history *history = history_parse(NULL);
    const char *trouble = NULL;
    if (!history_is_of(map, &cluster->record))
        trouble = "is not this Cluster's history, so none is kept; rename or delete it";
    else if (index->later)
        trouble = "is from a later release of Capstan; use that one";
    else if (history_fill(history, map->data) > 0)
        trouble = "has entries that cannot be read, which are left out";
    if (trouble)
        *status = complain(EXIT_FAILURE, "ConfigMap %s/%s %s", map->record.namespace, map->record.name, trouble);

    EACH (const struct history_entry, entry, history->entries)
        g_ptr_array_add(rows, g_memdup2(&(struct row){ &cluster->record, entry }, sizeof(struct row)));
    return history;
}

/* The one of that name or, for NULL, all that have the label. */
static GPtrArray *read_objects(const struct session *session, const struct resource *resource, const char *name,
                               const char *label, GError **error)
{
    if (!name)
        return api_list(session->api, resource, &(struct selector){ session->namespace, .labels = label }, error);
    GError *cause = NULL;
    struct record *record = api_get(session->api, resource, session->namespace, name, &cause);
    GPtrArray *records = tolerate_absence_take(cause, error) ? records_new() : NULL;
    if (record)
        g_ptr_array_add(records, record);
    return records;
}

static int show(const struct session *session, const GPtrArray *clusters, const GPtrArray *maps, const char *name,
                bool as_json)
{
    struct store *store = store_new();
    g_ptr_array_unref(store_replace(store, maps));
    g_autoptr(GPtrArray) histories = ARRAY_OWNING(history_free);
    g_autoptr(GPtrArray) rows = ARRAY_OWNING(g_free);
    int status = EXIT_SUCCESS;
    bool selected = false;
    EACH (const struct cluster, cluster, clusters) {
        if (!selector_matches(session->labels, cluster->labels))
            continue;
        selected = true;
        g_autofree char *map_name = history_map_name(cluster->record.name);
        g_autoptr(record_t) map = store_get(store, cluster->record.namespace, map_name);
        if (map)
            g_ptr_array_add(histories, add_history(rows, cluster, (const struct config_map *)map, &status));
    }
    store_free(store);
    if (!selected && (name || !as_json))
        return session_tell_of_absence(session, name, name ? EXIT_FAILURE : EXIT_SUCCESS);

    if (rows->len == 0 && !as_json && status == EXIT_SUCCESS)
        complain(0, "nothing has been recorded for %s yet", name ? name : "these Clusters");
    g_ptr_array_sort(rows, compare_rows);
    return print_rows(rows, session, name != NULL, as_json) ? status : EXIT_FAILURE;
}

static int run(const struct session *session, const char *name, bool as_json)
{
    const struct resource resource = kind_resource(KIND_CLUSTER, &session->installation);
    g_autofree char *map_name = name ? history_map_name(name) : NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) clusters = read_objects(session, &resource, name, NULL, &error);
    g_autoptr(GPtrArray) maps =
        clusters ? read_objects(session, &history_resource, map_name, CAPSTAN_HISTORY, &error) : NULL;
    return maps ? show(session, clusters, maps, name, as_json) : complain(EXIT_FAILURE, "%s", error->message);
}

int history_main(int argc, char **argv)
{
    static const struct usage usage = {
        .arguments = "[CLUSTER]",
        .summary = "Shows the last 50 upgrades, maintenance runs and addon changes of each Cluster, oldest first.",
        .examples = "  capstan history prod           # with each Machine's duration\n"
                    "  capstan history -A -l ring=canary\n",
        .most_arguments = 1,
    };
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *table = session_flags_table(&flags, FLAGS_LIST);
    if (!flags_parse(&usage, table, NULL, &argc, &argv) || !session_flags_check(&flags, argv[1]))
        return EXIT_USAGE;
    g_autoptr(session_t) session = session_open(&flags);
    return session ? run(session, argv[1], flags.json) : EXIT_FAILURE;
}
