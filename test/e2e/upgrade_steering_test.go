package e2e

import (
	"slices"
	"testing"
	"time"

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

// Cluster API leaves a Machine that changed during a pause at Paused=True, with its old status, until it is touched.
func TestUnpausedUpgradeGoesOnAtOnce(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	u.upgradeUntil("c-cp-0", rig.UpgradeTo, channel134)
	u.c.Patch("spec: {paused: true}")
	u.Await("Cluster API has seen the pause", func() bool { return u.c.Object().Is("Paused") })
	u.Snap.Release("c-cp-0")
	u.Await("the node has finished, and its Machine does not show it", func() bool {
		machine := u.machine("c-cp-0")
		return machine.Annotation(rig.Released) == channel134 && machine.Is("Paused") && machine.Kubelet() == "v1.33.1"
	})
	u.expectStandstill()

	unpaused := time.Now()
	u.c.Patch("spec: {paused: false}")
	u.Snap.AwaitRefresh("c-cp-1")
	u.expect(time.Since(unpaused) < time.Minute, "it went on only after %v", time.Since(unpaused))
	u.awaitRelease(u.c.Object(), channel134)
}

func TestUnreadableControlPlaneIsReported(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.Capstan = e.NewCapstan()
	role := e.Get(chartClusterRole, e.Capstan.Account()+"-clusters")
	e.Patch(role, "rules: %s", rig.JSON(rig.Filter(role.Items("rules"), func(rule rig.Object) bool {
		return !rig.Mentions(rig.JSON(rule["apiGroups"]), rig.ControlPlane.Group)
	})))
	u := upgradeTest{e, e.CreateCluster(classless(1))}
	e.Capstan.Start()

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitReason("RequestFailed", "standincontrolplanes", "forbidden")
	u.expectRefreshed()

	e.Patch(role, "rules: %s", rig.JSON(role["rules"]))
	u.awaitRelease(u.c.Object(), channel134)
}

func TestPausedClusterIsMovedAndCarriesOn(t *testing.T) {
	u := newUpgradeTest(t, classless(2, 1))
	u.Waive(rig.KeepControlPlane)
	order := rig.Names(u.c.Machines())
	u.upgradeUntil("c-cp-0", rig.UpgradeTo, channel134)
	u.Await("the history has the Machine", func() bool { return rig.Mentions(rig.JSON(u.Get(rig.ConfigMap, historyMap)), "c-cp-0") })
	awaitWritten(u.Env, u.c, standing{open: channel134, unmet: []string{nodesUpToDate}})
	u.awaitQuiet()
	writes := len(u.writes())

	u.c.Patch("spec: {paused: true}")
	rig.Holds(t, aWhile, "the move waits for the Machine under way", func() bool { return u.c.Object().Has(rig.BlockMove) })
	u.Snap.Release("c-cp-0")
	u.Await("the move may begin", func() bool { return !u.c.Object().Has(rig.BlockMove) })
	u.recreateAsMoveDoes(rig.ClusterKind, rig.ConfigMap, rig.InfraCluster, rig.ControlPlane, rig.TemplateOf(rig.InfraMachine),
		rig.TemplateOf(rig.BootstrapConfig), rig.MachineDeployment, rig.MachineSet, rig.Machine, rig.InfraMachine, rig.BootstrapConfig)
	u.expectStandstill()
	u.expect(len(u.writes()) == writes+1, "while paused, only block-move may go; Capstan wrote %v", u.writes()[writes:])

	u.c.Patch("spec: {paused: false}")
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed(order...)
	first := u.awaitHistory("upgrade c v1.33.1>" + channel134 + " done 0")[0].Items("machines")[0]
	u.expect(first.Str("name") == "c-cp-0" && first.Str("started") != "", "after the move the first Machine is %s", rig.JSON(first))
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
