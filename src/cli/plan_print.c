/* A plan as text for people, and as JSON for scripts. docs/cli.md fixes the JSON's shape. */
#include "plan_private.h"
#include "rollout_print.h"

enum {
    LINE_WIDTH = 100,
};

static const struct {
    const char *name;
    const char *title;
} topics[] = {
    [TOPIC_ADDONS] = { "addons", "Addons" },
    [TOPIC_CONTROL_PLANE] = { "control-plane", "Control plane" },
    [TOPIC_HAND_OVER] = { "hand-over", "Hand-over to" },
    [TOPIC_GATE] = { "gate", "Gate" },
    [TOPIC_WORKERS] = { "workers", "MachineDeployment" },
};

static const struct {
    const char *name;
    enum style style;
} actions[] = {
    [ACTION_CHANGE] = { "change", STYLE_BUSY },      [ACTION_UPGRADE] = { "upgrade", STYLE_BUSY },
    [ACTION_REPLACE] = { "replace", STYLE_WARNING }, [ACTION_SKIP] = { "skip", STYLE_DIM },
    [ACTION_WAIT] = { "wait", STYLE_WARNING },       [ACTION_REFUSE] = { "refuse", STYLE_BAD },
    [ACTION_PENDING] = { "pending", STYLE_WARNING }, [ACTION_MAINTAIN] = { "maintain", STYLE_BUSY },
};

static const struct {
    const char *name;
    const char *label;
    enum style style;
} notes[NOTE_COUNT] = {
    [NOTE_FORESEEN] = { "foreseen", "On the way", STYLE_BUSY },
    [NOTE_WAIT] = { "wait", "It would wait", STYLE_WARNING },
    [NOTE_WARNING] = { "warning", "Warning", STYLE_WARNING },
    [NOTE_REFUSAL] = { "refusal", "Refused", STYLE_BAD },
};

static void show_diff(struct screen *screen, const GPtrArray *diff)
{
    EACH (const char, line, diff) {
        screen_add(screen,
                   *line == '+'   ? STYLE_GOOD
                   : *line == '-' ? STYLE_BAD
                                  : STYLE_DIM,
                   "%*s%s", 2 * PLAN_INDENT, "", line);
        screen_end_line(screen);
    }
}

static void show_items(struct screen *screen, const struct section *section, bool with_skipped)
{
    g_autoptr(table_t) table = table_new();
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    EACH (struct item, item, section->items) {
        if (item->action == ACTION_SKIP && !with_skipped)
            continue;
        g_ptr_array_add(shown, item);
        table_add_row(table);
        table_add_cell(table, actions[item->action].style, "%-7s", actions[item->action].name);
        table_add_cell(table, STYLE_PLAIN, "%s", item->name);
        table_add_cell(table, item->action == ACTION_SKIP ? STYLE_DIM : STYLE_PLAIN, "%s", item->detail);
    }
    EACH (const struct item, item, shown) {
        screen_add_rows(screen, table, item_index, 1, PLAN_INDENT);
        show_diff(screen, item->diff);
    }
}

static void show_section(struct screen *screen, const struct section *section, guint number)
{
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "%u. %s%s%s", number, topics[section->topic].title, section->name ? " " : "",
               section->name ? section->name : "");
    screen_end_line(screen);
    if (section->topic != TOPIC_ADDONS) {
        screen_add(screen, STYLE_PLAIN, "%*s", PLAN_INDENT, "");
        screen_add_wrapped(screen, STYLE_PLAIN, section->summary);
    }
    show_items(screen, section, true);
}

void plan_show_note(struct screen *screen, enum note type, const char *message)
{
    screen_add(screen, notes[type].style, "%s: ", notes[type].label);
    screen_add_wrapped(screen, STYLE_PLAIN, message);
}

static void show_notes(struct screen *screen, const struct plan *plan, enum note type)
{
    if (plan->notes[type]->len > 0)
        screen_end_line(screen);
    EACH (const struct blocker, note, plan->notes[type])
        plan_show_note(screen, type, note->message);
}

static void show_change(struct screen *screen, const char *label, const char *text)
{
    screen_add(screen, STYLE_BUSY, "%*s%s: ", PLAN_INDENT, "", label);
    screen_add_wrapped(screen, STYLE_PLAIN, text);
}

void plan_show_changes(struct screen *screen, const struct plan *plan)
{
    const char *before = target_is_option(plan->target) ? NULL : plan->proposal.version_before;
    const bool edited = before && plan->target && !text_equal(before, plan->target);
    g_autofree char *version = edited ? g_strjoin(" ", before, screen_arrow(screen), plan->target, NULL) : NULL;
    if (plan->proposal.is_new)
        show_change(screen, "New Cluster", plan->target ? plan->target : "it has no ClusterClass");
    else if (plan->target && (edited || plan_changes_something(plan)))
        show_change(screen, "Kubernetes", edited ? version : plan->target);

    const struct section *last = NULL;
    EACH (const struct section, section, plan->sections) {
        const bool repeated = last && last->topic == section->topic && text_equal(last->summary, section->summary);
        if (section->topic == TOPIC_ADDONS)
            show_items(screen, section, false);
        else if (!repeated && (section->topic == TOPIC_CONTROL_PLANE || section->topic == TOPIC_WORKERS))
            show_change(screen, section->topic == TOPIC_WORKERS ? "Workers" : "Control plane", section->summary);
        last = section;
    }
    EACH (const struct blocker, wait, plan->notes[NOTE_FORESEEN])
        show_change(screen, notes[NOTE_FORESEEN].label, wait->message);
}

static void show_conclusion(struct screen *screen, const struct plan *plan, const char *command)
{
    if (plan->notes[NOTE_REFUSAL]->len > 0 || (!command && plan_changes_something(plan)))
        return;
    screen_end_line(screen);
    if (!command) {
        screen_add_wrapped(screen, STYLE_GOOD, "Nothing would change.");
        return;
    }
    screen_add_wrapped(screen, STYLE_DIM, "Nothing has been changed. To start the upgrade:");
    screen_add(screen, STYLE_PLAIN, "  %s", command);
    screen_end_line(screen);
}

void plan_show(struct screen *screen, const struct plan *plan, const char *command)
{
    const struct record *cluster = &plan->proposal.snapshot->cluster->record;
    screen_add(screen, STYLE_BOLD, "Plan for %s%s/%s", plan->proposal.is_new ? "the new Cluster " : "",
               cluster->namespace, cluster->name);
    if (plan->target)
        screen_add(screen, STYLE_BOLD, " %s %s", screen_arrow(screen), plan->target);
    screen_end_line(screen);

    EACH (const struct section, section, plan->sections)
        show_section(screen, section, section_index + 1);
    for (enum note type = 0; type < NOTE_COUNT; type++)
        show_notes(screen, plan, type);
    show_conclusion(screen, plan, command);
}

static char *name_of(const struct plan *plan)
{
    const struct record *cluster = &plan->proposal.snapshot->cluster->record;
    return g_strconcat(cluster->namespace, "/", cluster->name, NULL);
}

void plans_show_names(struct screen *screen, enum style style, const GPtrArray *plans, size_t indent)
{
    EACH (const struct plan, plan, plans) {
        g_autofree char *name = name_of(plan);
        if (screen->column + strlen(name) + 2 > (screen->width ? screen->width : LINE_WIDTH)) {
            screen_end_line(screen);
            screen_add(screen, STYLE_PLAIN, "%*s", (int)indent, "");
        }
        screen_add(screen, style, " %s%s", name, plan_index + 1 < plans->len ? "," : "");
    }
    screen_end_line(screen);
}

json_t *plans_names_to_json(const GPtrArray *plans)
{
    json_t *names = json_array();
    EACH (const struct plan, plan, plans) {
        g_autofree char *name = name_of(plan);
        json_array_append_new(names, json_safe_text(name));
    }
    return names;
}

static json_t *diff_to_json(const GPtrArray *diff)
{
    json_t *lines = diff ? json_array() : json_null();
    EACH (const char, line, diff)
        json_array_append_new(lines, json_safe_text(line));
    return lines;
}

static json_t *section_to_json(const struct section *section)
{
    json_t *items = json_array();
    EACH (const struct item, item, section->items)
        json_array_append_new(items, json_pack("{so ss so so}", "name", json_safe_text(item->name), "action",
                                               actions[item->action].name, "detail", json_safe_text(item->detail),
                                               "diff", diff_to_json(item->diff)));
    return json_pack("{ss so so so}", "type", topics[section->topic].name, "name", json_safe_text(section->name),
                     "summary", json_safe_text(section->summary), "items", items);
}

static json_t *notes_to_json(const struct plan *plan, enum note first, enum note end)
{
    json_t *array = json_array();
    for (enum note type = first; type < end; type++) {
        EACH (const struct blocker, note, plan->notes[type]) {
            json_t *json = blocker_to_json(note);
            json_object_set_new(json, "type", json_string(notes[type].name));
            json_array_append_new(array, json);
        }
    }
    return array;
}

json_t *plan_to_json(const struct plan *plan)
{
    const struct record *cluster = &plan->proposal.snapshot->cluster->record;
    json_t *steps = json_array();
    EACH (const struct section, section, plan->sections)
        json_array_append_new(steps, section_to_json(section));
    json_t *json = json_pack("{so so so so so so so so so sb}", "namespace", json_safe_text(cluster->namespace), "name",
                             json_safe_text(cluster->name), "target", json_safe_text(plan->target), "steps", steps,
                             "waits", blocker_messages_to_json(plan->notes[NOTE_WAIT]), "warnings",
                             blocker_messages_to_json(plan->notes[NOTE_WARNING]), "refusals",
                             blocker_messages_to_json(plan->notes[NOTE_REFUSAL]), "blockers",
                             notes_to_json(plan, NOTE_WAIT, NOTE_COUNT), "foreseen",
                             notes_to_json(plan, NOTE_FORESEEN, NOTE_WAIT), "new", plan->proposal.is_new);
    return rollout_add_place(json, plan->proposal.snapshot);
}
