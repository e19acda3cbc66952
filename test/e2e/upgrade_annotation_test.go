package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// Requests by annotation: what is upgraded, in which order, and what is refused.

func TestAnnotatedClusterUpgradesEveryGroupInOrder(t *testing.T) {
	u := newUpgradeTest(t, classless(2, 2, 1))
	machines := u.c.Machines() // Name order is the order wanted: c-cp-*, c-md-0-*, c-md-1-*.

	u.c.Annotate(rig.UpgradeTo, "  "+channel134+" ")
	u.awaitRelease(u.c.Object(), channel134)

	u.expectRefreshed(rig.Names(machines)...)
	u.expectKubelets(u.c.Machines(), "v1.34.0")
	u.expect(slices.Equal(rig.UIDs(machines), rig.UIDs(u.c.Machines())), "Machines were replaced")
	for _, group := range append(u.c.Deployments(), u.c.ControlPlane()) {
		u.awaitRelease(group, channel134)
	}
	for _, machine := range machines {
		u.AwaitEvent("InPlaceUpgradeInProgress", machine.Name())
		u.AwaitEvent("InPlaceUpgradeDone", machine.Name())
	}
	u.expectGuardedThroughout()

	awaitWritten(u.Env, u.c, standing{done: channel134})
	calls := u.awaitQuiet()
	u.Capstan.Stop()
	writes := len(u.writes())
	u.Capstan.Start()
	u.expect(u.awaitQuiet() > calls && len(u.writes()) == writes, "a restart over a settled cluster wrote %v", u.writes()[writes:])
	for _, request := range u.WorkloadRequests() {
		u.expect(request.Verb == "get" && (rig.Mentions(request.RequestURI, "/nodes/") || rig.Mentions(request.RequestURI, "/leases/")),
			"without a drain Capstan needs only each Node and its Lease, but sent %v", request)
	}
}

// expectGuardedThroughout checks that whenever a Machine had a request, it was the only one, it was exempt from
// remediation, and the Cluster could not be moved.
func (u upgradeTest) expectGuardedThroughout() {
	u.T.Helper()
	blocked, asked := false, map[string]bool{}
	for _, change := range u.History(rig.Machine, rig.ClusterKind) {
		switch name := change.New.Name(); {
		case change.New.Str("kind") == "Cluster":
			blocked = change.New.Has(rig.BlockMove)
		case change.New.Has(rig.UpgradeTo):
			asked[name] = true
			u.expect(change.New.Has(rig.SkipRemediation), "%s was not exempt", name)
		default:
			delete(asked, name)
		}
		u.expect(len(asked) <= 1 && (blocked || len(asked) == 0), "under way: %v; block-move: %v", asked, blocked)
	}
}

func TestAnnotationAwaitsTheHeartbeatOfAnUnchangedKubelet(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	u.Silence("c-cp-0", true)
	u.c.Annotate(rig.UpgradeTo, "revision=7")
	u.AwaitStatus(u.c.Object(), "in-progress", "c-cp-0", "heartbeat")
	u.expectStandstill()
	status := u.CLI("status", "c").Stdout
	u.expect(rig.Mentions(status, "heartbeat"), "status does not say what it waits for:\n%s", status)

	u.Silence("c-cp-0", false)
	u.awaitRelease(u.c.Object(), "revision=7")
	u.expectRefreshed("c-cp-0", "c-cp-1")
}

func TestAnnotationReachesEveryMachineSet(t *testing.T) {
	spec := classless(1, 2)
	spec.Edit = func(object rig.Object) {
		if object.Str("kind") == "MachineDeployment" {
			object.Set("spec.rollout.strategy.type", "OnDelete")
		}
	}
	u := newUpgradeTest(t, spec)
	deployment, old := u.c.Deployments()[0], u.List(rig.MachineSet)[0]

	// Half a rollout leaves the Machines in two sets. An empty third one sorts before both.
	u.Patch(deployment, "spec: {template: {spec: {failureDomain: elsewhere}}}")
	u.Await("there is a second MachineSet", func() bool { return len(u.List(rig.MachineSet)) == 2 })
	u.Delete(u.c.Workers()[0])
	u.Await("each has a Machine", func() bool {
		workers := u.c.Workers()
		return len(workers) == 2 && workers[0].Owner(rig.MachineSet) != workers[1].Owner(rig.MachineSet) &&
			rig.Every(workers, func(m rig.Object) bool { return m.Is("NodeReady") && !m.Deleting() })
	})
	empty := u.NewObject(rig.MachineSet, "c-md-0-0", old.Map("spec"))
	empty.Set("metadata.labels", old.Map("metadata.labels"))
	empty.Set("metadata.ownerReferences", old.At("metadata.ownerReferences"))
	empty.Set("spec.replicas", 0)
	empty.Set("spec.selector.matchLabels.machine-template-hash", "0")
	empty.Set("spec.template.metadata.labels.machine-template-hash", "0")
	u.Apply(rig.JSON(empty))

	u.Annotate(deployment, rig.UpgradeTo, "revision=7")
	u.awaitRelease(deployment, "revision=7")
	u.expectRefreshed(u.workers()...)
	u.expect(len(u.List(rig.MachineSet)) == 3, "the empty MachineSet did not last")
}
