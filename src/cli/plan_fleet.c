/* The plans of many Clusters. Those that change alike are shown once, and so is each note. */
#include "plan_private.h"

/* The Clusters of which the same is said. */
struct alike {
    char *text;
    GPtrArray *plans;
};

static void alike_free(struct alike *alike)
{
    g_free(alike->text);
    g_ptr_array_unref(alike->plans);
    g_free(alike);
}

static gboolean has_text(const void *alike, const void *text)
{
    return g_str_equal(((const struct alike *)alike)->text, text);
}

static void add_alike(GPtrArray *groups, const char *text, const struct plan *plan)
{
    guint index = groups->len;
    if (!g_ptr_array_find_with_equal_func(groups, text, has_text, &index))
        g_ptr_array_add(groups, g_memdup2(&(struct alike){ g_strdup(text), g_ptr_array_new() }, sizeof(struct alike)));
    g_ptr_array_add(((struct alike *)groups->pdata[index])->plans, (void *)plan);
}

/* `like` gives the colours and the width. */
static GPtrArray *group_by_changes(const GPtrArray *plans, const struct screen *like)
{
    GPtrArray *groups = ARRAY_OWNING(alike_free);
    EACH (const struct plan, plan, plans) {
        g_auto(screen_t) screen = *like;
        screen.text = g_string_new(NULL);
        plan_show_changes(&screen, plan);
        if (screen.text->len > 0)
            add_alike(groups, screen.text->str, plan);
    }
    return groups;
}

static void show_clusters(struct screen *screen, const GPtrArray *plans)
{
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "%u Cluster%s:", plans->len, plans->len == 1 ? "" : "s");
    plans_show_names(screen, STYLE_BOLD, plans, 0);
}

static void show_notes(struct screen *screen, const GPtrArray *plans, enum note type)
{
    g_autoptr(GPtrArray) groups = ARRAY_OWNING(alike_free);
    EACH (const struct plan, plan, plans)
        EACH (const struct blocker, note, plan->notes[type])
            add_alike(groups, note->message, plan);
    EACH (const struct alike, group, groups) {
        show_clusters(screen, group->plans);
        screen_add(screen, STYLE_PLAIN, "%*s", PLAN_INDENT, "");
        plan_show_note(screen, type, group->text);
    }
}

void plans_show(struct screen *screen, const GPtrArray *plans)
{
    guint changing = 0;
    guint refused = 0;
    EACH (const struct plan, plan, plans) {
        changing += plan_changes_something(plan);
        refused += plan->notes[NOTE_REFUSAL]->len > 0;
    }
    screen_add(screen, STYLE_BOLD, "Plan for %u Cluster%s: %u with changes, %u with a refusal", plans->len,
               plans->len == 1 ? "" : "s", changing, refused);
    screen_end_line(screen);

    plans_show_order(screen, plans);
    g_autoptr(GPtrArray) ordered = plans_in_order(plans);
    g_autoptr(GPtrArray) groups = group_by_changes(ordered, screen);
    EACH (const struct alike, group, groups) {
        show_clusters(screen, group->plans);
        g_string_append(screen->text, group->text);
    }
    for (enum note type = NOTE_WAIT; type < NOTE_COUNT; type++)
        show_notes(screen, plans, type);
}

json_t *plans_to_json(const GPtrArray *plans)
{
    json_t *items = json_array();
    EACH (const struct plan, plan, plans)
        json_array_append_new(items, plan_to_json(plan));

    json_t *alike = json_array();
    g_autoptr(GPtrArray) groups = group_by_changes(plans, &(struct screen){ 0 });
    EACH (const struct alike, group, groups)
        json_array_append_new(alike, json_pack("{so}", "clusters", plans_names_to_json(group->plans)));
    return json_pack("{so so so}", "items", items, "groups", alike, "order", plans_order_to_json(plans));
}
