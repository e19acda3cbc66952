#include "rollout_view.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/rollout/ledger.h"

static void view_free(struct rollout_view *view)
{
    record_unref(&view->policy->record);
    json_decref(view->status);
    g_free(view->why);
    g_free(view);
}

GPtrArray *rollout_views_stored(const GPtrArray *policies)
{
    GPtrArray *views = ARRAY_OWNING(view_free);
    EACH (const struct rollout_policy, policy, policies) {
        const struct rollout_view view = {
            .policy = (struct rollout_policy *)record_ref(&policy->record),
            .status = json_peek_entry(policy->status, "state") ? json_incref(policy->status) : NULL,
        };
        g_ptr_array_add(views, g_memdup2(&view, sizeof view));
    }
    return views;
}

enum policy_state rollout_state_of(const json_t *object)
{
    enum policy_state state = 0;
    while (state < POLICY_STATE_COUNT && !text_equal(json_peek_entry(object, "state"), policy_state_names[state]))
        state++;
    return state;
}

bool rollout_view_is_stale(const struct rollout_view *view)
{
    return view->status && json_integer_or(view->status, "observedGeneration", 0) != view->policy->generation;
}

char *rollout_view_doubt(const struct rollout_view *view)
{
    if (!view->status)
        return g_strdup("it has no status. Either Capstan has not seen it yet, or Capstan is confined to a namespace "
                        "and writes none: then give that namespace with -n");
    return rollout_view_is_stale(view)
               ? g_strdup_printf("Capstan has not seen the last edit: the status is of generation %" G_GINT64_FORMAT
                                 ", and the policy is at %" G_GINT64_FORMAT,
                                 json_integer_or(view->status, "observedGeneration", 0), view->policy->generation)
               : NULL;
}

/* Takes the text, which may be NULL for no change. Of several for one state, the first is kept. */
static void raise_take(struct rollout_view *view, enum state state, char *why)
{
    g_autofree char *text = why;
    if (!text || state <= view->state)
        return;
    view->state = state;
    text_set(&view->why, "%s", text);
}

static struct courses courses_of(const struct cluster_status *status)
{
    return (struct courses){ status->upgrade->courses, status->addons->courses, status->upgrade->nodes_healthy };
}

static bool selects(const struct rollout_view *view, const struct snapshot *snapshot)
{
    EACH (const struct record, policy, snapshot->placement ? snapshot->placement->policies : NULL)
        if (text_equal(policy->name, view->policy->record.name))
            return !snapshot->cluster->record.deleting;
    return false;
}

/* A Cluster counts as failed until it has the change, so a halt outlasts the retry that may end it. */
static bool is_retrying(const struct cluster_status *status)
{
    const struct standing *standing = status->snapshot->cluster->standing;
    const struct courses courses = courses_of(status);
    EACH (const struct track, track, standing ? standing->tracks : NULL) {
        const struct course *course = courses_peek(&courses, track->name);
        if (course && course->state != COURSE_FAILED && !edition_is_empty(&track->failed) && !track->withdrawn_ms &&
            edition_equal(&track->wants, &course->target))
            return true;
    }
    return false;
}

/* No later wave starts before the earliest with work left has ended. */
static bool only_failures_remain(const json_t *change)
{
    size_t i;
    const json_t *wave;
    json_array_foreach (json_object_get(change, "waves"), i, wave)
        if (text_equal(json_peek_entry(wave, "name"), json_peek_entry(change, "wave")))
            return json_integer_or(wave, "inProgress", 0) == 0 && json_integer_or(wave, "waiting", 0) == 0;
    return false;
}

static void judge_changes(struct rollout_view *view, bool retrying)
{
    const enum policy_state state = rollout_state_of(view->status);
    const bool failed = state == POLICY_INVALID || (state == POLICY_HALTED && !retrying);
    if (state != POLICY_SETTLED)
        raise_take(view, failed ? STATE_FAILED : STATE_IN_PROGRESS,
                   g_strconcat(policy_state_names[state], ": ", json_peek_entry(view->status, "message"), NULL));
    size_t i;
    const json_t *change;
    json_array_foreach (json_object_get(view->status, "changes"), i, change)
        if (!retrying && only_failures_remain(change))
            raise_take(view, STATE_FAILED,
                       g_strdup_printf("%s: only failed Clusters remain in wave %s", json_peek_entry(change, "title"),
                                       json_peek_entry(change, "wave")));
}

/* An edit that is refused opens no change, and neither does one that need not wait, such as a first install. */
static void judge_cluster(struct rollout_view *view, const struct cluster_status *status)
{
    const struct record *cluster = &status->snapshot->cluster->record;
    const struct verdict *verdicts[] = { &status->upgrade->versions, &status->addons->verdict };
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
        if (verdicts[i]->blocker)
            raise_take(view, verdicts[i]->state,
                       g_strdup_printf("no change is open, but %s/%s is %s: %s", cluster->namespace, cluster->name,
                                       state_name(verdicts[i]->state), verdicts[i]->blocker->message));
}

static void judge(struct rollout_view *view, const GPtrArray *statuses)
{
    bool retrying = false;
    EACH (const struct cluster_status, status, statuses)
        retrying |= selects(view, status->snapshot) && is_retrying(status);
    judge_changes(view, retrying);
    EACH (const struct cluster_status, status, rollout_state_of(view->status) == POLICY_SETTLED ? statuses : NULL)
        if (selects(view, status->snapshot))
            judge_cluster(view, status);

    if (view->state == STATE_SETTLED && !view->namespace && rollout_state_of(view->policy->status) != POLICY_SETTLED)
        raise_take(view, STATE_IN_PROGRESS, g_strdup("every Cluster is done, but the status does not say so yet"));
}

/* Only the server gives slots. A ledger gives none while it waits for a report, here from a Cluster without a name. */
static struct ledger *sum_up(const GPtrArray *policies, const GPtrArray *statuses, bool confined, int64_t now_ms)
{
    json_auto_t *blank = json_object();
    g_autoptr(GPtrArray) awaited = records_new();
    g_ptr_array_add(awaited, record_new(&cluster_type, blank));
    struct ledger *ledger = ledger_new(confined);
    ledger_restart(ledger, policies, awaited);
    EACH (const struct cluster_status, status, statuses) {
        const struct snapshot *snapshot = status->snapshot;
        if (!snapshot->placement || snapshot->cluster->record.deleting)
            continue;
        const struct courses courses = courses_of(status);
        g_autoptr(standing_t) standing = standing_advance(snapshot->cluster, &courses, now_ms);
        ledger_report(ledger, &(struct report){ snapshot, &courses, standing }, now_ms);
    }
    ledger_relist(ledger, NULL);
    return ledger;
}

GPtrArray *rollout_views_decide(const GPtrArray *policies, const GPtrArray *statuses, const char *namespace,
                                int64_t now_ms)
{
    bool edited = false;
    EACH (const struct cluster_status, status, statuses)
        edited |= !policies_same(policies, status->snapshot->policies);

    GPtrArray *views = rollout_views_stored(policies);
    struct ledger *ledger = sum_up(policies, statuses, namespace != NULL, now_ms);
    EACH (struct rollout_view, view, views) {
        /* Without a status, the Clusters may be those of several Capstans, each of which counts its own. */
        raise_take(view, STATE_UNKNOWN, namespace ? NULL : rollout_view_doubt(view));
        raise_take(view, STATE_UNKNOWN, edited ? g_strdup("a policy was edited while the Clusters were read") : NULL);
        if (view->why && !namespace)
            continue;
        json_decref(view->status);
        view->status = ledger_status(ledger, view->policy, now_ms);
        view->namespace = namespace;
        if (!view->why)
            judge(view, statuses);
    }
    ledger_free(ledger);
    return views;
}
