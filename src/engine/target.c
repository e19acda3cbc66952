/* What a run installs, on which Machines, and when it must be refused. */
#include "engine.h"

#include <string.h>

static char *read_request(const struct upgrade *upgrade, struct target *target)
{
    g_autoptr(GError) error = NULL;
    struct option option;
    if (!option_parse(target->run->value, &option, &error))
        return g_strconcat(target->run->way == WAY_K8SD ? K8SD_TO : CAPSTAN_TO, ": ", error->message, NULL);

    target->option = option.text;
    target->local_path = option.local_path;
    target->version = option_version(option.text);

    if (upgrade->settings->executor == EXECUTOR_JOB)
        return g_strdup(
            "an annotation asks for a snap, but this Cluster's executor is job; raise spec.topology.version instead");
    return NULL;
}

static char *read_step(const struct upgrade *upgrade, struct target *target)
{
    const char *version = target->run->value;
    target->version = g_strdup(version);
    if (upgrade->settings->executor == EXECUTOR_JOB)
        return NULL;

    g_autofree char *text = placeholders_expand(upgrade->settings->snap_option, version);
    g_autoptr(GError) error = NULL;
    struct option option;
    if (!option_parse(text, &option, &error))
        return g_strconcat("upgrade.inPlace.snap.option: ", error->message, NULL);
    target->option = option.text;
    return snap_option_mismatch(upgrade->settings, version);
}

bool target_read(const struct upgrade *upgrade, const struct run *run, struct target *target, char **refusal)
{
    target->run = run;
    if (!upgrade->settings)
        *refusal = g_strdup(upgrade->settings_problem);
    else
        *refusal = run_is_step(run) ? read_step(upgrade, target) : read_request(upgrade, target);
    return *refusal == NULL;
}

void upgrade_target_clear(struct target *target)
{
    g_free(target->option);
    g_free(target->version);
}

bool step_wants(const struct machine *machine, const char *version)
{
    if (!version_text_at_least(machine->kubelet, version))
        return true;

    /* Another build of the same release, v1.33.2+k3s2 after v1.33.2+k3s1, is installed once. A step's id is its
     * version. */
    return strpbrk(version, "+-") && version_text_same(machine->kubelet, version) &&
           !text_equal(machine->kubelet, version) && !text_equal(machine->last_upgrade, version);
}

bool target_wants(const struct target *target, const struct machine *machine)
{
    if (run_is_step(target->run))
        return step_wants(machine, target->version);
    if (text_equal(machine->last_upgrade, target->run->id))
        return false;

    const bool short_of_it = target->version && !version_text_at_least(machine->kubelet, target->version);
    return !text_equal(machine->snap_release, target->option) || target->local_path || short_of_it;
}

static char *skew_refusal(const struct upgrade *upgrade, const struct target *target, const struct machine *machine)
{
    struct version wanted;
    struct version running;
    if (machine->record.deleting || !version_parse(target->version, &wanted) ||
        !version_parse(machine->kubelet, &running))
        return NULL;

    /* A step leaves a Machine that is ahead alone; a snap option would be installed on it. */
    const int minors = version_minors_between(running, wanted);
    if (minors < 0 && !run_is_step(target->run))
        return g_strdup_printf("Machine %s runs kubelet %s, so %s would downgrade it; ask for %d.%d or later",
                               machine->record.name, machine->kubelet, target->run->value, running.major,
                               running.minor);

    const bool may_leap = target->run->way == WAY_ROLLOUT && may_skip_minors(upgrade->settings, machine->control_plane);
    if (minors > 1 && !may_leap)
        return g_strdup_printf("Machine %s runs kubelet %s, so %s would skip a minor version; go to %d.%d first",
                               machine->record.name, machine->kubelet, target->run->value, running.major,
                               running.minor + 1);
    return NULL;
}

/* The kubelet's version on a Machine is a copy, which lags while Cluster API cannot reach the node. */
static char *release_refusal(const struct target *target, const struct machine *machine)
{
    struct version wanted;
    struct option release;
    if (run_is_step(target->run) || machine->record.deleting || !machine->snap_release ||
        !version_parse(target->version, &wanted) || !option_parse(machine->snap_release, &release, NULL))
        return NULL;

    g_autofree char *text = release.text;
    if (!release.names_minor || version_minors_between(release.minor, wanted) >= 0)
        return NULL;
    return g_strdup_printf("Machine %s is released at %s, so %s would downgrade it; ask for that minor or a later one",
                           machine->record.name, text, target->run->value);
}

/* It goes by the MachineDeployment's own version: Cluster API raises that only while the kubelets match it. */
static char *topology_refusal(const struct upgrade *upgrade, const struct target *target, const struct holder *group)
{
    const char *topology = upgrade->snapshot->cluster->topology_version;
    struct version wanted;
    struct version declared;
    if (run_is_step(target->run) || group->group->control_plane || !group->group->topology_owned ||
        group->machines->len == 0 || upgrade->skip.topology ||
        upgrade->snapshot->installation.minor < CAPI_WATCHES_KUBELETS || !version_parse(target->version, &wanted) ||
        !topology || !version_parse(group->group->version, &declared) || version_minors_between(declared, wanted) == 0)
        return NULL;

    return g_strdup_printf(
        "%s would move MachineDeployment %s away from its topology's version, and Cluster API would "
        "then block every later edit of spec.topology.version; set upgrade.inPlace in the variable and "
        "raise that version instead, or annotate the Cluster " CAPSTAN_SKIP "=%s:topology",
        target->run->value, group->record->name, topology);
}

char *target_refusal(const struct upgrade *upgrade, const struct target *target, const struct holder *group)
{
    EACH (const struct machine_state, state, group->machines) {
        char *refusal = skew_refusal(upgrade, target, state->machine);
        if (refusal || (refusal = release_refusal(target, state->machine)))
            return refusal;
    }
    return topology_refusal(upgrade, target, group);
}
