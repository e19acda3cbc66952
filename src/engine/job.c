/* A Job on a node has the shape that images made for Rancher's system-upgrade-controller expect. */
#include "job.h"

#include "capstan/base/json.h"

#include <string.h>

enum {
    JOB_NAME_LIMIT = 63, /* it becomes a label value */
    PULL_ERROR_LIMIT = 450,
    LOG_LIMIT = 380,
};

char *job_name(const char *what, const char *of, const char *attempt, int64_t now_ms)
{
    g_autofree char *unique = g_strdup_printf("%s/%" G_GINT64_FORMAT, attempt, now_ms);
    g_autofree char *hash = text_hash(unique, 6);
    g_autofree char *name = g_strdup_printf("%s-%s-%s", what, of, hash);
    return text_shorten_name(g_strdelimit(name, ".", '-'), JOB_NAME_LIMIT);
}

json_t *job_literal(const char *text)
{
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "$", "$$", 0);
    return json_string(escaped->str);
}

void job_env_add(json_t *env, const char *name, const char *value)
{
    if (value)
        json_array_append_new(env, json_pack("{ss so}", "name", name, "value", job_literal(value)));
}

static char *image_of(const struct job_plan *plan, const char *image)
{
    if (!plan->version)
        return g_strdup(image);
    g_autofree char *tag = g_strdup(plan->version);
    g_strcanon(tag, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '-'); /* a tag cannot hold the "+" of v1.33.2+k3s1 */
    return placeholders_expand(image, tag);
}

/* The kubelet puts the end of a failed container's log into its status, where it can be read without the kubelet. */
static json_t *container(const struct job_plan *plan, const json_t *settings)
{
    g_autofree char *image = image_of(plan, json_peek_text(settings, "image"));
    json_array_extend(plan->env, json_object_get(settings, "env"));
    json_t *security = plan->node ? json_pack("{sb}", "privileged", true)
                                  : json_pack("{sb s{ss}}", "allowPrivilegeEscalation", false, "seccompProfile", "type",
                                              "RuntimeDefault");
    if (plan->as_root)
        json_object_update_new(security, json_pack("{si si}", "runAsUser", 0, "runAsGroup", 0));
    return json_pack("{ss ss ss sO* sO* so so so*}", "name", plan->container, "image", image,
                     "terminationMessagePolicy", "FallbackToLogsOnError", "command",
                     json_object_get(settings, "command"), "args", json_object_get(settings, "args"), "env", plan->env,
                     "securityContext", security, "volumeMounts",
                     plan->node ? json_pack("[{ss ss}]", "name", "host-root", "mountPath", "/host") : NULL);
}

/* It names its node outright, so that it runs even while the scheduler is down. */
static json_t *on_node(const char *node)
{
    json_t *spec =
        json_pack("{ss ss ss sb sb sb}", "nodeName", node, "priorityClassName", "system-node-critical", "dnsPolicy",
                  "ClusterFirstWithHostNet", "hostPID", true, "hostIPC", true, "hostNetwork", true);
    json_object_set_new(spec, "tolerations", json_pack("[{ss}]", "operator", "Exists"));
    json_object_set_new(
        spec, "volumes",
        json_pack("[{ss s{ss ss}}]", "name", "host-root", "hostPath", "path", "/", "type", "Directory"));
    return spec;
}

static json_t *anywhere(const char *near)
{
    json_t *spec =
        json_pack("{s[{ss ss}]}", "tolerations", "key", "node-role.kubernetes.io/control-plane", "operator", "Exists");
    if (near)
        json_object_set_new(spec, "affinity",
                            json_pack("{s{s[{si s{s[{ss ss s[s]}]}}]}}", "nodeAffinity",
                                      "preferredDuringSchedulingIgnoredDuringExecution", "weight", 100, "preference",
                                      "matchFields", "key", "metadata.name", "operator", "In", "values", near));
    return spec;
}

static json_t *pod_spec(const struct job_plan *plan)
{
    json_auto_t *settings = json_deep_copy(plan->settings); /* the record's is shared between threads */
    json_t *spec = plan->node ? on_node(plan->node) : anywhere(plan->near);
    json_object_update_new(
        spec, json_pack("{ss sb ss* s[o] sO*}", "restartPolicy", "Never", "automountServiceAccountToken",
                        plan->service_account != NULL, "serviceAccountName", plan->service_account, "containers",
                        container(plan, settings), "imagePullSecrets", json_object_get(settings, "imagePullSecrets")));
    return spec;
}

/* No second pod and a deadline of its own: nothing is retried unseen, even while Capstan cannot reach the cluster. */
static json_t *job_object(const struct job_plan *plan)
{
    json_auto_t *labels = json_pack("{ss ss}", LABEL_JOB, plan->name, "app.kubernetes.io/managed-by", "capstan");
    const json_int_t deadline_s = (json_int_t)(plan->deadline_ms + SECOND_MS - 1) / SECOND_MS;
    json_t *spec = json_pack("{si sI s{s{sO} so}}", "backoffLimit", 0, "activeDeadlineSeconds", deadline_s, "template",
                             "metadata", "labels", labels, "spec", pod_spec(plan));
    return json_pack("{ss ss s{ss ss sO} so}", "apiVersion", "batch/v1", "kind", "Job", "metadata", "namespace",
                     JOB_NAMESPACE, "name", plan->name, "labels", labels, "spec", spec);
}

static json_t *privileged_namespace(void)
{
    return json_pack("{ss ss s{ss s{ss}}}", "apiVersion", "v1", "kind", "Namespace", "metadata", "name", JOB_NAMESPACE,
                     "labels", "pod-security.kubernetes.io/enforce", "privileged");
}

static void write_aside(struct changes *changes, enum api_verb verb, char *path, json_t *body)
{
    changes_write_take(changes, API_WORKLOAD, verb, path, body)->harmless |= HARMLESS(ERROR_CONFLICT);
    changes_set_aside(changes);
}

/* The namespace may be there already, made by hand for a pull Secret, without the label. */
void job_create(struct engine *engine, const struct job_plan *plan)
{
    write_aside(engine->changes, API_CREATE, g_strdup("/api/v1/namespaces"), privileged_namespace());
    write_aside(engine->changes, API_MERGE_PATCH, g_strdup("/api/v1/namespaces/" JOB_NAMESPACE),
                privileged_namespace());
    write_aside(engine->changes, API_CREATE, resource_path(&job_resource, JOB_NAMESPACE, NULL), job_object(plan));
}

void job_delete(struct engine *engine, const char *name)
{
    changes_write_take(engine->changes, API_WORKLOAD, API_DELETE, resource_path(&job_resource, JOB_NAMESPACE, name),
                       json_pack("{ss}", "propagationPolicy", "Background"));
}

json_t *job_patch_spec(struct engine *engine, const struct job *job, json_t *spec)
{
    json_t *patch = changes_patch(engine->changes, API_WORKLOAD, &job_resource, &job->record);
    json_object_set_new(patch, "spec", spec);
    return patch;
}

const struct pod *job_troubled_pod(const GPtrArray *pods)
{
    EACH (const struct pod, pod, pods)
        if (pod->trouble)
            return pod;
    return NULL;
}

/* Suspended, or it would run unseen on the day that the image appears. */
struct blocker *job_stop_if_stuck(struct engine *engine, const struct job *job, const GPtrArray *pods)
{
    const struct pod *pod = job_troubled_pod(pods);
    if (!pod || !pod->stuck)
        return NULL;
    g_autofree char *why = text_one_line(pod->trouble, PULL_ERROR_LIMIT);
    patch_annotate(job_patch_spec(engine, job, json_pack("{sb}", "suspend", true)), CAPSTAN_STOPPED, why);
    return JOB_BLOCKER(job->record.name, REASON_IMAGE_PULL_FAILED, "Job " JOB_NAMESPACE "/%s cannot pull its image: %s",
                       job->record.name, why);
}

struct blocker *job_progress(const struct job *job, const GPtrArray *pods)
{
    const char *name = job->record.name;
    if (pods && pods->len > 0)
        return JOB_BLOCKER(name, REASON_JOB_RUNNING, "running Job " JOB_NAMESPACE "/%s", name);

    /* As when a quota or an admission policy refuses it. */
    return JOB_BLOCKER(name, REASON_JOB_STARTING, "Job " JOB_NAMESPACE "/%s has no pod yet; see its Events", name);
}

/* As many whole lines as fit, or the end of the last. */
static char *end_of_log(const char *log)
{
    g_autofree char *whole = g_strchomp(g_strdup(log));
    const size_t length = strlen(whole);
    const char *end = whole + (length > LOG_LIMIT ? length - LOG_LIMIT : 0);
    if (end != whole && strchr(end, '\n'))
        end = strchr(end, '\n') + 1;
    g_auto(GStrv) lines = g_strsplit(end, "\n", -1);
    return g_strjoinv("|", lines);
}

struct blocker *job_failure(const char *name, const struct job *job, const GPtrArray *pods)
{
    if (!job)
        return JOB_BLOCKER(name, REASON_JOB_FAILED, "Job " JOB_NAMESPACE "/%s was deleted", name);

    const struct pod *pod = job_troubled_pod(pods);
    g_autofree char *log = pod && pod->log ? end_of_log(pod->log) : NULL;
    struct blocker *failure = JOB_BLOCKER(name, REASON_JOB_FAILED, "Job " JOB_NAMESPACE "/%s failed: %s%s%s", name,
                                          job->failure, pod ? ", " : "", pod ? pod->trouble : "");
    return log && *log ? blocker_append(failure, "; its log ends \"%s\"", log) : failure;
}
