/* The Job that upgrades a node, in the shape that images made for Rancher's system-upgrade-controller expect. */
#include "executor.h"

#include "capstan/base/json.h"

enum {
    JOB_NAME_LIMIT = 63, /* it becomes a label value */
};

char *job_name(const struct machine *machine, const char *operation, int64_t now_ms)
{
    g_autofree char *attempt = g_strdup_printf("%s/%" G_GINT64_FORMAT, operation, now_ms);
    g_autofree char *hash = text_hash(attempt, 6);
    g_autofree char *name = g_strdup_printf("upgrade-%s-%s", machine->record.name, hash);
    return text_shorten_name(g_strdelimit(name, ".", '-'), JOB_NAME_LIMIT);
}

static void add_variable(json_t *env, const char *name, const char *value)
{
    json_array_append_new(env, json_pack("{ss ss*}", "name", name, "value", value));
}

static json_t *environment(const json_t *settings, const struct machine *machine, const struct claim *claim)
{
    json_t *env = json_array();
    add_variable(env, "CAPSTAN_VERSION", claim->version);
    add_variable(env, "CAPSTAN_FROM_VERSION", claim->from);
    add_variable(env, "CAPSTAN_NODE", machine->node);
    add_variable(env, "CAPSTAN_ROLE", machine->control_plane ? "control-plane" : "worker");
    add_variable(env, "CAPSTAN_FIRST", claim->first ? "true" : "false");
    json_array_extend(env, json_object_get(settings, "env"));
    return env;
}

static json_t *container(const json_t *settings, const struct machine *machine, const struct claim *claim)
{
    g_autofree char *tag = g_strdup(claim->version);
    g_strcanon(tag, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '-'); /* a tag cannot hold the "+" of v1.33.2+k3s1 */
    g_autofree char *image = placeholders_expand(json_peek_text(settings, "image"), tag);

    /* The kubelet puts the end of a failed container's log into its status, where it can be read without the kubelet.
     */
    return json_pack("{ss ss ss sO* sO* so s{sb} s[{ss ss}]}", "name", "upgrade", "image", image,
                     "terminationMessagePolicy", "FallbackToLogsOnError", "command",
                     json_object_get(settings, "command"), "args", json_object_get(settings, "args"), "env",
                     environment(settings, machine, claim), "securityContext", "privileged", true, "volumeMounts",
                     "name", "host-root", "mountPath", "/host");
}

/* It names its node outright, so that it runs even while the scheduler is down. */
static json_t *pod_spec(const json_t *settings, const struct machine *machine, const struct claim *claim)
{
    json_t *spec = json_pack("{ss? ss ss ss}", "nodeName", machine->node, "restartPolicy", "Never", "priorityClassName",
                             "system-node-critical", "dnsPolicy", "ClusterFirstWithHostNet");
    json_object_set_new(spec, "hostPID", json_true());
    json_object_set_new(spec, "hostIPC", json_true());
    json_object_set_new(spec, "hostNetwork", json_true());
    json_object_set_new(spec, "automountServiceAccountToken", json_false());
    json_object_set_new(spec, "tolerations", json_pack("[{ss}]", "operator", "Exists"));
    json_object_set_new(
        spec, "volumes",
        json_pack("[{ss s{ss ss}}]", "name", "host-root", "hostPath", "path", "/", "type", "Directory"));
    json_object_set_new(spec, "containers", json_pack("[o]", container(settings, machine, claim)));
    if (json_object_get(settings, "imagePullSecrets"))
        json_object_set(spec, "imagePullSecrets", json_object_get(settings, "imagePullSecrets"));
    return spec;
}

/* No second pod and a deadline of its own: nothing is retried unseen, even while Capstan cannot reach the cluster. */
json_t *job_object(const json_t *settings, const struct machine *machine, const struct claim *claim, int64_t left_ms)
{
    json_auto_t *own_settings = json_deep_copy(settings); /* the record's is shared between threads */
    json_auto_t *labels = json_pack("{ss ss}", LABEL_JOB, claim->job, "app.kubernetes.io/managed-by", "capstan");
    const json_int_t deadline_s = (json_int_t)(left_ms + SECOND_MS - 1) / SECOND_MS;
    json_t *spec = json_pack("{si sI s{s{sO} so}}", "backoffLimit", 0, "activeDeadlineSeconds", deadline_s, "template",
                             "metadata", "labels", labels, "spec", pod_spec(own_settings, machine, claim));
    return json_pack("{ss ss s{ss ss sO} so}", "apiVersion", "batch/v1", "kind", "Job", "metadata", "namespace",
                     JOB_NAMESPACE, "name", claim->job, "labels", labels, "spec", spec);
}
