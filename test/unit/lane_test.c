/* Who gets to call a workload cluster when, and which connections are kept. */
#include "../../src/controller/lane.h"
#include "../../src/controller/link.h"
#include "capstan/base/clock.h"
#include "scripted_api.h"

#include "expect.h"

/* Returns how many of that many new keys get a place. */
static unsigned crowd(struct lane *lane, const char *namespace, unsigned count)
{
    unsigned admitted = 0;
    for (unsigned i = 0; i < count; i++) {
        g_autofree char *key = g_strdup_printf("%s/%u", namespace, i);
        admitted += lane_enter(lane, key);
    }
    return admitted;
}

static void expect_queued(struct queue *work, const char *expected)
{
    assert_int_equal(queue_depth(work), expected != NULL);
    g_autofree char *key = expected ? queue_next(work) : NULL;
    expect_text(key, expected);
    if (key)
        queue_done(work, key);
}

static void each_namespace_leaves_half_of_what_it_finds(void **state G_GNUC_UNUSED)
{
    struct queue *work = queue_new();
    struct lane *lane = lane_new(8, work);
    assert_int_equal(crowd(lane, "a", 500), 4);
    assert_int_equal(crowd(lane, "a", 500), 4);
    assert_int_equal(crowd(lane, "b", 500), 2);
    assert_int_equal(crowd(lane, "c", 500), 1);
    assert_int_equal(crowd(lane, "d", 1), 1);
    assert_int_equal(crowd(lane, "e", 1), 0);
    expect_queued(work, NULL);

    lane_leave(lane, "a/0");
    expect_queued(work, "e/0");
    assert_true(lane_enter(lane, "e/0"));
    lane_free(lane);
    queue_free(work);
}

static void those_that_wait_are_queued_in_turn_and_none_is_lost(void **state G_GNUC_UNUSED)
{
    static const char *const turns[] = { "a/0", "a/1", "b/0", "a/2", "b/1", NULL };
    struct queue *work = queue_new();
    struct lane *lane = lane_new(1, work);
    crowd(lane, "a", 3);
    crowd(lane, "b", 2);
    lane_leave(lane, "a/1");
    lane_leave(lane, "unknown/0");
    expect_queued(work, NULL);

    for (size_t i = 0; turns[i]; i++) {
        lane_leave(lane, turns[i]);
        expect_queued(work, turns[i + 1]);
    }
    assert_true(lane_enter(lane, "c/0"));
    lane_free(lane);
    queue_free(work);
}

enum {
    LINKS = KEPT_CONNECTION_LIMIT + 1,
};

struct fleet {
    struct queue *work;
    struct lanes *lanes;
    struct scripted_api *server;
    struct link links[LINKS];
    char keys[LINKS][8];
};

static int set_up(void **state)
{
    struct fleet *fleet = *state = g_new0(struct fleet, 1);
    fleet->work = queue_new();
    fleet->lanes = lanes_new(fleet->work);
    fleet->server = scripted_start(NULL, 0);
    for (int i = 0; i < LINKS; i++) {
        g_snprintf(fleet->keys[i], sizeof fleet->keys[i], "ns/%d", i);
        fleet->links[i] = (struct link){ .lanes = fleet->lanes, .key = fleet->keys[i] };
    }
    return 0;
}

static int tear_down(void **state)
{
    struct fleet *fleet = *state;
    for (int i = 0; i < LINKS; i++)
        link_disconnect(&fleet->links[i]);
    scripted_stop(fleet->server);
    lanes_free(fleet->lanes);
    queue_free(fleet->work);
    g_free(fleet);
    return 0;
}

/* One pass that calls the cluster for that long. Returns whether it found a connection. */
static bool visit(struct fleet *fleet, int index, const char *kubeconfig, int64_t took_ms, int64_t again_ms)
{
    struct link *link = &fleet->links[index];
    assert_true(link_enter(link));
    const bool found = link_peek_api(link, kubeconfig) != NULL;
    if (!found)
        link_set_api_take(link, kubeconfig, api_new_take(scripted_config(fleet->server), API_WORKLOAD, SECOND_MS));
    link_leave(link, &(struct allowance){ .workload_ms = took_ms, .workload_total_ms = took_ms }, again_ms);
    return found;
}

static void a_place_given_after_a_refusal_is_kept_for_the_next_pass(void **state)
{
    struct fleet *fleet = *state;
    int refused = 0;
    while (link_enter(&fleet->links[refused]))
        refused++;
    link_leave(&fleet->links[0], &(struct allowance){ 0 }, 0);
    link_leave(&fleet->links[refused], &(struct allowance){ 0 }, 0);
    assert_false(link_enter(&fleet->links[refused + 1]));
    assert_true(link_enter(&fleet->links[refused]));
}

static void a_slow_pass_that_runs_out_gets_longer_each_time(void **state)
{
    struct fleet *fleet = *state;
    struct link *link = &fleet->links[0];
    for (int i = 0; i < 3; i++) {
        const int64_t before_ms = link_patience_ms(link);
        link->used = link_enter(link);
        link_leave(link, &(struct allowance){ .ran_out = true }, 0);
        assert_true(link_patience_ms(link) > before_ms);
    }
    visit(fleet, 0, "k", 0, 0);
    link_leave(link, &(struct allowance){ .ran_out = true }, 0); /* for the management cluster's sake */
    assert_int_equal(link_patience_ms(link), link_patience_ms(&fleet->links[1]));
}

static void slow_clusters_leave_the_others_of_their_namespace_a_place(void **state)
{
    struct fleet *fleet = *state;
    for (int i = 1; i < LINKS; i++)
        visit(fleet, i, "k", 5 * SECOND_MS, SECOND_MS);
    unsigned admitted = 0;
    for (int i = 1; i < LINKS; i++)
        admitted += link_enter(&fleet->links[i]);
    assert_int_equal(admitted, SLOW_PLACES / 2);
    assert_true(link_patience_ms(&fleet->links[1]) > link_patience_ms(&fleet->links[0]));
    visit(fleet, 0, "k", 1, 0);

    visit(fleet, 1, "k", 1, 0);
    assert_false(fleet->links[1].slow);
    expect_queued(fleet->work, fleet->keys[1 + admitted]);
}

static void sluggish_clusters_leave_a_quick_one_a_place(void **state)
{
    struct fleet *fleet = *state;
    for (int i = 1; i < LINKS; i++)
        visit(fleet, i, "k", 2 * SECOND_MS, SECOND_MS);
    visit(fleet, 0, "k", 1, SECOND_MS);
    unsigned admitted = 0;
    for (int i = 1; i < LINKS; i++)
        admitted += link_enter(&fleet->links[i]);
    assert_int_equal(admitted, PROMPT_PLACES / 2);

    visit(fleet, 0, "k", 2 * SECOND_MS, SECOND_MS);
    assert_false(link_enter(&fleet->links[0]));
}

static void a_connection_is_kept_while_its_cluster_is_polled_with_the_same_kubeconfig(void **state)
{
    struct fleet *fleet = *state;
    assert_false(visit(fleet, 0, "old", 1, SECOND_MS));
    assert_true(visit(fleet, 0, "old", 1, SECOND_MS));
    assert_false(visit(fleet, 0, "new", 1, SECOND_MS));
    assert_true(visit(fleet, 0, "new", 1, HOUR_MS));
    assert_false(visit(fleet, 0, "new", 1, SECOND_MS));
    link_leave(&fleet->links[0], &(struct allowance){ 0 }, SECOND_MS);
    assert_null(fleet->links[0].api);

    for (int i = 0; i < LINKS; i++)
        visit(fleet, i, "k", 1, SECOND_MS);
    assert_false(visit(fleet, LINKS - 1, "k", 1, SECOND_MS));
    assert_true(visit(fleet, 0, "k", 1, 0));
    visit(fleet, LINKS - 1, "k", 1, SECOND_MS);
    assert_true(visit(fleet, LINKS - 1, "k", 1, SECOND_MS));
}

int main(void)
{
    api_global_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_namespace_leaves_half_of_what_it_finds),
        cmocka_unit_test(those_that_wait_are_queued_in_turn_and_none_is_lost),
        cmocka_unit_test_setup_teardown(slow_clusters_leave_the_others_of_their_namespace_a_place, set_up, tear_down),
        cmocka_unit_test_setup_teardown(sluggish_clusters_leave_a_quick_one_a_place, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_slow_pass_that_runs_out_gets_longer_each_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_place_given_after_a_refusal_is_kept_for_the_next_pass, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_connection_is_kept_while_its_cluster_is_polled_with_the_same_kubeconfig,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
