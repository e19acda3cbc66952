package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// What users and clusters do to an upgrade while it runs.

// upgradeUntil requests an upgrade of the Cluster, and returns while that Machine's refresh is held.
func (u upgradeTest) upgradeUntil(machine, key, option string) {
	u.T.Helper()
	u.Snap.Script(machine, holdRefresh)
	u.c.Annotate(key, option)
	u.Snap.AwaitRefresh(machine)
}

func (u upgradeTest) awaitCancelled() {
	u.T.Helper()
	u.AwaitNoMarks()
	u.Await("no status or message is left", func() bool {
		return rig.Every(append(u.c.Deployments(), u.c.Object(), u.c.ControlPlane()), func(o rig.Object) bool {
			return o.Annotation(rig.Status) != "in-progress" && o.Annotation(rig.Status) != "failed"
		}) && !u.c.Object().Has(rig.Status) && !u.c.Object().Has(rig.Message)
	})
	u.expectStandstill()
}

func TestCancelLetsTheMachineUnderWayFinish(t *testing.T) {
	u := newUpgradeTest(t, classless(2, 1))
	u.upgradeUntil("c-cp-0", rig.UpgradeTo, channel134)

	u.c.Annotate(rig.UpgradeTo, nil)
	rig.Holds(t, aWhile, "the Machine keeps its request and its guards", func() bool {
		machine := u.machine("c-cp-0")
		return machine.Has(rig.UpgradeTo) && machine.Has(rig.SkipRemediation) && u.c.Object().Has(rig.BlockMove)
	})
	u.AwaitEvent("InPlaceUpgradeCancelled", "c-cp-0")
	u.Snap.Release("c-cp-0")
	u.awaitCancelled()
	u.expectRefreshed("c-cp-0")

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed(rig.Names(u.c.Machines())...)
}

func TestFailedRequestResumesOnEachNewRetry(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 2))
	workers := u.workers()
	u.Snap.Script(workers[0], rig.Script{Fail: true})
	u.c.Annotate(rig.Retry, "left over from last time")

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "failed", workers[0])
	u.AwaitStatus(u.c.Deployments()[0], "failed", workers[0])
	u.AwaitEvent("InPlaceUpgradeFailed", workers[0])
	u.Await("the requests are removed", func() bool { return !u.c.Object().Has(rig.UpgradeTo) && !u.machine(workers[0]).Has(rig.UpgradeTo) })
	u.expectStandstill()

	attempts := len(u.Snap.Refreshed())
	u.c.Annotate(rig.Retry, "1")
	u.Await("it is tried, and fails, again", func() bool {
		return len(u.Snap.Refreshed()) > attempts && u.c.Object().Annotation(rig.Status) == "failed" && !u.machine(workers[0]).Has(rig.UpgradeTo)
	})
	u.expectStandstill()

	u.Snap.Release(workers[0])
	u.c.Annotate(rig.Retry, "2")
	u.awaitRelease(u.c.Object(), channel134)
	order := slices.Compact(u.Snap.Refreshed())
	u.expect(slices.Equal(order, rig.Names(u.c.Machines())), "refreshed %q", order)
}

func TestFailedRequestIsCancelled(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	u.Snap.Script("", rig.Script{Fail: true})

	// Canonical's key is gone once it has failed, so there the status is what the user removes.
	for key, remove := range map[string]string{rig.UpgradeTo: rig.Status, rig.GitUpgradeTo: rig.GitUpgradeTo} {
		u.c.Annotate(key, channel134)
		u.AwaitStatus(u.c.Object(), "failed", "c-cp-0")
		u.expectStandstill()
		u.expect(u.machine("c-cp-0").Has(rig.SkipRemediation), "the failed Machine lost its exemption")

		u.c.Annotate(remove, nil)
		u.awaitCancelled()
	}
}

// Editing a live request would have the provider record the old refresh's success under the new option.
func TestChangedTargetNeverEditsALiveRequest(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	u.upgradeUntil("c-cp-0", rig.UpgradeTo, "revision=7")

	u.c.Annotate(rig.UpgradeTo, channel134)
	rig.Holds(t, aWhile, "the Machine keeps its request", func() bool { return u.machine("c-cp-0").Annotation(rig.UpgradeTo) == "revision=7" })
	u.Snap.Release("c-cp-0")
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-0", "c-cp-0", "c-cp-1")
	u.expectKubelets(u.c.Machines(), "v1.34.0")
}

func TestMaxUnavailableAppliesToWorkersOnly(t *testing.T) {
	u := newUpgradeTest(t, classless(2, 3))
	workers := u.workers()
	for _, worker := range workers {
		u.Snap.Script(worker, holdRefresh)
	}
	u.c.Annotate(rig.Settings, "maxUnavailable: 2")
	u.upgradeUntil(workers[1], rig.UpgradeTo, channel134)
	u.Snap.AwaitRefresh(workers[0])
	u.expectStandstill()
	u.expect(len(u.Snap.Refreshed()) == 4, "refreshed %q", u.Snap.Refreshed())

	u.Snap.Release(workers[1])
	u.Snap.AwaitRefresh(workers[2])
	u.Snap.Release(workers[0])
	u.Snap.Release(workers[2])
	u.awaitRelease(u.c.Object(), channel134)
}

func TestUnhealthyPeerHoldsTheControlPlane(t *testing.T) {
	u := newUpgradeTest(t, classless(3))
	u.SetNode("c-cp-2", false, "")

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "in-progress", "c-cp-2")
	u.expectStandstill()

	u.SetNode("c-cp-2", true, "")
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-0", "c-cp-1", "c-cp-2")
}

func TestMachinesMayLeaveAndJoinOnTheWay(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 2))
	leaver := u.workers()[0]
	u.upgradeUntil(leaver, rig.UpgradeTo, "revision=7")

	u.Patch(u.c.Deployments()[0], "spec: {replicas: 3}")
	u.Await("a third worker runs", func() bool {
		return len(rig.Filter(u.c.Workers(), func(m rig.Object) bool { return m.Is("NodeReady") })) == 3
	})
	u.Apply("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: %s, finalizers: [e2e/slow]}}", leaver)
	u.Delete(u.machine(leaver))
	u.AwaitStatus(u.c.Object(), "in-progress", "2 of its 3") // The others are done, and its successor is still to come.
	u.Await("Cluster API has torn it down", func() bool { return rig.JSON(u.machine(leaver).At("metadata.finalizers")) == `["e2e/slow"]` })
	rig.Must(t, u.Purge(u.machine(leaver)))
	u.awaitRelease(u.c.Object(), "revision=7")
	workers := u.c.Workers()
	u.expect(len(workers) == 3 && rig.Every(workers, func(m rig.Object) bool { return m.Annotation(rig.Released) == "revision=7" }),
		"the workers are %q; refreshed %q", rig.Names(workers), u.Snap.Refreshed())
}

func TestRestartingNodeIsNotRemediated(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 1))
	worker := u.workers()[0]
	u.Annotate(u.machine("c-cp-0"), rig.SkipRemediation, "the user's own")
	u.Apply(`
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {name: workers}
spec:
  clusterName: c
  selector: {matchLabels: {cluster.x-k8s.io/deployment-name: c-md-0}}
  checks: {unhealthyNodeConditions: [{type: Ready, status: "False", timeoutSeconds: 1}]}`)
	u.Await("the health check runs", func() bool { return u.machine(worker).Is("HealthCheckSucceeded") })

	u.Snap.Script(worker, rig.Script{Hold: true, NotReady: true})
	u.c.Annotate(rig.UpgradeTo, "revision=7")
	u.Await("the node is down", func() bool { return !u.machine(worker).Is("NodeReady") })
	u.Capstan.Kill()
	rig.Holds(t, 2*aWhile, "the Machine stays", func() bool { return u.machine(worker) != nil && !u.machine(worker).Deleting() })
	u.Snap.Release(worker)
	u.Await("the node is back", func() bool { return u.machine(worker).Is("NodeReady") })
	u.Capstan.Start()
	u.awaitRelease(u.c.Object(), "revision=7")
	u.expectRefreshed("c-cp-0", worker)
	u.expect(u.machine("c-cp-0").Annotation(rig.SkipRemediation) == "the user's own", "the user's exemption was taken")

	rig.Must(t, u.ReportNode(worker, false, ""))
	u.Await("the same outage is remediated now", func() bool { return u.machine(worker) == nil })
}

func TestDeletionTakesBackEveryMark(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 2, Variable: inPlace})
	u.deleteInMidUpgrade(func() { u.c.SetVersion("v1.34.0") })
}

func TestDeletionWithoutAClassTakesBackEveryMark(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	u.deleteInMidUpgrade(func() { u.c.Annotate(rig.UpgradeTo, channel134) })
}

func (u upgradeTest) deleteInMidUpgrade(start func()) {
	u.Snap.Script("", holdRefresh)
	start()
	u.Snap.AwaitRefresh("c-cp-0")

	// The finalizers keep the objects around for a look.
	kept := []rig.Object{u.machine("c-cp-0"), u.c.Object()}
	for _, object := range kept {
		u.Apply("{apiVersion: %s, kind: %s, metadata: {name: %s, finalizers: [e2e/look]}}", object.Str("apiVersion"), object.Str("kind"), object.Name())
	}
	u.Delete(u.c.Object())
	u.Await("the teardown reaches the Machines", func() bool { return u.machine("c-cp-0").Deleting() })
	u.AwaitNoMarks()
	u.expectRefreshed("c-cp-0")
}

// A pause left on the control plane would stop its provider from tearing it down.
func TestDeletionDuringTheHandOverUnpauses(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: inPlace})
	u.changeTemplateInMidUpgrade(rig.ControlPlane, "spec: {template: {spec: {spec: {flavour: spicy}}}}", "spec.spec")

	u.Delete(u.c.Object())
	u.Await("the Cluster is gone", func() bool { return u.c.Object() == nil })
	history := u.History(rig.ControlPlane)
	u.expect(!history[len(history)-1].New.Has(rig.Paused), "the control plane was deleted while paused")
}

func TestPausedClusterIsMovedAndCarriesOn(t *testing.T) {
	u := newUpgradeTest(t, classless(2, 1))
	u.Waive(rig.KeepControlPlane)
	order := rig.Names(u.c.Machines())
	u.upgradeUntil("c-cp-0", rig.UpgradeTo, channel134)
	u.awaitQuiet()
	writes := len(u.writes())

	u.c.Patch("spec: {paused: true}")
	rig.Holds(t, aWhile, "the move waits for the Machine under way", func() bool { return u.c.Object().Has(rig.BlockMove) })
	u.Snap.Release("c-cp-0")
	u.Await("the move may begin", func() bool { return !u.c.Object().Has(rig.BlockMove) })
	u.recreateAsMoveDoes(rig.ClusterKind, rig.InfraCluster, rig.ControlPlane, rig.TemplateOf(rig.InfraMachine),
		rig.TemplateOf(rig.BootstrapConfig), rig.MachineDeployment, rig.MachineSet, rig.Machine, rig.InfraMachine, rig.BootstrapConfig)
	u.expectStandstill()
	u.expect(len(u.writes()) == writes+1, "while paused, only block-move may go; Capstan wrote %v", u.writes()[writes:])

	u.c.Patch("spec: {paused: false}")
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed(order...)
}

// recreateAsMoveDoes gives every object of the kinds, listed owners first, a new uid and no status.
func (u upgradeTest) recreateAsMoveDoes(kinds ...rig.Kind) {
	var objects []rig.Object
	for _, kind := range kinds {
		objects = append(objects, u.List(kind)...)
	}
	for _, object := range slices.Backward(objects) {
		rig.Must(u.T, u.Purge(object))
	}
	newUID := map[string]string{}
	for _, object := range objects {
		oldUID := object.UID()
		for _, field := range []string{"uid", "resourceVersion", "managedFields"} {
			delete(object.Map("metadata"), field)
		}
		for _, owner := range object.Items("metadata.ownerReferences") {
			owner["uid"] = newUID[owner.Str("uid")]
		}
		created, err := u.Create(object)
		rig.Must(u.T, err)
		newUID[oldUID] = created.UID()
	}
}
