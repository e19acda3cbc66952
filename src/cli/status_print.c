/* A status as text for people, and as JSON for scripts. docs/cli.md fixes the JSON's shape. */
#include "status.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

static enum style state_style(enum state state)
{
    static const enum style styles[] = {
        [STATE_SETTLED] = STYLE_GOOD,    [STATE_IN_PROGRESS] = STYLE_BUSY, [STATE_HELD] = STYLE_WARNING,
        [STATE_UNKNOWN] = STYLE_WARNING, [STATE_FAILED] = STYLE_BAD,
    };
    return styles[state];
}

static enum style activity_style(enum activity activity)
{
    static const enum style styles[] = {
        [ACTIVITY_READY] = STYLE_GOOD,    [ACTIVITY_NOT_READY] = STYLE_WARNING, [ACTIVITY_PROVISIONING] = STYLE_BUSY,
        [ACTIVITY_DELETING] = STYLE_DIM,  [ACTIVITY_OUTDATED] = STYLE_PLAIN,    [ACTIVITY_QUEUED] = STYLE_PLAIN,
        [ACTIVITY_DRAINING] = STYLE_BUSY, [ACTIVITY_UPGRADING] = STYLE_BUSY,    [ACTIVITY_UPGRADED] = STYLE_GOOD,
        [ACTIVITY_FAILED] = STYLE_BAD,
    };
    return styles[activity];
}

static enum style addon_style(enum addon_state state)
{
    static const enum style styles[ADDON_STATE_COUNT] = {
        [ADDON_DEPLOYED] = STYLE_GOOD,    [ADDON_DEPLOYING] = STYLE_BUSY, [ADDON_WAITING] = STYLE_WARNING,
        [ADDON_FAILED] = STYLE_BAD,       [ADDON_REFUSED] = STYLE_BAD,    [ADDON_REMOVING] = STYLE_BUSY,
        [ADDON_ORPHANED] = STYLE_WARNING,
    };
    return styles[state];
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static void add_heading_row(struct table *table, const char *const *titles)
{
    table_add_row(table);
    for (; *titles; titles++)
        table_add_cell(table, STYLE_DIM, "%s", *titles);
}

static void add_fact(struct screen *screen, const char *label, enum style style, const char *word, const char *text)
{
    screen_add(screen, STYLE_DIM, "%-9s", label);
    screen_add(screen, style, "%s", word);
    screen_add(screen, STYLE_PLAIN, "%s", text && *word ? ": " : "");
    screen_add_wrapped(screen, STYLE_PLAIN, text_or_empty(text));
}

static char *describe_version(const struct screen *screen, const struct status *status)
{
    return status->target ? g_strjoin(" ", or_dash(status->version), screen_arrow(screen), status->target, NULL)
                          : g_strdup(or_dash(status->version));
}

static void show_summary(struct screen *screen, const struct status *status)
{
    const struct cluster *cluster = status->snapshot->cluster;
    g_autofree char *name = g_strconcat(cluster->record.namespace, "/", cluster->record.name, NULL);
    g_autofree char *version = describe_version(screen, status);
    add_fact(screen, "Cluster", STYLE_BOLD, name, cluster->paused ? "paused" : NULL);
    add_fact(screen, "Version", STYLE_PLAIN, version, NULL);
    add_fact(screen, "State", state_style(status->state), state_name(status->state), status->message);
    if (status->managed)
        add_fact(screen, "Gate", status->gate_open ? STYLE_GOOD : STYLE_WARNING, status->gate_open ? "open" : "shut",
                 status->gate_reason);
    else
        add_fact(screen, "Gate", STYLE_PLAIN, "none", "the Cluster has neither Capstan's variable nor a request");
}

static void show_addons(struct screen *screen, const GPtrArray *reports)
{
    if (reports->len == 0)
        return;
    g_autoptr(table_t) table = table_new();
    add_heading_row(table, (const char *const[]){ "NAME", "WANTED", "DEPLOYED", "STATE", "", NULL });
    EACH (const struct addon_report, report, reports) {
        table_add_row(table);
        table_add_cell(table, STYLE_PLAIN, "%s", report->name);
        table_add_cell(table, STYLE_PLAIN, "%s", or_dash(report->wanted));
        table_add_cell(table, STYLE_PLAIN, "%s", or_dash(report->deployed));
        table_add_cell(table, addon_style(report->state), "%s", addon_state_name(report->state));
        table_add_cell(table, STYLE_PLAIN, "%s", text_or_empty(report->detail));
    }
    screen_end_line(screen);
    screen_add_wrapped(screen, STYLE_BOLD, "Addons");
    screen_add_table(screen, table, 2);
}

static void add_machine_row(struct table *table, const struct machine_status *status, const char *topology)
{
    const struct machine *machine = status->machine;
    g_autoptr(GString) notes = g_string_new(status->detail);
    if (status->ahead)
        g_string_append_printf(notes, "%sahead of the topology's %s", notes->len ? "; " : "", topology);
    if (status->differs && !(status->ahead && version_text_same(machine->version, topology)))
        g_string_append_printf(notes, "%sspec.version is %s", notes->len ? "; " : "", machine->version);

    table_add_row(table);
    table_add_cell(table, STYLE_PLAIN, "%s", machine->record.name);
    table_add_cell(table, status->ahead ? STYLE_WARNING : STYLE_PLAIN, "%s", or_dash(machine->kubelet));
    table_add_cell(table, activity_style(status->activity), "%s", activity_name(status->activity));
    table_add_cell(table, status->detail || status->ahead ? STYLE_PLAIN : STYLE_DIM, "%s", notes->str);
}

/* What a Machine's own row, or the bar, says already is not said again. */
static bool message_adds_something(const struct group_status *group)
{
    EACH (const struct machine_status, machine, group->machines)
        if (machine->detail && group->state != STATE_HELD && !group->by_provider)
            return false;
    return group->message != NULL;
}

static void show_group_heading(struct screen *screen, const struct group_status *group)
{
    const struct holder *holder = group->holder;
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "%s %s", holder->group->control_plane ? "Control plane" : holder->resource.kind,
               holder->record->name);
    if (holder->group->control_plane)
        screen_add(screen, STYLE_DIM, " (%s)", holder->resource.kind);
    screen_end_line(screen);

    screen_add(screen, STYLE_PLAIN, "  ");
    if (group->hosted) {
        screen_add(screen, STYLE_PLAIN, "hosted, at %s", or_dash(holder->group->status_version));
    } else {
        screen_add_bar(screen, state_style(group->state), group->done, group->total);
        screen_add(screen, STYLE_PLAIN, " %d/%d", group->done, group->total);
        if (group->state == STATE_SETTLED && !holder->owner && group->done == group->total)
            screen_add(screen, STYLE_PLAIN, " ready");
        else if (group->target)
            screen_add(screen, STYLE_PLAIN, " at %s", group->target);
    }
    screen_end_line(screen);

    if (message_adds_something(group)) {
        screen_add(screen, STYLE_PLAIN, "  ");
        screen_add_wrapped(screen, state_style(group->state), group->message);
    }
}

static void show_groups(struct screen *screen, const struct status *status)
{
    g_autoptr(table_t) table = table_new();
    EACH (const struct group_status, group, status->groups)
        EACH (const struct machine_status, machine, group->machines)
            add_machine_row(table, machine, status->snapshot->cluster->topology_version);

    EACH (const struct machine_status, machine, status->other_machines)
        add_machine_row(table, machine, status->snapshot->cluster->topology_version);

    guint row = 0;
    EACH (const struct group_status, group, status->groups) {
        show_group_heading(screen, group);
        screen_add_rows(screen, table, row, group->machines->len, 2);
        row += group->machines->len;
    }
    if (status->other_machines->len == 0)
        return;
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "Other Machines");
    screen_add_wrapped(screen, STYLE_DIM, " (Capstan does not upgrade these)");
    screen_add_rows(screen, table, row, status->other_machines->len, 2);
}

void status_show(struct screen *screen, const struct status *status)
{
    show_summary(screen, status);
    show_addons(screen, status->addons->reports);
    show_groups(screen, status);
    if (status->warnings->len > 0)
        screen_end_line(screen);
    EACH (const char, warning, status->warnings) {
        screen_add(screen, STYLE_WARNING, "Warning: ");
        screen_add_wrapped(screen, STYLE_PLAIN, warning);
    }
}

static void add_fraction(struct table *table, int done, int total)
{
    if (total == 0)
        table_add_cell(table, STYLE_DIM, "-");
    else
        table_add_cell(table, done < total ? STYLE_BUSY : STYLE_PLAIN, "%d/%d", done, total);
}

static void add_machine_count(struct table *table, const struct status *status, bool control_plane)
{
    int done = 0;
    int total = 0;
    EACH (const struct group_status, group, status->groups) {
        if (group->holder->group->control_plane != control_plane)
            continue;
        if (group->hosted) {
            table_add_cell(table, STYLE_PLAIN, "hosted");
            return;
        }
        done += group->done;
        total += group->total;
    }
    add_fraction(table, done, total);
}

static void add_cluster_row(struct table *table, const struct status *status, bool with_namespace)
{
    const struct record *cluster = &status->snapshot->cluster->record;
    int deployed = 0;
    EACH (const struct addon_report, report, status->addons->reports)
        deployed += report->state == ADDON_DEPLOYED;

    table_add_row(table);
    if (with_namespace)
        table_add_cell(table, STYLE_PLAIN, "%s", cluster->namespace);
    table_add_cell(table, STYLE_PLAIN, "%s", cluster->name);
    table_add_cell(table, state_style(status->state), "%s", state_name(status->state));
    table_add_cell(table, STYLE_PLAIN, "%s", or_dash(status->version));
    add_machine_count(table, status, true);
    add_machine_count(table, status, false);
    add_fraction(table, deployed, (int)status->addons->reports->len);
    if (status->managed)
        table_add_cell(table, status->gate_open ? STYLE_PLAIN : STYLE_WARNING, status->gate_open ? "open" : "shut");
    else
        table_add_cell(table, STYLE_DIM, "-");
    table_add_cell(table, STYLE_PLAIN, "%s", text_or_empty(status->message));
}

void status_show_table(struct screen *screen, const GPtrArray *statuses, bool with_namespace)
{
    static const char *const titles[] = {
        "NAMESPACE", "NAME", "STATE", "VERSION", "CONTROL-PLANE", "WORKERS", "ADDONS", "GATE", "MESSAGE", NULL,
    };
    g_autoptr(table_t) table = table_new();
    add_heading_row(table, with_namespace ? titles : titles + 1);
    EACH (const struct status, status, statuses)
        add_cluster_row(table, status, with_namespace);
    screen_add_table(screen, table, 0);
}

static json_t *machine_to_json(const struct machine_status *status)
{
    const struct machine *machine = status->machine;
    return json_pack("{so ss so so so sb sb}", "name", json_safe_text(machine->record.name), "state",
                     activity_name(status->activity), "detail", json_safe_text(status->detail), "kubeletVersion",
                     json_safe_text(machine->kubelet), "specVersion", json_safe_text(machine->version), "nodeReady",
                     machine->node_ready, "ahead", status->ahead);
}

static json_t *machines_to_json(const GPtrArray *machines)
{
    json_t *array = json_array();
    EACH (const struct machine_status, machine, machines)
        json_array_append_new(array, machine_to_json(machine));
    return array;
}

static json_t *group_to_json(const struct group_status *group)
{
    const struct holder *holder = group->holder;
    return json_pack("{so so sb sb sb ss so so si si so}", "kind", json_safe_text(holder->resource.kind), "name",
                     json_safe_text(holder->record->name), "controlPlane", holder->group->control_plane, "hosted",
                     group->hosted, "upgradedByProvider", group->by_provider, "state", state_name(group->state),
                     "message", json_safe_text(group->message), "target", json_safe_text(group->target), "done",
                     group->done, "total", group->total, "machines", machines_to_json(group->machines));
}

static json_t *addon_to_json(const struct addon_report *report)
{
    return json_pack("{so ss so so so}", "name", json_safe_text(report->name), "state", addon_state_name(report->state),
                     "wanted", json_safe_text(report->wanted), "deployed", json_safe_text(report->deployed), "detail",
                     json_safe_text(report->detail));
}

json_t *status_to_json(const struct status *status)
{
    const struct cluster *cluster = status->snapshot->cluster;
    json_t *addons = json_array();
    json_t *groups = json_array();
    EACH (const struct addon_report, report, status->addons->reports)
        json_array_append_new(addons, addon_to_json(report));
    EACH (const struct group_status, group, status->groups)
        json_array_append_new(groups, group_to_json(group));

    json_t *gate = json_pack("{sb so}", "open", status->gate_open, "reason", json_safe_text(status->gate_reason));
    return json_pack("{so so ss so sb sb so so so so so so so so}", "namespace",
                     json_safe_text(cluster->record.namespace), "name", json_safe_text(cluster->record.name), "state",
                     state_name(status->state), "message", json_safe_text(status->message), "managed", status->managed,
                     "paused", cluster->paused, "version", json_safe_text(status->version), "topologyVersion",
                     json_safe_text(cluster->topology_version), "target", json_safe_text(status->target), "gate", gate,
                     "addons", addons, "groups", groups, "otherMachines", machines_to_json(status->other_machines),
                     "warnings", json_safe_texts(status->warnings));
}

json_t *statuses_to_json(const GPtrArray *statuses)
{
    json_t *items = json_array();
    EACH (const struct status, status, statuses)
        json_array_append_new(items, status_to_json(status));
    return json_pack("{so}", "items", items);
}
