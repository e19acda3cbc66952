package e2e

import (
	"encoding/base64"
	"regexp"
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// Cluster API's in-place hooks on workers, called by its real MachineDeployment and Machine controllers.

const noSurge = "{type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"

// While a Cluster has this annotation, Cluster API does not begin its upgrade.
const underReview = "before-upgrade.hook.cluster.cluster.x-k8s.io/review"

// workerClass gives the class's workers a rollout strategy, and the class the versions of a chain, if any.
func workerClass(strategy string, versions ...string) func(rig.Object) {
	return func(o rig.Object) {
		if o.Str("kind") != rig.ClusterClass.Kind {
			return
		}
		o.Items("spec.workers.machineDeployments")[0].Set("rollout.strategy", rig.Parse(strategy))
		if versions != nil {
			o.Set("spec.kubernetesVersions", versions)
		}
	}
}

func (j jobTest) awaitWorkersRolled(version string) {
	j.T.Helper()
	j.c.AwaitSettled(version)
	for _, worker := range j.c.Workers() {
		j.expect(!slices.Contains(rig.UIDs(j.before), worker.UID()), "worker %s was kept", worker.Name())
	}
	j.expect(j.starts() == 0, "%d Machines were claimed", j.starts())
}

func (j jobTest) callUpdateMachine(name string) rig.Object {
	j.T.Helper()
	return j.Capstan.Call("UpdateMachine", rig.Object{"desired": rig.Object{"machine": j.machine(name)}})
}

func TestUpdateMachineRefreshesSnapsBehindTheGate(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{2}, Variable: inPlace, Edit: workerClass(noSurge)})
	for _, worker := range j.workers() {
		j.Snap.Script(worker, holdRefresh)
	}
	j.c.SetVersion("v1.34.0")
	j.Await("a worker is refreshing", func() bool { return len(j.Snap.Refreshed()) == 2 })
	first := j.Snap.Refreshed()[1]
	second := rig.Filter(j.workers(), func(name string) bool { return name != first })[0]

	// Cluster API has already written the new version into the Machine's spec. That is not "done".
	response := j.callUpdateMachine(first)
	j.expect(j.machine(first).Str("spec.version") == "v1.34.0" && hookHolds(response), "UpdateMachine answered %s", rig.JSON(response))

	j.SetNode("c-cp-0", false, "")
	j.Snap.Release(first)
	j.Snap.Release(second)
	j.Await("Cluster API says why the second worker waits", func() bool {
		return rig.Mentions(j.machine(second).Condition("Updating").Str("message"), "the gate is shut", "c-cp-0")
	})
	j.expectStandstill()
	j.expectRefreshed("c-cp-0", first)

	j.SetNode("c-cp-0", true, "")
	j.awaitUpgraded("v1.34.0")
	j.expectRefreshed("c-cp-0", first, second)
}

func TestUpdateMachineStopsAtAFailedJob(t *testing.T) {
	const lastLine = "error execution phase kubelet-config: disk full"
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{2}, Variable: jobVariable, Edit: workerClass(noSurge)})
	j.kubelets.Script("", rig.PodScript{Idle: true, ExitCode: 1, Log: "[upgrade] Reading configuration\n" + lastLine + "\n"})
	j.kubelets.Script("c-cp-0", rig.PodScript{})
	j.c.SetVersion("v1.34.0")
	pod := j.kubelets.AwaitPod(2)
	worker := j.kubelets.MachineOf(pod)
	j.AwaitStatus(j.c.Deployments()[0], "failed", worker, pod.Owner(rig.Job), lastLine)
	j.AwaitStatus(j.c.Object(), "failed", worker, "capstan retry c -n "+j.Namespace)
	j.AwaitReason("JobFailed", worker, lastLine)
	j.awaitCondition(j.c, nodesUpToDate, "False", "Failed")
	j.Await("Cluster API names the Job", func() bool {
		return rig.Mentions(j.machine(worker).Condition("Updating").Str("message"), pod.Owner(rig.Job))
	})
	j.expectStandstill()
	j.expectPods("c-cp-0 true", worker+" false")

	// Cluster API cannot replace a Machine that it has begun to update in place, so the skip is no way out of this.
	j.c.Annotate(rig.Skip, "v1.34.0:in-place")
	j.awaitCondition(j.c, nodesUpToDate, "False", "Held", worker, "delete")
	j.awaitUpgradesMetric("held", 1)
	for _, change := range j.History(rig.ClusterKind) {
		j.expect(change.New.Annotation(rig.Status) != "done", "the Cluster said %q before its workers were done", change.New.Annotation(rig.Message))
	}

	j.c.Annotate(rig.Skip, nil)
	j.Await("the worker fails again", func() bool { return len(j.kubelets.Pods()) == 3 && j.c.Object().Annotation(rig.Status) == "failed" })
	j.kubelets.Script("", rig.PodScript{})
	j.CLI("retry", "c").OK(t)

	// This management cluster has no CAAPH, of which the server would log.
	wait := j.CLI("status", "c", "--wait")
	j.expect(wait.Code == 0 && !logLine.MatchString(wait.Stdout+wait.Stderr), "status --wait gave %+v", wait)
	j.awaitUpgraded("v1.34.0")
	j.AwaitStatus(j.c.Object(), "done")
	j.expect(len(j.kubelets.Pods()) == 5, "%d pods ran, want 5", len(j.kubelets.Pods()))
}

var logLine = regexp.MustCompile(`(?m)^\S+Z (debug|info|warning|error) `)

func TestInPlaceHooksDeclineOtherClusters(t *testing.T) {
	for name, variable := range map[string]string{"no variable": "", "the gate alone": "upgrade: {}"} {
		t.Run(name, func(t *testing.T) {
			j := newJobTest(t, rig.ClusterSpec{Workers: []int{1}, Variable: variable, Edit: workerClass(noSurge)})
			j.c.SetVersion("v1.34.0")
			j.awaitWorkersRolled("v1.34.0")
			for _, write := range j.writes() {
				reports := rig.Mentions(write.RequestURI, "/events") || rig.Mentions(write.RequestURI, "/clusters/c/status?") || isHistoryWrite(write)
				j.expect(variable != "" && reports, "Capstan wrote more than the gate's Event, its conditions and the history: %v", write)
			}
		})
	}
}

func TestInPlaceHooksClaimTheVersionAlone(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{Workers: []int{1}, Variable: jobVariable, Edit: workerClass(noSurge)})
	set := func(version string) rig.Object {
		return rig.Parse("machineSet: {metadata: {namespace: %s}, spec: {clusterName: c, template: {spec: {version: %s}}}}", j.Namespace, version)
	}
	for version, want := range map[string]string{
		"v1.34.0": `[{"op":"replace","path":"/spec/template/spec/version","value":"v1.34.0"}]`,
		"v1.33.1": "", "v1.33.0": "", "latest": "",
	} {
		response := j.Capstan.Call("CanUpdateMachineSet", rig.Object{"current": set("v1.33.1"), "desired": set(version)})
		patch, err := base64.StdEncoding.DecodeString(response.Str("machineSetPatch.patch"))
		j.expect(err == nil && hookPasses(response) && string(patch) == want, "to %s: %s, with the patch %s", version, rig.JSON(response), patch)
	}

	// No executor changes a machine's size, so workers that get a new one with their version are replaced.
	j.c.Annotate(underReview, "") // so that Cluster API takes both changes at once
	j.c.SetVersion("v1.34.0")
	j.c.AwaitHeld(underReview)
	j.Patch(j.Get(rig.TemplateOf(rig.InfraMachine), "c"), "spec: {template: {spec: {size: large}}}")
	j.c.Annotate(underReview, nil)
	j.awaitWorkersRolled("v1.34.0")
}

// In a chain Cluster API moves workers over several minors at once. TestKubeadmChain shows the case that is claimed.
func TestInPlaceHooksDeclineALeapWithoutAJob(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{Workers: []int{1}, Variable: "upgrade: {inPlace: {drain: true}}",
		Edit: workerClass(noSurge, "v1.33.1", "v1.34.0", "v1.35.0")})
	j.c.SetVersion("v1.35.0")
	j.AwaitEvent("MachinesWillBeReplaced", j.c.Deployments()[0].Name(), "several minors at once")
	j.awaitWorkersRolled("v1.35.0")
}

func TestWarningsNameTheSettingThatReplacesMachines(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1, 1, 1}, Variable: jobVariable, MachineInfrastructure: true, Edit: func(o rig.Object) {
		switch o.Str("kind") {
		case rig.ClusterKind.Kind:
			workers := o.Items("spec.topology.workers.machineDeployments")
			workers[1].Set("rollout.strategy.type", "OnDelete")
			workers[2].Set("rollout.strategy", rig.Parse(noSurge))
		case rig.ClusterClass.Kind:
			o.Set("spec.patches", []rig.Object{rig.Parse(`
name: machine-image
definitions:
- selector: {apiVersion: %s, kind: StandInMachineTemplate, matchResources: {controlPlane: true}}
  jsonPatches: [{op: add, path: /spec/template/spec/image, valueFrom: {variable: builtin.controlPlane.version}}]`, rig.InfraMachine.GroupVersion())})
		}
	}})
	j.c.Annotate(underReview, "")
	j.c.SetVersion("v1.34.0")

	deployments := rig.Names(j.c.Deployments())
	warnings := [][]string{
		{deployments[0], "rollout.strategy.rollingUpdate.maxUnavailable"},
		{deployments[1], "rollout.strategy.type"},
		{"ClusterClass c", "machine-image"},
	}
	for _, parts := range warnings {
		j.expect(j.AwaitEvent("MachinesWillBeReplaced", parts...).Str("type") == "Warning", "the Event on %q is no warning", parts)
	}
	j.expectUntouched()
	for _, event := range j.Events("MachinesWillBeReplaced") {
		j.expect(!rig.Mentions(event.Str("message"), deployments[2]), "a needless warning: %s", event.Str("message"))
	}

	plan := j.CLI("plan", "c")
	for _, parts := range warnings {
		j.expect(rig.Mentions(plan.Stdout, parts...), "the plan lacks %q:\n%s%s", parts, plan.Stdout, plan.Stderr)
	}
}
