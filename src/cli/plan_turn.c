/* A Cluster's turn in a rollout: a plan shows the change as it will be made, and says what it has to wait for. */
#include "plan_private.h"
#include "rollout_print.h"

#include "capstan/controller/observe.h"
#include "capstan/rollout/advance.h"

/* The ledger answers only for a change that has been applied, so for any other the policy's spec has to tell. */
static struct blocker *describe_turn(const struct snapshot *snapshot, const struct blocker *hold)
{
    int wave;
    const struct rollout_policy *policy = rollout_peek_policy(snapshot, &wave);
    if (!policy || !(hold->reason == REASON_AWAITING_ROLLOUT || hold->reason == REASON_ROLLOUT_PAUSED))
        return blocker_copy(hold);

    const char *name = policy->record.name;
    if (policy->paused)
        return blocker_about(POLICY_KIND, name, REASON_ROLLOUT_PAUSED, POLICY_KIND " %s is paused", name);
    if (wave > 0)
        return blocker_about(POLICY_KIND, name, REASON_AWAITING_WAVE,
                             "in wave %s of " POLICY_KIND " %s, it waits for wave %s%s", policy->waves[wave].name, name,
                             policy->waves[wave - 1].name, wave > 1 ? " and those before" : "");
    return policy->waves[wave].max_concurrent
               ? blocker_about(POLICY_KIND, name, REASON_AWAITING_SLOT,
                               "it needs a slot in wave %s of " POLICY_KIND " %s", policy->waves[wave].name, name)
               : NULL;
}

/* An edit other than a version is let through if no Cluster of another wave shares the entry. */
static void note_addon(struct plan *plan, const struct course *course, const struct addon_status *addon)
{
    struct blocker *turn = describe_turn(plan->proposal.snapshot, addon->blocker);
    const bool maybe = addon->blocker->reason == REASON_AWAITING_ROLLOUT &&
                       rollout_peek_policy(plan->proposal.snapshot, &(int){ 0 }) &&
                       text_equal(course->runs, course->target.facets[FACET_VERSION]);
    blockers_add_take(plan->notes[NOTE_FORESEEN],
                      maybe ? blocker_prefix(turn, "if several waves share the entry of %s: ", addon->name) : turn);
}

struct addons_status *decide_addons_in_turn(struct plan *plan)
{
    struct snapshot *snapshot = plan->proposal.snapshot;
    g_autoptr(addons_status_t) now = observe_addons_verdict(snapshot);
    g_autoptr(GPtrArray) no_nodes = courses_new();
    const struct courses courses = { no_nodes, now->courses, false };
    g_autoptr(standing_t) admitted = NULL;
    EACH (const struct addon_status, addon, now->addons) {
        g_autofree char *track = g_strconcat(TRACK_ADDON_PREFIX, addon->name, NULL);
        const struct course *course = courses_peek(&courses, track);
        if (!course || course->state != COURSE_ASKING)
            continue;
        note_addon(plan, course, addon);
        admitted = admitted ? admitted : standing_advance(snapshot->cluster, &courses, plan->proposal.now_ms);
        standing_peek(admitted, track)->admitted = true;
    }
    if (!admitted)
        return g_steal_pointer(&now);

    struct standing *stored = snapshot->cluster->standing;
    snapshot->cluster->standing = admitted;
    struct addons_status *then = observe_addons_verdict(snapshot);
    snapshot->cluster->standing = stored;
    return then;
}

void explain_turns(struct plan *plan)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    g_autoptr(GPtrArray) foreseen = plan->notes[NOTE_FORESEEN];
    plan->notes[NOTE_FORESEEN] = blockers_new();
    EACH (const struct blocker, hold, foreseen) {
        const bool wrong = hold->reason == REASON_INVALID_POLICY || hold->reason == REASON_RECORD_NOT_UNDERSTOOD;
        blockers_add_take(plan->notes[wrong ? NOTE_REFUSAL : NOTE_FORESEEN], describe_turn(snapshot, hold));
    }
    if (snapshot->placement)
        blockers_add_take(plan->notes[NOTE_WARNING], blocker_copy(snapshot->placement->problem));
}
