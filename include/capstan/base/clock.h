/* Time, in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)

/* Since the epoch: for what is stored on objects. */
int64_t clock_now_ms(void);

/* Never jumps: for intervals within the process. */
int64_t clock_monotonic_ms(void);

/* RFC 3339 in UTC, to the millisecond. */
char *clock_format(int64_t epoch_ms);

/* 0 for NULL, for anything that is not RFC 3339, and for what clock_format cannot write: before 1970 or after 9999. */
int64_t clock_parse(const char *text);

/* A duration as Go and Kubernetes write it ("30m", "1h30m", "1.5s"), of at most a year. */
bool duration_parse(const char *text, int64_t *out_ms);
