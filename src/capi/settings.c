#include "capstan/capi/settings.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/option.h"

#include <string.h>

#define DEFAULT_SNAP_OPTION "channel={major}.{minor}-classic/stable"
#define DEFAULT_MACHINE_TIMEOUT_MS (30 * MINUTE_MS)
#define SAMPLE_VERSION "v1.33.2"

char *placeholders_expand(const char *text, const char *version)
{
    struct version numbers = { 0 };
    version_parse(version, &numbers);
    g_autofree char *major = g_strdup_printf("%d", numbers.major);
    g_autofree char *minor = g_strdup_printf("%d", numbers.minor);
    g_autofree char *patch = g_strdup_printf("%d", numbers.patch);

    GString *expanded = g_string_new(text);
    g_string_replace(expanded, "{major}", major, 0);
    g_string_replace(expanded, "{minor}", minor, 0);
    g_string_replace(expanded, "{patch}", patch, 0);
    g_string_replace(expanded, "{version}", version, 0);
    return g_string_free(expanded, false);
}

/* The checks below start their errors with the field's name within inPlace; settings_parse puts the path before it. */

static bool check_mapping(const json_t *value, const char *field, const char *known, GError **error)
{
    if (!json_is_object(value))
        return fail(error, ERROR_INVALID, "%s must be a mapping, with some of: %s", field, known);

    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (!text_list_has(known, key))
            return fail(error, ERROR_INVALID, "%s.%s is unknown; the fields are: %s", field, key, known);
    return true;
}

static char *expand_sample(const json_t *value, const char *field, GError **error)
{
    if (json_string_length(value) == 0) {
        fail(error, ERROR_INVALID, "%s must be set, as text", field);
        return NULL;
    }
    g_autofree char *sample = placeholders_expand(json_string_value(value), SAMPLE_VERSION);
    const char *brace = strpbrk(sample, "{}");
    if (brace) {
        fail(error, ERROR_INVALID, "%s has the unknown placeholder %.*s; use {version}, {major}, {minor} or {patch}",
             field, (int)strcspn(brace, "}") + 1, brace);
        return NULL;
    }
    return g_steal_pointer(&sample);
}

static bool read_snap(struct settings *settings, const json_t *snap, GError **error)
{
    if (!check_mapping(snap, ".snap", "option", error))
        return false;
    const json_t *text = json_object_get(snap, "option");
    if (!text)
        return true;

    g_autofree char *sample = expand_sample(text, ".snap.option", error);
    struct option option;
    if (!sample)
        return false;
    if (!option_parse(sample, &option, error)) {
        g_prefix_error(error, ".snap.option: ");
        return false;
    }
    g_free(option.text);
    text_set(&settings->snap_option, "%s", json_string_value(text));
    return true;
}

static bool is_text(const json_t *item)
{
    return json_is_string(item);
}

static bool is_secret_ref(const json_t *item)
{
    return json_object_size(item) == 1 && text_is_dns_subdomain(json_peek_entry(item, "name"));
}

static bool is_variable(const json_t *item)
{
    const char *name = json_peek_entry(item, "name");
    return name && *name && !strchr(name, '=') && !g_str_has_prefix(name, "CAPSTAN_") &&
           json_object_size(item) == (json_peek_entry(item, "value") ? 2 : 1);
}

static bool check_list(const json_t *job, const char *key, bool (*fits)(const json_t *), const char *form,
                       GError **error)
{
    const json_t *list = json_object_get(job, key);
    if (list && !json_is_array(list))
        return fail(error, ERROR_INVALID, ".job.%s must be a list, each item %s", key, form);

    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item)
        if (!fits(item))
            return fail(error, ERROR_INVALID, ".job.%s[%zu] must be %s", key, i, form);
    return true;
}

static bool read_job(struct settings *settings, const json_t *job, GError **error)
{
    if (!check_mapping(job, ".job", "image, command, args, imagePullSecrets, env", error))
        return false;

    g_autofree char *image = expand_sample(json_object_get(job, "image"), ".job.image", error);
    if (!image)
        return false;
    if (strpbrk(image, " \t\r\n"))
        return fail(error, ERROR_INVALID, ".job.image must be an image reference, without spaces");
    if (!check_list(job, "command", is_text, "text", error) || !check_list(job, "args", is_text, "text", error) ||
        !check_list(job, "imagePullSecrets", is_secret_ref, "{name: SECRET}", error) ||
        !check_list(job, "env", is_variable, "{name: NAME, value: TEXT}, with no name that starts CAPSTAN_", error))
        return false;

    settings->job = json_deep_copy(job);
    settings->drain = true;
    return true;
}

static bool read_limits(struct settings *settings, const json_t *in_place, GError **error)
{
    const json_t *drain = json_object_get(in_place, "drain");
    if (drain && !json_is_boolean(drain))
        return fail(error, ERROR_INVALID, ".drain must be true or false");
    if (drain)
        settings->drain = json_is_true(drain);

    const json_t *timeout = json_object_get(in_place, "machineTimeout");
    if (timeout && (!duration_parse(json_string_value(timeout), &settings->machine_timeout_ms) ||
                    settings->machine_timeout_ms < SECOND_MS))
        return fail(error, ERROR_INVALID,
                    ".machineTimeout must be a duration of a second or more, such as 30m or 1h30m");

    const json_t *unavailable = json_object_get(in_place, "maxUnavailable");
    if (unavailable && json_integer_value(unavailable) < 1)
        return fail(error, ERROR_INVALID, ".maxUnavailable must be a whole number, 1 or more");
    if (unavailable)
        settings->max_unavailable = (int)MIN(json_integer_value(unavailable), G_MAXINT);
    return true;
}

static bool read_settings(struct settings *settings, const json_t *in_place, GError **error)
{
    if (!check_mapping(in_place, "", "snap, job, drain, machineTimeout, maxUnavailable", error))
        return false;

    const json_t *snap = json_object_get(in_place, "snap");
    const json_t *job = json_object_get(in_place, "job");
    if (snap && job)
        return fail(error, ERROR_INVALID, " has both snap and job; keep one");
    return (!snap || read_snap(settings, snap, error)) && (!job || read_job(settings, job, error)) &&
           read_limits(settings, in_place, error);
}

struct settings *settings_parse(const json_t *in_place, const char *path, GError **error)
{
    g_autoptr(settings_t) settings = g_new0(struct settings, 1);
    settings->snap_option = g_strdup(DEFAULT_SNAP_OPTION);
    settings->machine_timeout_ms = DEFAULT_MACHINE_TIMEOUT_MS;
    settings->max_unavailable = 1;

    if (in_place && !json_is_null(in_place) && !read_settings(settings, in_place, error)) {
        g_prefix_error(error, "%s", path);
        return NULL;
    }
    return g_steal_pointer(&settings);
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    g_free(settings->snap_option);
    json_decref(settings->job);
    g_free(settings);
}
