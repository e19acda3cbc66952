/* The text of capstan/config, and then its windows and checks at work. */
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/capi/cluster.h"
#include "capstan/handlers/variables.h"
#include "fuzz.h"

static void try_windows(const GPtrArray *windows, int64_t now_ms)
{
    g_autofree char *text = NULL;
    const int64_t opening_ms = windows_next_opening_ms(windows, now_ms, &text);
    g_assert(opening_ms > now_ms && opening_ms <= now_ms + HOUR_MS * 24 * 8 && windows_are_open(windows, opening_ms));
    g_assert(windows_are_open(windows, now_ms) || !windows_are_open(windows, opening_ms - 1));
}

static void try_checks(const GPtrArray *checks, const json_t *object)
{
    EACH (const struct user_check, check, checks) {
        if (check->kind != CHECK_OBJECT)
            continue;
        g_assert(g_ascii_strcasecmp(check->object.kind, "Secret") != 0 && !strpbrk(check->object.name, "/?#% "));
        g_autofree char *mismatch = object_check_mismatch(&check->object, object);
        g_assert(!mismatch || (g_utf8_validate(mismatch, -1, NULL) && !strchr(mismatch, '\n')));
    }
}

/* `capstan validate` never passes what the server refuses. */
static void compare_with_validate(const struct cluster *cluster, const json_t *value)
{
    g_autoptr(GPtrArray) problems = variable_check(NULL, value);
    bool refused = false;
    EACH (const struct variable_problem, problem, problems)
        refused = refused || !problem->warning;
    g_assert(refused || !(cluster->settings_error || cluster->safeguards_error || cluster->maintenance_error));
}

static void fuzz(const char *bytes, size_t length)
{
    g_autofree char *text = g_utf8_make_valid(bytes, (gssize)length);
    json_auto_t *object =
        json_pack("{s{s{ss ss}}}", "metadata", "annotations", CAPSTAN_CONFIG, text, CAPSTAN_APPROVE, text);
    g_autoptr(record_t) record = record_new(&cluster_type, object);
    const struct cluster *cluster = (const struct cluster *)record;
    json_auto_t *value = config_annotation_parse(text, NULL);
    ASSERT_EITHER(value, cluster->config_error);
    ASSERT_EITHER(cluster->settings, cluster->settings_error);
    if (value)
        compare_with_validate(cluster, value);
    if (!cluster->safeguards)
        return;

    if (cluster->safeguards->windows->len > 0)
        try_windows(cluster->safeguards->windows, g_str_hash(text) * SECOND_MS);
    try_checks(cluster->safeguards->checks, value);
}
