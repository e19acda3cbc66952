#include "capstan/capi/machine.h"

#include "capstan/base/clock.h"
#include "fields.h"

#include <string.h>

const struct component components[COMPONENT_COUNT] = {
    { "EtcdMemberHealthy", NULL },
    { "EtcdPodHealthy", "etcd" },
    { "APIServerPodHealthy", "kube-apiserver" },
    { "ControllerManagerPodHealthy", "kube-controller-manager" },
    { "SchedulerPodHealthy", "kube-scheduler" },
};

static void read_components(struct machine *machine, const json_t *object)
{
    for (unsigned i = 0; i < COMPONENT_COUNT; i++) {
        const json_t *condition = condition_peek(object, components[i].condition);
        if (!condition)
            continue;
        machine->reported |= 1U << i;
        if (!machine->sick_component && !condition_is(condition, "True"))
            text_set(&machine->sick_component, "%s=%s", components[i].condition,
                     condition_is(condition, "False") ? "False" : "Unknown");
    }
}

/* KubeadmControlPlane lists what differs in lines such as "* KubeadmConfig is not up-to-date". */
static char *outdated_part(const json_t *object)
{
    const char *message = json_peek_entry(condition_peek(object, "UpToDate"), "message");
    const char *end = message ? strstr(message, " is not up-to-date") : NULL;
    const char *space = end ? g_strrstr_len(message, end - message, " ") : NULL;
    return space ? g_strndup(space + 1, (size_t)(end - space - 1)) : NULL;
}

static void read_status(struct machine *machine, const json_t *object)
{
    machine->kubelet = text_share(json_peek_text(object, "status.nodeInfo.kubeletVersion"));
    machine->node = json_dup_text(object, "status.nodeRef.name");
    machine->outdated_part = machine->control_plane ? outdated_part(object) : NULL;

    const json_t *ready = condition_peek(object, "NodeReady");
    machine->node_ready = condition_is(ready ? ready : condition_peek(object, "NodeHealthy"), "True");

    /* Either condition can be stale: no health check looks at an exempt Machine again, and not every provider takes
     * OwnerRemediated off one that has recovered. */
    const json_t *checked = condition_peek(object, "HealthCheckSucceeded");
    const bool exempt = json_object_get(json_peek(object, "metadata.annotations"), ANNOTATION_SKIP_REMEDIATION);
    machine->remediating = condition_is(condition_peek(object, "OwnerRemediated"), "False")
                               ? !condition_is(checked, "True")
                               : condition_is(checked, "False") && !exempt;

    const json_t *paused = condition_peek(object, "Paused");
    machine->frozen = condition_is(paused, "True");
    if (condition_is(paused, "False"))
        machine->resumed_ms = clock_parse(json_peek_entry(paused, "lastTransitionTime"));

    if (machine->control_plane)
        read_components(machine, object);
}

static void read_annotations(struct machine *machine, const json_t *annotations)
{
    machine->paused = json_object_get(annotations, ANNOTATION_PAUSED) != NULL;
    machine->updating = json_object_get(annotations, ANNOTATION_UPDATE_IN_PROGRESS) != NULL;
    machine->update_due =
        machine->updating && text_list_has(json_peek_entry(annotations, ANNOTATION_PENDING_HOOKS), "UpdateMachine");
    machine->claim = claim_parse(json_peek_entry(annotations, CAPSTAN_CLAIM));
    machine->woken_ms = clock_parse(json_peek_entry(annotations, CAPSTAN_WOKEN));
    machine->remediating |= json_object_get(annotations, ANNOTATION_REMEDIATE) != NULL;
    machine->never_drained = json_object_get(annotations, ANNOTATION_EXCLUDE_DRAINING) != NULL;
    machine->last_upgrade = text_share(json_peek_entry(annotations, CAPSTAN_LAST_UPGRADE));
    machine->maintained = text_share(json_peek_entry(annotations, CAPSTAN_MAINTAINED));
    machine->checkpoints = checkpoints_parse(json_peek_entry(annotations, CAPSTAN_CHECKS));
    machine->skip_remediation = dup_entry(annotations, ANNOTATION_SKIP_REMEDIATION);
    machine->snap_to = dup_entry(annotations, K8SD_TO);
    machine->snap_release = text_share(json_peek_entry(annotations, K8SD_RELEASE));

    const char *change_id = json_peek_entry(annotations, K8SD_CHANGE_ID);
    const bool refreshing =
        change_id && text_list_has("in-progress,done", text_or_empty(json_peek_entry(annotations, K8SD_STATUS)));
    machine->snap_change = refreshing ? g_strdup(change_id) : NULL;

    /* The status says "failed" only until the provider tries again, at once. This one stays until a success. */
    machine->snap_failed = json_object_get(annotations, K8SD_LAST_FAILED) != NULL;
}

static void read_machine(struct record *record, const json_t *object)
{
    struct machine *machine = (struct machine *)record;
    const json_t *labels = json_peek(object, "metadata.labels");

    record->index = text_share(json_peek_text(object, "spec.clusterName"));
    machine->control_plane = json_object_get(labels, LABEL_CONTROL_PLANE) != NULL;
    machine->deployment = text_share(json_peek_entry(labels, LABEL_DEPLOYMENT_NAME));
    machine->version = text_share(json_peek_text(object, "spec.version"));
    machine->bootstrap = machine->control_plane ? json_dup_text(object, "spec.bootstrap.configRef.name") : NULL;
    read_status(machine, object);
    read_annotations(machine, json_peek(object, "metadata.annotations"));
}

static void clear_machine(struct record *record)
{
    struct machine *machine = (struct machine *)record;
    text_unshare(machine->deployment);
    text_unshare(machine->version);
    text_unshare(machine->kubelet);
    g_free(machine->node);
    g_free(machine->outdated_part);
    g_free(machine->sick_component);
    claim_free(machine->claim);
    checkpoints_free(machine->checkpoints);
    g_free(machine->bootstrap);
    text_unshare(machine->maintained);
    text_unshare(machine->last_upgrade);
    g_free(machine->skip_remediation);
    g_free(machine->snap_to);
    g_free(machine->snap_change);
    text_unshare(machine->snap_release);
}

static const char *const kept[] = {
    "metadata.labels",
    "metadata.annotations",
    "spec.bootstrap.configRef.name",
    "spec.clusterName",
    "spec.version",
    "status.nodeInfo.kubeletVersion",
    "status.nodeRef.name",
    "status.conditions.type",
    "status.conditions.status",
    "status.conditions.message",
    "status.conditions.lastTransitionTime",
    "status.v1beta2.conditions",
    NULL,
};

const struct record_type machine_type = {
    .size = sizeof(struct machine),
    .read = read_machine,
    .clear = clear_machine,
    .keep = kept,
};
