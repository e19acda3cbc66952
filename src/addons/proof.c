/* A chart proxy's own Ready proves nothing: it is True before there is any release, and for the old one while the
 * Cluster is paused. The proof is the release proxy, whose values start with the revision that they were made from. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#include <string.h>

const struct release_proxy *proof_peek_release(const struct task *task)
{
    const struct release_proxy *found = NULL;
    EACH (const struct release_proxy, release, task->proxy ? task->facts->releases : NULL) {
        if (!text_equal(release->proxy, task->proxy->record.name))
            continue;
        if (found)
            return NULL;
        found = release;
    }
    return found;
}

static bool carries_spec(const struct release_proxy *release, const struct chart_proxy *proxy)
{
    const struct release *actual = &release->release;
    const struct release *wanted = &proxy->release;
    return !release->record.deleting && text_equal(release->revision, proxy->revision) &&
           release_same(actual, wanted) && text_equal(actual->chart, wanted->chart) &&
           text_equal(actual->repository, wanted->repository) && text_equal(actual->version, wanted->version);
}

/* A failed download leaves Helm's status at the old release's "deployed", so that alone is not enough. */
static bool is_proved(const struct release_proxy *release, const struct chart_proxy *proxy)
{
    return proxy->passed_on && release->observed && release->ready && text_equal(release->helm_status, "deployed");
}

/* CAAPH fetches the chart at each resync, so a repository outage makes a sound release unready. clusterctl move drops
 * the status altogether. */
static bool is_undisturbed(const struct release_proxy *release)
{
    return release->installed &&
           (!release->helm_status || (release->observed && text_equal(release->helm_status, "deployed")));
}

bool proof_failed_before_helm(const struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    if (proxy->deployed && strchr(proxy->deployed, ' '))
        return false; /* this spec was proved, and the failure is a later outage */
    const struct release_proxy *release = proof_peek_release(task);
    if (!release || !carries_spec(release, proxy))
        return proxy->failure != NULL;
    return release->failure && (!release->helm_status || text_equal(release->helm_status, "deployed"));
}

bool proof_never_ran(const struct task *task)
{
    const struct release_proxy *release = proof_peek_release(task);
    if (task->proxy->deployed || task->proxy->adopted || task->adopting || (release && release->installed))
        return false;
    return task->proxy->failure || (release && release->failure);
}

void proof_await(struct task *task, const char *version)
{
    CONCLUDE(task, ADDON_DEPLOYING, REASON_ADDON_DEPLOYING, "waiting for CAAPH to deploy version %s", version);
}

static void explain(struct task *task, const struct release_proxy *release)
{
    const struct chart_proxy *proxy = task->proxy;
    const char *version = proxy->release.version;
    const char *failure = proxy->failure || !release ? proxy->failure : release->failure;
    if (failure)
        CONCLUDE(task, ADDON_FAILED, REASON_ADDON_FAILED, "version %s is not deployed: %s", version, failure);
    else if (release && release->observed && release->helm_status && !text_equal(release->helm_status, "deployed"))
        CONCLUDE(task, ADDON_DEPLOYING, REASON_ADDON_DEPLOYING, "version %s is not deployed: its Helm release is %s",
                 version, release->helm_status);
    else if (proxy->paused)
        CONCLUDE(task, ADDON_DEPLOYING, REASON_ADDON_PROXY_PAUSED,
                 "HelmChartProxy %s is paused; remove its annotation " ANNOTATION_PAUSED, proxy->record.name);
    else
        proof_await(task, version);
}

void proof_judge(struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    const struct release_proxy *release = proof_peek_release(task);
    if (release && !carries_spec(release, proxy))
        release = NULL;

    g_autofree char *proof = g_strconcat(proxy->release.version, " ", proxy->revision, NULL);
    const bool remembered = text_equal(proxy->deployed, proof);
    if (!release || !(is_proved(release, proxy) || (remembered && is_undisturbed(release)))) {
        explain(task, release);
        return;
    }
    task->status->state = ADDON_DEPLOYED;
    g_free(task->status->deployed);
    task->status->deployed = g_strdup(proxy->release.version);
    if (remembered)
        return;
    proxy_annotate(task, CAPSTAN_DEPLOYED, proxy->deployed, proof);
    TELL(task, "AddonDeployed", "addon %s: version %s is deployed", task->status->name, proxy->release.version);
}
