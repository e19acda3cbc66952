#include "schedule.h"

#include <stdio.h>

struct schedule schedule;

void timer_stop(struct timer *timer)
{
    if (!timer->due_ms)
        return;
    struct timer **link = &schedule.first;
    while (*link != timer)
        link = &(*link)->next;
    *link = timer->next;
    timer->due_ms = 0;
}

void timer_set(struct timer *timer, int64_t delay_ms)
{
    timer_stop(timer);
    timer->due_ms = schedule.now_ms + MAX(delay_ms, 0);
    struct timer **link = &schedule.first;
    while (*link && (*link)->due_ms <= timer->due_ms)
        link = &(*link)->next;
    timer->next = *link;
    *link = timer;
}

void timer_wake(struct timer *timer, int64_t delay_ms)
{
    if (!timer->due_ms || schedule.now_ms + delay_ms < timer->due_ms)
        timer_set(timer, delay_ms);
}

static bool fire_next(int64_t limit_ms)
{
    struct timer *timer = schedule.first;
    while (timer && timer->firing)
        timer = timer->next;
    if (!timer || timer->due_ms > limit_ms)
        return false;

    schedule.now_ms = MAX(schedule.now_ms, timer->due_ms);
    timer_stop(timer);
    timer->firing = true;
    timer->fire(timer->context);
    timer->firing = false;
    return true;
}

bool schedule_step(void)
{
    return fire_next(G_MAXINT64);
}

void schedule_spend(int64_t duration_ms)
{
    const int64_t end_ms = schedule.now_ms + duration_ms;
    while (fire_next(end_ms))
        continue;
    schedule.now_ms = MAX(schedule.now_ms, end_ms);
}

/* SplitMix64: seeding GRand's Mersenne Twister would cost more than many a history. */
static uint64_t roll(struct dice *dice)
{
    uint64_t bits = dice->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

struct dice dice_new(uint32_t seed, uint32_t stream)
{
    struct dice mixer = { (uint64_t)seed << 32 | stream };
    return (struct dice){ roll(&mixer) };
}

int64_t dice_between(struct dice *dice, int64_t least, int64_t most)
{
    return least + (int64_t)(roll(dice) % (uint64_t)(most - least + 1));
}

int dice_below(struct dice *dice, int limit)
{
    return (int)dice_between(dice, 0, limit - 1);
}

bool dice_one_in(struct dice *dice, int odds)
{
    return dice_below(dice, odds) == 0;
}

void timeline_print(const char *who, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    printf("%9.3f  %-10s %s\n", (double)(schedule.now_ms - START_MS) / SECOND_MS, who, what);
}
