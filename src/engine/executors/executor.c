#include "executor.h"

#include "capstan/engine/decide.h"

static const struct executor *executor_of_settings(const struct settings *settings)
{
    return settings->kubeadm ? &kubeadm_executor : settings->job ? &job_executor : &snap_executor;
}

struct blocker *executor_choose(const struct snapshot *snapshot, const struct settings *settings, struct goal *goal,
                                const struct executor **out)
{
    const struct cluster *cluster = snapshot->cluster;
    if (!settings)
        return blocker_about("Cluster", cluster->record.name, REASON_INVALID_SETTINGS, "%s", cluster->settings_error);
    const struct executor *executor = goal->maintenance ? &maintenance_executor : executor_of_settings(settings);
    if (out)
        *out = executor;
    return executor->accept(snapshot, settings, goal);
}

const struct executor *executor_of_claim(const struct claim *claim)
{
    if (claim->maintenance)
        return &maintenance_executor;
    return claim->kubeadm ? &kubeadm_executor : claim->job ? &job_executor : &snap_executor;
}

bool executor_may_skip_minors(const struct settings *settings, bool control_plane)
{
    return !control_plane && (settings->job || settings->kubeadm) && settings->drain;
}

bool executor_needs_interim(const struct operation *operation, const struct machine *machine)
{
    return goal_is_far(&operation->goal, machine) &&
           !executor_may_skip_minors(operation->settings, machine->control_plane);
}

struct blocker *executor_interim_goal(const struct snapshot *snapshot, const struct operation *operation,
                                      const struct machine *machine, struct goal *out)
{
    *out = goal_next_minor(&operation->goal, machine);
    return executor_choose(snapshot, operation->settings, out, NULL);
}

char *executor_describe(const struct executor *executor, const struct cluster *cluster, const struct settings *settings,
                        const struct goal *goal)
{
    g_autofree char *means = executor->describe(cluster, goal);
    return g_strconcat(settings->drain ? "drain, then " : "", means, NULL);
}

char *engine_describe_means(const struct settings *settings, const char *version)
{
    const struct executor *executor = executor_of_settings(settings);
    struct goal goal;
    if (!goal_of_option(version, version, &goal, NULL))
        goal = goal_of_version(version);
    blocker_free(executor->accept(&(struct snapshot){ 0 }, settings, &goal));
    char *means = executor_describe(executor, NULL, settings, &goal);
    goal_clear(&goal);
    return means;
}
