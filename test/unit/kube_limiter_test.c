#include "../../src/kube/wait.h"
#include "capstan/base/clock.h"
#include "capstan/base/thread.h"
#include "capstan/kube/limiter.h"

#include "expect.h"

enum {
    PER_SECOND = 5,
    BURST = 2 * PER_SECOND + 1,
    CROWD = 100,
};

struct crowd {
    struct limiter *limiter;
    struct flag cancel;
    struct flag queued; /* the burst is used up */
    atomic_int served;
};

static void *ask(void *argument)
{
    struct crowd *crowd = argument;
    limiter_wait(crowd->limiter, "crowded", &crowd->cancel);
    if (++crowd->served == BURST + 2)
        flag_raise(&crowd->queued);
    return NULL;
}

static void another_namespace_does_not_wait_behind_a_crowd(void **state G_GNUC_UNUSED)
{
    const int64_t start_ms = clock_monotonic_ms();
    struct crowd crowd = { .limiter = limiter_new(PER_SECOND) };
    flag_init(&crowd.cancel);
    flag_init(&crowd.queued);
    pthread_t threads[CROWD];
    for (size_t i = 0; i < CROWD; i++)
        threads[i] = thread_start("crowd", ask, &crowd);
    assert_true(flag_wait(&crowd.queued, MINUTE_MS));
    assert_true(clock_monotonic_ms() - start_ms >= 2 * SECOND_MS / PER_SECOND);

    limiter_wait(crowd.limiter, "other", &crowd.cancel);
    assert_true(crowd.served < CROWD - BURST);

    flag_raise(&crowd.cancel);
    for (size_t i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    flag_clear(&crowd.cancel);
    flag_clear(&crowd.queued);
    limiter_free(crowd.limiter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_namespace_does_not_wait_behind_a_crowd),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
