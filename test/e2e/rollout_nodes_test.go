package e2e

import (
	"fmt"
	"slices"
	"time"

	"capstan.test/e2e/rig"
)

// A Kubernetes version, then a maintenance. Slots go in name order. All but b-in-place replace their Machines.
func rolloutOfNodes(f fleetTest) {
	const version = "v1.34.0"
	f.Waive(rig.KeepControlPlane)
	closed := fmt.Sprintf(`upgrade: {windows: [{days: [%s], start: "00:00", duration: 1h}]}`, time.Now().AddDate(0, 0, 3).Weekday())
	clusters := f.createFleet(
		rig.ClusterSpec{Name: "canary", ControlPlane: 1, Workers: []int{1}, Variable: "upgrade: {}"},
		rig.ClusterSpec{Name: "a-closed", ControlPlane: 1, Variable: closed},
		rig.ClusterSpec{Name: "b-in-place", ControlPlane: 1, Variable: inPlace},
		rig.ClusterSpec{Name: "c-no-variable", ControlPlane: 1},
		rig.ClusterSpec{Name: "urgent", ControlPlane: 1, Variable: "upgrade: {}"})
	canary, windowed, snap, plain, urgent := clusters[0], clusters[1], clusters[2], clusters[3], clusters[4]
	kept := snap.Machines()[0].UID()
	f.applyPolicy("nodes", "2s", "")
	f.AwaitPolicy("nodes", "Settled")

	// Git's edits reach the main wave first.
	upgrade := f.Observe(rig.MachinesAre(func(m rig.Object) bool { return m.Kubelet() == version }))
	for _, c := range clusters[1:] {
		c.SetVersion(version)
	}
	for _, c := range clusters[2:] {
		c.AwaitWaiting(nodesUpToDate, "wave first", "RolloutPolicy nodes")
	}
	plain.AwaitHeld("BeforeClusterUpgrade")
	f.AwaitPolicy("nodes", "Progressing", "Kubernetes "+version, "no Cluster is asked for it")

	// A pause holds the canary too, but not a Cluster that skips the rollout.
	f.applyPolicy("nodes", "2s", "paused: true")
	f.AwaitPolicy("nodes", "Paused")
	canary.SetVersion(version)
	canary.AwaitWaiting(nodesUpToDate, "is paused")
	urgent.Annotate(rig.Skip, version+":rollout")
	urgent.AwaitSettled(version)
	f.expectOnly(upgrade, urgent.Name)

	// The Cluster outside its window leaves the slot to the next, which keeps it across a crash.
	f.Snap.Script("", holdRefresh)
	f.applyPolicy("nodes", "2s", "")
	f.Snap.AwaitRefresh("b-in-place-cp-0")
	plain.AwaitWaiting(nodesUpToDate, "a slot in wave main")
	f.Capstan.Kill()
	f.Capstan.Start().AwaitWatching()
	f.expectOnly(upgrade, urgent.Name, canary.Name, snap.Name)

	// A failure frees the slot, so only the halt holds the next.
	f.Snap.Script("", rig.Script{Fail: true})
	halted := f.AwaitPolicy("nodes", "Halted", snap.Name)
	f.expect(halted.Is("Stalled") && !halted.Is("Ready"), "a halted policy has %v", halted.At("status.conditions"))
	plain.AwaitWaiting(nodesUpToDate, "has halted Kubernetes "+version)
	f.expectOnly(upgrade, urgent.Name, canary.Name, snap.Name)
	f.expectRevertWhileWaiting(plain, "v1.33.1")
	plain.SetVersion(version)
	plain.AwaitWaiting(nodesUpToDate, "has halted Kubernetes "+version)
	f.Snap.Release("")
	f.CLI("retry", snap.Name).OK(f.T)
	plain.AwaitSettled(version)

	f.AwaitPolicy("nodes", "Progressing", "4 of 5 done", windowed.Name, "window")
	windowed.SetVariable("upgrade: {}", "")
	first := rig.Wave{Clusters: []string{canary.Name}, Soak: 2 * time.Second}
	upgrade.Expect(first, rig.Wave{Clusters: []string{windowed.Name, snap.Name, plain.Name}, MaxConcurrent: 1})
	f.expect(snap.Machines()[0].UID() == kept, "the Machine of %s was replaced", snap.Name)
	f.expect(f.AwaitPolicy("nodes", "Settled").Is("Ready"), "a settled policy is not Ready")
	f.expect(upgrade.Violations(first, rig.Wave{Clusters: []string{urgent.Name}}) != nil, "the observer missed that %s went early", urgent.Name)
	f.expectPolicyEvents("nodes", "RolloutProgressing", "RolloutPaused", "RolloutHalted", "RolloutSettled")

	const patch = "\nmaintenance: {id: os-1, job: {image: example.com/patch}, drain: false}"
	f.RunKubelets()
	maintenance := f.Observe(rig.MachinesAre(func(m rig.Object) bool { return m.Annotation(rig.Maintained) == "os-1" }))
	snap.SetVariable(inPlace+patch, "")
	snap.AwaitWaiting(nodesUpToDate, "wave first")
	canary.SetVariable("upgrade: {}"+patch, "")
	maintenance.Expect(first, rig.Wave{Clusters: []string{snap.Name}})
	f.AwaitPolicy("nodes", "Settled")
	f.AwaitNoMarks()
}

// Cluster API refuses a lower version, even for a Cluster that has not begun the higher one, unless it is told not to look.
func (f fleetTest) expectRevertWhileWaiting(c *rig.Cluster, version string) {
	f.T.Helper()
	const unchecked = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check"
	machines := rig.UIDs(c.Machines())
	refusal := f.API.Patch(c.Object(), rig.Parse("spec: {topology: {version: %s}}", version))
	f.expect(rig.Mentions(fmt.Sprint(refusal), "denied"), "a plain revert gave: %v", refusal)
	c.Patch(`{metadata: {annotations: {%s: "true"}}, spec: {topology: {version: %s}}}`, unchecked, version)
	f.awaitCondition(c, nodesUpToDate, "True", "")
	c.AwaitSettled(version)
	c.Annotate(unchecked, nil)
	f.expect(slices.Equal(rig.UIDs(c.Machines()), machines), "the revert replaced a Machine")
}

func (f fleetTest) expectPolicyEvents(policy string, reasons ...string) {
	f.T.Helper()
	for _, reason := range reasons {
		f.Await("the policy has the Event "+reason, func() bool {
			return rig.Filter(f.Management.In(f.T, "default").List(rig.Event), func(event rig.Object) bool {
				return event.Str("involvedObject.name") == policy && event.Str("reason") == reason
			}) != nil
		})
	}
}
