/* A policy's status, rendered from its book. */
#include "summary.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/rollout/advance.h"
#include "gate.h"

enum {
    CHANGES_SHOWN = 50,
    CLUSTERS_SHOWN = 20,
};

struct row {
    const struct change *change;
    char *title;
    enum policy_state state;
    int wave;                     /* the earliest with work left */
    const struct request *asking; /* of the earliest wave in which a Cluster asks for it, or NULL */
};

static void row_free(struct row *row)
{
    g_free(row->title);
    g_free(row);
}

static int compare_rows(const void *a, const void *b)
{
    const struct row *left = *(const struct row *const *)a;
    const struct row *right = *(const struct row *const *)b;
    const int order = left->state != right->state ? (int)right->state - (int)left->state
                                                  : strcmp(left->change->line->key, right->change->line->key);
    return order ? order : strcmp(left->change->value, right->change->value);
}

static int short_in(const struct change *change, int wave)
{
    const struct roll *tallies = change->waves[wave];
    return tallies[TALLY_WAITING].count + tallies[TALLY_GOING].count + tallies[TALLY_FAILED].count;
}

static void find_requests(const struct book *book, GHashTable *rows)
{
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(book->waitlists), (GCompareFunc)strcmp);
    for (const GList *key = keys; key; key = key->next) {
        const struct request *request = &((struct waitlist *)g_hash_table_lookup(book->waitlists, key->data))->request;
        for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
            struct row *row = g_hash_table_lookup(rows, request->changes[facet]);
            if (row && !request->admitted && (!row->asking || request->wave < row->asking->wave))
                row->asking = request;
        }
    }
}

/* A new chart version is also an edit of its entry. That is shown once, as the version. */
static GPtrArray *list_rows(const struct book *book)
{
    GPtrArray *rows = ARRAY_OWNING(row_free);
    g_autoptr(GHashTable) by_change = g_hash_table_new(NULL, NULL);
    EACH_VALUE (struct change, change, book->open) {
        if (!change_is_rolled_out(book, change) ||
            (change->line->facet != FACET_VERSION && change_count(book, change, TALLY_ALONE) == 0))
            continue;
        struct row *row = g_new(struct row, 1);
        *row = (struct row){ change, change_title(change),
                             change_is_halted(book, change) ? POLICY_HALTED
                             : book->policy->paused         ? POLICY_PAUSED
                                                            : POLICY_PROGRESSING,
                             0, NULL };
        while (short_in(change, row->wave) == 0)
            row->wave++;
        g_ptr_array_add(rows, row);
        g_hash_table_insert(by_change, change, row);
    }
    find_requests(book, by_change);
    g_ptr_array_sort(rows, compare_rows);
    return rows;
}

static void add_names(json_t *names, const struct book *book, const struct change *change, enum tally tally)
{
    for (int wave = 0; wave < book->policy->wave_count; wave++)
        for (const struct seat *seat = roll_first(&change->waves[wave][tally]);
             seat && json_array_size(names) < CLUSTERS_SHOWN; seat = seat_next(seat))
            json_array_append_new(names, json_string(seat->key));
}

static void set_names(json_t *object, const struct book *book, const struct change *change)
{
    json_auto_t *going = json_array();
    json_auto_t *failed = json_array();
    add_names(going, book, change, TALLY_GOING);
    add_names(failed, book, change, TALLY_FAILED);
    add_names(failed, book, change, TALLY_WITHDRAWN);
    if (json_array_size(going) > 0)
        json_object_set(object, "inProgress", going);
    if (json_array_size(failed) > 0)
        json_object_set(object, "failed", failed);
}

static struct blocker *explain_halt(const struct book *book, const struct change *change, const char *first)
{
    const int failed = change_count(book, change, TALLY_FAILED);
    const int others = failed + change_count(book, change, TALLY_WITHDRAWN) - 1;
    struct blocker *blocker = blocker_new(REASON_ROLLOUT_HALTED, "halted, since it failed on %s", first);
    if (others > 0)
        blocker_append(blocker, " and %d more", others);
    if (failed == 0)
        return blocker_append(blocker, "; a failure counts for %d minutes after its revert",
                              (int)(FAILURE_OUTLASTS_MS / MINUTE_MS));
    static const char *const advice[] = {
        [TRACK_KUBERNETES] = "retry there. To revert it or ask for a fixed version, Cluster API wants each Cluster "
                             "annotated " ANNOTATION_UNCHECKED_VERSION,
        [TRACK_SNAP] = "retry there, revert it, or ask for a fixed version",
        [TRACK_MAINTENANCE] = "retry there, remove it, or give it a new id",
        [TRACK_ADDON] = "fix the cause there, revert it, or ask for a fixed version",
    };
    return blocker_append(blocker, "; %s", advice[track_kind_of(change->line->track)]);
}

/* What keeps the Clusters that ask for it from starting, unless that is only a lack of slots. */
static struct blocker *explain(const struct book *book, const struct row *row, const json_t *object, int64_t now_ms)
{
    if (row->state == POLICY_HALTED)
        return explain_halt(book, row->change, json_string_value(json_array_get(json_object_get(object, "failed"), 0)));

    char *detail = NULL;
    struct blocker *hold = row->asking ? gate_hold(book, row->asking, now_ms, &detail) : NULL;
    if (detail) {
        g_free(hold->message);
        hold->message = detail;
    }
    const struct roll *tallies = row->change->waves[row->wave];
    if (hold || row->asking || tallies[TALLY_GOING].count > 0)
        return hold;
    return tallies[TALLY_WAITING].count > 0
               ? blocker_new(REASON_QUEUED, "%s waits for something of its own, such as a window; see its conditions",
                             roll_first(&tallies[TALLY_WAITING])->key)
               : blocker_new(REASON_UPGRADE_FAILED, "it has failed on %s", roll_first(&tallies[TALLY_FAILED])->key);
}

static json_t *render_change(const struct book *book, const struct row *row, int64_t now_ms)
{
    static const char *const kinds[] = { "Kubernetes", "Snap", "Maintenance", "Addon" };
    const struct change *change = row->change;
    const struct line *line = change->line;
    const enum track_kind kind = track_kind_of(line->track);
    const char *hash = line->facet == FACET_ENTRY ? strrchr(change->value, '/') : NULL;
    json_t *waves = json_array();
    for (int wave = 0; wave < book->policy->wave_count; wave++) {
        const struct roll *tallies = change->waves[wave];
        json_array_append_new(waves,
                              json_pack("{ss si si si si}", "name", book->policy->waves[wave].name, "done",
                                        tallies[TALLY_DONE].count, "inProgress", tallies[TALLY_GOING].count, "waiting",
                                        tallies[TALLY_WAITING].count, "failed", tallies[TALLY_FAILED].count));
    }
    // clang-format off
    json_t *object = json_pack("{ss ss* ss* ss ss ss ss so}",
                               "kind", line->facet == FACET_VERSION ? kinds[kind] : "AddonEntry",
                               "name", kind == TRACK_ADDON ? line->track + strlen(TRACK_ADDON_PREFIX) : NULL,
                               "source", line->facet == FACET_CATALOG ? "catalog" : line->source,
                               "to", hash ? hash + 1 : change->value,
                               "title", row->title,
                               "state", policy_state_names[row->state],
                               "wave", book->policy->waves[row->wave].name,
                               "waves", waves);
    // clang-format on
    set_names(object, book, change);

    g_autoptr(blocker_t) hold = explain(book, row, object, now_ms);
    g_autofree char *until = hold && hold->until_ms ? clock_format(hold->until_ms) : NULL;
    if (hold)
        json_object_update_new(object, json_pack("{ss ss ss*}", "reason", reason_name(hold->reason), "message",
                                                 hold->message, "until", until));
    return object;
}

static char *headline(const struct book *book, const GPtrArray *rows, const json_t *first)
{
    const struct row *row = each_peek(rows, 0);
    if (!row)
        return g_strdup("no change is open");
    const int done = change_count(book, row->change, TALLY_DONE);
    const char *message = json_peek_entry(first, "message");
    char *text = g_strdup_printf("%s: wave %s, %d of %d done%s%s", row->title, book->policy->waves[row->wave].name,
                                 done, done + row->change->asked, message ? "; " : "", text_or_empty(message));
    if (rows->len > 1)
        text_set(&text, "%s. And %u more", text, rows->len - 1);
    return text;
}

static char *mistake(const struct book *book)
{
    const struct seat *misplaced = roll_first(&book->misplaced);
    if (book->policy->error)
        return g_strdup(book->policy->error);
    if (book->selected.count == 0)
        return g_strdup("it selects no Cluster; correct clusterSelector or namespaceSelector, or label a Cluster");
    if (misplaced && book->misplaced.count > 1)
        return g_strdup_printf("%s. And %d more", misplaced->note, book->misplaced.count - 1);
    if (misplaced)
        return g_strdup(misplaced->note);
    g_autoptr(blocker_t) empty = gate_empty_wave(book, book->policy->wave_count - 1);
    return empty ? g_strdup(empty->message) : NULL;
}

static void add_condition(json_t *status, const json_t *stored, const char *type, bool is_true, int64_t now_ms)
{
    g_autofree char *now = clock_format(now_ms / SECOND_MS * SECOND_MS);
    const char *value = is_true ? "True" : "False";
    const char *since = NULL;
    size_t index;
    const json_t *old;
    json_array_foreach (json_object_get(stored, "conditions"), index, old)
        if (text_equal(json_peek_entry(old, "type"), type) && text_equal(json_peek_entry(old, "status"), value))
            since = json_peek_entry(old, "lastTransitionTime");
    json_array_append_new(json_object_get(status, "conditions"),
                          json_pack("{ss ss sO sO sO ss}", "type", type, "status", value, "reason",
                                    json_object_get(status, "state"), "message", json_object_get(status, "message"),
                                    "observedGeneration", json_object_get(status, "observedGeneration"),
                                    "lastTransitionTime", since ? since : now));
}

json_t *summary_render(const struct book *book, const json_t *stored, int64_t now_ms)
{
    const struct rollout_policy *policy = book->policy;
    g_autoptr(GPtrArray) rows = list_rows(book);
    json_auto_t *changes = json_array();
    EACH (const struct row, row, rows)
        if (row_index < CHANGES_SHOWN)
            json_array_append_new(changes, render_change(book, row, now_ms));
    json_auto_t *waves = json_array();
    for (int wave = 0; wave < policy->wave_count; wave++)
        json_array_append_new(
            waves, json_pack("{ss si}", "name", policy->waves[wave].name, "clusters", book->members[wave].count));

    g_autofree char *wrong = mistake(book);
    g_autofree char *message = wrong ? g_strdup(wrong) : headline(book, rows, json_array_get(changes, 0));
    const struct row *first = each_peek(rows, 0);
    const enum policy_state state = wrong ? POLICY_INVALID : first ? first->state : POLICY_SETTLED;
    // clang-format off
    json_t *status = json_pack("{sI ss ss si sO* sO* s[]}",
                               "observedGeneration", (json_int_t)policy->generation,
                               "state", policy_state_names[state],
                               "message", message,
                               "clusters", book->selected.count,
                               "waves", json_array_size(waves) > 0 ? waves : NULL,
                               "changes", first ? changes : NULL,
                               "conditions");
    // clang-format on
    add_condition(status, stored, "Ready", state == POLICY_SETTLED, now_ms);
    add_condition(status, stored, "Stalled", state >= POLICY_HALTED, now_ms);
    return status;
}
