/* Two proxies for one release would fight over it, and deleting either would uninstall it. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

enum {
    PROXY_NAME_LIMIT = 63, /* CAAPH makes it a label's value */
    PROXY_HASH_DIGITS = 6,
};

/* The hash keeps cluster a-b's addon c apart from cluster a's addon b-c. */
char *proxy_name(const char *cluster, const char *addon)
{
    g_autofree char *identity = g_strconcat(cluster, "/", addon, NULL);
    g_autofree char *hash = text_hash(identity, PROXY_HASH_DIGITS);
    g_autofree char *name = g_strjoin("-", cluster, addon, hash, NULL);
    return text_shorten_name(name, PROXY_NAME_LIMIT);
}

const struct chart_proxy *proxy_peek(const struct addon_facts *facts, const char *cluster, const char *addon)
{
    EACH (const struct chart_proxy, proxy, facts->proxies)
        if (text_equal(proxy->addon, addon))
            return proxy;

    /* It may have lost its labels. */
    g_autofree char *name = facts->others->len > 0 ? proxy_name(cluster, addon) : NULL;
    EACH (const struct chart_proxy, other, facts->others)
        if (other->revision && text_equal(other->record.name, name))
            return other;
    return NULL;
}

static bool selects_cluster(const struct chart_proxy *other, const struct cluster *cluster)
{
    json_auto_t *labels = cluster->labels ? json_copy(cluster->labels) : json_object();
    json_object_set_new(labels, LABEL_CLUSTER_NAME, json_string(cluster->record.name));
    return selector_matches(other->selector, labels);
}

static bool wait_for_removal(struct task *task, const char *proxy)
{
    return conclude(task, ADDON_DEPLOYING, "waiting until HelmChartProxy %s has uninstalled the same release", proxy);
}

static bool refuse_rival(struct task *task, const struct chart_proxy *rival, const char *mend)
{
    return conclude(task, ADDON_REFUSED, "HelmChartProxy %s already installs the release %s/%s on this cluster; %s",
                    rival->record.name, rival->release.namespace, rival->release.name, mend);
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
    g_autofree char *mend = g_strdup_printf("it is addon %s: keep that key, or disable it first", sibling->addon);
    return refuse_rival(task, sibling, mend);
}

bool claim_release(struct task *task, const struct release *release)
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
            return conclude(task, left->record.deleting ? ADDON_DEPLOYING : ADDON_REFUSED,
                            "HelmReleaseProxy %s still holds the release %s/%s; it has to go first", left->record.name,
                            release->namespace, release->name);
    return true;
}
