/* Why something waits, is refused or has failed. Code and tests go by the reason; the message is for people. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The names are public, and claims store them: add new ones, and change none. docs/reasons.md explains each. */
// clang-format off
#define REASONS(X) \
    /* A Machine's health */ \
    X(NO_NODE, NoNode) \
    X(NODE_NOT_READY, NodeNotReady) \
    X(COMPONENT_UNHEALTHY, ComponentUnhealthy) \
    X(MARKED_FOR_REMEDIATION, MarkedForRemediation) \
    X(MACHINE_DELETING, MachineDeleting) \
    X(MACHINE_PAUSED, MachinePaused) \
    X(KUBELET_BEHIND, KubeletBehind) \
    X(AWAITING_HEARTBEAT, AwaitingHeartbeat) \
    X(STATIC_POD_NOT_READY, StaticPodNotReady) \
    X(NODE_MISSING, NodeMissing) \
    /* Draining */ \
    X(DRAINING, Draining) \
    X(NO_ROOM_TO_DRAIN, NoRoomToDrain) \
    X(POD_NOT_EVICTED, PodNotEvicted) \
    X(POD_TERMINATING, PodTerminating) \
    X(POD_NOT_COMPLETED, PodNotCompleted) \
    X(DRAIN_SKIPPED, DrainSkipped) \
    /* Executing */ \
    X(SNAP_REFRESHING, SnapRefreshing) \
    X(SNAP_STOPPING, SnapStopping) \
    X(SNAP_FAILED, SnapFailed) \
    X(JOB_STARTING, JobStarting) \
    X(JOB_RUNNING, JobRunning) \
    X(JOB_FAILED, JobFailed) \
    X(IMAGE_PULL_FAILED, ImagePullFailed) \
    X(REBOOTING, Rebooting) \
    X(TIMED_OUT, TimedOut) \
    /* Windows, holds and checks */ \
    X(OUTSIDE_WINDOW, OutsideWindow) \
    X(ON_HOLD, OnHold) \
    X(AWAITING_APPROVAL, AwaitingApproval) \
    X(SOAKING, Soaking) \
    X(CHECK_NOT_PASSED, CheckNotPassed) \
    X(CHECK_RUNNING, CheckRunning) \
    X(CHECK_FAILED, CheckFailed) \
    /* Rollouts over a fleet */ \
    X(AWAITING_ROLLOUT, AwaitingRollout) \
    X(AWAITING_WAVE, AwaitingWave) \
    X(AWAITING_SLOT, AwaitingSlot) \
    X(ROLLOUT_PAUSED, RolloutPaused) \
    X(ROLLOUT_HALTED, RolloutHalted) \
    X(INVALID_POLICY, InvalidPolicy) \
    /* Operations */ \
    X(STARTING, Starting) \
    X(QUEUED, Queued) \
    X(MACHINE_UPGRADING, MachineUpgrading) \
    X(UPGRADE_FAILED, UpgradeFailed) \
    X(OTHER_UPGRADE, OtherUpgrade) \
    X(MAINTENANCE_UNDER_WAY, MaintenanceUnderWay) \
    X(JOINED_BEHIND, JoinedBehind) \
    X(PROVIDER_UPGRADING, ProviderUpgrading) \
    X(PROVIDER_CATCHING_UP, ProviderCatchingUp) \
    X(REPLICAS_DIFFER, ReplicasDiffer) \
    X(NO_CONTROL_PLANE, NoControlPlane) \
    X(CONTROL_PLANE_BEHIND, ControlPlaneBehind) \
    X(HANDING_OVER, HandingOver) \
    X(TEMPLATE_CHANGED, TemplateChanged) \
    X(WILL_BE_REPLACED, WillBeReplaced) \
    X(WAITING_FOR_CLUSTER_API, WaitingForClusterAPI) \
    X(HOOKS_NOT_DISCOVERED, HooksNotDiscovered) \
    X(IN_PLACE_OFF, InPlaceOff) \
    X(KUBELET_AHEAD, KubeletAhead) \
    X(HELD_BY_ANNOTATION, HeldByAnnotation) \
    X(CLUSTER_PAUSED, ClusterPaused) \
    X(CLUSTER_DELETING, ClusterDeleting) \
    X(CHECKS_SKIPPED, ChecksSkipped) \
    /* Refusals */ \
    X(INVALID_REQUEST, InvalidRequest) \
    X(INVALID_SETTINGS, InvalidSettings) \
    X(VERSION_SKEW, VersionSkew) \
    X(LEAVES_TOPOLOGY, LeavesTopology) \
    X(FEATURE_GATE_CHANGES, FeatureGateChanges) \
    X(REJECTED_BY_CLUSTER_API, RejectedByClusterAPI) \
    /* What Capstan cannot read */ \
    X(READ_ERROR, ReadError) \
    X(REQUEST_FAILED, RequestFailed) \
    X(WORKLOAD_UNREACHABLE, WorkloadUnreachable) \
    X(RECORD_NOT_UNDERSTOOD, RecordNotUnderstood) \
    /* Addons */ \
    X(ADDON_INVALID, AddonInvalid) \
    X(ADDON_ENTRY_DOUBTFUL, AddonEntryDoubtful) \
    X(ADDON_CONFIG_MAP_MISSING, AddonConfigMapMissing) \
    X(ADDON_CATALOG_MISSING, AddonCatalogMissing) \
    X(ADDON_PROVIDER_MISSING, AddonProviderMissing) \
    X(ADDON_SECRET_MISSING, AddonSecretMissing) \
    X(ADDON_CONFLICT, AddonConflict) \
    X(ADDON_NEEDS_REINSTALL, AddonNeedsReinstall) \
    X(ADDON_NOT_PINNED, AddonNotPinned) \
    X(ADDON_KEPT, AddonKept) \
    X(CONTROL_PLANE_NOT_INITIALIZED, ControlPlaneNotInitialized) \
    X(MINIMUM_VERSION_NOT_REACHED, MinimumVersionNotReached) \
    X(DEPENDENCY_NOT_DEPLOYED, DependencyNotDeployed) \
    X(PREREQUISITES_PENDING, PrerequisitesPending) \
    X(ADDON_DEPLOYING, AddonDeploying) \
    X(ADDON_FAILED, AddonFailed) \
    X(ADDON_PROXY_PAUSED, AddonProxyPaused) \
    X(ADDON_PROXY_DELETED, AddonProxyDeleted) \
    X(ADDON_STILL_NEEDED, AddonStillNeeded) \
    X(ADDON_UNINSTALLING, AddonUninstalling) \
    X(ADDON_ORPHANED, AddonOrphaned)
// clang-format on

enum reason {
    REASON_NONE,
#define X(constant, name) REASON_##constant,
    REASONS(X)
#undef X
};

/* NULL for REASON_NONE. */
const char *reason_name(enum reason reason);
enum reason reason_named(const char *name, enum reason fallback);

/* Whether it is a wait that the operator has asked for: a window, a hold, an approval or its turn in a rollout. */
bool reason_is_intended(enum reason reason);

/* Whether it is a wait for its turn in a rollout, even under a policy that is wrong. */
bool reason_awaits_turn(enum reason reason);

typedef struct blocker {
    enum reason reason;
    char *object;     /* the one to look at, as "Machine/cp-1"; or NULL */
    char *message;    /* one line */
    int64_t since_ms; /* when it began, if that is stored; or 0 */
    int64_t until_ms; /* when it ends by itself, or times out; or 0 */
} blocker_t;

struct blocker *blocker_new(enum reason reason, const char *format, ...) G_GNUC_PRINTF(2, 3);
struct blocker *blocker_about(const char *kind, const char *name, enum reason reason, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* These three take NULL, and the two that add to the message return the blocker. */
struct blocker *blocker_copy(const struct blocker *blocker);
struct blocker *blocker_prefix(struct blocker *blocker, const char *format, ...) G_GNUC_PRINTF(2, 3);
struct blocker *blocker_append(struct blocker *blocker, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Replaces an owned blocker. */
void blocker_set_take(struct blocker **slot, struct blocker *blocker);

void blocker_free(struct blocker *blocker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(blocker_t, blocker_free)

/* An empty array that owns the blockers put in it. */
GPtrArray *blockers_new(void);

/* Adds the blocker, unless it is NULL or one with the same message is there already. */
void blockers_add_take(GPtrArray *blockers, struct blocker *blocker);
