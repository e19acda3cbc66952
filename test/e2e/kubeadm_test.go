package e2e

import (
	"cmp"
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// Upgrades under the real KubeadmControlPlane and kubeadm bootstrap managers.

// kubeadmWay is one of the two ways in which a KubeadmControlPlane keeps its Machines.
type kubeadmWay struct {
	name     string
	maxSurge int
	fewest   int    // replicas
	config   string // what its messages call the kubeadm configuration
}

var (
	byHandOver = kubeadmWay{"hand-over", 1, 1, "spec.kubeadmConfigSpec"}
	byRollout  = kubeadmWay{"rollout", 0, 3, "KubeadmConfig"}
)

func bothKubeadmWays(t *testing.T, test func(*testing.T, kubeadmWay)) {
	t.Parallel()
	for _, way := range []kubeadmWay{byHandOver, byRollout} {
		t.Run(way.name, func(t *testing.T) { test(t, way) })
	}
}

// start gives the Cluster an API server of its own, as KubeadmControlPlane takes every control-plane Node there for its.
func (way kubeadmWay) start(t *testing.T, spec rig.ClusterSpec) jobTest {
	t.Helper()
	e := newJobEnv(t, rig.Options{OwnWorkload: true})
	spec.Name, spec.Variable = "c", cmp.Or(spec.Variable, jobVariable)
	return startJobTest(e, e.UseKubeadm(spec, way.maxSurge))
}

// expectWay checks that the control plane went the given way and not the other, and that its provider is content.
func (j jobTest) expectWay(way kubeadmWay) {
	j.T.Helper()
	handedOver := slices.ContainsFunc(j.History(rig.KubeadmControlPlane), func(c rig.Change) bool { return c.Gained(rig.HandOver) })
	rolledOut := slices.ContainsFunc(j.History(rig.Machine), func(c rig.Change) bool {
		return c.New.IsControlPlane() && c.Gained("in-place-updates.internal.cluster.x-k8s.io/update-in-progress")
	})
	j.expect(handedOver == (way == byHandOver) && rolledOut == (way == byRollout), "handed over: %v; rolled out: %v", handedOver, rolledOut)
	j.Await("KubeadmControlPlane calls every Machine up to date", func() bool {
		plane := j.c.ControlPlane()
		return plane.Int("status.observedGeneration") == plane.Int("metadata.generation") && plane.Is("MachinesUpToDate")
	})
	j.expectKept()
}

// expectSteps checks the pods so far, each told as "ROLE FROM TO FIRST", and that no node got a version twice.
func (j jobTest) expectSteps(want ...[]string) {
	j.T.Helper()
	var got []string
	installed := map[string]bool{}
	for _, pod := range j.kubelets.Pods() {
		env := func(name string) string { return rig.Getenv(pod, "CAPSTAN_"+name) }
		got = append(got, env("ROLE")+" "+env("FROM_VERSION")+" "+env("VERSION")+" "+env("FIRST"))
		installed[env("NODE")+" "+env("VERSION")] = true
	}
	j.expect(slices.Equal(got, slices.Concat(want...)) && len(installed) == len(got), "the pods were %q, want %q, each on another node", got, want)
}

func controlPlaneStep(machines int, versions string) []string {
	return append([]string{"control-plane " + versions + " true"}, slices.Repeat([]string{"control-plane " + versions + " false"}, machines-1)...)
}

func workerStep(machines int, versions string) []string {
	return slices.Repeat([]string{"worker " + versions + " false"}, machines)
}

// awaitControlPlaneRolling lets the provider roll, and waits until it has begun to.
func (j jobTest) awaitControlPlaneRolling(version string) rig.Object {
	j.T.Helper()
	j.Waive(rig.KeepControlPlane)
	j.c.Annotate(rig.Skip, version+":in-place")
	var fresh []rig.Object
	j.Await("a new control-plane Machine runs "+version, func() bool {
		fresh = rig.Filter(j.Cached(rig.Machine), func(m rig.Object) bool {
			return m.IsControlPlane() && m.Kubelet() == version && !slices.Contains(rig.UIDs(j.before), m.UID())
		})
		return fresh != nil
	})
	j.AwaitNoMarks()
	return fresh[0]
}

// The example Cluster has three control-plane Machines and two MachineDeployments.
func TestKubeadmClusterKeepsEveryMachine(t *testing.T) {
	bothKubeadmWays(t, func(t *testing.T, way kubeadmWay) {
		example := rig.Parse(exampleText(t, "kubeadm-upgrader/cluster.yaml")).Map("spec.topology")
		example.Set("classRef.name", "c")
		j := way.start(t, rig.ClusterSpec{ControlPlane: 3, Edit: func(o rig.Object) {
			if o.Str("kind") == rig.ClusterKind.Kind {
				o.Set("spec.topology", example)
			}
		}})
		j.c.SetVersion("v1.34.0")
		j.awaitUpgraded("v1.34.0")
		j.expectWay(way)
		j.expectSteps(controlPlaneStep(3, "v1.33.1 v1.34.0"), workerStep(3, "v1.33.1 v1.34.0"))
		j.expect(j.Events("MachinesWillBeReplaced") == nil, "a replacement was announced")
		j.awaitJobs()
	})
}

func TestKubeadmSingleNodeOutlastsItsAPIServer(t *testing.T) {
	j := byHandOver.start(t, rig.ClusterSpec{ControlPlane: 1})
	j.Workload.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}", rig.JobNamespace)
	j.kubelets.Script("", rig.PodScript{Hold: true})
	j.c.SetVersion("v1.34.0")
	j.kubelets.AwaitPod(1)
	j.expect(!j.Node(j.before[0].Name()).Bool("spec.unschedulable"), "the only node was cordoned")

	j.WorkloadServer.Kill()
	j.AwaitStatus(j.c.Object(), "in-progress", "waiting for the workload cluster")
	j.kubelets.Script("", rig.PodScript{})
	j.WorkloadServer.Start()

	j.awaitUpgraded("v1.34.0")
	j.expectWay(byHandOver)
	j.expectSteps(controlPlaneStep(1, "v1.33.1 v1.34.0"))
	j.expect(j.Events("InPlaceUpgradeFailed") == nil, "a failure was reported")
}

// A new kubelet restarts the API server while its node stays ready. The Machine's conditions show that late, or never.
func TestKubeadmWaitsForThePodsThatRestartWithTheKubelet(t *testing.T) {
	e := newJobEnv(t, rig.Options{OwnWorkload: true})
	workload := faultBeforeWorkload(t, e)
	j := startJobTest(e, e.UseKubeadm(rig.ClusterSpec{Name: "c", ControlPlane: 1, Workers: []int{1},
		Variable: jobVariable, Edit: workerClass(noSurge)}, byHandOver.maxSurge))
	name := j.c.ControlPlaneMachines()[0].Name()
	apiServerIs := func(status string) func() bool {
		return func() bool {
			return j.CachedObject(rig.Machine, name).Condition("APIServerPodHealthy").Str("status") == status
		}
	}
	expectHeld := func() {
		t.Helper()
		rig.Holds(t, aWhile, "the Machine is not done, and the version not handed over", func() bool {
			return j.machine(name).Has(rig.Claim) && j.c.ControlPlane().Str("spec.version") == "v1.33.1"
		})
		gate := j.callGate("AfterControlPlaneUpgrade")
		j.expect(hookHolds(gate), "the gate answers %v", gate)
	}

	j.kubelets.Script(name, rig.PodScript{Linger: true})
	j.c.SetVersion("v1.34.0")
	j.Await("the Machine shows the new kubelet", func() bool { return j.CachedObject(rig.Machine, name).Kubelet() == "v1.34.0" })
	catchUp := workload.delayWatches(t)
	j.kubelets.Script(name, rig.PodScript{PodsStayDown: true})
	system := j.WorkloadServer.In(t, "kube-system")
	j.Await("the API server's pod is missing", func() bool { return system.Get(rig.Pod, "kube-apiserver-"+j.NodeName(name)) == nil })
	expectHeld()
	j.expect(apiServerIs("True")(), "the Machine's status did not lag")
	j.AwaitStatus(j.c.Object(), "in-progress", name, "kube-apiserver")

	catchUp()
	j.Await("KubeadmControlPlane has noticed", func() bool { return j.Nudge(name) == nil && apiServerIs("False")() })
	j.AwaitStatus(j.c.Object(), "in-progress", name, "APIServerPodHealthy=False")
	expectHeld()

	j.kubelets.Script(name, rig.PodScript{})
	j.awaitUpgraded("v1.34.0")
	j.expectSteps(controlPlaneStep(1, "v1.33.1 v1.34.0"), workerStep(1, "v1.33.1 v1.34.0"))

	// The gate and `status` go by the same conditions on a Machine that nobody is working on.
	system.Delete(system.Get(rig.Pod, "kube-apiserver-"+j.NodeName(name)))
	j.Await("the gate is shut", func() bool {
		gate := j.callGate("AfterControlPlaneUpgrade")
		return j.Nudge(name) == nil && hookHolds(gate) && rig.Mentions(gate.Str("message"), name, "APIServerPodHealthy=False")
	})
	group := newCLIUser(e).json(0, "status", "c").Items("groups")[0]
	j.expect(group.Items("machines")[0].Str("state") == "not-ready", "status says %v", group)
}

func TestKubeadmChain(t *testing.T) {
	bothKubeadmWays(t, func(t *testing.T, way kubeadmWay) {
		j := way.start(t, rig.ClusterSpec{ControlPlane: way.fewest, Workers: []int{1},
			Edit: workerClass(noSurge, "v1.33.1", "v1.34.0", "v1.35.0")})
		cli := newCLIUser(j.Env)
		planned := plannedUpgrades(cli.json(0, "plan", "c", "--to", "v1.35.0"))
		j.c.SetVersion("v1.35.0")
		cli.run(0, "status", "c", "--wait")
		j.expectKubelets(j.c.Machines(), "v1.35.0")
		j.expect(len(planned) == len(j.kubelets.Pods()), "the plan was %q, and %d pods ran", planned, len(j.kubelets.Pods()))
		j.awaitUpgraded("v1.35.0")
		j.expectWay(way)
		j.expectSteps(controlPlaneStep(way.fewest, "v1.33.1 v1.34.0"), controlPlaneStep(way.fewest, "v1.34.0 v1.35.0"),
			workerStep(1, "v1.33.1 v1.35.0"))
	})
}

func (j jobTest) useControlPlaneTemplate(name string) {
	j.T.Helper()
	j.Patch(j.Get(rig.ClusterClass, "c"), "spec: {controlPlane: {templateRef: {name: %s}}}", name)
	j.Await("the class is reconciled", func() bool {
		class := j.Get(rig.ClusterClass, "c")
		return class.Int("status.observedGeneration") == class.Int("metadata.generation")
	})
}

// awaitHeldForTemplate raises the version together with a change of the kubeadm configuration.
func (j jobTest) awaitHeldForTemplate(way kubeadmWay, version string) {
	j.T.Helper()
	workers := j.c.Workers()[0].Kubelet()
	j.c.Annotate(underReview, "")
	j.c.SetVersion(version)
	j.c.AwaitHeld(underReview)
	j.useControlPlaneTemplate("changed")
	j.c.Annotate(underReview, nil)

	explanation := []string{way.config + " changed beside the version", rig.Skip + "=" + version + ":in-place"}
	j.AwaitEvent("InPlaceUpgradeHeld", explanation...)
	j.Await("the control plane says why it is held", func() bool { return rig.Mentions(j.c.ControlPlane().Annotation(rig.Message), explanation...) })
	rig.Holds(j.T, 3*aWhile, "no Machine comes or goes", func() bool { return len(j.Cached(rig.Machine)) == len(j.before) })
	j.expectKept()
	j.expectKubelets(j.c.Workers(), workers)
}

func TestKubeadmTemplateChangeIsHeldUntilUndoneOrSkipped(t *testing.T) {
	bothKubeadmWays(t, func(t *testing.T, way kubeadmWay) {
		j := way.start(t, rig.ClusterSpec{ControlPlane: way.fewest, Workers: []int{1}, Edit: workerClass(noSurge)})
		kind := rig.TemplateOf(rig.KubeadmControlPlane)
		spec := j.Get(kind, "c").Map("spec")
		spec.Set("template.spec.kubeadmConfigSpec.postKubeadmCommands", []string{"sync"})
		j.Apply(rig.JSON(j.NewObject(kind, "changed", spec)))

		j.awaitHeldForTemplate(way, "v1.34.0")
		j.useControlPlaneTemplate("c")
		j.awaitUpgraded("v1.34.0")

		j.awaitHeldForTemplate(way, "v1.35.0")
		fresh := j.awaitControlPlaneRolling("v1.35.0")
		j.expect(j.Get(rig.KubeadmConfig, fresh.Name()).At("spec.postKubeadmCommands") != nil, "the new Machine lacks the change")
		j.expect(!j.c.ControlPlane().Has(rig.Message), "the control plane still says: %s", j.c.ControlPlane().Annotation(rig.Message))
	})
}

func TestKubeadmChainOverTheBoundaryIsNotBegun(t *testing.T) {
	j := byHandOver.start(t, rig.ClusterSpec{Version: "v1.34.0", ControlPlane: 1,
		Edit: workerClass(noSurge, "v1.34.0", "v1.35.0", "v1.36.0")})
	j.c.SetVersion("v1.36.0")
	j.c.AwaitHeld("from v1.34.0 to v1.36.0", "ControlPlaneKubeletLocalMode")
	j.expectUntouched()
}

func TestKubeadmFeatureGateBoundaryIsRefused(t *testing.T) {
	bothKubeadmWays(t, func(t *testing.T, way kubeadmWay) {
		j := way.start(t, rig.ClusterSpec{Version: "v1.35.0", ControlPlane: way.fewest})
		hasGate := func(machine rig.Object) bool {
			return j.Get(rig.KubeadmConfig, machine.Name()).Bool("spec.clusterConfiguration.featureGates.ControlPlaneKubeletLocalMode")
		}
		j.expect(hasGate(j.before[0]), "a Machine of 1.35 lacks the feature gate, so the refusal has no cause")

		j.c.SetVersion("v1.36.0")
		j.c.AwaitHeld("ControlPlaneKubeletLocalMode", rig.Skip+"=v1.36.0:in-place")
		j.AwaitEvent("InPlaceUpgradeHeld", "ControlPlaneKubeletLocalMode")
		j.expectUntouched()

		j.expect(!hasGate(j.awaitControlPlaneRolling("v1.36.0")), "a Machine of 1.36 has the feature gate, so the refusal has no cause")
		j.expectPods()
	})
}
