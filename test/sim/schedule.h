/* Simulated time, chance, and the timeline. Time jumps from one timer to the next. */
#pragma once

#include "capstan/base/clock.h"

#include <glib.h>

#define START_MS INT64_C(1800000000000)

/* One actor's next turn. */
struct timer {
    void (*fire)(void *context);
    void *context;
    int64_t due_ms; /* 0 while it is not set */
    bool firing;
    struct timer *next;
};

struct schedule {
    int64_t now_ms;
    bool timeline; /* print what happens */
    struct timer *first;
};
extern struct schedule schedule;

/* Of several delays the one that ends first counts, as in a work queue. */
void timer_wake(struct timer *timer, int64_t delay_ms);
void timer_set(struct timer *timer, int64_t delay_ms);
void timer_stop(struct timer *timer);

/* Fires the next timer. False if none is set. */
bool schedule_step(void);

/* Lets the other actors take their turns while the caller waits, as it does in each request. */
void schedule_spend(int64_t duration_ms);

/* Each source of chance has its own stream, so that two builds of Capstan meet the same faults. */
struct dice {
    uint64_t state;
};
struct dice dice_new(uint32_t seed, uint32_t stream);
int dice_below(struct dice *dice, int limit);
int64_t dice_between(struct dice *dice, int64_t least, int64_t most);
bool dice_one_in(struct dice *dice, int odds);

void timeline_print(const char *who, const char *format, ...) G_GNUC_PRINTF(2, 3);
#define TELL(...) (schedule.timeline ? timeline_print(__VA_ARGS__) : (void)0)
