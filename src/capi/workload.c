#include "capstan/capi/workload.h"

#include "capstan/base/clock.h"
#include "fields.h"

#include <string.h>

/* Taints under node.*, such as Kubernetes', a cloud's, Cluster API's and Cilium's, tell of a passing state. */
static bool keeps_pods_off(const json_t *taint)
{
    const char *key = text_or_empty(json_peek_entry(taint, "key"));
    return !text_equal(json_peek_entry(taint, "effect"), "PreferNoSchedule") &&
           !(g_str_has_prefix(key, "node.") && strchr(key, '/'));
}

static void read_node(struct record *record, const json_t *object)
{
    struct workload_node *node = (struct workload_node *)record;
    node->kubelet = json_dup_text(object, "status.nodeInfo.kubeletVersion");
    if (*text_or_empty(json_peek_text(object, "status.nodeInfo.bootID")))
        node->boot_id = json_dup_text(object, "status.nodeInfo.bootID");
    node->ready = condition_is(condition_peek(object, "Ready"), "True");
    node->reported_ms = clock_parse(json_peek_entry(condition_peek(object, "Ready"), "lastHeartbeatTime"));
    node->unschedulable = json_is_true(json_peek(object, "spec.unschedulable"));
    node->cordoned_by_us = json_object_get(json_peek(object, "metadata.annotations"), CAPSTAN_CORDONED) != NULL;

    size_t i;
    const json_t *taint;
    json_array_foreach (json_peek(object, "spec.taints"), i, taint)
        node->tainted |= keeps_pods_off(taint);
}

static void clear_node(struct record *record)
{
    struct workload_node *node = (struct workload_node *)record;
    g_free(node->kubelet);
    g_free(node->boot_id);
}

static bool owned_by_daemon_set(const json_t *object)
{
    size_t i;
    const json_t *owner;
    json_array_foreach (json_peek(object, "metadata.ownerReferences"), i, owner)
        if (text_equal(json_peek_entry(owner, "kind"), "DaemonSet"))
            return true;
    return false;
}

static void read_trouble(struct pod *pod, const json_t *container)
{
    const char *reason = json_peek_text(container, "state.waiting.reason");
    pod->exit_code = (int)json_integer_or(container, "state.terminated.exitCode", 0);
    pod->stuck = reason && text_list_has("ErrImagePull,ImagePullBackOff,ErrImageNeverPull,InvalidImageName", reason);
    if (pod->stuck)
        text_set(&pod->trouble, "%s: %s", reason, text_or_empty(json_peek_text(container, "state.waiting.message")));
    else if (pod->exit_code != 0)
        text_set(&pod->trouble, "exit code %d", pod->exit_code);
    pod->log = json_dup_text(container, "state.terminated.message");
}

static void read_pod(struct record *record, const json_t *object)
{
    struct pod *pod = (struct pod *)record;
    const char *phase = json_peek_text(object, "status.phase");
    const bool mirror = json_object_get(json_peek(object, "metadata.annotations"), "kubernetes.io/config.mirror");
    const bool ours = text_equal(record->namespace, JOB_NAMESPACE) &&
                      json_object_get(json_peek(object, "metadata.labels"), LABEL_JOB);

    pod->ready = !record->deleting && condition_is(condition_peek(object, "Ready"), "True");
    pod->labels = json_incref(json_peek(object, "metadata.labels"));
    const char *label = json_peek_entry(pod->labels, LABEL_DRAIN);
    if (mirror || ours || owned_by_daemon_set(object) || text_equal(phase, "Succeeded") ||
        text_equal(phase, "Failed") || g_ascii_strcasecmp(text_or_empty(label), "skip") == 0)
        pod->behavior = DRAIN_SKIP;
    else if (g_ascii_strcasecmp(text_or_empty(label), "wait-completed") == 0)
        pod->behavior = DRAIN_WAIT_COMPLETED;
    if (ours)
        read_trouble(pod, json_array_get(json_peek(object, "status.containerStatuses"), 0));
}

static void clear_pod(struct record *record)
{
    struct pod *pod = (struct pod *)record;
    json_decref(pod->labels);
    g_free(pod->trouble);
    g_free(pod->log);
}

static void read_job(struct record *record, const json_t *object)
{
    struct job *job = (struct job *)record;
    const json_t *failed = condition_peek(object, "Failed");
    job->complete = condition_is(condition_peek(object, "Complete"), "True");
    if (condition_is(failed, "True"))
        job->failure = g_strdup(text_or_empty(json_peek_entry(failed, "reason")));
    else
        job->failure = dup_entry(json_peek(object, "metadata.annotations"), CAPSTAN_STOPPED);
}

static void clear_job(struct record *record)
{
    g_free(((struct job *)record)->failure);
}

static void read_heartbeat(struct record *record, const json_t *object)
{
    ((struct heartbeat *)record)->renewed = json_dup_text(object, "spec.renewTime");
}

static void clear_heartbeat(struct record *record)
{
    g_free(((struct heartbeat *)record)->renewed);
}

static void read_event(struct record *record, const json_t *object)
{
    struct told *told = (struct told *)record;
    told->message = json_dup_text(object, "message");
    told->time_ms = clock_parse(json_peek_text(object, "lastTimestamp"));
}

static void clear_event(struct record *record)
{
    g_free(((struct told *)record)->message);
}

static const char *const kept_of_node[] = {
    "metadata.annotations",   "spec", "status.conditions", "status.nodeInfo.kubeletVersion",
    "status.nodeInfo.bootID", NULL,
};
static const struct record_type node_type = {
    .size = sizeof(struct workload_node),
    .read = read_node,
    .clear = clear_node,
    .keep = kept_of_node,
};
static const struct record_type pod_type = { .size = sizeof(struct pod), .read = read_pod, .clear = clear_pod };
static const struct record_type job_type = { .size = sizeof(struct job), .read = read_job, .clear = clear_job };
static const struct record_type heartbeat_type = {
    .size = sizeof(struct heartbeat),
    .read = read_heartbeat,
    .clear = clear_heartbeat,
};

static const struct record_type event_type = { .size = sizeof(struct told), .read = read_event, .clear = clear_event };

const struct resource event_resource = { "v1", "Event", "events", &event_type, false };
const struct resource node_resource = { "v1", "Node", "nodes", &node_type, false };
const struct resource pod_resource = { "v1", "Pod", "pods", &pod_type, false };
const struct resource job_resource = { "batch/v1", "Job", "jobs", &job_type, false };
const struct resource heartbeat_resource = { "coordination.k8s.io/v1", "Lease", "leases", &heartbeat_type, false };
