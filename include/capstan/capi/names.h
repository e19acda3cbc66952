/* Labels and annotations. They are stored on users' objects, so none may ever change its meaning. */
#pragma once

/* Cluster API's. */
#define LABEL_CLUSTER_NAME "cluster.x-k8s.io/cluster-name"
#define LABEL_CONTROL_PLANE "cluster.x-k8s.io/control-plane"
#define LABEL_DEPLOYMENT_NAME "cluster.x-k8s.io/deployment-name"
#define LABEL_PROVIDER "cluster.x-k8s.io/provider"
#define LABEL_TOPOLOGY_OWNED "topology.cluster.x-k8s.io/owned"
#define LABEL_TOPOLOGY_DEPLOYMENT "topology.cluster.x-k8s.io/deployment-name"
#define LABEL_DRAIN "cluster.x-k8s.io/drain"
#define ANNOTATION_EXCLUDE_DRAINING "machine.cluster.x-k8s.io/exclude-node-draining"
#define ANNOTATION_REMEDIATE "cluster.x-k8s.io/remediate-machine"
#define ANNOTATION_PAUSED "cluster.x-k8s.io/paused"
#define ANNOTATION_SKIP_REMEDIATION "cluster.x-k8s.io/skip-remediation"
#define ANNOTATION_BLOCK_MOVE "clusterctl.cluster.x-k8s.io/block-move"
#define ANNOTATION_SKIP_COREDNS "controlplane.cluster.x-k8s.io/skip-coredns"
#define ANNOTATION_SKIP_KUBE_PROXY "controlplane.cluster.x-k8s.io/skip-kube-proxy"
#define ANNOTATION_CERTIFICATES_EXPIRY "machine.cluster.x-k8s.io/certificates-expiry"
#define ANNOTATION_PENDING_HOOKS "runtime.cluster.x-k8s.io/pending-hooks"
#define ANNOTATION_UPDATE_IN_PROGRESS "in-place-updates.internal.cluster.x-k8s.io/update-in-progress"
#define ANNOTATION_UNCHECKED_VERSION "unsafe.topology.cluster.x-k8s.io/disable-update-version-check"
#define ANNOTATION_PREFIX_BEFORE_UPGRADE "before-upgrade.hook.cluster.cluster.x-k8s.io"

/* Canonical Kubernetes'. The last two are on Machines only. */
#define K8SD_TO "v1beta2.k8sd.io/in-place-upgrade-to"
#define K8SD_STATUS "v1beta2.k8sd.io/in-place-upgrade-status"
#define K8SD_RELEASE "v1beta2.k8sd.io/in-place-upgrade-release"
#define K8SD_CHANGE_ID "v1beta2.k8sd.io/in-place-upgrade-change-id"
#define K8SD_LAST_FAILED "v1beta2.k8sd.io/in-place-upgrade-last-failed-attempt-at"

/* After a Cluster's name: the ConfigMap that its control-plane orchestrator holds while it works. */
#define PROVIDER_LOCK_SUFFIX "-cp-inplace-upgrade-lock"

/* Set by users. */
#define CAPSTAN_TO "capstan/in-place-upgrade-to"
#define CAPSTAN_RETRY "capstan/retry"
#define CAPSTAN_SETTINGS "capstan/in-place-settings"
#define CAPSTAN_SKIP "capstan/skip"
#define CAPSTAN_CONFIG "capstan/config"
#define CAPSTAN_HOLD "capstan/hold"
#define CAPSTAN_APPROVE "capstan/approve"
#define LABEL_COPY "capstan/copy"

/* Set by Capstan. */
#define CAPSTAN_MESSAGE "capstan/message"
#define CAPSTAN_REQUEST "capstan/request"           /* Cluster or group: the annotated request, and how it stands */
#define CAPSTAN_STEP "capstan/step"                 /* Cluster or group: the topology version under way */
#define CAPSTAN_SKIP_NOTED "capstan/skip-noted"     /* Cluster: the capstan/skip that has had its Event */
#define CAPSTAN_HAND_OVER "capstan/hand-over"       /* control plane: its spec before the new version */
#define CAPSTAN_CLAIM "capstan/claim"               /* Machine: the upgrade under way on it */
#define CAPSTAN_LAST_UPGRADE "capstan/last-upgrade" /* Machine: the last operation that finished on it */
#define CAPSTAN_WOKEN "capstan/woken"               /* Machine: when it was touched, so that it leaves a pause */
#define CAPSTAN_MAINTENANCE "capstan/maintenance"   /* Cluster: its last maintenance, and how that stands */
#define CAPSTAN_MAINTAINED "capstan/maintained"     /* Machine: the ids of those that have finished on it */
#define CAPSTAN_CATCH_UP "capstan/catch-up"         /* group: the upgrade of its Machines that joined behind */
#define CAPSTAN_CHECKS "capstan/checks"             /* Cluster or Machine: how far the user's checks have come */
#define CAPSTAN_WAITING "capstan/waiting"           /* Cluster: since when it waits for a window or a hold */
#define CAPSTAN_ROLLOUT "capstan/rollout"           /* Cluster: how it stands in the rollouts of its policy */
#define CAPSTAN_CORDONED "capstan/cordoned"         /* Node: the cordon is ours */

/* Cluster API tests only for the presence of its pause, exemption and block-move, so the value can say whose it is. */
#define MARK_OURS "capstan"
