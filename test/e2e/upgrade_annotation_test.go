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

	calls := u.awaitQuiet()
	u.Capstan.Stop()
	writes := len(u.writes())
	u.Capstan.Start()
	u.expect(u.awaitQuiet() > calls && len(u.writes()) == writes, "a restart over a settled cluster wrote %v", u.writes()[writes:])
	u.expect(u.WorkloadRequests() == nil, "without drain Capstan called the workload cluster: %v", u.WorkloadRequests())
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

func TestAnnotatedGroupsLetTheUserPhaseTheWork(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 1, 1))
	first, second := u.c.Deployments()[0], u.c.Deployments()[1]
	workers := u.workers()

	u.Annotate(second, rig.UpgradeTo, channel134)
	u.AwaitStatus(second, "in-progress", "c-cp-0")
	u.expectStandstill()

	u.Snap.Script("c-cp-0", rig.Script{Fail: true})
	u.Annotate(u.c.ControlPlane(), rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.ControlPlane(), "failed", "c-cp-0")
	u.SetNode("c-cp-0", true, "v1.34.0")
	u.expectStandstill() // The version would do now, but the control plane's upgrade stands as failed.

	u.Snap.Release("c-cp-0")
	u.c.Annotate(rig.Retry, "1")
	u.awaitRelease(second, channel134)
	u.expectKubelets([]rig.Object{u.machine(workers[0])}, "v1.33.1")

	u.Annotate(first, rig.GitUpgradeTo, channel134)
	u.awaitRelease(first, channel134)
	order := slices.Compact(u.Snap.Refreshed())
	u.expect(slices.Equal(order, []string{"c-cp-0", workers[1], workers[0]}), "refreshed %q", order)
}

func TestAnnotationFromGitRunsOncePerValue(t *testing.T) {
	u := newUpgradeTest(t, classless(1))
	const option = "localPath=/var/snaps/k8s.snap" // The one option that a finished Machine is not skipped for.
	applyFromGit := func(value string) {
		u.Apply("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c, annotations: {%s: %q}}}", rig.GitUpgradeTo, value)
	}

	applyFromGit(option)
	u.awaitRelease(u.c.Object(), option)
	u.expect(u.c.Object().Annotation(rig.GitUpgradeTo) == option, "the request was removed")
	applyFromGit(option)
	u.Capstan.Kill()
	u.Capstan.Start()
	u.expectStandstill()

	applyFromGit(channel134)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-0", "c-cp-0")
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

func TestAnnotationSkipsOnlyMachinesThatAreThere(t *testing.T) {
	u := newUpgradeTest(t, classless(3))
	u.SetNode("c-cp-0", true, "v1.34.0")
	u.Annotate(u.machine("c-cp-0"), rig.Released, channel134)
	u.Annotate(u.machine("c-cp-1"), rig.Released, channel134) // Its kubelet is short of the target.

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-1", "c-cp-2")

	// Nothing is left to do for the same channel, but the same file may hold a new build.
	const file = "localPath=/var/snaps/k8s.snap"
	for _, option := range []string{channel134, file, file} {
		u.c.Annotate(rig.UpgradeTo, option)
		u.awaitRelease(u.c.Object(), option)
	}
	u.expectRefreshed("c-cp-1", "c-cp-2", "c-cp-0", "c-cp-1", "c-cp-2", "c-cp-0", "c-cp-1", "c-cp-2")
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

func TestAnnotationThatIsWrongTouchesNoMachine(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 1))
	forms := []string{"channel=", "revision=", "localPath="}
	for _, row := range []struct {
		option, settings string
		says             []string
	}{
		{option: "1.34", says: forms},
		{option: "track=1.34", says: forms},
		{option: "channel=", says: forms},
		{option: "channel=a=b", says: forms},
		{option: "", says: forms},
		{option: "channel=1.35-classic/stable", says: []string{"1.35", "1.33"}},
		{option: "channel=1.32-classic/stable", says: []string{"1.32", "1.33"}},
		{option: channel134, settings: "machineTimeout: soon", says: []string{"machineTimeout"}},
		{option: channel134, settings: "maxUnavailable: 0", says: []string{"maxUnavailable"}},
		{option: channel134, settings: "drian: true", says: []string{"drian"}},
	} {
		annotations := rig.Object{rig.UpgradeTo: row.option, rig.Settings: nil, rig.Status: nil, rig.Message: nil}
		if row.settings != "" {
			annotations[rig.Settings] = row.settings
		}
		rig.Must(t, u.API.Annotate(u.c.Object(), annotations))
		u.AwaitStatus(u.c.Object(), "failed", row.says...)
		u.Await("the request is removed", func() bool { return !u.c.Object().Has(rig.UpgradeTo) })
	}
	u.AwaitNoMarks()
	u.expect(u.starts() == 0, "%d Machines were touched", u.starts())
}

// After one upgrade by annotation every Machine's spec still says v1.33.1.
func TestAnnotationJudgesAMachineByItsNode(t *testing.T) {
	u := newUpgradeTest(t, classless(1, 1))
	for _, option := range []string{channel134, "channel=1.35-classic/stable"} {
		u.c.Annotate(rig.UpgradeTo, option)
		u.awaitRelease(u.c.Object(), option)
	}
	u.expectKubelets(u.c.Machines(), "v1.35.0")
	status := u.CLI("status", "c").Stdout
	u.expect(rig.Mentions(status, "v1.35.0", "v1.33.1"), "status does not show both versions:\n%s", status)

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "failed", "1.35")
	u.expect(len(u.Snap.Refreshed()) == 4, "refreshed %q", u.Snap.Refreshed())
}

func TestWorkerAPatchAheadHoldsNothing(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: inPlace})
	u.SetNode(u.workers()[0], true, "v1.33.2")

	status := u.CLI("status", "c").Stdout
	u.expect(rig.Mentions(status, "v1.33.2", "ahead"), "status does not show it as ahead:\n%s", status)
	for _, hook := range []string{"AfterControlPlaneUpgrade", "AfterWorkersUpgrade", "AfterClusterUpgrade"} {
		response := u.Capstan.Call(hook, rig.Object{"cluster": u.c.Object(), "kubernetesVersion": "v1.33.1"})
		u.expect(hookPasses(response), "%s answers %v", hook, response)
	}
	u.expectStandstill()
}

func TestAnnotationMayNotTakeATopologysWorkersToAnotherMinor(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}})

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "failed", "topology.version", rig.Skip)
	u.expect(u.starts() == 0, "%d Machines were touched", u.starts())

	u.c.Annotate(rig.UpgradeTo, channel133)
	u.awaitRelease(u.c.Object(), channel133)
	u.Await("a request within the minor gets a warning", func() bool {
		return slices.ContainsFunc(u.Events(""), func(event rig.Object) bool {
			return event.Str("type") == "Warning" && event.Str("reason") != "InPlaceUpgradeFailed" && rig.Mentions(event.Str("message"), "topology")
		})
	})

	u.c.Annotate(rig.Skip, "v1.33.1:topology")
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectKubelets(u.c.Machines(), "v1.34.0")
}
