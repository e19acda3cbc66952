/* Random histories of a fleet. HISTORIES and FROM choose the seeds, and SEED replays one with its timeline. */
#include "fleet.h"

#include "../../unit/expect.h"
#include "capstan/base/log.h"

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_HISTORIES 3
#else
#define DEFAULT_HISTORIES 60
#endif

struct fleet fleet;

static void choose_scenario(uint32_t seed)
{
    fleet = (struct fleet){ .seed = seed, .luck = dice_new(seed, 'f'), .mode = seed % MODE_COUNT };
    struct dice *luck = &fleet.luck;
    fleet.size = seed % 15 == 0 ? 300 : (int)dice_between(luck, 6, 30);
    fleet.kill_after_each_write = seed % 5 == 4;
    if (fleet.kill_after_each_write)
        fleet.size = MIN(fleet.size, 12);
    fleet.members = g_new0(struct member, (size_t)fleet.size);
    fleet.percent = dice_one_in(luck, 3);
    fleet.max_concurrent = (int)(fleet.percent ? dice_between(luck, 5, 30) : dice_between(luck, 1, 2 + fleet.size / 8));
    fleet.max_failures = dice_one_in(luck, 3) ? 2 : 0;
    for (int wave = 0; wave < WAVES; wave++)
        fleet.soak_ms[wave] = dice_one_in(luck, 3) ? 0 : 10 * MINUTE_MS;
}

/* Without faults, Capstan is at rest whenever nothing is due for a moment. */
static void run_for(int64_t duration_ms)
{
    const int64_t end_ms = schedule.now_ms + duration_ms;
    const bool faults = fleet.faults;
    while (!fleet.broken && schedule.first && schedule.first->due_ms <= end_ms) {
        schedule_step();
        if (!faults && fleet.edition > 0 &&
            (!schedule.first || schedule.first->due_ms > schedule.now_ms + 2 * SECOND_MS))
            judge_at_rest();
    }
    schedule.now_ms = MAX(schedule.now_ms, end_ms);
}

static void set_paused(bool paused)
{
    TELL("operator", paused ? "pauses" : "goes on");
    fleet.paused_ms = !paused ? 0 : fleet.paused_ms ? fleet.paused_ms : schedule.now_ms;
    item_patch(fleet.policy, "{'metadata': {'generation': %d}, 'spec': {'paused': %s}}",
               (int)json_integer_or(fleet.policy->json, "metadata.generation", 0) + 1, paused ? "true" : "false");
}

static void meddle(void)
{
    const int index = dice_below(&fleet.luck, dice_one_in(&fleet.luck, 2) ? MIN(fleet.size, 8) : fleet.size);
    struct member *member = &fleet.members[index];
    const int what = dice_below(&fleet.luck, 8);
    if (fleet.paused_ms || what == 0)
        set_paused(!fleet.paused_ms);
    else if (member->deleted_ms)
        return;
    else if (what <= 2 && !member->relabelled_ms)
        member_relabel(member, dice_below(&fleet.luck, WAVES));
    else if (what == 3 && index >= WAVES)
        member_delete(member);
    else if (what == 4)
        member_set_ill(member, dice_between(&fleet.luck, 4 * MINUTE_MS, 15 * MINUTE_MS));
    else if (what == 5 && fleet.mode == MODE_KUBERNETES)
        member_hold(member, dice_between(&fleet.luck, MINUTE_MS, 40 * MINUTE_MS));
    else if (what == 6 && fleet.faults)
        leader_kill();
}

/* The edits of a revert have to arrive within the time for which a failure outlasts it. */
static void commit_and_meddle(int edition)
{
    world_commit(edition, edition > fleet.edition && dice_one_in(&fleet.luck, 3) ? 30 * MINUTE_MS : 4 * MINUTE_MS);
    for (int turns = (int)dice_between(&fleet.luck, 2, 14); turns > 0; turns--) {
        run_for(dice_between(&fleet.luck, 4 * MINUTE_MS, 12 * MINUTE_MS));
        meddle();
    }
}

static void run_history(uint32_t seed)
{
    schedule = (struct schedule){ .now_ms = START_MS, .timeline = schedule.timeline };
    choose_scenario(seed);
    server_begin();
    leader_begin();
    world_begin();
    run_for(10 * MINUTE_MS);

    fleet.faults = fleet.kill_after_each_write || !dice_one_in(&fleet.luck, 3);
    commit_and_meddle(1);
    commit_and_meddle(BAD_EDITION);
    commit_and_meddle(fleet.mode == MODE_KUBERNETES || dice_one_in(&fleet.luck, 2) ? BAD_EDITION + 1 : 1);
    commit_and_meddle(EDITIONS - 1);

    set_paused(false);
    run_for(5 * MINUTE_MS);
    for (int wave = 0; wave < WAVES; wave++)
        member_relabel(&fleet.members[wave], wave);
    const bool faults = fleet.faults;
    run_for(faults ? HOUR_MS : 0);
    fleet.faults = false;
    schedule_spend(faults ? MINUTE_MS : 0);
    run_for(48 * HOUR_MS);
    judge_end();
    if (schedule.first)
        breach("a settled fleet costs nothing", "something is still due");

    leader_end();
    world_end();
    server_end();
    g_free(fleet.members);
}

static uint32_t setting(const char *name, uint32_t fallback)
{
    const char *text = g_getenv(name);
    return text && *text ? (uint32_t)g_ascii_strtoull(text, NULL, 10) : fallback;
}

static void a_fleet_keeps_every_rule(void **state)
{
    (void)state;
    const uint32_t seed = setting("SEED", 0);
    const uint32_t from = seed ? seed : setting("FROM", 1);
    const uint32_t count = seed ? 1 : setting("HISTORIES", DEFAULT_HISTORIES);
    unsigned sights[SIGHT_COUNT] = { 0 };
    unsigned broken = 0;
    schedule.timeline = seed != 0;
    for (uint32_t each = from; each < from + count; each++) {
        run_history(each);
        broken += fleet.broken;
        for (size_t i = 0; i < SIGHT_COUNT; i++)
            sights[i] += fleet.sights[i];
    }
    print_message("%u histories, with %u starts, %u halts and %u kills\n", count, sights[SIGHT_START],
                  sights[SIGHT_HALT], sights[SIGHT_KILL] + sights[SIGHT_NEW_LEADER]);
    assert_int_equal(broken, 0);
    for (size_t i = 0; i < SIGHT_COUNT && count >= 60; i++)
        if (sights[i] == 0)
            fail_msg("no history reached sight %zu, so its rules were not tried", i);
}

static void tell_of_warning(const char *message)
{
    TELL("log", "%s", message);
}

int main(void)
{
    log_divert(tell_of_warning);
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_fleet_keeps_every_rule) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
