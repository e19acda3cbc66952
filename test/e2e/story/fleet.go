package story

import (
	"io"
	"os"
	"slices"
	"time"

	"capstan.test/e2e/rig"
)

var canaries, others = []string{"edge-1", "edge-2"}, []string{"edge-3", "edge-4", "edge-5", "edge-6"}

const addonsReady = "CapstanAddonsReady"

// Fleet tells how the policy in examples/rollout carries a good change through six Clusters, and halts a bad one.
// The Env needs OwnReleases, and an unconfined Capstan.
func Fleet(e *rig.Env, out io.Writer) {
	t := teller{e, out}
	t.createFleet()
	t.rollOutGoodChart()
	t.haltBadChart()
}

func (t teller) createFleet() {
	t.heading("8. Six Clusters share one ConfigMap. A RolloutPolicy makes two of them canaries.")
	t.Record(t.API, rig.HelmChartProxy)
	t.Record(t.API, rig.HelmReleaseProxy)
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.1"} { // The last is for the reader of docs/rollouts.md.
		t.Charts.Add("cni", version, rig.EmptyChart)
	}
	t.Charts.Add("cni", "1.2.0", map[string]string{"templates/values.yaml": `{{ fail "this chart is broken" }}`})
	t.ApplyConfigMap("edge-addons", map[string]string{"cni": t.Entry("cni", "1.0.0")})

	var specs []rig.ClusterSpec
	for _, name := range slices.Concat(canaries, others) {
		specs = append(specs, rig.ClusterSpec{Name: name, Variable: "addons: {helmChartConfig: {configMapRef: {name: edge-addons}}}"})
	}
	t.CreateFleet(func(name string) rig.Object {
		if slices.Contains(canaries, name) {
			return rig.Object{"fleet": "edge", "ring": "canary"}
		}
		return rig.Object{"fleet": "edge"}
	}, specs...)
	t.awaitReleases("1.0.0")

	policy, err := os.ReadFile(rig.Repository("examples/rollout/policy.yaml"))
	rig.Must(t.T, err)
	t.say("$ kubectl apply -f examples/rollout/policy.yaml")
	t.Apply(string(policy))
	t.AwaitPolicy("edge", "Settled")
	t.showPolicies("Settled")
}

// awaitReleases waits until Helm has the version on every Cluster, and Capstan knows it.
func (t teller) awaitReleases(version string) {
	for _, name := range slices.Concat(canaries, others) {
		t.Cluster(name).Releases().AwaitRelease("cni", version)
		t.Await(name+"'s addons are ready", func() bool { return t.CachedObject(rig.ClusterKind, name).Is(addonsReady) })
	}
}

func (t teller) askFor(version string) rig.Observer {
	observer := t.Observe(rig.AddonHas("cni", version))
	t.say("ConfigMap edge-addons now says ChartVersion: %s", version)
	t.ApplyConfigMap("edge-addons", map[string]string{"cni": t.Entry("cni", version)})
	return observer
}

func (t teller) rollOutGoodChart() {
	t.heading("9. One edit asks all six for a new chart. The canaries take it, and the rest wait while it soaks.")
	observer := t.askFor("1.1.0")
	t.AwaitPolicy("edge", "Progressing", "2 of 6 done", "soaks until")
	soaking := time.Now()
	t.expectShown(t.showCommand("rollout", "edge"), "addon cni 1.1.0", "soaks until")
	t.showWaiting("wave canary", "RolloutPolicy edge")

	t.heading("10. The demo cuts the hour short. The rest follow, two at a time.")
	soak := time.Since(soaking).Round(time.Second) + 8*time.Second
	policy := t.Get(rig.RolloutPolicy, "edge")
	policy.Items("spec.waves")[0].Set("soak", soak.String())
	t.Patch(policy, "spec: %s", rig.JSON(policy["spec"]))
	t.say("The policy now says soak: %v", soak)
	observer.Expect(rig.Wave{Clusters: canaries, Soak: soak}, rig.Wave{Clusters: others, MaxConcurrent: 2})
	for _, p := range observer.Passages() {
		t.say("%s  %s %s", p.Latest.Format("15:04:05.0"), p.Cluster, map[rig.Stage]string{rig.UnderWay: "starts", rig.Finished: "has it"}[p.Stage])
	}
	t.awaitReleases("1.1.0")
	t.AwaitPolicy("edge", "Settled")
}

func (t teller) haltBadChart() {
	t.heading("11. The next chart is broken. It fails on the canaries, and the rollout halts.")
	observer := t.askFor("1.2.0")
	canary := t.awaitFailedCanary(observer)
	t.AwaitPolicy("edge", "Halted", "addon cni 1.2.0", "failed on")
	t.showPolicies("Halted", "addon cni 1.2.0")
	t.expectShown(t.showCommand("rollout", "edge"), "addon cni 1.2.0", canary)
	t.showWaiting("has halted addon cni 1.2.0")

	t.heading("12. The edit is reverted. The canaries go back at once, and the rest were never touched.")
	t.askFor("1.1.0")
	t.AwaitPolicy("edge", "Settled")
	t.awaitReleases("1.1.0")
	if started := observer.Started(); !rig.Every(started, func(name string) bool { return slices.Contains(canaries, name) }) {
		t.T.Fatalf("the broken chart went to %q", started)
	}
	t.showPolicies("Settled")
	t.showHistory(canary)
}

// awaitFailedCanary returns the first canary to start, once it has failed. The other may have halted the rollout before.
func (t teller) awaitFailedCanary(observer rig.Observer) string {
	t.Await("a canary starts", func() bool { return len(observer.Started()) > 0 })
	canary := observer.Started()[0]
	t.Await("the policy says that it failed on "+canary, func() bool {
		return slices.ContainsFunc(t.Get(rig.RolloutPolicy, "edge").Items("status.changes"), func(change rig.Object) bool {
			return rig.Mentions(rig.JSON(change["failed"]), "/"+canary)
		})
	})
	return canary
}

func (t teller) showHistory(canary string) {
	t.Await("the history has the good chart and the broken one", func() bool {
		results := map[string]string{}
		for _, entry := range rig.Parse(t.CLI("history", canary, "-o", "json").OK(t.T)).Items("items") {
			results[entry.Str("to")] = entry.Str("result")
		}
		return results["1.1.0"] == "done" && results["1.2.0"] == "failed"
	})
	t.showCommand("history", canary)
}

func (t teller) expectShown(output string, parts ...string) {
	if !rig.Mentions(output, parts...) {
		t.T.Fatalf("that output lacks one of %q", parts)
	}
}

// showPolicies does nothing without kubectl, which the demo does not need otherwise.
func (t teller) showPolicies(parts ...string) {
	if rig.HasTool(t.T, "kubectl") {
		t.expectShown(t.showOutput("kubectl get rolloutpolicies", t.Kubectl("get", "rolloutpolicies").OK(t.T)), parts...)
	}
}

func (t teller) showWaiting(parts ...string) {
	condition := t.Cluster(others[0]).AwaitWaiting(addonsReady, parts...)
	t.say("%s has %s=False, %s: %s", others[0], addonsReady, condition.Str("reason"), condition.Str("message"))
}
