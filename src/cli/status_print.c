#include "status_print.h"

#include "rollout_print.h"

#include "capstan/base/clock.h"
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
        [ACTIVITY_READY] = STYLE_GOOD,       [ACTIVITY_NOT_READY] = STYLE_WARNING, [ACTIVITY_PROVISIONING] = STYLE_BUSY,
        [ACTIVITY_DELETING] = STYLE_DIM,     [ACTIVITY_OUTDATED] = STYLE_PLAIN,    [ACTIVITY_QUEUED] = STYLE_PLAIN,
        [ACTIVITY_DRAINING] = STYLE_BUSY,    [ACTIVITY_UPGRADING] = STYLE_BUSY,    [ACTIVITY_UPGRADED] = STYLE_GOOD,
        [ACTIVITY_MAINTAINING] = STYLE_BUSY, [ACTIVITY_MAINTAINED] = STYLE_GOOD,   [ACTIVITY_FAILED] = STYLE_BAD,
    };
    return styles[activity];
}

enum style addon_style(enum addon_state state)
{
    static const enum style styles[ADDON_STATE_COUNT] = {
        [ADDON_DEPLOYED] = STYLE_GOOD,    [ADDON_DEPLOYING] = STYLE_BUSY, [ADDON_WAITING] = STYLE_WARNING,
        [ADDON_FAILED] = STYLE_BAD,       [ADDON_REFUSED] = STYLE_BAD,    [ADDON_REMOVING] = STYLE_BUSY,
        [ADDON_ORPHANED] = STYLE_WARNING,
    };
    return styles[state];
}

static const char *message_of(const struct blocker *blocker)
{
    return blocker ? blocker->message : NULL;
}

static const char *reason_of(const struct blocker *blocker)
{
    return blocker ? reason_name(blocker->reason) : NULL;
}

static bool gate_is_open(const struct upgrade_status *upgrade)
{
    return !upgrade->gate || upgrade->gate_skipped;
}

static char *describe_gate(const struct upgrade_status *upgrade)
{
    if (!upgrade->gate)
        return g_strconcat("the control plane is ready at ", upgrade->control_plane_version, NULL);
    return g_strconcat(upgrade->gate_skipped ? "capstan/skip lets workers by, though " : "", upgrade->gate->message,
                       NULL);
}

static void append_time(GString *text, const char *word, int64_t time_ms)
{
    g_autofree char *time = time_ms ? clock_format(time_ms) : NULL;
    if (time)
        g_string_append_printf(text, ", %s %s", word, time);
}

/* The word to look up, the object to look at, and when the wait began and ends. */
static void show_reason(struct screen *screen, const struct blocker *blocker)
{
    if (!reason_of(blocker))
        return;
    g_autoptr(GString) text = g_string_new(reason_of(blocker));
    if (blocker->object)
        g_string_append_printf(text, ", %s", blocker->object);
    append_time(text, "since", blocker->since_ms);
    append_time(text, "until", blocker->until_ms);
    screen_add_fact(screen, "Reason", STYLE_PLAIN, "", text->str);
}

/* A hold shows even while there is nothing for it to stop. */
static void show_steering(struct screen *screen, const struct cluster_status *status)
{
    const char *hold = status->snapshot->cluster->hold;
    if (hold)
        screen_add_fact(screen, "Hold", STYLE_WARNING, "on", *hold ? hold : NULL);
    EACH (const struct approval, approval, status->upgrade->approvals) {
        g_autofree char *item = g_strconcat(approval->target, ":", approval->name, NULL);
        screen_add_fact(screen, "Approval", approval->awaited ? STYLE_WARNING : STYLE_PLAIN,
                        approval->awaited ? "awaited" : "needed later", item);
    }
}

static void show_policy(struct screen *screen, const struct snapshot *snapshot)
{
    int wave;
    const struct rollout_policy *policy = rollout_peek_policy(snapshot, &wave);
    g_autofree char *place =
        policy ? g_strdup_printf("wave %s (%d of %d)", policy->waves[wave].name, wave + 1, policy->wave_count) : NULL;
    if (policy)
        screen_add_fact(screen, "Policy", STYLE_PLAIN, policy->record.name, place);
    else if (snapshot->placement && snapshot->placement->problem)
        screen_add_fact(screen, "Policy", STYLE_BAD, "invalid", snapshot->placement->problem->message);
    else if (snapshot->placement)
        screen_add_fact(screen, "Policy", STYLE_PLAIN, "unknown", "one selects it, but the policies cannot be read");
}

static void show_summary(struct screen *screen, const struct cluster_status *status)
{
    const struct cluster *cluster = status->snapshot->cluster;
    const struct upgrade_status *upgrade = status->upgrade;
    const struct verdict *verdict = &status->verdict;
    const bool open = gate_is_open(upgrade);
    g_autofree char *name = g_strconcat(cluster->record.namespace, "/", cluster->record.name, NULL);
    g_autofree char *gate = describe_gate(upgrade);
    g_autofree char *version =
        g_strjoin(" ", or_dash(upgrade->version), upgrade->target ? screen_arrow(screen) : NULL, upgrade->target, NULL);
    screen_add_fact(screen, "Cluster", STYLE_BOLD, name, cluster->paused ? "paused" : NULL);
    screen_add_fact(screen, "Version", STYLE_PLAIN, version, NULL);
    screen_add_fact(screen, "State", state_style(verdict->state), state_name(verdict->state),
                    message_of(verdict->blocker));
    show_reason(screen, verdict->blocker);
    show_steering(screen, status);
    show_policy(screen, status->snapshot);
    if (upgrade->managed)
        screen_add_fact(screen, "Gate", open ? STYLE_GOOD : STYLE_WARNING, open ? "open" : "shut", gate);
    else
        screen_add_fact(screen, "Gate", STYLE_PLAIN, "none",
                        "the Cluster has neither Capstan's variable nor a request");
}

char *addon_describe(const struct addon_status *addon)
{
    if (!addon->pending)
        return g_strdup(text_or_empty(message_of(addon->blocker)));
    return g_strconcat(text_or_empty(message_of(addon->blocker)), addon->blocker ? "; " : "",
                       "pending from the catalog: it would ", addon->pending, NULL);
}

static void show_addons(struct screen *screen, const GPtrArray *addons)
{
    if (addons->len == 0)
        return;
    g_autoptr(table_t) table = table_new();
    table_add_heading(table, (const char *const[]){ "NAME", "WANTED", "DEPLOYED", "STATE", "", NULL });
    EACH (const struct addon_status, addon, addons) {
        table_add_row(table);
        table_add_cell(table, STYLE_PLAIN, "%s", addon->name);
        table_add_cell(table, STYLE_PLAIN, "%s", or_dash(addon->wanted));
        table_add_cell(table, STYLE_PLAIN, "%s", or_dash(addon->deployed));
        table_add_cell(table, addon_style(addon->state), "%s", addon_state_name(addon->state));
        g_autofree char *message = addon_describe(addon);
        table_add_cell(table, STYLE_PLAIN, "%s", message);
    }
    screen_end_line(screen);
    screen_add_wrapped(screen, STYLE_BOLD, "Addons");
    screen_add_table(screen, table, 2);
}

static void add_machine_row(struct table *table, const struct machine_status *status, const char *topology)
{
    const struct machine *machine = status->machine;
    g_autoptr(GString) notes = g_string_new(message_of(status->blocker));
    if (status->ahead)
        g_string_append_printf(notes, "%sahead of the topology's %s", notes->len ? "; " : "", topology);
    if (status->differs && !(status->ahead && version_text_same(machine->version, topology)))
        g_string_append_printf(notes, "%sspec.version is %s", notes->len ? "; " : "", machine->version);

    table_add_row(table);
    table_add_cell(table, STYLE_PLAIN, "%s", machine->record.name);
    table_add_cell(table, status->ahead ? STYLE_WARNING : STYLE_PLAIN, "%s", or_dash(machine->kubelet));
    table_add_cell(table, activity_style(status->activity), "%s", activity_name(status->activity));
    table_add_cell(table, status->blocker || status->ahead ? STYLE_PLAIN : STYLE_DIM, "%s", notes->str);
}

/* What a Machine's own row, or the bar, says already is not said again. */
static bool message_adds_something(const struct group_status *group)
{
    EACH (const struct machine_status, machine, group->machines)
        if (machine->blocker && group->verdict.state != STATE_HELD && !group->by_provider)
            return false;
    return group->verdict.blocker != NULL;
}

static void show_group_heading(struct screen *screen, const struct group_status *group)
{
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "%s %s", group->group->control_plane ? "Control plane" : group->kind,
               group->group->record.name);
    if (group->group->control_plane)
        screen_add(screen, STYLE_DIM, " (%s)", group->kind);
    screen_end_line(screen);

    screen_add(screen, STYLE_PLAIN, "  ");
    if (group->hosted) {
        screen_add(screen, STYLE_PLAIN, "hosted, at %s", or_dash(group->group->status_version));
    } else {
        screen_add_bar(screen, state_style(group->verdict.state), group->done, group->total);
        screen_add(screen, STYLE_PLAIN, " %d/%d", group->done, group->total);
        if (group->verdict.state == STATE_SETTLED && !group->operation.means && group->done == group->total)
            screen_add(screen, STYLE_PLAIN, " ready");
        else if (group->target)
            screen_add(screen, STYLE_PLAIN, " %s %s", group->operation.maintenance ? "through maintenance" : "at",
                       group->target);
    }
    screen_end_line(screen);

    if (message_adds_something(group)) {
        screen_add(screen, STYLE_PLAIN, "  ");
        screen_add_wrapped(screen, state_style(group->verdict.state), group->verdict.blocker->message);
    }
}

static void show_groups(struct screen *screen, const struct cluster_status *status)
{
    g_autoptr(table_t) table = table_new();
    EACH (const struct group_status, group, status->upgrade->groups)
        EACH (const struct machine_status, machine, group->machines)
            add_machine_row(table, machine, status->snapshot->cluster->topology_version);

    EACH (const struct machine_status, machine, status->upgrade->other_machines)
        add_machine_row(table, machine, status->snapshot->cluster->topology_version);

    guint row = 0;
    EACH (const struct group_status, group, status->upgrade->groups) {
        show_group_heading(screen, group);
        screen_add_rows(screen, table, row, group->machines->len, 2);
        row += group->machines->len;
    }
    if (status->upgrade->other_machines->len == 0)
        return;
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "Other Machines");
    screen_add_wrapped(screen, STYLE_DIM, " (Capstan does not upgrade these)");
    screen_add_rows(screen, table, row, status->upgrade->other_machines->len, 2);
}

void status_show(struct screen *screen, const struct cluster_status *status)
{
    show_summary(screen, status);
    show_addons(screen, status->addons->addons);
    show_groups(screen, status);
    if (status->warnings->len > 0)
        screen_end_line(screen);
    EACH (const struct blocker, warning, status->warnings) {
        screen_add(screen, STYLE_WARNING, "Warning: ");
        screen_add_wrapped(screen, STYLE_PLAIN, warning->message);
    }
}

static void add_fraction(struct table *table, int done, int total)
{
    if (total == 0)
        table_add_cell(table, STYLE_DIM, "-");
    else
        table_add_cell(table, done < total ? STYLE_BUSY : STYLE_PLAIN, "%d/%d", done, total);
}

static void add_machine_count(struct table *table, const struct cluster_status *status, bool control_plane)
{
    int done = 0;
    int total = 0;
    EACH (const struct group_status, group, status->upgrade->groups) {
        if (group->group->control_plane != control_plane)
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

static void add_cluster_row(struct table *table, const struct cluster_status *status, bool with_namespace)
{
    const struct record *cluster = &status->snapshot->cluster->record;
    int deployed = 0;
    EACH (const struct addon_status, addon, status->addons->addons)
        deployed += addon->state == ADDON_DEPLOYED;

    table_add_row(table);
    if (with_namespace)
        table_add_cell(table, STYLE_PLAIN, "%s", cluster->namespace);
    table_add_cell(table, STYLE_PLAIN, "%s", cluster->name);
    table_add_cell(table, state_style(status->verdict.state), "%s", state_name(status->verdict.state));
    table_add_cell(table, STYLE_PLAIN, "%s", or_dash(status->upgrade->version));
    add_machine_count(table, status, true);
    add_machine_count(table, status, false);
    add_fraction(table, deployed, (int)status->addons->addons->len);
    if (status->upgrade->managed)
        table_add_cell(table, gate_is_open(status->upgrade) ? STYLE_PLAIN : STYLE_WARNING,
                       gate_is_open(status->upgrade) ? "open" : "shut");
    else
        table_add_cell(table, STYLE_DIM, "-");
    table_add_cell(table, STYLE_PLAIN, "%s", text_or_empty(message_of(status->verdict.blocker)));
}

void status_show_table(struct screen *screen, const GPtrArray *statuses, bool with_namespace)
{
    static const char *const titles[] = {
        "NAMESPACE", "NAME", "STATE", "VERSION", "CONTROL-PLANE", "WORKERS", "ADDONS", "GATE", "MESSAGE", NULL,
    };
    g_autoptr(table_t) table = table_new();
    table_add_heading(table, with_namespace ? titles : titles + 1);
    EACH (const struct cluster_status, status, statuses)
        add_cluster_row(table, status, with_namespace);
    screen_add_table(screen, table, 0);
}

/* Adds the blocker to the object three times: whole, as its reason, and as its message under `message_key`. */
static json_t *with_blocker(json_t *object, const char *message_key, const struct blocker *blocker)
{
    json_object_update_new(object, json_pack("{so ss? so}", message_key, json_safe_text(message_of(blocker)), "reason",
                                             reason_of(blocker), "blocker", blocker_to_json(blocker)));
    return object;
}

static json_t *machines_to_json(const GPtrArray *machines)
{
    json_t *array = json_array();
    EACH (const struct machine_status, status, machines) {
        const struct machine *machine = status->machine;
        json_t *json = json_pack("{so ss so so sb sb}", "name", json_safe_text(machine->record.name), "state",
                                 activity_name(status->activity), "kubeletVersion", json_safe_text(machine->kubelet),
                                 "specVersion", json_safe_text(machine->version), "nodeReady", machine->node_ready,
                                 "ahead", status->ahead);
        json_array_append_new(array, with_blocker(json, "detail", status->blocker));
    }
    return array;
}

static json_t *group_to_json(const struct group_status *group)
{
    json_t *json = json_pack("{so so sb sb sb ss so si si so}", "kind", json_safe_text(group->kind), "name",
                             json_safe_text(group->group->record.name), "controlPlane", group->group->control_plane,
                             "hosted", group->hosted, "upgradedByProvider", group->by_provider, "state",
                             state_name(group->verdict.state), "target", json_safe_text(group->target), "done",
                             group->done, "total", group->total, "machines", machines_to_json(group->machines));
    return with_blocker(json, "message", group->verdict.blocker);
}

json_t *addon_to_json(const struct addon_status *addon)
{
    json_t *json =
        json_pack("{so ss so so so so}", "name", json_safe_text(addon->name), "state", addon_state_name(addon->state),
                  "wanted", json_safe_text(addon->wanted), "deployed", json_safe_text(addon->deployed), "catalog",
                  json_safe_text(addon->catalog_version), "pending", json_safe_text(addon->pending));
    return with_blocker(json, "detail", addon->blocker);
}

static json_t *approvals_to_json(const GPtrArray *approvals)
{
    json_t *array = json_array();
    EACH (const struct approval, approval, approvals)
        json_array_append_new(array, json_pack("{so so sb}", "target", json_safe_text(approval->target), "name",
                                               json_safe_text(approval->name), "awaited", approval->awaited));
    return array;
}

json_t *status_to_json(const struct cluster_status *status)
{
    const struct cluster *cluster = status->snapshot->cluster;
    const struct upgrade_status *upgrade = status->upgrade;
    json_t *addons = json_array();
    json_t *groups = json_array();
    EACH (const struct addon_status, addon, status->addons->addons)
        json_array_append_new(addons, addon_to_json(addon));
    EACH (const struct group_status, group, upgrade->groups)
        json_array_append_new(groups, group_to_json(group));

    g_autofree char *why = describe_gate(upgrade);
    json_t *gate = json_pack("{sb so so}", "open", gate_is_open(upgrade), "reason", json_safe_text(why), "blocker",
                             blocker_to_json(upgrade->gate));
    json_t *json =
        json_pack("{so so ss sb sb so so so so so so so so}", "namespace", json_safe_text(cluster->record.namespace),
                  "name", json_safe_text(cluster->record.name), "state", state_name(status->verdict.state), "managed",
                  upgrade->managed, "paused", cluster->paused, "version", json_safe_text(upgrade->version),
                  "topologyVersion", json_safe_text(cluster->topology_version), "target",
                  json_safe_text(upgrade->target), "gate", gate, "addons", addons, "groups", groups, "otherMachines",
                  machines_to_json(upgrade->other_machines), "warnings", blocker_messages_to_json(status->warnings));
    json_object_update_new(json, json_pack("{so so so}", "hold", json_safe_text(cluster->hold), "maintenance",
                                           json_safe_text(upgrade->maintenance), "approvals",
                                           approvals_to_json(upgrade->approvals)));
    return with_blocker(rollout_add_place(json, status->snapshot), "message", status->verdict.blocker);
}

json_t *statuses_to_json(const GPtrArray *statuses)
{
    json_t *items = json_array();
    EACH (const struct cluster_status, status, statuses)
        json_array_append_new(items, status_to_json(status));
    return json_pack("{so}", "items", items);
}
