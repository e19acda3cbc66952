package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"capstan.test/e2e/rig"
)

// plannedUpgrades lists, in order, the Machines that a plan says would be upgraded in place.
func plannedUpgrades(plan rig.Object) (machines []string) {
	for _, step := range plan.Items("steps") {
		machines = append(machines, itemNames(step, "upgrade")...)
	}
	return machines
}

func itemNames(step rig.Object, action string) (names []string) {
	for _, item := range step.Items("items") {
		if item.Str("action") == action {
			names = append(names, item.Str("name"))
		}
	}
	return names
}

func TestPlanOfAnOptionIsWhatTheServerDoes(t *testing.T) {
	u := newUpgradeTest(t, classless(3, 1))
	cli := newCLIUser(u.Env)
	u.Annotate(u.machine("c-cp-1"), rig.Released, channel133)

	expectInOrder(t, cli.run(0, "plan", "c"), "Nothing would change")
	expectInOrder(t, cli.run(1, "plan", "c", "--to", "v1.34.0"), "Refused", "no ClusterClass", "--to channel=1.34-classic/stable")
	addons := rig.WriteFile(t, rig.TempDir(t), "addons.yaml", "{kind: ConfigMap, metadata: {name: addons}}")
	expectInOrder(t, cli.run(1, "plan", "c", "-f", addons), "no ClusterClass")
	expectInOrder(t, cli.run(0, "plan", "c", "--to", " "+channel133), "1. Control plane", "upgrade c-cp-0", "skip c-cp-1 it is released",
		"upgrade c-cp-2", "2. Gate", "3. MachineDeployment", "upgrade "+u.workers()[0], "kubectl annotate cluster c")
	plan := cli.json(0, "plan", "c", "--to", channel133)
	expectKeys(t, plan, "blockers foreseen name namespace new policy refusals steps target unused waits warnings wave")
	expectKeys(t, plan.Items("steps")[0], "items name summary type")
	expectKeys(t, plan.Items("steps")[0].Items("items")[0], "action detail diff name")

	u.SetNode("c-cp-2", false, "")
	expectInOrder(t, cli.run(0, "plan", "c", "--to", channel134), "upgrade c-cp-0", "It would wait", "c-cp-2 is not ready")
	wait := cli.json(0, "plan", "c", "--to", channel134).Items("blockers")[0]
	expectKeys(t, wait, "message object reason since type until")
	u.expect(wait.Str("type") == "wait" && wait.Str("reason") == "NodeNotReady" && wait.Str("object") == "Machine/c-cp-2", "it waits for %v", wait)
	u.SetNode("c-cp-2", true, "")

	const leap = "channel=1.35-classic/stable"
	_, refusal, _ := strings.Cut(cli.run(1, "plan", "c", "--to", leap), "Refused: ")
	expectInOrder(t, refusal, "would skip a minor")
	cli.expectNoWrite()

	u.c.Annotate(rig.UpgradeTo, leap)
	u.AwaitStatus(u.c.Object(), "failed", strings.TrimSpace(refusal))
	u.c.Annotate(rig.UpgradeTo, channel133)
	u.awaitRelease(u.c.Object(), channel133)
	u.expectRefreshed(plannedUpgrades(plan)...)
}

func TestPlanOfAVersionIsWhatTheServerDoes(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	e.Charts.Add("cni", "1.0.0", nil)
	e.ApplyConfigMap("addons", map[string]string{"cni": e.Entry("cni", "1.0.0")})
	u := upgradeTest{e, e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: cliVariable("addons"),
		Edit: func(object rig.Object) {
			if object.Str("kind") == "ClusterClass" {
				object.Set("spec.kubernetesVersions", []string{"v1.33.1", "v1.34.0", "v1.34.2", "v1.35.0"})
			}
		}})}
	cli := newCLIUser(e)
	cli.run(0, "status", "c", "--wait")
	file := func(data rig.Object) string {
		return rig.WriteFile(t, rig.TempDir(t), "addons.json",
			rig.JSON(rig.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": rig.Object{"name": "next"}, "data": data}))
	}

	next := file(rig.Object{"cni": e.Entry("cni", "1.1.0"), "csi": e.Entry("csi", "2.0.0") + `MinControlPlaneVersion: "1.34"`})
	withFile := cli.run(0, "plan", "c", "--to", "1.34.0", "-f", next)
	u.expect(!rig.Mentions(withFile, "kubectl"), "it offers a command that would leave the file out")
	expectInOrder(t, withFile,
		"1. Addons", "change cni upgrade from 1.0.0 to 1.1.0", "wait csi to 2.0.0", "2. Control plane", "snap "+channel134, "upgrade c-cp-0",
		"3. Hand-over", "4. Gate", "ready at v1.34.0", "5. MachineDeployment", "rolled", "replace "+u.workers()[0])
	moved := file(rig.Object{"cni": strings.Replace(e.Entry("cni", "1.0.0"), e.Charts.URL, e.Charts.URL+"/mirror", 1)})
	expectInOrder(t, cli.run(1, "plan", "c", "-f", moved), "refuse cni", "Refused: addon cni", "AllowReinstall")
	expectInOrder(t, cli.run(1, "plan", "c", "--to", "v1.34.1"), "Refused", "not in spec.kubernetesVersions")
	expectInOrder(t, cli.run(1, "plan", "c", "--to", channel134), "Refused", "away from its topology's version")

	expectInOrder(t, cli.run(0, "plan", "c", "--to", "v1.35.0"), "skip cni stays at 1.0.0", "in place to v1.34.2", "Hand-over",
		"in place to v1.35.0", "upgrade c-cp-0 from v1.34.2", "Hand-over", "Gate", "rolled onto new Machines to v1.35.0", "kubectl patch")
	plan := cli.json(0, "plan", "c", "--to", "v1.35.0")
	steps := plan.Items("steps")
	cli.expectNoWrite()

	u.Snap.Script("", holdRefresh)
	u.c.SetVersion("v1.35.0")
	u.Snap.AwaitRefresh("c-cp-0")
	u.expect(rig.Mentions(u.c.Object().Annotation("capstan/step"), "v1.34.2"), "Cluster API took another first step")
	expectInOrder(t, cli.run(0, "plan", "c"), "in place to v1.34.2", "under way", "in place to v1.35.0", "Gate")
	expectInOrder(t, cli.run(0, "status", "c"), "v1.33.1 -> v1.35.0", "Gate shut", "0/1 at v1.34.2")
	u.Capstan.Signal(syscall.SIGSTOP) // or the second step could begin under this script
	u.Snap.Script("", rig.Script{Version: "v1.34.2"})
	u.Await("the first step is installed", func() bool { return u.machine("c-cp-0").Kubelet() == "v1.34.2" })
	u.Snap.Release("")
	u.Capstan.Signal(syscall.SIGCONT)
	u.c.AwaitSettled("v1.35.0")
	u.AwaitNoMarks()
	u.expectRefreshed(plannedUpgrades(plan)...)
	replaced := itemNames(steps[len(steps)-1], "replace")
	u.expect(len(replaced) == 1 && !slices.Contains(u.workers(), replaced[0]), "the plan replaced %q; the workers are %q", replaced, u.workers())
}

func TestPlanSaysWhatWouldRollOrBeRefused(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: "upgrade: {}"})
	cli := newCLIUser(u.Env)
	expectInOrder(t, cli.run(0, "plan", "c", "--to", "v1.34.0"), "Control plane", "rolled onto new Machines to v1.34.0", "no upgrade.inPlace",
		"replace c-cp-0", "Gate workers wait", "replace "+u.workers()[0])

	for version, reason := range map[string]string{"v1.35.0": "skips a minor", "v1.32.0": "downgrade"} {
		expectInOrder(t, cli.run(1, "plan", "c", "--to", version), "Refused", "Cluster API rejects", reason)
		err := u.API.Patch(u.c.Object(), rig.Parse("spec: {topology: {version: %s}}", version))
		u.expect(err != nil, "Cluster API accepts %s", version)
	}

	u.c.SetVariable("upgrade: {inPlace: {snap: {option: "+channel133+"}}}", "")
	_, refusal, _ := strings.Cut(cli.run(1, "plan", "c", "--to", "v1.34.0"), "Refused: ")
	expectInOrder(t, refusal, channel133)
	u.c.SetVersion("v1.34.0")
	u.c.AwaitHeld(strings.TrimSpace(refusal))
	expectInOrder(t, cli.run(1, "status", "c", "--wait"), "State failed", channel133)
	expectInOrder(t, cli.run(1, "plan", "c", "--to", "v1.34.1"), "until the upgrade to v1.34.0 has finished")
	u.expect(u.API.Patch(u.c.Object(), rig.Parse("spec: {topology: {version: v1.34.1}}")) != nil, "Cluster API accepts a second edit")
}

func TestPlanKnowsWhatStandsInTheWayOfAVersion(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	e.ApplyConfigMap("addons", map[string]string{"cni": e.Entry("unpublished", "1.0.0")})
	u := upgradeTest{e, e.CreateCluster(rig.ClusterSpec{Workers: []int{1}, Variable: cliVariable("addons")})}
	cli := newCLIUser(e)
	expectInOrder(t, cli.run(1, "status", "c", "--wait"), "State failed: addon cni")
	expectInOrder(t, cli.run(0, "plan", "c", "--to", "v1.34.0"), "It would wait: addon cni has to be deployed first")

	// Cluster API does not even accept the version that the worker runs.
	u.SetNode(u.workers()[0], true, "v1.33.2")
	expectInOrder(t, cli.run(1, "plan", "c", "--to", "v1.33.2"), "Refused: Cluster API rejects", u.workers()[0]+" runs kubelet v1.33.2")
	err := u.API.Patch(u.c.Object(), rig.Parse("spec: {topology: {version: v1.33.2}}"))
	u.expect(err != nil && rig.Mentions(err.Error(), "still MachineDeployments completing"), "Cluster API answers %v", err)
}

func TestPlanKnowsOfTheInPlaceHooks(t *testing.T) {
	t.Parallel()
	u := newUpgradeTestWith(t, rig.Options{Args: []string{"--in-place-hooks"}}, rig.ClusterSpec{Workers: []int{1}, Variable: inPlace})
	expectInOrder(t, newCLIUser(u.Env).run(0, "plan", "c", "--to", "v1.34.0"), "hosted", "Gate", "reports v1.34.0",
		"in place to v1.34.0, by Cluster API's rollout", "upgrade "+u.workers()[0], "Warning", "will create a Machine", "maxUnavailable")
}
