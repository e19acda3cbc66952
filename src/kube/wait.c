#include "wait.h"

#include "capstan/base/clock.h"

#include <glib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms)
{
    const struct timespec deadline = { deadline_ms / SECOND_MS, deadline_ms % SECOND_MS * 1000000 };
    pthread_cond_timedwait(condition, lock, &deadline);
}

void flag_init(struct flag *flag)
{
    atomic_init(&flag->raised, false);
    flag->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void flag_clear(struct flag *flag)
{
    if (flag->fd >= 0)
        close(flag->fd);
}

void flag_raise(struct flag *flag)
{
    atomic_store(&flag->raised, true);
    eventfd_write(flag->fd, 1);
}

void flag_lower(struct flag *flag)
{
    atomic_store(&flag->raised, false);
    eventfd_t count;
    eventfd_read(flag->fd, &count);
}

bool flag_raised(const struct flag *flag)
{
    return atomic_load(&flag->raised);
}

bool flag_wait(const struct flag *flag, int64_t delay_ms)
{
    const int64_t deadline_ms = clock_monotonic_ms() + delay_ms;
    for (int64_t left_ms = delay_ms; left_ms > 0 && !flag_raised(flag); left_ms = deadline_ms - clock_monotonic_ms()) {
        struct pollfd readable = { .fd = flag->fd, .events = POLLIN };
        if (poll(&readable, 1, (int)MIN(left_ms, FLAG_POLL_MS)) > 0)
            return true;
    }
    return flag_raised(flag);
}

int64_t backoff_ms(unsigned failures, int64_t first_ms, int64_t limit_ms)
{
    const int64_t delay_ms = MIN(first_ms << MIN(failures, 20), limit_ms);
    return delay_ms - g_random_int_range(0, (int)(delay_ms / 4) + 1);
}
