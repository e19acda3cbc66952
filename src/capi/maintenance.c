#include "capstan/capi/maintenance.h"

#include "members.h"

enum {
    ID_LIMIT = 63,
    GROUP_NAME_LIMIT = 253,
};

static bool read_groups(struct maintenance *maintenance, const json_t *value, GError **error)
{
    const json_t *groups = json_object_get(value, "groups");
    if (!groups)
        return true;
    if (!members_check_list(value, "groups", 1, MAINTENANCE_GROUP_LIMIT, "[" GROUP_CONTROL_PLANE ", workers]", error))
        return false;
    maintenance->groups = g_new0(char *, json_array_size(groups) + 1);

    size_t i;
    const json_t *group;
    json_array_foreach (groups, i, group) {
        const char *name = json_string_value(group);
        if (!members_is_word(name, "._-", GROUP_NAME_LIMIT))
            return fail(error, ERROR_INVALID,
                        ".groups[%zu] must be " GROUP_CONTROL_PLANE " or the name of a MachineDeployment, as text", i);
        if (g_strv_contains((const char *const *)maintenance->groups, name))
            return fail(error, ERROR_INVALID, ".groups[%zu] repeats %s; list each group once", i, name);
        maintenance->groups[i] = g_strdup(name);
    }
    return true;
}

static bool read_work(struct maintenance *maintenance, const json_t *value, GError **error)
{
    const json_t *job = json_object_get(value, "job");
    if (job && !settings_check_job(job, NAMES(JOB_MEMBERS), error))
        return false;
    maintenance->settings->job = json_deep_copy(job);

    const json_t *word = json_object_get(value, "reboot");
    const int reboot =
        word ? members_choose(word, ".reboot", NAMES("Never", "IfRequired", "Always"), error) : REBOOT_NEVER;
    if (reboot < 0)
        return false;
    maintenance->reboot = (enum reboot)reboot;
    return job || reboot != REBOOT_NEVER ||
           fail(error, ERROR_INVALID, " has nothing to do; give it a job, or set reboot to IfRequired or Always");
}

static bool read_maintenance(struct maintenance *maintenance, const json_t *value, GError **error)
{
    if (!members_check(value, "", NAMES("id", "job", "reboot", "groups", "drain", "machineTimeout", "maxUnavailable"),
                       error))
        return false;

    maintenance->id = g_strdup(json_peek_entry(value, "id"));
    if (json_is_number(json_object_get(value, "id")))
        return fail(error, ERROR_INVALID, ".id must be text; put it in quotes");
    if (!members_is_word(maintenance->id, "._+-", ID_LIMIT))
        return fail(error, ERROR_INVALID, ".id must be 1 to %d letters, digits and ._+-, such as os-2026-12", ID_LIMIT);
    return read_work(maintenance, value, error) && read_groups(maintenance, value, error) &&
           settings_read_pace(maintenance->settings, value, error);
}

struct maintenance *maintenance_parse(const json_t *value, const char *path, GError **error)
{
    g_autoptr(maintenance_t) maintenance = g_new0(struct maintenance, 1);
    maintenance->settings = settings_parse(NULL, path, NULL);
    maintenance->settings->drain = true;
    if (read_maintenance(maintenance, value, error))
        return g_steal_pointer(&maintenance);
    members_fail_under(error, path);
    return NULL;
}

void maintenance_free(struct maintenance *maintenance)
{
    if (!maintenance)
        return;
    g_free(maintenance->id);
    g_strfreev(maintenance->groups);
    settings_free(maintenance->settings);
    g_free(maintenance);
}
