/* The rules, checked against what is true of the world and not against what Capstan believes. */
#include "fleet.h"

#include "capstan/capi/cluster.h"
#include "capstan/rollout/advance.h"

#include <stdio.h>

/* No cache, queue and restart together take this long, so what has stood for it must be known. The limit on
 * concurrency gets no such allowance. */
#define SLACK_MS (3 * MINUTE_MS)

#define EACH_MEMBER(name) for (const struct member *name = fleet.members; name < fleet.members + fleet.size; name++)

static int64_t status_written_ms;

void breach(const char *rule, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!fleet.broken)
        printf("SEED=%u breaks \"%s\": %s\n", fleet.seed, rule, what);
    fleet.broken = true;
}

static bool is_recent(int64_t then_ms)
{
    return then_ms && schedule.now_ms - then_ms < SLACK_MS;
}

static bool may_be_in(const struct member *member, int wave)
{
    return (!member->deleted_ms || is_recent(member->deleted_ms)) &&
           (member->wave == wave || (member->old_wave == wave && is_recent(member->relabelled_ms)));
}

static bool is_surely_in(const struct member *member, int wave)
{
    return !member->deleted_ms && member->wave == wave && !is_recent(member->relabelled_ms);
}

static bool has_soaked(const struct member *member, int edition, int64_t soak_ms)
{
    for (guint i = 0; i < member->streaks->len; i++) {
        const struct streak *streak = &g_array_index(member->streaks, struct streak, i);
        const bool counts = fleet.mode == MODE_SHARED_VALUES ? streak->edition == edition : streak->edition >= edition;
        const int64_t end_ms = streak->to_ms ? streak->to_ms : schedule.now_ms;

        /* Capstan sees an end late, and may so count a little more time than there was. */
        if (counts && is_recent(end_ms) && (streak->to_ms ? schedule.now_ms : end_ms) - streak->from_ms >= soak_ms)
            return true;
    }
    return false;
}

/* An edit of the ConfigMap asks all at once, so there Capstan has no excuse for not knowing. */
static void judge_wave(const struct member *starting, int edition, int wave)
{
    bool proved = false;
    EACH_MEMBER (member) {
        proved |= may_be_in(member, wave) && has_soaked(member, edition, fleet.soak_ms[wave]);
        if (is_surely_in(member, wave) && member->asked == edition && !(member->has_run & 1U << edition) &&
            (fleet.mode >= MODE_SHARED_VERSION || !is_recent(member->asked_ms)))
            breach("no later wave starts early", "%s starts on %d, which %s lacks", starting->name, edition,
                   member->name);
    }
    if (!proved)
        breach("no later wave starts early", "%s starts on %d, which wave %d has not proved", starting->name, edition,
               wave);
}

static int slots_of(int wave, bool at_most)
{
    int size = 0;
    EACH_MEMBER (member)
        size += at_most ? may_be_in(member, wave) : !member->deleted_ms && member->wave == wave;
    return fleet.percent ? MAX(1, size * fleet.max_concurrent / 100) : fleet.max_concurrent;
}

static void judge_pace(const struct member *starting, int edition)
{
    int at_work = 1;
    EACH_MEMBER (member)
        at_work += member != starting && member->wave == starting->wave && !member->relabelled_ms &&
                   !member->deleted_ms && member->installing == edition && !member->exempt && member->failed != edition;
    const int slots = slots_of(starting->wave, true);
    fleet.sights[SIGHT_FULL_WAVE] += at_work == slots;
    if (at_work > slots)
        breach("maxConcurrent is never exceeded", "with %s, %d are at work on %d", starting->name, at_work, edition);
}

static void judge_halt(const struct member *starting, int edition)
{
    int failures = 0;
    EACH_MEMBER (member) {
        const int64_t until_ms = member->withdrawn_ms ? member->withdrawn_ms : schedule.now_ms;
        failures += member->failed == edition && !member->deleted_ms && until_ms - member->failed_ms >= SLACK_MS &&
                    schedule.now_ms - until_ms < FAILURE_OUTLASTS_MS;
    }
    if (failures > fleet.max_failures)
        breach("a failure halts its change", "%s starts on %d after %d failures", starting->name, edition, failures);
}

void judge_start(const struct member *member, int edition)
{
    fleet.sights[SIGHT_START]++;
    if (member->wave > 0 && !member->relabelled_ms)
        judge_pace(member, edition);
    if (member->failed == edition)
        return;
    judge_halt(member, edition);
    if (fleet.paused_ms && !is_recent(fleet.paused_ms))
        breach("nothing starts under a pause", "%s starts on %d", member->name, edition);
    for (int wave = 0; wave < member->wave && !is_recent(member->relabelled_ms); wave++)
        judge_wave(member, edition, wave);
}

void judge_new_leader(void)
{
    status_written_ms = 0;
}

void judge_status_write(void)
{
    if (schedule.now_ms - status_written_ms < SECOND_MS)
        breach("the status is written at most once a second", "again after %d ms",
               (int)(schedule.now_ms - status_written_ms));
    status_written_ms = schedule.now_ms;
}

static const char *complaint_of(const struct member *member)
{
    size_t index;
    const json_t *condition;
    json_array_foreach (json_peek(member->cluster->json, "status.conditions"), index, condition)
        if (text_equal(json_peek_entry(condition, "type"),
                       own_condition_types[fleet.mode == MODE_KUBERNETES ? CONDITION_NODES_UP_TO_DATE
                                                                         : CONDITION_ADDONS_READY]))
            return json_peek_entry(condition, "message");
    return NULL;
}

static void judge_slot_wait(const struct member *waiting)
{
    int taken = 0;
    EACH_MEMBER (member)
        taken += !member->deleted_ms && member->wave == waiting->wave && member->failed != waiting->asked &&
                 (member->installing == waiting->asked || member->unproved == waiting->asked);
    fleet.sights[SIGHT_AWAITED_SLOT]++;
    if (taken < slots_of(waiting->wave, false))
        breach("no slot stays idle", "%s waits for one, with %d taken", waiting->name, taken);
}

void judge_at_rest(void)
{
    bool open = false;
    EACH_MEMBER (member) {
        if (member->deleted_ms || member->asked == member->runs || member->installing != NONE)
            continue;
        const char *message = text_or_empty(complaint_of(member));
        open = true;
        if (strstr(message, "a slot"))
            judge_slot_wait(member);
        else if (!strstr(message, "RolloutPolicy edge") && !strstr(message, "on hold"))
            breach("every wait says what it is for", "%s says \"%s\"", member->name, message);
    }
    if (open && text_equal(json_peek_text(fleet.policy->json, "status.state"), "Settled"))
        breach("every wait says what it is for", "the policy says that it is settled");
}

void judge_end(void)
{
    EACH_MEMBER (member)
        if (!member->deleted_ms && (member->runs != fleet.edition || *text_or_empty(complaint_of(member))))
            breach("every rollout ends", "%s runs %d, and says \"%s\"", member->name, member->runs,
                   text_or_empty(complaint_of(member)));
    if (!text_equal(json_peek_text(fleet.policy->json, "status.state"), "Settled"))
        breach("every rollout ends", "the policy says \"%s\"",
               text_or_empty(json_peek_text(fleet.policy->json, "status.message")));
}
