/* What the background threads share: waiting in a way that can be cut short, and backing off. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A condition variable whose deadlines are in clock_monotonic_ms. */
void condition_init(pthread_cond_t *condition);
void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms);

/* A boolean that a thread can wait for, alone or together with sockets. */
struct flag {
    atomic_bool raised;
    int fd; /* readable while raised; -1 if the process had none to spare, so look at `raised` every FLAG_POLL_MS */
};

enum {
    FLAG_POLL_MS = 1000,
};

void flag_init(struct flag *flag);
void flag_clear(struct flag *flag);
void flag_raise(struct flag *flag);
void flag_lower(struct flag *flag);
bool flag_raised(const struct flag *flag);

/* Returns as soon as the flag is raised, with true, or else after the delay. */
bool flag_wait(const struct flag *flag, int64_t delay_ms);

/* `first_ms`, doubled for each earlier failure up to `limit_ms`, less up to a quarter at random. */
int64_t backoff_ms(unsigned failures, int64_t first_ms, int64_t limit_ms);
