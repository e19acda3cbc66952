#include "capstan/capi/window.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "members.h"

#include <pthread.h>
#include <string.h>

enum {
    WEEK_DAYS = 7,
    EVERY_DAY = (1 << WEEK_DAYS) - 1,
    HOUR_MINUTES = 60,
    DAY_MINUTES = 24 * HOUR_MINUTES,
    MINUTE_SECONDS = 60,
    DAY_SECONDS = DAY_MINUTES * MINUTE_SECONDS,
    DURATION_LIMIT_HOURS = WEEK_DAYS * 24,
    SHORT_DAY_LENGTH = 3,
    ZONE_NAME_LIMIT = 64,
    EPOCH_JULIAN_DAY = 719163, /* 1970-01-01, as GDate counts */
};

/* From the epoch's day, so that a day's number modulo 7 is its index. */
static const char *const day_names[WEEK_DAYS] = {
    "Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday",
};

struct window {
    unsigned days; /* bit i: it opens on day_names[i] */
    int start_minutes;
    int64_t duration_ms;
    GTimeZone *zone; /* borrowed for good */
};

/* GLib also takes a file's path, an offset, and a POSIX rule, in which UTC+2 is two hours behind UTC. None of those
 * has the form Area/Place. An abbreviation is refused as well: EST has no daylight saving, though CET has. */
static bool is_zone_name(const char *name)
{
    if (!members_is_word(name, "/_+-", ZONE_NAME_LIMIT) || !g_ascii_isupper(*name) || strstr(name, "//"))
        return false;
    while (g_ascii_isalpha(*name))
        name++;
    return *name == '/';
}

/* Each zone is read from its file once, and is kept: there are some hundreds. The lock is one that TSan can see. */
static GTimeZone *peek_zone(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static GHashTable *zones;

    pthread_mutex_lock(&lock);
    if (!zones)
        zones = g_hash_table_new(g_str_hash, g_str_equal);
    GTimeZone *zone = g_hash_table_lookup(zones, name);
    if (!zone && (zone = g_time_zone_new_identifier(name)))
        g_hash_table_insert(zones, g_strdup(name), zone);
    pthread_mutex_unlock(&lock);
    return zone;
}

static bool read_zone(struct window *window, const json_t *value, GError **error)
{
    const char *name = text_or_empty(json_string_value(value));
    if (!value || g_ascii_strcasecmp(name, "UTC") == 0)
        window->zone = peek_zone("UTC");
    else if (is_zone_name(name))
        window->zone = peek_zone(name);
    if (window->zone)
        return true;

    g_autofree char *quoted = members_quote(value);
    return fail(error, ERROR_INVALID,
                ".timeZone is %s; write UTC, or an IANA name with its capitals, such as Europe/Berlin or "
                "America/New_York",
                quoted);
}

/* 0 unless the text is a day's name, or three or more of its first letters. */
static unsigned day_bit(const char *text)
{
    for (unsigned day = 0; day < WEEK_DAYS && strlen(text) >= SHORT_DAY_LENGTH; day++)
        if (g_ascii_strncasecmp(text, day_names[day], strlen(text)) == 0)
            return 1U << day;
    return 0;
}

static bool read_days(struct window *window, const json_t *value, GError **error)
{
    if (!members_check_list(value, "days", 1, WEEK_DAYS, "[Sat, Sun]", error))
        return false;

    const json_t *days = json_object_get(value, "days");
    window->days = days ? 0 : EVERY_DAY;
    size_t i;
    const json_t *day;
    json_array_foreach (days, i, day) {
        const unsigned bit = day_bit(text_or_empty(json_string_value(day)));
        if (!bit) {
            g_autofree char *quoted = members_quote(day);
            return fail(error, ERROR_INVALID, ".days[%zu] is %s; write one of: Mon, Tue, Wed, Thu, Fri, Sat, Sun", i,
                        quoted);
        }
        window->days |= bit;
    }
    return true;
}

/* Of "9:00" or "22:00". Otherwise -1. */
static int64_t parse_minutes(const char *text)
{
    const size_t digits = strspn(text, "0123456789");
    const char *rest = text + digits;
    if (digits < 1 || digits > 2 || rest[0] != ':' || rest[1] < '0' || rest[1] > '5' || !g_ascii_isdigit(rest[2]) ||
        rest[3] != '\0')
        return -1;
    return g_ascii_strtoll(text, NULL, 10) * HOUR_MINUTES + g_ascii_strtoll(rest + 1, NULL, 10);
}

static bool read_start(struct window *window, const json_t *value, GError **error)
{
    /* YAML 1.1 reads an unquoted 22:00 in base 60, as 1320. That starts at 1:00, so a lower number is somebody's hour.
     */
    const int64_t minutes = json_integer_value(value) >= HOUR_MINUTES
                                ? json_integer_value(value)
                                : parse_minutes(text_or_empty(json_string_value(value)));
    if (minutes < 0 || minutes >= DAY_MINUTES) {
        g_autofree char *quoted = members_quote(value);
        return fail(error, ERROR_INVALID, ".start is %s; write a time from \"00:00\" to \"23:59\"", quoted);
    }
    window->start_minutes = (int)minutes;
    return true;
}

static bool read_duration(struct window *window, const json_t *value, GError **error)
{
    if (!members_read_duration(value, "duration", SECOND_MS, &window->duration_ms, error))
        return false;
    return (window->duration_ms > 0 && window->duration_ms <= DURATION_LIMIT_HOURS * HOUR_MS) ||
           fail(error, ERROR_INVALID, ".duration must say how long the window is open, such as 6h, and at most %dh",
                DURATION_LIMIT_HOURS);
}

struct window *window_parse(const json_t *value, const char *path, GError **error)
{
    struct window window = { 0 };
    if (members_check(value, "", NAMES("days", "start", "duration", "timeZone"), error) &&
        read_days(&window, value, error) && read_start(&window, json_object_get(value, "start"), error) &&
        read_duration(&window, value, error) && read_zone(&window, json_object_get(value, "timeZone"), error))
        return g_memdup2(&window, sizeof window);
    members_fail_under(error, path);
    return NULL;
}

void window_free(struct window *window)
{
    g_free(window);
}

/* A local time is what the zone's clocks show, in seconds, counted as if it were UTC. */
static int64_t local_time(GTimeZone *zone, int64_t utc)
{
    return utc + g_time_zone_get_offset(zone, g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, utc));
}

/* When the clocks first show that time. If they jump over it, when they jump. */
static int64_t first_utc(GTimeZone *zone, gint64 local)
{
    const int64_t day_before = local - DAY_SECONDS;
    const int64_t by_old_offset = local - (local_time(zone, day_before) - day_before);
    if (local_time(zone, by_old_offset) == local)
        return by_old_offset;
    const int interval = g_time_zone_adjust_time(zone, G_TIME_TYPE_STANDARD, &local);
    return local - g_time_zone_get_offset(zone, interval);
}

static int weekday(int64_t day)
{
    return (int)((day % WEEK_DAYS + WEEK_DAYS) % WEEK_DAYS);
}

static int64_t opening_after_ms(const struct window *window, int64_t after_ms)
{
    /* From the day before, whose start a jump of the clocks may have moved past midnight. */
    for (int64_t day = local_time(window->zone, after_ms / SECOND_MS) / DAY_SECONDS - 1;; day++) {
        if (!(window->days & 1U << weekday(day)))
            continue;
        const int64_t local = (day * DAY_MINUTES + window->start_minutes) * MINUTE_SECONDS;
        const int64_t opening_ms = first_utc(window->zone, local) * SECOND_MS;
        if (opening_ms > after_ms)
            return opening_ms;
    }
}

bool windows_are_open(const GPtrArray *windows, int64_t now_ms)
{
    EACH (const struct window, window, windows)
        if (opening_after_ms(window, now_ms - window->duration_ms) <= now_ms)
            return true;
    return !windows || windows->len == 0;
}

static char *format_time(GTimeZone *zone, int64_t epoch_ms)
{
    const int64_t minutes = local_time(zone, epoch_ms / SECOND_MS) / MINUTE_SECONDS;
    const int64_t day = minutes / DAY_MINUTES;
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_julian(&date, (guint32)(EPOCH_JULIAN_DAY + day));
    return g_strdup_printf("%.*s %04d-%02d-%02d %02d:%02d %s", SHORT_DAY_LENGTH, day_names[weekday(day)],
                           g_date_get_year(&date), (int)g_date_get_month(&date), g_date_get_day(&date),
                           (int)(minutes % DAY_MINUTES / HOUR_MINUTES), (int)(minutes % HOUR_MINUTES),
                           g_time_zone_get_identifier(zone));
}

int64_t windows_next_opening_ms(const GPtrArray *windows, int64_t now_ms, char **out_text)
{
    int64_t first_ms = INT64_MAX;
    GTimeZone *zone = NULL;
    EACH (const struct window, window, windows) {
        const int64_t opening_ms = opening_after_ms(window, now_ms);
        if (opening_ms < first_ms) {
            first_ms = opening_ms;
            zone = window->zone;
        }
    }
    if (out_text)
        *out_text = format_time(zone, first_ms);
    return first_ms;
}
