#include "../../src/kube/wait.h"
#include "capstan/base/clock.h"
#include "capstan/base/thread.h"
#include "capstan/kube/queue.h"

#include <glib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void assert_next(struct queue *queue, const char *expected)
{
    g_autofree char *key = queue_next(queue);
    assert_string_equal(key, expected);
}

static void a_burst_is_one_pass_and_a_key_added_in_its_pass_gets_another(void **state G_GNUC_UNUSED)
{
    struct queue *queue = queue_new();
    queue_add(queue, "a");
    queue_add(queue, "a");
    assert_int_equal(queue_depth(queue), 1);
    assert_next(queue, "a");

    queue_add(queue, "a");
    queue_add(queue, "a");
    assert_int_equal(queue_depth(queue), 0);
    queue_done(queue, "a");
    assert_next(queue, "a");
    queue_done(queue, "a");
    assert_int_equal(queue_depth(queue), 0);
    queue_free(queue);
}

static void namespaces_take_turns_and_each_keeps_its_order(void **state G_GNUC_UNUSED)
{
    static const char *const added[] = { "a/1", "a/2", "a/3", "a/4", "ab/1", "ab/2", "c/1" };
    static const char *const served[] = { "a/1", "ab/1", "c/1", "a/2", "ab/2", "a/3" };
    struct queue *queue = queue_new();
    for (size_t i = 0; i < G_N_ELEMENTS(added); i++)
        queue_add(queue, added[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(served); i++)
        assert_next(queue, served[i]);
    assert_int_equal(queue_depth(queue), 1);
    queue_free(queue);
}

static void the_delay_that_ends_first_counts(void **state G_GNUC_UNUSED)
{
    struct queue *queue = queue_new();
    const int64_t start_ms = clock_monotonic_ms();
    queue_add_after(queue, "never", INT64_MAX);
    queue_add_after(queue, "a", HOUR_MS);
    queue_add_after(queue, "a", 30);
    queue_add_after(queue, "a", HOUR_MS);
    assert_next(queue, "a");
    assert_true(clock_monotonic_ms() - start_ms >= 30);
    assert_int_equal(queue_depth(queue), 0);
    queue_free(queue);
}

static void backoff_doubles_up_to_its_limit_until_forgotten(void **state G_GNUC_UNUSED)
{
    assert_in_range(backoff_ms(0, 50, 30000), 38, 50);
    assert_in_range(backoff_ms(3, 50, 30000), 300, 400);
    assert_in_range(backoff_ms(4000, 50, 30000), 22500, 30000);

    struct queue *queue = queue_new();
    for (int i = 0; i < 12; i++) {
        queue_add_backoff(queue, "failing");
        queue_add_backoff(queue, "mended");
    }
    /* However many of those delays have ended already, none is left once a later one has. */
    queue_add_after(queue, "failing", 0);
    queue_add_after(queue, "mended", 0);
    queue_add_after(queue, "last", 1);
    for (bool last = false; !last || queue_depth(queue) > 0;) {
        g_autofree char *key = queue_next(queue);
        last |= strcmp(key, "last") == 0;
        queue_done(queue, key);
    }
    queue_forget(queue, "mended");
    queue_add_backoff(queue, "failing");
    queue_add_backoff(queue, "mended");
    assert_next(queue, "mended");
    assert_int_equal(queue_depth(queue), 0);
    queue_free(queue);
}

static void add_numbered(struct queue *queue, int count)
{
    for (int i = 0; i < count; i++) {
        g_autofree char *key = g_strdup_printf("%d", i);
        queue_add(queue, key);
    }
}

static void a_pass_waits_until_one_of_the_young_ones_has_aged(void **state G_GNUC_UNUSED)
{
    struct queue *queue = queue_new();
    add_numbered(queue, QUEUE_YOUNG_LIMIT + 1);
    const int64_t start_ms = clock_monotonic_ms();
    for (int i = 0; i <= QUEUE_YOUNG_LIMIT; i++)
        g_free(queue_next(queue));
    assert_true(clock_monotonic_ms() - start_ms >= QUEUE_YOUNG_MS);
    queue_free(queue);
}

enum {
    HANGING = 3 * QUEUE_YOUNG_LIMIT,
};

struct hang {
    struct queue *queue;
    pthread_barrier_t all_begun;
    atomic_int keys;
};

static void *hang_until_all_have_begun(void *argument)
{
    struct hang *hang = argument;
    g_autofree char *key = queue_next(hang->queue);
    hang->keys += key != NULL;
    pthread_barrier_wait(&hang->all_begun);
    return NULL;
}

static void passes_that_hang_make_way_for_every_worker(void **state G_GNUC_UNUSED)
{
    struct hang hang = { .queue = queue_new() };
    pthread_barrier_init(&hang.all_begun, NULL, HANGING);
    pthread_t workers[HANGING];
    for (size_t i = 0; i < HANGING; i++)
        workers[i] = thread_start("worker", hang_until_all_have_begun, &hang);
    add_numbered(hang.queue, HANGING);
    for (size_t i = 0; i < HANGING; i++)
        pthread_join(workers[i], NULL);

    assert_int_equal(hang.keys, HANGING);
    pthread_barrier_destroy(&hang.all_begun);
    queue_free(hang.queue);
}

enum {
    KEYS = 2 * QUEUE_YOUNG_LIMIT,
    PASSES = 500,
};

struct crew {
    struct queue *queue;
    atomic_int busy[KEYS];
    atomic_int passes[KEYS];
    atomic_int overlaps;
    atomic_int finished;
};

static void *work(void *argument)
{
    struct crew *crew = argument;
    for (char *key; (key = queue_next(crew->queue)) != NULL; g_free(key)) {
        const int index = *key - 'a';
        crew->overlaps += crew->busy[index]++;
        if (++crew->passes[index] < PASSES)
            queue_add(crew->queue, key);
        else if (++crew->finished == KEYS)
            queue_shut_down(crew->queue);
        sched_yield();
        crew->busy[index]--;
        queue_done(crew->queue, key);
    }
    return NULL;
}

static void no_key_is_with_two_workers_and_none_is_lost(void **state G_GNUC_UNUSED)
{
    struct crew crew = { .queue = queue_new() };
    pthread_t workers[32];
    for (size_t i = 0; i < G_N_ELEMENTS(workers); i++)
        workers[i] = thread_start("worker", work, &crew);
    for (int i = 0; i < KEYS; i++)
        queue_add(crew.queue, (char[]){ (char)('a' + i), '\0' });
    for (size_t i = 0; i < G_N_ELEMENTS(workers); i++)
        pthread_join(workers[i], NULL);

    assert_int_equal(crew.overlaps, 0);
    for (int i = 0; i < KEYS; i++)
        assert_int_equal(crew.passes[i], PASSES);
    queue_free(crew.queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_is_one_pass_and_a_key_added_in_its_pass_gets_another),
        cmocka_unit_test(namespaces_take_turns_and_each_keeps_its_order),
        cmocka_unit_test(the_delay_that_ends_first_counts),
        cmocka_unit_test(backoff_doubles_up_to_its_limit_until_forgotten),
        cmocka_unit_test(a_pass_waits_until_one_of_the_young_ones_has_aged),
        cmocka_unit_test(passes_that_hang_make_way_for_every_worker),
        cmocka_unit_test(no_key_is_with_two_workers_and_none_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
