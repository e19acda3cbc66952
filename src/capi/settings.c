#include "capstan/capi/settings.h"

#include "capstan/base/clock.h"
#include "capstan/capi/option.h"
#include "members.h"

#include <string.h>

#define DEFAULT_SNAP_OPTION "channel={major}.{minor}-classic/stable"
#define DEFAULT_MACHINE_TIMEOUT_MS (30 * MINUTE_MS)
#define DEFAULT_BINARIES_URL "https://dl.k8s.io/release"
#define DEFAULT_BIN_DIR "/usr/bin"
#define SAMPLE_VERSION "v1.33.2"

enum {
    URL_LIMIT = 2048,
    FOLDER_LIMIT = 255,
};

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
    if (!members_check(snap, ".snap", NAMES("option"), error))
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
        return fail(error, ERROR_INVALID, ".%s must be a list, each item %s", key, form);

    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item)
        if (!fits(item))
            return fail(error, ERROR_INVALID, ".%s[%zu] must be %s", key, i, form);
    return true;
}

static bool check_container(const json_t *job, GError **error)
{
    return check_list(job, "command", is_text, "text", error) && check_list(job, "args", is_text, "text", error) &&
           check_list(job, "imagePullSecrets", is_secret_ref, "{name: SECRET}", error) &&
           check_list(job, "env", is_variable, "{name: NAME, value: TEXT}, with no name that starts CAPSTAN_", error);
}

bool settings_check_job(const json_t *job, const char *const *known, GError **error)
{
    if (!members_check(job, ".job", known, error))
        return false;

    g_autofree char *image = expand_sample(json_object_get(job, "image"), ".job.image", error);
    if (!image)
        return false;
    if (strpbrk(image, " \t\r\n"))
        return fail(error, ERROR_INVALID, ".job.image must be an image reference, without spaces");
    return check_container(job, error) || members_fail_under(error, ".job");
}

static bool read_job(struct settings *settings, const json_t *job, GError **error)
{
    if (!settings_check_job(job, NAMES(JOB_MEMBERS), error))
        return false;
    settings->job = json_deep_copy(job);
    settings->drain = true;
    return true;
}

/* A path is added to it, so it can have no query and no fragment. */
static bool is_base_url(const char *text)
{
    if (!members_is_word(text, "-._~:/[]@!$&'()*+,;=%", URL_LIMIT) ||
        !(g_str_has_prefix(text, "https://") || g_str_has_prefix(text, "http://")))
        return false;
    g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    return uri && *text_or_empty(g_uri_get_host(uri));
}

static char *without_last_slashes(const char *text)
{
    size_t length = strlen(text);
    while (length > 1 && text[length - 1] == '/')
        length--;
    return g_strndup(text, length);
}

static bool read_kubeadm(struct settings *settings, const json_t *kubeadm, GError **error)
{
    if (!members_check(kubeadm, ".kubeadm", NAMES("binariesURL", "binDir", "args", "env", "imagePullSecrets"), error))
        return false;

    const char *url =
        json_object_get(kubeadm, "binariesURL") ? json_peek_entry(kubeadm, "binariesURL") : DEFAULT_BINARIES_URL;
    const char *folder = json_object_get(kubeadm, "binDir") ? json_peek_entry(kubeadm, "binDir") : DEFAULT_BIN_DIR;
    if (!is_base_url(url))
        return fail(error, ERROR_INVALID,
                    ".kubeadm.binariesURL must be an https or http URL without a query or a placeholder, such as "
                    "https://mirror.example.com/release; Capstan adds /VERSION/bin/linux/ARCH/NAME");
    if (!members_is_word(folder, "/._+@-", FOLDER_LIMIT) || *folder != '/' || strstr(folder, ".."))
        return fail(error, ERROR_INVALID,
                    ".kubeadm.binDir must be an absolute path without spaces or \"..\", such as /usr/local/bin");
    if (!check_container(kubeadm, error))
        return members_fail_under(error, ".kubeadm");

    settings->kubeadm = g_new(struct kubeadm_settings, 1);
    *settings->kubeadm = (struct kubeadm_settings){
        .binaries_url = without_last_slashes(url),
        .bin_dir = without_last_slashes(folder),
        .args = json_deep_copy(json_object_get(kubeadm, "args")),
        .env = json_deep_copy(json_object_get(kubeadm, "env")),
        .image_pull_secrets = json_deep_copy(json_object_get(kubeadm, "imagePullSecrets")),
    };
    settings->drain = true;
    return true;
}

bool settings_read_pace(struct settings *settings, const json_t *mapping, GError **error)
{
    if (!members_read_flag(mapping, "drain", &settings->drain, error) ||
        !members_read_duration(mapping, "machineTimeout", SECOND_MS, &settings->machine_timeout_ms, error))
        return false;

    const json_t *unavailable = json_object_get(mapping, "maxUnavailable");
    if (unavailable && json_integer_value(unavailable) < 1)
        return fail(error, ERROR_INVALID, ".maxUnavailable must be a whole number, 1 or more, without quotes");
    if (unavailable)
        settings->max_unavailable = (int)MIN(json_integer_value(unavailable), G_MAXINT);
    return true;
}

static bool read_settings(struct settings *settings, const json_t *in_place, GError **error)
{
    if (!members_check(in_place, "",
                       NAMES("snap", "job", "kubeadm", "catchUp", "drain", "machineTimeout", "maxUnavailable"), error))
        return false;

    const json_t *snap = json_object_get(in_place, "snap");
    const json_t *job = json_object_get(in_place, "job");
    const json_t *kubeadm = json_object_get(in_place, "kubeadm");
    if ((snap && job) || ((snap || job) && kubeadm))
        return fail(error, ERROR_INVALID, " has both %s and %s; keep one", snap ? "snap" : "job",
                    snap && job ? "job" : "kubeadm");

    bool catch_up = false;
    if (!members_read_flag(in_place, "catchUp", &catch_up, error))
        return false;
    if (json_object_get(in_place, "catchUp"))
        settings->catch_up = catch_up ? CATCH_UP_ON : CATCH_UP_OFF;
    return (!snap || read_snap(settings, snap, error)) && (!job || read_job(settings, job, error)) &&
           (!kubeadm || read_kubeadm(settings, kubeadm, error)) && settings_read_pace(settings, in_place, error);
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
    if (settings->kubeadm) {
        g_free(settings->kubeadm->binaries_url);
        g_free(settings->kubeadm->bin_dir);
        json_decref(settings->kubeadm->args);
        json_decref(settings->kubeadm->env);
        json_decref(settings->kubeadm->image_pull_secrets);
        g_free(settings->kubeadm);
    }
    g_free(settings);
}
