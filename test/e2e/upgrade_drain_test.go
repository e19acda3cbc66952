package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

var disruptionBudget = rig.Kind{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"}

// runPod puts a running pod on a Machine's node. With no grace period it needs no kubelet to end.
func (u upgradeTest) runPod(name, machine, metadata string) rig.Object {
	u.T.Helper()
	u.Workload.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}, %s},
		spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: main, image: none}]}}`, name, metadata, u.NodeName(machine))
	pod := u.Workload.Get(rig.Pod, name)
	u.Workload.PatchStatus(pod, `{phase: Running, conditions: [{type: Ready, status: "True"}]}`)
	return pod
}

// ownedBy names an owner that does not exist, so it needs OwnWorkload: another test may start a garbage collector on the shared one.
func (u upgradeTest) ownedBy(kind string) string {
	return "ownerReferences: [{apiVersion: apps/v1, kind: " + kind + ", name: owner, uid: owner, controller: true}]"
}

func (u upgradeTest) cordoned(machine string) bool { return u.Node(machine).Bool("spec.unschedulable") }

func (u upgradeTest) expectGoneBeforeRefresh(pod, machine string) {
	u.T.Helper()
	gone := u.firstChange(pod+" went", func(c rig.Change) bool { return c.Gone && c.New.Name() == pod })
	u.expect(gone < u.askedAt(machine), "%s was asked to refresh before %s had gone", machine, pod)
}

func TestDrainEvictsOnlyWhatItShouldAndUndoesOnlyItsOwnCordon(t *testing.T) {
	t.Parallel()
	u := newUpgradeTestWith(t, rig.Options{OwnWorkload: true}, classless(1, 2))
	u.Record(u.Workload.API, rig.Pod)
	first, byHand := u.workers()[0], u.workers()[1]
	u.Workload.Patch(u.Node(byHand), "spec: {unschedulable: true}")
	u.runPod("web", first, u.ownedBy("ReplicaSet"))
	u.runPod("daemon", first, u.ownedBy("DaemonSet"))
	u.runPod("mirror", first, "annotations: {kubernetes.io/config.mirror: x}")
	u.Workload.PatchStatus(u.runPod("finished", first, u.ownedBy("Job")), "phase: Succeeded")
	slow := u.runPod("slow", first, u.ownedBy("ReplicaSet")+", finalizers: [e2e/slow]")

	u.c.Annotate(rig.Settings, "drain: true")
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.Await("the slow pod is evicted", func() bool { return u.Workload.Get(rig.Pod, "slow").Deleting() })
	u.AwaitStatus(u.c.Object(), "in-progress", first, "slow")
	u.expect(u.cordoned(first), "%s is not cordoned", first)
	u.Workload.Patch(slow, "metadata: {finalizers: null}")
	u.awaitRelease(u.c.Object(), channel134)

	u.expectGoneBeforeRefresh("web", first)
	u.expectGoneBeforeRefresh("slow", first)
	left := rig.Names(u.Workload.List(rig.Pod))
	u.expect(slices.Equal(left, []string{"daemon", "finished", "mirror"}), "pods left: %q", left)
	u.expect(u.cordoned(byHand) && !u.cordoned(first) && !u.cordoned("c-cp-0"), "only %s should be cordoned", byHand)
}

func TestDrainHonoursABudget(t *testing.T) {
	t.Parallel()
	u := newUpgradeTestWith(t, rig.Options{OwnWorkload: true}, classless(1, 2))
	u.WorkloadServer.RunControllers(t, "disruption")
	u.Record(u.Workload.API, rig.Pod)
	worker, deployment := u.workers()[0], u.c.Deployments()[0]
	u.runPod("database", worker, "")
	budget := func(minAvailable int) {
		u.Workload.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: database},
			spec: {minAvailable: %d, selector: {matchLabels: {app: database}}}}`, minAvailable)
		u.Await("the disruption controller has counted", func() bool {
			seen := u.Workload.Get(disruptionBudget, "database")
			return seen.Int("status.currentHealthy") == 1 && seen.Int("status.disruptionsAllowed") == 1-minAvailable
		})
	}
	budget(1)

	u.c.Annotate(rig.Settings, "{drain: true, machineTimeout: 30s}")
	u.Annotate(deployment, rig.UpgradeTo, "revision=7")
	u.AwaitStatus(deployment, "failed", worker, u.Namespace+"/database")
	u.expect(u.cordoned(worker), "the failed Machine was uncordoned")
	u.expect(u.Workload.Get(rig.Pod, "database") != nil, "the pod was forced out")
	u.expectRefreshed()

	// Killed between the cordon and the eviction, it must finish the drain before it goes on.
	u.c.Annotate(rig.Settings, "drain: true")
	u.c.Annotate(rig.Retry, "1")
	u.AwaitStatus(deployment, "in-progress", worker, "database")
	u.Capstan.Kill()
	budget(0)
	u.Capstan.Start()
	u.awaitRelease(deployment, "revision=7")
	u.expectGoneBeforeRefresh("database", worker)
	u.expect(!u.cordoned(worker), "%s is still cordoned", worker)
	for _, request := range u.WorkloadRequests() {
		u.expect(request.Verb != "delete", "Capstan went past the eviction API: %v", request)
	}
}

func TestDrainWaitsForRoomAndThenOnlyForThePodsThatWereThere(t *testing.T) {
	t.Parallel()
	u := newUpgradeTestWith(t, rig.Options{OwnWorkload: true}, classless(1, 2))
	u.Record(u.Workload.API, rig.Pod)
	first, other, deployment := u.workers()[0], u.workers()[1], u.c.Deployments()[0]
	u.Workload.Patch(u.Node("c-cp-0"), "spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}")
	u.runPod("database", first, u.ownedBy("StatefulSet"))
	u.runPod("web", first, u.ownedBy("ReplicaSet"))
	for _, name := range []string{"one", "two"} {
		u.Workload.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s},
			spec: {minAvailable: 0, selector: {matchLabels: {app: database}}}}`, name)
	}
	// Like tigera-operator it tolerates the cordon, so each replacement lands on the same node.
	operator := rig.Parse(`{apiVersion: v1, kind: Pod, metadata: {generateName: operator-, labels: {app: operator}, %s},
		spec: {nodeName: %s, tolerations: [{operator: Exists}], terminationGracePeriodSeconds: 0, containers: [{name: main, image: none}]}}`,
		u.ownedBy("ReplicaSet"), u.NodeName(first))
	u.Run("operator", func() error {
		pods, err := u.Workload.API.List(rig.Pod, "app=operator")
		if err == nil && pods == nil {
			_, err = u.Workload.Create(operator)
		}
		return err
	})
	evictions := func(pod string) int {
		return len(rig.Filter(u.WorkloadRequests(), func(r rig.Request) bool { return rig.Mentions(r.RequestURI, "/pods/"+pod, "/eviction") }))
	}

	u.SetNode(other, false, "")
	u.c.Annotate(rig.Settings, "drain: true")
	u.Annotate(deployment, rig.UpgradeTo, "revision=7")
	u.AwaitStatus(deployment, "in-progress", other)
	u.awaitClaim(first, "NoRoomToDrain")
	rig.Holds(t, aWhile, "the last healthy worker is left alone", func() bool {
		return !u.cordoned(first) && evictions("") == 0 && u.Snap.Refreshed() == nil
	})

	// Two budgets make the eviction answer 500. That holds up no other pod.
	u.SetNode(other, true, "")
	u.AwaitStatus(deployment, "in-progress", first, u.Namespace+"/database", "more than one PodDisruptionBudget")
	u.Await("the other pods are evicted", func() bool { return u.Workload.Get(rig.Pod, "web") == nil && evictions("operator-") > 0 })
	u.expectStandstill()

	for _, budget := range u.Workload.List(disruptionBudget) {
		u.Workload.Delete(budget)
	}
	u.awaitRelease(deployment, "revision=7")
	u.expectGoneBeforeRefresh("database", first)
	u.expectRefreshed(first, other)
	u.expect(evictions("operator-") == 1, "the operator was evicted %d times", evictions("operator-"))
}

func TestDrainLeavesWhatClusterAPIWouldLeave(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 2))
	first, excluded, deployment := u.workers()[0], u.workers()[1], u.c.Deployments()[0]
	const label = "metadata: {labels: {cluster.x-k8s.io/drain: %s}}"
	u.Workload.Patch(u.runPod("skipped", first, ""), label, "skip")
	batch := u.runPod("batch", first, "")
	u.Workload.Patch(batch, label, "wait-completed")
	u.runPod("ruled", first, "")
	u.Apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDrainRule, metadata: {name: ruled},
		spec: {drain: {behavior: Skip}, pods: [{selector: {matchLabels: {app: ruled}}}]}}`)
	u.runPod("web", first, "")
	u.runPod("undrained", excluded, "")
	u.Annotate(u.machine(excluded), "machine.cluster.x-k8s.io/exclude-node-draining", "")

	u.c.Annotate(rig.Settings, "drain: true")
	u.Annotate(deployment, rig.UpgradeTo, "revision=7")
	u.AwaitStatus(deployment, "in-progress", first, u.Namespace+"/batch")
	u.awaitClaim(first, "PodNotCompleted")
	u.expectStandstill()
	u.expectRefreshed()

	u.Workload.PatchStatus(batch, "phase: Succeeded")
	u.awaitRelease(deployment, "revision=7")
	left := rig.Names(u.Workload.List(rig.Pod))
	u.expect(slices.Equal(left, []string{"batch", "ruled", "skipped", "undrained"}), "pods left: %q", left)
}

func TestSingleNodeIsNotDrainedAndItsOutageIsWaitedOut(t *testing.T) {
	t.Parallel()
	u := newUpgradeTestWith(t, rig.Options{OwnWorkload: true}, classless(1))
	u.runPod("web", "c-cp-0", u.ownedBy("ReplicaSet"))
	u.c.Annotate(rig.Settings, "drain: true")
	u.upgradeUntil("c-cp-0", rig.UpgradeTo, channel134)

	u.WorkloadServer.Kill()
	rig.Holds(t, aWhile, "the upgrade stays in progress", func() bool { return u.c.Object().Annotation(rig.Status) == "in-progress" })
	u.WorkloadServer.Start()
	u.Snap.Release("c-cp-0")
	u.awaitRelease(u.c.Object(), channel134)

	u.expect(u.Workload.Get(rig.Pod, "web") != nil, "the only node was drained")
	u.AwaitReason("DrainSkipped", "c-cp-0")
	for _, change := range u.History(rig.Node) {
		u.expect(!change.New.Bool("spec.unschedulable"), "the only node was cordoned")
	}
}

func TestUnreachableWorkloadClusterDelaysItselfAlone(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	other := u.CreateCluster(rig.ClusterSpec{Name: "other", ControlPlane: 2, Classless: true})
	secret := u.Get(rig.Secret, "c-kubeconfig")
	// Cluster API keeps the connection it has. Capstan reads the Secret now, and finds nothing listening.
	u.Patch(secret, "stringData: {value: %q}", rig.AdminKubeconfig(rig.DeadURL(), "default", "nobody"))

	for _, c := range []*rig.Cluster{u.c, other} {
		c.Annotate(rig.Settings, "drain: true")
		c.Annotate(rig.UpgradeTo, channel134)
	}
	u.AwaitStatus(other.Object(), "done")
	u.AwaitStatus(u.c.Object(), "in-progress", "c-cp-0", "workload")
	u.expectRefreshed("other-cp-0", "other-cp-1")

	u.Patch(secret, "data: {value: %s}", secret.Str("data.value"))
	u.awaitRelease(u.c.Object(), channel134)
}
