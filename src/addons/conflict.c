/* Two proxies for one release would fight over it, and deleting either would uninstall it. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

static bool selects_cluster(const struct chart_proxy *other, const struct cluster *cluster)
{
    json_auto_t *labels = cluster->labels ? json_copy(cluster->labels) : json_object();
    json_object_set_new(labels, LABEL_CLUSTER_NAME, json_string(cluster->record.name));
    return selector_matches(other->selector, labels);
}

static bool wait_for_removal(struct task *task, const char *proxy)
{
    return task_conclude_take(task, ADDON_DEPLOYING,
                              blocker_about("HelmChartProxy", proxy, REASON_ADDON_UNINSTALLING,
                                            "waiting until HelmChartProxy %s has uninstalled the same release", proxy));
}

static bool refuse_rival(struct task *task, const struct chart_proxy *rival, const char *fix)
{
    return task_conclude_take(task, ADDON_REFUSED,
                              blocker_about("HelmChartProxy", rival->record.name, REASON_ADDON_CONFLICT,
                                            "HelmChartProxy %s already installs the release %s/%s on this cluster; %s",
                                            rival->record.name, rival->release.namespace, rival->release.name, fix));
}

static bool meet_other(struct task *task, const struct chart_proxy *other)
{
    if (other->record.deleting)
        return wait_for_removal(task, other->record.name);
    if (task->proxy)
        return refuse_rival(task, other, "keep one of the two, and mind that deleting either uninstalls it");
    if (!selector_requires(other->selector, LABEL_CLUSTER_NAME, task->cluster->record.name))
        return refuse_rival(task, other,
                            "it may serve other clusters, so it cannot be adopted: remove the entry, or have the proxy "
                            "select this cluster alone, by " LABEL_CLUSTER_NAME);
    if (other->install_once)
        return refuse_rival(task, other, "as InstallOnce it cannot be adopted: remove the entry, or delete the proxy");
    if (!task->addon->adopt)
        return refuse_rival(task, other, "set Adopt: true to take it over, or remove the entry");
    if (other->has_values && !task->addon->names_values)
        return refuse_rival(task, other,
                            "adopting it would drop its values: copy them into the entry, or give Values: {}");
    task->proxy = other;
    task->adopting = true;
    return true;
}

static bool meet_sibling(struct task *task, const struct chart_proxy *sibling)
{
    const struct addon *owner = resolution_peek(task->facts->resolution, sibling->addon);
    if (sibling->record.deleting || (owner && !owner->enabled && !task->proxy))
        return wait_for_removal(task, sibling->record.name);
    g_autofree char *fix = g_strdup_printf("it is addon %s: keep that key, or disable it first", sibling->addon);
    return refuse_rival(task, sibling, fix);
}

bool conflict_check(struct task *task, const struct release *release)
{
    EACH (const struct chart_proxy, sibling, task->facts->proxies)
        if (sibling != task->proxy && release_same(release, &sibling->release))
            return meet_sibling(task, sibling);

    EACH (const struct chart_proxy, other, task->facts->others)
        if (other != task->proxy && release_same(release, &other->release) && selects_cluster(other, task->cluster) &&
            !meet_other(task, other))
            return false;

    /* A proxy that no longer selects the cluster may still be about to uninstall. */
    EACH (const struct release_proxy, left, task->facts->releases)
        if (release_same(release, &left->release) &&
            !(task->proxy && text_equal(left->proxy, task->proxy->record.name)))
            return task_conclude_take(
                task, left->record.deleting ? ADDON_DEPLOYING : ADDON_REFUSED,
                blocker_about("HelmReleaseProxy", left->record.name, REASON_ADDON_CONFLICT,
                              "HelmReleaseProxy %s still holds the release %s/%s; it has to go first",
                              left->record.name, release->namespace, release->name));
    return true;
}
