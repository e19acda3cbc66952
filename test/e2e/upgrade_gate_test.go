package e2e

import (
	"fmt"
	"testing"

	"capstan.test/e2e/rig"
)

// callGate asks one of the gate's two hooks about v1.34.0.
func (u upgradeTest) callGate(hook string) rig.Object {
	u.T.Helper()
	return u.Capstan.Call(hook, rig.Object{"cluster": u.c.Object(), "kubernetesVersion": "v1.34.0",
		"fromKubernetesVersion": "v1.33.1", "toKubernetesVersion": "v1.34.0", "workersUpgrades": []rig.Object{{"version": "v1.34.0"}}})
}

// newGateTest brings a Cluster to where only the gate protects its workers: the control plane reports v1.34.0,
// and so does every Machine's spec, but the kubelet of c-cp-1 is still old.
func newGateTest(t *testing.T) upgradeTest {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Variable: "upgrade: {}"})
	u.Annotate(u.c.ControlPlane(), rig.Paused, "by hand")
	u.c.SetVersion("v1.34.0")
	u.Await("the control plane has the version", func() bool { return u.c.ControlPlane().Str("spec.version") == "v1.34.0" })
	for _, machine := range u.c.ControlPlaneMachines() {
		u.Patch(machine, "spec: {version: v1.34.0}")
	}
	u.SetNode("c-cp-0", true, "v1.34.0")
	u.Annotate(u.c.ControlPlane(), rig.Paused, nil)
	u.c.AwaitHeld("AfterControlPlaneUpgrade", "c-cp-1", "v1.33.1")
	return u
}

func TestGateHeldRepeatsItselfAndCostsNoRequest(t *testing.T) {
	u := newGateTest(t)
	u.AwaitEvent("", "c-cp-1")
	awaitWritten(u.Env, u.c, standing{open: "v1.34.0", unmet: []string{nodesUpToDate}})
	calls := u.awaitQuiet()
	cost := meter(u.calls)

	first := u.callGate("AfterControlPlaneUpgrade")
	u.expect(hookHolds(first) && rig.Mentions(first.Str("message"), "c-cp-1"), "the gate answers %v", first)
	for range 20 {
		again := u.callGate("AfterControlPlaneUpgrade")
		u.expect(rig.JSON(again) == rig.JSON(first), "first %v, then %v", first, again)
	}
	u.expect(hookHolds(u.callGate("BeforeWorkersUpgrade")), "BeforeWorkersUpgrade passes")
	u.awaitQuiet()
	u.expect(cost() == 0, "a held gate cost %v", u.calls()[calls:])
	u.expect(u.WorkloadRequests() == nil, "the gate called the workload cluster: %v", u.WorkloadRequests())

	u.SetNode("c-cp-1", true, "v1.34.0-vendor.1")
	u.Await("the workers move", func() bool { return u.c.Deployments()[0].Str("spec.template.spec.version") == "v1.34.0" })
}

func TestGateWantsAllOfTheControlPlanesMachines(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{Version: "v1.34.0", ControlPlane: 2, Variable: "upgrade: {}"})
	u.Waive(rig.KeepControlPlane)
	u.Await("the gate is open", func() bool { return hookPasses(u.callGate("AfterControlPlaneUpgrade")) })
	u.Annotate(u.c.ControlPlane(), rig.Paused, "so that none is replaced")

	for i, count := range []string{"1 of its 2", "0 of its 2"} {
		rig.Must(t, u.Purge(u.machine(fmt.Sprint("c-cp-", i))))
		u.expect(hookHolds(u.callGate("AfterControlPlaneUpgrade")), "the gate is open with %s Machines", count)
		u.Await("the gate says why", func() bool { return rig.Mentions(u.callGate("AfterControlPlaneUpgrade").Str("message"), count) })
	}
}
