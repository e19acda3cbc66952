package e2e

import (
	"fmt"
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// A node's life between upgrades. The unit tests' stories have the variations.

const osPatch = "maintenance: {id: os-1, job: {image: example.com/patch}, reboot: Always}"

// expectWork checks the purposes of the pods that have come to a Machine's node, in order.
func (j jobTest) expectWork(machine string, want ...string) {
	j.T.Helper()
	var got []string
	for _, pod := range j.kubelets.Pods() {
		if j.kubelets.MachineOf(pod) == machine {
			got = append(got, rig.Purpose(pod))
		}
	}
	j.expect(slices.Equal(got, want), "%s had the pods %q, want %q", machine, got, want)
}

func (j jobTest) awaitMaintained() {
	j.T.Helper()
	j.Await("every Machine is maintained", func() bool {
		return rig.Every(j.Cached(rig.Machine), func(m rig.Object) bool { return m.Annotation(rig.Maintained) == "os-1" })
	})
}

func TestKubeadmMaintenanceThenUpgradeThenCatchUp(t *testing.T) {
	j := byHandOver.start(t, rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Variable: kubeadmVariable, Edit: workerClass(noSurge)})
	planes, worker := rig.Names(j.c.ControlPlaneMachines()), j.workers()[0]
	cli := newCLIUser(j.Env)

	j.kubelets.Script(planes[1], rig.PodScript{ExitCode: 100, Log: "E: Unable to fetch some archives"})
	j.c.SetVariable(kubeadmVariable+"\n"+osPatch, "")
	j.awaitCondition(j.c, nodesUpToDate, "False", "Failed", planes[1], "Unable to fetch some archives", "capstan retry c")
	j.AwaitEvent("MaintenanceFailed", planes[1])
	expectInOrder(t, cli.run(1, "status", "c", "--wait"), "os-1", planes[1])
	pod := j.kubelets.Pods()[0]
	j.expect(rig.Getenv(pod, "CAPSTAN_OPERATION") == "maintenance" && rig.Getenv(pod, "CAPSTAN_MAINTENANCE_ID") == "os-1", "the pod was %s", rig.JSON(pod))

	// The upgrade is asked for while the last node is away.
	j.kubelets.Script(planes[1], rig.PodScript{})
	j.kubelets.Script(worker, rig.PodScript{StaysDown: true})
	j.CLI("retry", "c").OK(t)
	j.awaitClaim(worker, "Rebooting")
	j.c.SetVersion("v1.34.0")
	j.c.AwaitHeld("maintenance", "os-1")
	j.expectStandstill()
	j.kubelets.Script(worker, rig.PodScript{})
	j.awaitMaintained()
	j.AwaitEvent("MaintenanceDone", "os-1")
	j.awaitUpgraded("v1.34.0")
	for _, machine := range j.before {
		j.expect(j.Node(machine.Name()).BootID() != machine.BootID(), "%s has not booted", machine.Name())
	}
	j.expectWork(planes[0], "maintain", "reboot", "upgrade")
	j.expectWork(planes[1], "maintain", "maintain", "reboot", "upgrade")
	j.expectWork(worker, "maintain", "reboot", "upgrade")

	// A new worker boots the old image. Cluster API takes no other version until it has caught up.
	j.BootOldImage("v1.33.1")
	j.kubelets.Script("", rig.PodScript{Hold: true})
	pods := len(j.kubelets.Pods())
	j.c.Patch("spec: {topology: {workers: {machineDeployments: [{class: worker, name: md-0, replicas: 2}]}}}")
	joiner := j.kubelets.MachineOf(j.kubelets.AwaitPod(pods + 1))
	j.Await("the MachineDeployment shows both versions", func() bool { return len(j.c.Deployments()[0].Items("status.versions")) == 2 })
	refusal := j.API.Patch(j.c.Object(), rig.Parse("spec: {topology: {version: v1.35.0}}"))
	j.expect(rig.Mentions(fmt.Sprint(refusal), "denied"), "with a worker behind, a new version gave: %v", refusal)

	j.kubelets.Script("", rig.PodScript{})
	j.awaitMaintained()
	cli.run(0, "status", "c", "--wait")
	j.c.AwaitSettled("v1.34.0")
	j.AwaitNoMarks()
	j.expectWork(joiner, "upgrade", "maintain", "reboot")
	j.expect(len(j.kubelets.Pods()) == pods+3, "the other Machines were worked on again")

	machines := rig.UIDs(j.c.Machines())
	j.Await("the MachineDeployment shows one version", func() bool { return len(j.c.Deployments()[0].Items("status.versions")) == 1 })
	j.c.SetVersion("v1.35.0")
	j.c.AwaitSettled("v1.35.0")
	j.AwaitNoMarks()
	j.expect(slices.Equal(rig.UIDs(j.c.Machines()), machines), "a Machine was replaced")
}

// Before Cluster API 1.12 there are no in-place hooks, and Machines have another shape.
func maintenanceAndCatchUpOnClusterAPI110(t *testing.T, management *rig.Management) {
	t.Parallel()
	e := rig.New(t, rig.Options{Management: management, OwnWorkload: true, Args: []string{"--node-image", rig.NodeImage}})
	e.BootOldImage("v1.33.0")
	j := jobTest{kubelets: e.RunKubelets()}
	j.upgradeTest = upgradeTest{e, e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: kubeadmVariable})}
	j.c.SetVariable(kubeadmVariable+"\n"+osPatch, "")
	j.awaitMaintained()
	j.AwaitNoMarks()
	for _, machine := range j.c.Machines() {
		j.expectWork(machine.Name(), "upgrade", "maintain", "reboot")
	}
}
