#include "rollout_print.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

static const enum style state_styles[POLICY_STATE_COUNT + 1] = {
    [POLICY_SETTLED] = STYLE_GOOD, [POLICY_PROGRESSING] = STYLE_BUSY, [POLICY_PAUSED] = STYLE_WARNING,
    [POLICY_HALTED] = STYLE_BAD,   [POLICY_INVALID] = STYLE_BAD,      [POLICY_STATE_COUNT] = STYLE_WARNING,
};

/* How a wave's Clusters stand towards a change. */
enum count {
    COUNT_DONE,
    COUNT_IN_PROGRESS,
    COUNT_WAITING,
    COUNT_FAILED,
    COUNTS,
};

static const struct {
    const char *key;
    const char *word;
    enum style style;
} counts[COUNTS] = {
    { "done", "done", STYLE_GOOD },
    { "inProgress", "in progress", STYLE_BUSY },
    { "waiting", "waiting", STYLE_PLAIN },
    { "failed", "failed", STYLE_BAD },
};

static int count_in(const json_t *wave, enum count count)
{
    const int64_t value = json_integer_or(wave, counts[count].key, 0);
    return (int)CLAMP(value, 0, G_MAXINT / (COUNTS * WAVE_LIMIT));
}

static json_t *peek_spec(const struct rollout_policy *policy, int wave, const char *key)
{
    return json_object_get(json_array_get(json_object_get(policy->spec, "waves"), (size_t)wave), key);
}

char *wave_describe_pace(const struct rollout_policy *policy, int wave)
{
    const struct wave *own = &policy->waves[wave];
    GString *text = g_string_new(own->max_concurrent ? "" : ", all at once");
    if (own->max_concurrent)
        g_string_append_printf(text, ", %d%s at a time", own->max_concurrent, own->percent ? "%" : "");
    if (own->soak_ms)
        g_string_append_printf(text, ", soak %s", json_string_value(peek_spec(policy, wave, "soak")));
    return g_string_free(text, false);
}

json_t *wave_to_json(const struct rollout_policy *policy, int wave)
{
    return json_pack("{ss sO? sO?}", "name", policy->waves[wave].name, "soak", peek_spec(policy, wave, "soak"),
                     "maxConcurrent", peek_spec(policy, wave, "maxConcurrent"));
}

const struct rollout_policy *rollout_peek_policy(const struct snapshot *snapshot, int *out_wave)
{
    const struct placement *placement = snapshot->placement;
    const struct rollout_policy *policy = placement && !placement->problem ? each_peek(placement->policies, 0) : NULL;
    *out_wave = policy ? policy_wave_of(policy, snapshot->cluster->labels) : NO_WAVE;
    return policy;
}

json_t *rollout_add_place(json_t *object, const struct snapshot *snapshot)
{
    int wave;
    const struct rollout_policy *policy = rollout_peek_policy(snapshot, &wave);
    json_object_set_new(object, "policy", json_safe_text(policy ? policy->record.name : NULL));
    json_object_set_new(object, "wave", json_safe_text(policy ? policy->waves[wave].name : NULL));
    return object;
}

/* By name, since a stale status may have other waves. NULL if it lacks this one. */
static json_t *peek_size(const struct rollout_view *view, int wave)
{
    size_t i;
    const json_t *counted;
    json_array_foreach (json_object_get(view->status, "waves"), i, counted)
        if (text_equal(json_peek_entry(counted, "name"), view->policy->waves[wave].name))
            return json_object_get(counted, "clusters");
    return NULL;
}

static void show_waves(struct screen *screen, const struct rollout_view *view)
{
    for (int wave = 0; wave < view->policy->wave_count; wave++) {
        const json_t *size = peek_size(view, wave);
        g_autofree char *pace = wave_describe_pace(view->policy, wave);
        g_autofree char *text = size ? g_strdup_printf("%" JSON_INTEGER_FORMAT " Cluster%s%s", json_integer_value(size),
                                                       json_integer_value(size) == 1 ? "" : "s", pace)
                                     : g_strdup(pace + strlen(", "));
        screen_add_fact(screen, wave == 0 ? "Waves" : "", STYLE_PLAIN, view->policy->waves[wave].name, text);
    }
}

static void show_progress(struct screen *screen, const json_t *wave, int name_width)
{
    int total = 0;
    for (enum count count = 0; count < COUNTS; count++)
        total += count_in(wave, count);
    const int done = count_in(wave, COUNT_DONE);
    screen_add(screen, STYLE_PLAIN, "  %-*s  ", name_width, or_dash(json_peek_entry(wave, "name")));
    if (total == 0) {
        screen_add_wrapped(screen, STYLE_DIM, "no Cluster here is asked for it");
        return;
    }
    screen_add_bar(screen,
                   count_in(wave, COUNT_FAILED) ? STYLE_BAD
                   : done < total               ? STYLE_BUSY
                                                : STYLE_GOOD,
                   done, total);
    screen_add(screen, STYLE_PLAIN, " %d/%d", done, total);
    for (enum count count = COUNT_IN_PROGRESS; count < COUNTS; count++)
        if (count_in(wave, count) > 0)
            screen_add(screen, counts[count].style, "  %d %s", count_in(wave, count), counts[count].word);
    screen_end_line(screen);
}

/* A status names only the first few. */
static void show_names(struct screen *screen, const json_t *change, enum count count, const char *label)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int64_t unnamed = 0;
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(change, "waves"), i, each)
        unnamed += count_in(each, count);
    json_array_foreach (json_object_get(change, counts[count].key), i, each) {
        g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", or_dash(json_string_value(each)));
        unnamed--;
    }
    if (text->len == 0)
        return;
    if (unnamed > 0)
        g_string_append_printf(text, " and %" G_GINT64_FORMAT " more", unnamed);
    screen_add(screen, counts[count].style, "  %s: ", label);
    screen_add_wrapped(screen, STYLE_PLAIN, text->str);
}

static void show_change(struct screen *screen, const json_t *change)
{
    screen_end_line(screen);
    screen_add(screen, STYLE_BOLD, "%s: ", or_dash(json_peek_entry(change, "title")));
    screen_add_wrapped(screen, state_styles[rollout_state_of(change)], or_dash(json_peek_entry(change, "state")));

    size_t name_width = 0;
    size_t i;
    const json_t *wave;
    json_array_foreach (json_object_get(change, "waves"), i, wave)
        name_width = MAX(name_width, strlen(or_dash(json_peek_entry(wave, "name"))));
    json_array_foreach (json_object_get(change, "waves"), i, wave)
        show_progress(screen, wave, (int)name_width);
    show_names(screen, change, COUNT_IN_PROGRESS, "In progress");
    show_names(screen, change, COUNT_FAILED, "Failed");
    if (json_peek_entry(change, "message")) {
        screen_add(screen, STYLE_WARNING, "  %s: ", or_dash(json_peek_entry(change, "reason")));
        screen_add_wrapped(screen, STYLE_PLAIN, json_peek_entry(change, "message"));
    }
}

void rollout_show(struct screen *screen, const struct rollout_view *view)
{
    const json_t *changes = json_object_get(view->status, "changes");
    const enum policy_state state = rollout_state_of(view->status);
    g_autofree char *doubt = rollout_view_doubt(view);
    screen_add_fact(screen, "Policy", STYLE_BOLD, view->policy->record.name, view->policy->paused ? "paused" : NULL);
    if (view->namespace)
        screen_add_fact(screen, "Within", STYLE_PLAIN, view->namespace, "only this namespace's Clusters are counted");
    if (view->status)
        screen_add_fact(screen, "State", state_styles[state], json_peek_entry(view->status, "state"),
                        changes && state != POLICY_INVALID ? NULL : json_peek_entry(view->status, "message"));
    if (doubt)
        screen_add_fact(screen, view->status ? "Stale" : "State", STYLE_WARNING, view->status ? "" : "unknown", doubt);
    if (doubt && view->policy->error)
        screen_add_fact(screen, "Wrong", STYLE_BAD, "", view->policy->error);
    show_waves(screen, view);

    size_t i;
    const json_t *change;
    json_array_foreach (changes, i, change)
        show_change(screen, change);
}

static json_t *texts_to_json(const json_t *object, const char *const *keys)
{
    json_t *copy = json_object();
    for (; *keys; keys++)
        json_object_set_new(copy, *keys, json_safe_text(json_peek_entry(object, *keys)));
    return copy;
}

static json_t *names_to_json(const json_t *change, enum count count)
{
    json_t *names = json_array();
    size_t i;
    const json_t *name;
    json_array_foreach (json_object_get(change, counts[count].key), i, name)
        json_array_append_new(names, json_safe_text(json_string_value(name)));
    return names;
}

/* A status leaves out what is empty, and this has every key. */
static json_t *change_to_json(const json_t *change)
{
    json_t *waves = json_array();
    size_t i;
    const json_t *wave;
    json_array_foreach (json_object_get(change, "waves"), i, wave) {
        json_t *row = texts_to_json(wave, (const char *const[]){ "name", NULL });
        for (enum count count = 0; count < COUNTS; count++)
            json_object_set_new(row, counts[count].key, json_integer(count_in(wave, count)));
        json_array_append_new(waves, row);
    }
    static const char *const texts[] = { "kind", "name",   "source",  "to",    "title", "state",
                                         "wave", "reason", "message", "until", NULL };
    json_t *json = texts_to_json(change, texts);
    json_object_update_new(json, json_pack("{so so so}", "waves", waves, "inProgress",
                                           names_to_json(change, COUNT_IN_PROGRESS), "failed",
                                           names_to_json(change, COUNT_FAILED)));
    return json;
}

json_t *rollout_to_json(const struct rollout_view *view)
{
    json_t *waves = json_array();
    for (int wave = 0; wave < view->policy->wave_count; wave++) {
        json_t *row = wave_to_json(view->policy, wave);
        json_object_update_new(row, json_pack("{sO?}", "clusters", peek_size(view, wave)));
        json_array_append_new(waves, row);
    }
    json_t *changes = json_array();
    size_t i;
    const json_t *change;
    json_array_foreach (json_object_get(view->status, "changes"), i, change)
        json_array_append_new(changes, change_to_json(change));

    // clang-format off
    return json_pack("{so so sb so so sb sO? so so}",
                     "name", json_safe_text(view->policy->record.name),
                     "namespace", json_safe_text(view->namespace),
                     "paused", view->policy->paused,
                     "state", json_safe_text(json_peek_entry(view->status, "state")),
                     "message", json_safe_text(json_peek_entry(view->status, "message")),
                     "stale", rollout_view_is_stale(view),
                     "clusters", json_object_get(view->status, "clusters"),
                     "waves", waves,
                     "changes", changes);
    // clang-format on
}
