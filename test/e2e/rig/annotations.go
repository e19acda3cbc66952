package rig

// The annotations of Canonical Kubernetes.
const (
	UpgradeTo  = "v1beta2.k8sd.io/in-place-upgrade-to"
	Status     = "v1beta2.k8sd.io/in-place-upgrade-status"
	Released   = "v1beta2.k8sd.io/in-place-upgrade-release"
	ChangeID   = "v1beta2.k8sd.io/in-place-upgrade-change-id"
	LastFailed = "v1beta2.k8sd.io/in-place-upgrade-last-failed-attempt-at"
)

// What a user tells Capstan, and what it answers.
const (
	GitUpgradeTo = "capstan/in-place-upgrade-to"
	Config       = "capstan/config"
	Maintained   = "capstan/maintained"
	Retry        = "capstan/retry"
	Settings     = "capstan/in-place-settings"
	Skip         = "capstan/skip"
	Message      = "capstan/message"
	Rollout      = "capstan/rollout"
	ReasonLabel  = "capstan/reason" // on an Event
)

// Capstan's marks, which it must take back. Cluster API's keys are Capstan's when their value is "capstan".
const (
	Claim           = "capstan/claim"
	HandOver        = "capstan/hand-over"
	Step            = "capstan/step"
	Cordoned        = "capstan/cordoned"
	Woken           = "capstan/woken"
	SkipRemediation = "cluster.x-k8s.io/skip-remediation"
	Paused          = "cluster.x-k8s.io/paused"
	BlockMove       = "clusterctl.cluster.x-k8s.io/block-move"
)

// Cluster API's labels.
const (
	ClusterLabel    = "cluster.x-k8s.io/cluster-name"
	DeploymentLabel = "cluster.x-k8s.io/deployment-name"
)
