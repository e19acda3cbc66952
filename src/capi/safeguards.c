#include "capstan/capi/safeguards.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/capi/names.h"
#include "capstan/capi/spelling.h"
#include "members.h"
#include "object_check.h"

#include <string.h>

#define DEFAULT_JOB_TIMEOUT_MS (30 * MINUTE_MS)
#define WINDOWS_EXAMPLE "[{start: \"22:00\", duration: 6h}]"
#define CHECKS_EXAMPLE "[{name: sign-off, when: [beforeWorkers], approval: {}}]"

const char *const check_point_names[CHECK_POINT_COUNT + 1] = {
    [BEFORE_UPGRADE] = "beforeUpgrade", [BEFORE_WORKERS] = "beforeWorkers", [BEFORE_MACHINE] = "beforeMachine",
    [AFTER_MACHINE] = "afterMachine",   [AFTER_UPGRADE] = "afterUpgrade",
};

static void free_check(struct user_check *check)
{
    g_free(check->name);
    object_check_clear(&check->object);
    json_decref(check->job.job);
    g_free(check->job.service_account);
    g_free(check);
}

static bool read_points(struct user_check *check, const json_t *value, GError **error)
{
    if (!json_object_get(value, "when"))
        return fail(error, ERROR_INVALID,
                    ".when is not set; list the points at which it applies, such as [beforeUpgrade]");
    if (!members_check_list(value, "when", 1, CHECK_POINT_COUNT, "[beforeUpgrade]", error))
        return false;

    size_t i;
    const json_t *word;
    json_array_foreach (json_object_get(value, "when"), i, word) {
        g_autofree char *field = g_strdup_printf(".when[%zu]", i);
        const int point = members_choose(word, field, check_point_names, error);
        if (point < 0)
            return false;
        check->points |= 1U << point;
    }
    return true;
}

static bool read_job(struct job_check *check, const json_t *job, GError **error)
{
    if (!settings_check_job(job, NAMES(JOB_MEMBERS, "onNode", "serviceAccountName"), error))
        return false;
    if (!members_read_flag(job, "onNode", &check->on_node, error))
        return members_fail_under(error, ".job");

    check->job = json_deep_copy(job);
    check->service_account = g_strdup(json_peek_entry(job, "serviceAccountName"));
    return !json_object_get(job, "serviceAccountName") || text_is_dns_subdomain(check->service_account) ||
           fail(error, ERROR_INVALID, ".job.serviceAccountName must be the name of a ServiceAccount in capstan-system");
}

static bool read_kind(struct user_check *check, const json_t *value, GError **error)
{
    const json_t *object = json_object_get(value, "object");
    const json_t *job = json_object_get(value, "job");
    const json_t *approval = json_object_get(value, "approval");
    if (!!object + !!job + !!approval != 1)
        return fail(error, ERROR_INVALID, " must have exactly one of object, job and approval: {}");
    if (!object && json_object_get(value, "expect"))
        return fail(error, ERROR_INVALID, ".expect goes only with an object; remove it");
    if (approval && (!json_is_object(approval) || json_object_size(approval) > 0))
        return fail(error, ERROR_INVALID, ".approval has no fields; write approval: {}");
    if (approval && json_object_get(value, "timeout"))
        return fail(error, ERROR_INVALID, ".timeout does not go with an approval, which waits for ever; remove it");

    check->kind = object ? CHECK_OBJECT : job ? CHECK_JOB : CHECK_APPROVAL;
    check->timeout_ms = job ? DEFAULT_JOB_TIMEOUT_MS : 0;
    return (!object || object_check_read(&check->object, value, error)) &&
           (!job || read_job(&check->job, job, error)) &&
           members_read_duration(value, "timeout", SECOND_MS, &check->timeout_ms, error);
}

static bool add_check(GPtrArray *checks, const json_t *value, GError **error)
{
    if (!members_check(value, "", NAMES("name", "when", "object", "expect", "job", "approval", "timeout"), error))
        return false;

    const char *name = json_peek_entry(value, "name");
    if (!text_is_dns_label(name))
        return fail(error, ERROR_INVALID,
                    ".name must be 1 to 63 lower-case letters, digits and -, such as etcd-backup");
    EACH (const struct user_check, other, checks)
        if (text_equal(other->name, name))
            return fail(error, ERROR_INVALID, ".name repeats %s; give each check a name of its own", name);

    struct user_check *check = g_new0(struct user_check, 1);
    check->name = g_strdup(name);
    g_ptr_array_add(checks, check);
    return read_points(check, value, error) && read_kind(check, value, error);
}

static bool add_window(GPtrArray *windows, const json_t *value, GError **error)
{
    struct window *window = window_parse(value, "", error);
    if (window)
        g_ptr_array_add(windows, window);
    return window != NULL;
}

static void note_take(GPtrArray *problems, GError **error)
{
    g_ptr_array_add(problems, g_strdup((*error)->message));
    g_clear_error(error);
}

static void add_each(GPtrArray *all, const json_t *upgrade, const char *key,
                     bool (*add)(GPtrArray *, const json_t *, GError **), GPtrArray *problems)
{
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(upgrade, key), i, item) {
        g_autoptr(GError) error = NULL;
        if (!add(all, item, &error))
            g_ptr_array_add(problems, g_strdup_printf(".%s[%zu]%s", key, i, error->message));
    }
}

static struct safeguards *read_safeguards(const json_t *upgrade, GPtrArray *problems)
{
    struct safeguards *safeguards = g_new0(struct safeguards, 1);
    safeguards->windows = ARRAY_OWNING(window_free);
    safeguards->checks = ARRAY_OWNING(free_check);

    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)upgrade, key, member) {
        const char *meant = spelling_peek_meant(key, NAMES("windows", "soak", "checks"));
        g_autofree char *quoted = meant ? text_one_line(key, strlen(key)) : NULL;
        if (meant)
            g_ptr_array_add(problems, g_strdup_printf(".%s is unknown; did you mean %s?", quoted, meant));
    }

    GError *error = NULL;
    if (members_check_list(upgrade, "windows", 0, WINDOW_COUNT_LIMIT, WINDOWS_EXAMPLE, &error))
        add_each(safeguards->windows, upgrade, "windows", add_window, problems);
    else
        note_take(problems, &error);
    if (!members_read_duration(upgrade, "soak", 0, &safeguards->soak_ms, &error))
        note_take(problems, &error);
    if (members_check_list(upgrade, "checks", 0, CHECK_COUNT_LIMIT, CHECKS_EXAMPLE, &error))
        add_each(safeguards->checks, upgrade, "checks", add_check, problems);
    else
        note_take(problems, &error);
    return safeguards;
}

struct safeguards *safeguards_parse(const json_t *upgrade, const char *path, GError **error)
{
    g_autoptr(GPtrArray) problems = ARRAY_OWNING(g_free);
    g_autoptr(safeguards_t) safeguards = read_safeguards(upgrade, problems);
    if (problems->len == 0)
        return g_steal_pointer(&safeguards);
    fail(error, ERROR_INVALID, "%s%s", path, (const char *)problems->pdata[0]);
    return NULL;
}

GPtrArray *safeguards_list_problems(const json_t *upgrade)
{
    GPtrArray *problems = ARRAY_OWNING(g_free);
    safeguards_free(read_safeguards(upgrade, problems));
    return problems;
}

bool safeguards_are_empty(const struct safeguards *safeguards)
{
    return safeguards->windows->len == 0 && safeguards->checks->len == 0 && safeguards->soak_ms == 0;
}

void safeguards_free(struct safeguards *safeguards)
{
    if (!safeguards)
        return;
    g_ptr_array_unref(safeguards->windows);
    g_ptr_array_unref(safeguards->checks);
    g_free(safeguards);
}

char **approvals_parse_names(const char *text, GError **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (char **item = items; *item; item++) {
        /* The last colon, as an option may hold one. */
        const char *colon = strrchr(g_strstrip(*item), ':');
        if (!colon || colon == *item || !text_is_dns_label(colon + 1)) {
            json_auto_t *whole = json_string(*item);
            g_autofree char *quoted = members_quote(whole);
            fail(error, ERROR_INVALID,
                 "annotation " CAPSTAN_APPROVE ": %s approves nothing; write TARGET:NAME, such as v1.33.2:sign-off, "
                 "with commas between several",
                 quoted);
            return NULL;
        }
        text_set(item, "%s", colon + 1);
    }
    return g_steal_pointer(&items);
}
