/* Random histories of an upgrade: the real controller pass and hook handlers, in a simulated world with faults.
 * HISTORIES=n and FROM=seed choose the histories. SEED=n runs one; TIMELINE=1 prints them, as SEED does. */
#include "judge.h"
#include "regressions.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
#ifdef __SANITIZE_ADDRESS__
    HISTORIES = 50,
#else
    HISTORIES = 1500,
#endif
    SEEDS_SHOWN = 5,          /* for each rule, unless HISTORIES is set */
    ENOUGH_TO_SEE_ALL = 1000, /* histories */
};

struct tally {
    uint32_t histories;
    uint32_t faulty;
    uint32_t breaches[RULE_COUNT];
    uint64_t sights[SIGHT_COUNT];
    uint64_t machine_lists;
};

static uint32_t number_from(const char *variable, uint32_t fallback)
{
    const char *text = getenv(variable);
    return text && *text ? (uint32_t)g_ascii_strtoull(text, NULL, 10) : fallback;
}

static void count_verdict(struct tally *tally, uint32_t seed)
{
    bool faulty = false;
    for (size_t rule = 0; rule < RULE_COUNT; rule++) {
        if (!*verdict.breaches[rule])
            continue;
        faulty = true;
        if (++tally->breaches[rule] <= SEEDS_SHOWN || number_from("HISTORIES", 0))
            print_message("SEED=%u breaks \"%s\": %s\n", seed, rule_names[rule], verdict.breaches[rule]);
    }
    for (size_t sight = 0; sight < SIGHT_COUNT; sight++)
        tally->sights[sight] += verdict.sights[sight];
    tally->machine_lists += verdict.machine_lists;
    tally->histories++;
    tally->faulty += faulty;
}

static void print_tally(const struct tally *tally)
{
    print_message("%u histories, of which %u break a rule\n", tally->histories, tally->faulty);
    for (size_t rule = 0; rule < RULE_COUNT; rule++)
        if (tally->breaches[rule])
            print_message("%12u break \"%s\"\n", tally->breaches[rule], rule_names[rule]);
    for (size_t sight = 0; sight < SIGHT_COUNT; sight++)
        print_message("%12" G_GUINT64_FORMAT " %s\n", tally->sights[sight], sight_names[sight]);
    print_message("%12" G_GUINT64_FORMAT " lists of all Machines\n", tally->machine_lists);
}

static void rules_hold_through_random_histories(void **state)
{
    (void)state;
    const uint32_t only = number_from("SEED", 0);
    const uint32_t first = only ? only : number_from("FROM", 1);
    const uint32_t count = only ? 1 : number_from("HISTORIES", HISTORIES);
    const bool timeline = only || number_from("TIMELINE", 0);
    struct tally tally = { 0 };
    for (uint32_t seed = first; seed - first < count; seed++) {
        history_run(seed, timeline);
        count_verdict(&tally, seed);
    }

    if (!only)
        print_tally(&tally);
    assert_int_equal(tally.faulty, 0);
    for (size_t sight = 0; count >= ENOUGH_TO_SEE_ALL && sight < SIGHT_COUNT; sight++)
        if (tally.sights[sight] == 0)
            fail_msg("the histories had no %s", sight_names[sight]);
}

static void rules_hold_where_machines_are_not_listed_at_each_step(void **state)
{
    (void)state;
    struct tally tally = { 0 };
    for (uint32_t seed = FIRST_LARGE_SEED; seed - FIRST_LARGE_SEED < HISTORIES / 3; seed++) {
        history_run(seed, false);
        count_verdict(&tally, seed);
    }
    assert_int_equal(tally.faulty, 0);
    assert_in_range(tally.machine_lists, 1, tally.sights[SIGHT_WRITE] / 3);
}

static void rules_hold_in_the_histories_that_once_broke_them(void **state)
{
    (void)state;
    struct tally tally = { 0 };
    for (size_t i = 0; i < G_N_ELEMENTS(regression_seeds); i++) {
        history_run(regression_seeds[i], false);
        count_verdict(&tally, regression_seeds[i]);
    }
    assert_int_equal(tally.faulty, 0);
}

/* Or a seed that is reported could not be replayed. */
static void a_history_depends_on_its_seed_alone(void **state)
{
    (void)state;
    for (uint32_t seed = 1; seed <= 3; seed++) {
        history_run(seed, false);
        const struct verdict first = verdict;
        history_run(seed + 100, false);
        history_run(seed, false);
        assert_int_equal(verdict.end_ms, first.end_ms);
        assert_memory_equal(verdict.sights, first.sights, sizeof first.sights);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_hold_through_random_histories),
        cmocka_unit_test(rules_hold_where_machines_are_not_listed_at_each_step),
        cmocka_unit_test(rules_hold_in_the_histories_that_once_broke_them),
        cmocka_unit_test(a_history_depends_on_its_seed_alone),
    };
    if (number_from("SEED", 0) || number_from("HISTORIES", 0))
        cmocka_set_test_filter("*_random_histories");
    return cmocka_run_group_tests_name("simulation", tests, NULL, NULL);
}
