/* An edit of a shared ConfigMap makes two writes for each of thousands of Clusters: the new spec, and its proof. Those
 * two rest on little, so little has to be confirmed live. Any other write may rest on anything. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

/* A release that is older than the spec could be from an earlier time at which the proxy had that same spec. */
static bool only_remembers_proof(const struct task *task, const struct release_proxy *release)
{
    const uint64_t written = task->facts->spec_version;
    return task->status->state == ADDON_DEPLOYED && text_equal(task->proxy->inputs, task->addon->inputs) &&
           task->proxy->catalog != CATALOG_UNKNOWN &&
           record_version(&release->record) > (written ? written : record_version(&task->proxy->record));
}

/* What runs is known only of a spec that is proved. The rest would bring in the Machines or other addons: without a
 * topology the Kubernetes version comes from the Machines, and whether Helm waits does if the addon has dependants. */
static bool only_follows_entry(const struct task *task, const struct release_proxy *release)
{
    const struct addon *addon = task->addon;
    return task->upgrades && chart_proxy_is_proved(task->proxy) && release->installed &&
           text_equal(release->revision, task->proxy->revision) && task->cluster->topology_version &&
           !addon->min_control_plane_version && !addon->min_node_version && !each_peek(addon->depends_on, 0) &&
           !desired_has_dependants(task);
}

enum basis basis_of(const struct task *task)
{
    const struct release_proxy *release = proof_peek_release(task);
    if (!task->addon || !release || task->snapshot->read_error)
        return BASIS_ALL;
    if (only_remembers_proof(task, release))
        return BASIS_CLUSTER;
    return only_follows_entry(task, release) ? BASIS_ENTRIES : BASIS_ALL;
}
