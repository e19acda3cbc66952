/* `capstan addons`: which Clusters run which version of each addon. */
#include "commands.h"
#include "status_print.h"
#include "status_read.h"

#include "capstan/addons/facts.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    NAMES_SHOWN = 3,
};

struct row {
    const struct cluster *cluster;
    const struct addon_status *addon;
};

static bool catalog_is_ahead(const struct addon_status *addon)
{
    int order = 0;
    const char *own = addon->wanted ? addon->wanted : addon->deployed;
    return own && addon->catalog_version && chart_version_compare(addon->catalog_version, own, &order) && order > 0;
}

static int compare_versions(const char *a, const char *b)
{
    int order = 0;
    return a && b && chart_version_compare(a, b, &order) && order ? order : g_strcmp0(a, b);
}

static int compare_rows(const void *a, const void *b)
{
    const struct addon_status *left = (*(const struct row *const *)a)->addon;
    const struct addon_status *right = (*(const struct row *const *)b)->addon;
    const int orders[] = {
        strcmp(left->name, right->name),
        compare_versions(left->deployed, right->deployed),
        compare_versions(left->wanted, right->wanted),
        compare_versions(left->catalog_version, right->catalog_version),
        (int)left->state - (int)right->state,
        (left->pending != NULL) - (right->pending != NULL),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

/* The sort is stable, so the Clusters stay in order. */
static GPtrArray *rows_of(const GPtrArray *statuses, const char *name)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func(g_free);
    EACH (const struct cluster_status, status, statuses)
        EACH (const struct addon_status, addon, status->addons->addons)
            if (!name || text_equal(addon->name, name))
                g_ptr_array_add(rows, g_memdup2(&(struct row){ status->snapshot->cluster, addon }, sizeof(struct row)));
    g_ptr_array_sort(rows, compare_rows);
    return rows;
}

static char *cluster_name(const struct row *row, const struct session *session)
{
    const struct record *cluster = &row->cluster->record;
    return session->namespace ? g_strdup(cluster->name) : g_strconcat(cluster->namespace, "/", cluster->name, NULL);
}

static void add_versions(struct table *table, const char *first, const struct addon_status *addon)
{
    const bool ahead = catalog_is_ahead(addon);
    table_add_row(table);
    table_add_cell(table, STYLE_PLAIN, "%s", first);
    table_add_cell(table, STYLE_PLAIN, "%s", or_dash(addon->deployed));
    table_add_cell(table, STYLE_PLAIN, "%s", or_dash(addon->wanted));
    table_add_cell(table, ahead || addon->pending ? STYLE_WARNING : STYLE_PLAIN, "%s%s",
                   or_dash(addon->catalog_version),
                   addon->pending ? " (pending)"
                   : ahead        ? " (ahead)"
                                  : "");
    table_add_cell(table, addon_style(addon->state), "%s", addon_state_name(addon->state));
}

static void add_clusters(struct table *table, const GPtrArray *rows, const struct session *session)
{
    table_add_heading(table,
                      (const char *const[]){ "CLUSTER", "DEPLOYED", "WANTED", "CATALOG", "STATE", "MESSAGE", NULL });
    EACH (const struct row, row, rows) {
        g_autofree char *name = cluster_name(row, session);
        g_autofree char *message = addon_describe(row->addon);
        add_versions(table, name, row->addon);
        table_add_cell(table, STYLE_PLAIN, "%s", message);
    }
}

static void add_summary(struct table *table, const GPtrArray *rows, const struct session *session)
{
    table_add_heading(
        table, (const char *const[]){ "ADDON", "DEPLOYED", "WANTED", "CATALOG", "STATE", "COUNT", "CLUSTERS", NULL });
    for (guint first = 0, end = 0; first < rows->len; first = end) {
        g_autoptr(GString) names = g_string_new(NULL);
        for (; end < rows->len && compare_rows(&rows->pdata[first], &rows->pdata[end]) == 0; end++) {
            g_autofree char *name = cluster_name(rows->pdata[end], session);
            if (end - first <= NAMES_SHOWN)
                g_string_append_printf(names, "%s%s", end > first ? ", " : "",
                                       end - first < NAMES_SHOWN ? name : "...");
        }
        const struct row *row = rows->pdata[first];
        add_versions(table, row->addon->name, row->addon);
        table_add_cell(table, STYLE_PLAIN, "%u", end - first);
        table_add_cell(table, STYLE_PLAIN, "%s", names->str);
    }
}

static json_t *rows_to_json(const GPtrArray *rows)
{
    json_t *items = json_array();
    EACH (const struct row, row, rows) {
        json_t *item =
            json_pack("{so so sb}", "namespace", json_safe_text(row->cluster->record.namespace), "cluster",
                      json_safe_text(row->cluster->record.name), "catalogAhead", catalog_is_ahead(row->addon));
        json_object_update_new(item, addon_to_json(row->addon));
        json_array_append_new(items, item);
    }
    return json_pack("{so}", "items", items);
}

static bool print_rows(const GPtrArray *rows, const struct session *session, const char *name, bool as_json)
{
    g_auto(screen_t) screen = screen_new();
    g_autoptr(table_t) table = table_new();
    json_auto_t *json = as_json ? rows_to_json(rows) : NULL;
    if (json)
        screen_add_json(&screen, json, false);
    else if (rows->len == 0)
        complain(0, "none of these Clusters has %s%s", name ? "the addon " : "an addon", text_or_empty(name));
    else
        (name ? add_clusters : add_summary)(table, rows, session);
    screen_add_table(&screen, table, 0);
    return screen_print(&screen);
}

static int run(const struct session *session, const char *name, bool as_json)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) statuses = statuses_read(session, NULL, &error);
    if (!statuses)
        return complain(EXIT_FAILURE, "%s", error->message);
    if (statuses->len == 0 && !as_json)
        return session_tell_of_absence(session, NULL, EXIT_SUCCESS);

    g_autoptr(GPtrArray) rows = rows_of(statuses, name);
    int result = print_rows(rows, session, name, as_json) ? EXIT_SUCCESS : EXIT_FAILURE;
    EACH (const struct cluster_status, status, statuses) {
        const struct snapshot *snapshot = status->snapshot;
        if (snapshot->addons->read_error)
            result = complain(EXIT_FAILURE, "%s/%s is left out: %s", snapshot->cluster->record.namespace,
                              snapshot->cluster->record.name, snapshot->addons->read_error);
    }
    return result;
}

int addons_main(int argc, char **argv)
{
    static const struct usage usage = {
        .arguments = "[ADDON]",
        .summary = "Shows which Clusters run which version of each addon, and what the catalog has.",
        .examples = "  capstan addons -A                    # a row for each version\n"
                    "  capstan addons cilium -l ring=canary # a row for each Cluster\n",
        .most_arguments = 1,
    };
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *table = session_flags_table(&flags, FLAGS_CATALOG | FLAGS_LIST);
    if (!flags_parse(&usage, table, NULL, &argc, &argv) || !session_flags_check(&flags, NULL))
        return EXIT_USAGE;
    g_autoptr(session_t) session = session_open(&flags);
    return session ? run(session, argv[1], flags.json) : EXIT_FAILURE;
}
