#include "executor.h"

#include "capstan/engine/decide.h"

static const struct executor *executor_of_settings(const struct settings *settings)
{
    return settings->job ? &job_executor : &snap_executor;
}

struct blocker *executor_choose(const struct cluster *cluster, struct goal *goal, const struct executor **out)
{
    if (!cluster->settings)
        return blocker_about("Cluster", cluster->record.name, REASON_INVALID_SETTINGS, "%s", cluster->settings_error);
    *out = executor_of_settings(cluster->settings);
    return (*out)->accept(cluster->settings, goal);
}

const struct executor *executor_of_claim(const struct claim *claim)
{
    return claim->job ? &job_executor : &snap_executor;
}

bool executor_may_skip_minors(const struct settings *settings, bool control_plane)
{
    return !control_plane && settings->job && settings->drain;
}

char *engine_describe_means(const struct settings *settings, const char *version)
{
    const struct executor *executor = executor_of_settings(settings);
    struct goal goal;
    if (!goal_of_option(version, version, &goal, NULL))
        goal = goal_of_version(version);
    blocker_free(executor->accept(settings, &goal));
    g_autofree char *means = executor->describe(&goal);
    goal_clear(&goal);
    return g_strconcat(settings->drain ? "drain, then " : "", means, NULL);
}
