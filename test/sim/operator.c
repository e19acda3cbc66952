/* The user as an operator: asks for a maintenance, holds, and approves what Capstan says that it waits for. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

static struct {
    struct timer maintain, resume;
    GPtrArray *approved; /* interned targets */
    int looks;           /* at a request for approval */
} operator;

static void ask_for_maintenance(const char *id)
{
    TELL("user", "asks for maintenance %s", id);
    sim.asks++;
    sim.maintenance = g_intern_static_string(id);
    sim.maintenance_ms = schedule.now_ms;
    scenario_publish();
}

static void maintain(void *context)
{
    (void)context;
    ask_for_maintenance("os-1");
}

void operator_change_maintenance(struct dice *dice)
{
    if (text_equal(sim.maintenance, "os-1") && dice_one_in(dice, 3))
        ask_for_maintenance("os-2");
}

static void resume(void *context)
{
    (void)context;
    TELL("user", "resumes");
    sim.held_ms = 0;
    object_annotate(sim.cluster, CAPSTAN_HOLD, NULL);
}

void operator_hold(int64_t duration_ms)
{
    TELL("user", "holds");
    sim.held_ms = sim.held_ms ? sim.held_ms : schedule.now_ms;
    object_annotate(sim.cluster, CAPSTAN_HOLD, "a freeze");
    timer_set(&operator.resume, duration_ms);
}

bool operator_has_approved(const char *target)
{
    return g_ptr_array_find(operator.approved, target, NULL);
}

static void approve(const char *target)
{
    const char *given = annotation_of(sim.cluster->json, CAPSTAN_APPROVE);
    g_autofree char *all = g_strconcat(target, ":" APPROVAL, given ? "," : NULL, given, NULL);
    TELL("user", "approves %s", target);
    g_ptr_array_add(operator.approved, (char *)target);
    object_annotate(sim.cluster, CAPSTAN_APPROVE, all);
}

/* Only what the condition asks for, so a history ends only if it does ask; and not at once, so that the wait can be
 * seen to cost nothing. */
void operator_approve(void)
{
    const char *request = strstr(text_or_empty(nodes_condition(sim.cluster->json, "message")), CAPSTAN_APPROVE "=");
    operator.looks = request ? operator.looks + 1 : 0;
    if (operator.looks<(sim.faults ? 1 : 3))
        return;
    request += strlen(CAPSTAN_APPROVE "=");
    g_autofree char *target = g_strndup(request, strcspn(request, ":"));
    verdict.sights[SIGHT_APPROVAL]++;
    approve(g_intern_string(target));
}

void operator_begin(void)
{
    GPtrArray *approved = operator.approved ? operator.approved : g_ptr_array_new();
    g_ptr_array_set_size(approved, 0);
    memset(&operator, 0, sizeof operator);
    operator.approved = approved;
    operator.maintain.fire = maintain;
    operator.resume.fire = resume;

    struct dice dice = dice_new(sim.seed, 'o');
    if (sim.scenario.guards.approval_points)
        approve(g_intern_static_string("v1.31.7")); /* of an earlier upgrade */
    if (sim.scenario.guards.holds && dice_one_in(&dice, 3))
        operator_hold(dice_between(&dice, 0, 3 * MINUTE_MS));
    /* Often at the very moment of the upgrade, when each could take itself for the first. */
    const int64_t latest_ms = dice_one_in(&dice, 2) ? 0 : sim.scenario.faults_ms;
    if (sim.scenario.upkeep.asked)
        timer_set(&operator.maintain, dice_between(&dice, 800, 1200 + latest_ms));
}
