#include "capstan/base/clock.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static int64_t read_clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_now_ms(void)
{
    return read_clock_ms(CLOCK_REALTIME);
}

int64_t clock_monotonic_ms(void)
{
    return read_clock_ms(CLOCK_MONOTONIC);
}

char *clock_format(int64_t epoch_ms)
{
    const time_t seconds = epoch_ms / SECOND_MS;
    struct tm utc = { 0 };
    gmtime_r(&seconds, &utc);
    return g_strdup_printf("%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday,
                           utc.tm_hour, utc.tm_min, utc.tm_sec, (int)(epoch_ms % SECOND_MS));
}

/* Through libc, since GDateTime shares its time zones between threads behind a lock that TSan cannot see. */
int64_t clock_parse(const char *text)
{
    struct tm time = { 0 };
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &time) : NULL;
    if (!rest)
        return 0;

    int64_t fraction_ms = 0;
    if (*rest == '.')
        for (int64_t unit = 100; g_ascii_isdigit(*++rest); unit /= 10)
            fraction_ms += unit * g_ascii_digit_value(*rest);

    struct tm zone = { 0 };
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest != '\0')
        return 0;

    const int64_t year_10000_ms = INT64_C(253402300800000);
    const int64_t epoch_ms = (timegm(&time) - zone.tm_gmtoff) * SECOND_MS + fraction_ms;
    return epoch_ms > 0 && epoch_ms < year_10000_ms ? epoch_ms : 0;
}

static int64_t read_unit_ms(const char **cursor)
{
    static const struct {
        const char *suffix;
        int64_t ms;
    } units[] = { { "ms", 1 }, { "s", SECOND_MS }, { "m", MINUTE_MS }, { "h", HOUR_MS } };

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_str_has_prefix(*cursor, units[i].suffix)) {
            *cursor += strlen(units[i].suffix);
            return units[i].ms;
        }
    }
    return 0;
}

bool duration_parse(const char *text, int64_t *out_ms)
{
    if (!text || *text == '\0')
        return false;

    double total_ms = 0;
    while (*text) {
        const size_t length = strspn(text, "0123456789.");
        char *end = NULL;
        const double amount = g_ascii_strtod(text, &end);
        if (length == 0 || end != text + length)
            return false;

        text = end;
        const int64_t unit_ms = read_unit_ms(&text);
        if (unit_ms == 0)
            return false;
        total_ms += amount * (double)unit_ms;
    }
    if (total_ms > (double)(366 * 24 * HOUR_MS))
        return false;

    *out_ms = (int64_t)total_ms;
    return true;
}
