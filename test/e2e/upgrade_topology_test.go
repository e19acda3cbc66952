package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

// A new topology version, installed in place with the snap executor. Every test here also proves, through the
// recorder's rules, that no control-plane Machine is replaced and that no worker moves early.

func TestTopologyHandsTheVersionOver(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 3, Workers: []int{1}, Variable: inPlace})
	uids := rig.UIDs(u.c.ControlPlaneMachines())
	u.Snap.Script("c-cp-2", rig.Script{StayDown: true})

	u.c.SetVersion("v1.34.0")
	u.Await("c-cp-2 is refreshed", func() bool { return u.machine("c-cp-2").Annotation(rig.Released) == channel134 })
	u.c.AwaitHeld("c-cp-2")
	u.AwaitStatus(u.c.Object(), "in-progress", "c-cp-2")
	rig.Holds(t, aWhile, "the version waits for the last node", func() bool { return u.c.ControlPlane().Str("spec.version") == "v1.33.1" })
	u.expect(u.c.Object().Has(rig.BlockMove), "the Cluster could be moved in mid-upgrade")

	u.SetNode("c-cp-2", true, "")
	u.c.AwaitSettled("v1.34.0")
	u.awaitDone(u.c.Object())
	u.expectRefreshed("c-cp-0", "c-cp-1", "c-cp-2")
	u.expect(slices.Equal(uids, rig.UIDs(u.c.ControlPlaneMachines())), "the control plane's uids changed")
	for _, change := range u.History(rig.Machine) {
		u.expect(change.New.Name() != "c-cp-3", "the provider began a rollout")
	}

	u.SetNode(u.workers()[0], true, "v1.34.1")
	for _, hook := range []string{"AfterControlPlaneUpgrade", "AfterWorkersUpgrade", "AfterClusterUpgrade"} {
		response := u.callGate(hook)
		u.expect(hookPasses(response), "with a worker a patch ahead, %s answers %v", hook, response)
	}
}

// registerBehindAHold registers Capstan as if beside another extension, which holds BeforeControlPlaneUpgrade until
// release is called. That keeps a hand-over between its pause and Cluster API's write of the version.
func registerBehindAHold(t *testing.T, capstan *rig.Capstan) (release func()) {
	var released atomic.Bool
	server, front := faultForwarder(t, "https://"+capstan.WebhookAddr, rig.ClientTLS()), *capstan
	front.WebhookAddr = faultListen(t, "127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if released.Load() || !strings.Contains(r.URL.Path, "/beforecontrolplaneupgrade/") {
			server.ServeHTTP(w, r)
			return
		}
		faultAnswer(r, server)
		_, _ = io.WriteString(w, `{"status": "Success", "retryAfterSeconds": 2}`)
	})).Listener.Addr().String()
	front.Register()
	return func() { released.Store(true) }
}

func TestHandOverOutlastsADeadNodeARefusedWriteAndALostStep(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.Capstan = e.NewCapstan().Start().AwaitWatching()
	release := registerBehindAHold(t, e.Capstan)
	u := upgradeTest{e, e.CreateCluster(rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Variable: inPlace})}
	awaitPaused := func(want bool) {
		u.Await(fmt.Sprint("the control plane's pause is ", want), func() bool { return u.Cached(rig.ControlPlane)[0].Has(rig.Paused) == want })
	}
	u.c.SetVersion("v1.34.0")
	awaitPaused(true)

	// A provider that is paused cannot remediate.
	u.SetNode("c-cp-1", false, "")
	u.AwaitStatus(u.c.Object(), "in-progress", "c-cp-1")
	u.c.SetVariable("upgrade: {inPlace: {machineTimeout: 3s}}", "")
	awaitPaused(false)
	u.expect(u.c.ControlPlane().Str("spec.version") == "v1.33.1", "the version was handed over")
	hook := u.Capstan.Call("BeforeControlPlaneUpgrade", rig.Object{"cluster": u.c.Object(), "fromKubernetesVersion": "v1.33.1", "toKubernetesVersion": "v1.34.0"})
	u.expect(hookHolds(hook) && rig.Mentions(hook.Str("message"), "c-cp-1"), "with the provider unpaused the hook answers %v", hook)

	u.c.SetVariable(inPlace, "")
	u.SetNode("c-cp-1", true, "")
	awaitPaused(true)

	// Cluster API notes the later hooks as pending before it writes the version. If that write fails, as when the
	// provider's webhook is away, it calls them with the old version, and tries again only once they pass.
	allow := deny(u.Scope, rig.ControlPlane, "object.metadata.namespace == '"+u.Namespace+"' && object.spec.version == 'v1.34.0'", func() error {
		return u.Client.Patch(t.Context(), &unstructured.Unstructured{Object: u.c.ControlPlane()},
			client.RawPatch(types.MergePatchType, []byte(`{"spec": {"version": "v1.34.0"}}`)), client.DryRunAll)
	})
	release()
	u.Await("the write of the version has failed", func() bool {
		return slices.ContainsFunc(u.Since(0), func(c rig.Change) bool {
			return rig.Mentions(c.New.Annotation("runtime.cluster.x-k8s.io/pending-hooks"), "AfterControlPlaneUpgrade")
		})
	})
	rig.Holds(t, aWhile, "the control plane stays paused", func() bool { return u.Cached(rig.ControlPlane)[0].Has(rig.Paused) })
	allow()

	// From here on no hook call would bring the step back.
	u.Await("the control plane has the version", func() bool { return u.Cached(rig.ControlPlane)[0].Str("spec.version") == "v1.34.0" })
	u.Capstan.Kill()
	for _, machine := range u.c.ControlPlaneMachines() {
		u.Patch(machine, "spec: {version: v1.33.1}") // as before the copy, however far Capstan had got
	}
	u.c.Annotate(rig.Step, nil)
	u.Capstan.Start()
	u.awaitUpgradedInPlace()
}

func TestTopologyWithoutInPlaceReplacesMachines(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: "upgrade: {}"})
	u.Waive(rig.KeepControlPlane)

	u.c.SetVersion("v1.34.0")
	u.c.AwaitSettled("v1.34.0")
	u.AwaitNoMarks()
	u.expect(u.machine("c-cp-0") == nil, "c-cp-0 was kept")
	u.expectRefreshed()
}

func TestTopologyChainVisitsEachMinor(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1},
		Variable: `upgrade: {inPlace: {snap: {option: "channel={major}.{minor}/edge"}}}`,
		Edit: func(object rig.Object) {
			if object.Str("kind") == "ClusterClass" {
				object.Set("spec.kubernetesVersions", []string{"v1.33.1", "v1.34.0", "v1.35.0"})
			}
		}})

	u.c.SetVersion("v1.35.0")
	u.c.AwaitSettled("v1.35.0")
	u.AwaitNoMarks()
	var options []string
	for _, refresh := range u.Snap.Refreshes() {
		options = append(options, refresh.Option)
	}
	u.expect(slices.Equal(options, []string{"channel=1.34/edge", "channel=1.35/edge"}), "options: %q", options)
}

// The stand-in, like the original, shows `failed` only for a moment before it tries again.
func TestTopologyFailureStopsUntilRetry(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 3, Workers: []int{1}, Variable: inPlace})
	u.Snap.Script("c-cp-1", rig.Script{Fail: true})

	u.c.SetVersion("v1.34.0")
	u.AwaitStatus(u.c.Object(), "failed", "c-cp-1")
	u.AwaitEvent("InPlaceUpgradeFailed", "c-cp-1")
	u.c.AwaitHeld("c-cp-1", "capstan retry c -n "+u.Namespace)
	u.expectStandstill()
	failed := u.machine("c-cp-1")
	u.expect(!failed.Has(rig.UpgradeTo), "the failed Machine still has its request")
	u.expect(failed.Has(rig.SkipRemediation), "the failed Machine lost its exemption")

	u.Snap.Release("c-cp-1")
	u.c.Annotate(rig.Retry, "1")
	u.c.AwaitSettled("v1.34.0")
	u.awaitDone(u.c.Object())
	order := slices.Compact(u.Snap.Refreshed())
	u.expect(slices.Equal(order, []string{"c-cp-0", "c-cp-1", "c-cp-2"}), "refreshed %q", order)
}

func TestTopologySkipLetsAFailedUpgradeRoll(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: inPlace})
	u.Waive(rig.KeepControlPlane)
	u.Snap.Script("", rig.Script{Fail: true})
	u.c.SetVersion("v1.34.0")
	failed := u.AwaitStatus(u.c.Object(), "failed", "c-cp-0", "replace")

	u.c.Annotate(rig.Skip, "v1.35.0:in-place")
	rig.Holds(t, aWhile, "a skip for another version changes nothing", func() bool { return u.c.ControlPlane().Str("spec.version") == "v1.33.1" })

	u.paste(failed.Annotation(rig.Message), rig.Skip)
	u.c.AwaitSettled("v1.34.0")
	u.AwaitNoMarks()
	u.expect(u.machine("c-cp-0") == nil, "c-cp-0 was kept")
	event := u.AwaitEvent("", rig.Skip, "v1.34.0:in-place")
	u.expect(event.Str("type") == "Warning", "the skip's Event is %s", event.Str("type"))
}

// changeTemplateInMidUpgrade edits a template while the hook is held, so that the edit reaches the control plane
// together with the version, and waits until Capstan has noticed.
func (u upgradeTest) changeTemplateInMidUpgrade(kind rig.Kind, patch, field string) {
	u.Snap.Script("", holdRefresh)
	u.c.SetVersion("v1.34.0")
	u.Snap.AwaitRefresh("c-cp-0")
	u.Patch(u.Get(rig.TemplateOf(kind), "c"), patch)
	u.Snap.Release("")

	u.Await("the Cluster says what changed", func() bool { return rig.Mentions(u.c.Object().Annotation(rig.Message), field, rig.Skip) })
	rig.Holds(u.T, aWhile, "the control plane stays paused and the workers wait", func() bool {
		return u.c.ControlPlane().Has(rig.Paused) && len(u.c.ControlPlaneMachines()) == 1 &&
			u.c.Deployments()[0].Str("spec.template.spec.version") == "v1.33.1"
	})
	gate := u.callGate("AfterControlPlaneUpgrade")
	u.expect(hookHolds(gate) && rig.Mentions(gate.Str("message"), field), "the gate answers %v", gate)
}

func TestTopologyChangedConfigHoldsUntilUndone(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: inPlace})
	u.changeTemplateInMidUpgrade(rig.ControlPlane, "spec: {template: {spec: {spec: {flavour: spicy}}}}", "spec.spec")

	u.Patch(u.Get(rig.TemplateOf(rig.ControlPlane), "c"), "spec: {template: {spec: {spec: {flavour: plain}}}}")
	u.c.Annotate("e2e/nudge", "1") // Cluster API does not watch a class's templates.
	u.c.AwaitSettled("v1.34.0")
	u.awaitDone(u.c.Object())
}

func TestTopologyChangedInfrastructureRollsAfterSkip(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: inPlace, MachineInfrastructure: true})
	u.changeTemplateInMidUpgrade(rig.InfraMachine, "spec: {template: {spec: {size: large}}}", "spec.machineTemplate")

	u.Waive(rig.KeepControlPlane)
	u.c.Annotate(rig.Skip, "v1.34.0:in-place")
	u.Await("c-cp-0 is replaced", func() bool { return u.machine("c-cp-0") == nil })
	u.c.AwaitSettled("v1.34.0")
	u.AwaitNoMarks()
}

func TestTopologyWaitsForAnAnnotatedUpgrade(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: inPlace})
	u.Snap.Script("", holdRefresh)
	u.c.Annotate(rig.UpgradeTo, "revision=7")
	u.Snap.AwaitRefresh("c-cp-0")

	u.c.SetVersion("v1.34.0")
	u.c.AwaitHeld("BeforeClusterUpgrade", "revision=7")
	u.Snap.Release("")
	u.c.AwaitSettled("v1.34.0")
	u.AwaitNoMarks()
	u.expectRefreshed("c-cp-0", "c-cp-0")
}

func TestForeignClusterIsLeftAlone(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}})
	u.Waive(rig.KeepControlPlane)

	u.c.SetVersion("v1.34.0")
	u.c.AwaitSettled("v1.34.0")
	u.SetNode("c-cp-1", false, "")
	gate := u.callGate("AfterControlPlaneUpgrade")
	u.expect(hookPasses(gate), "the gate answers %v", gate)
	u.Delete(u.c.Object())
	u.Await("the Cluster is gone", func() bool { return u.c.Object() == nil })
	u.expect(u.writes() == nil, "Capstan wrote: %v", u.writes())
}

// Anyone who reaches the port can send a request, so only what the API server holds may count.
func TestForgedHookRequestsStartNothing(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: inPlace})
	forge := func(version string, edit func(rig.Object)) {
		for _, hook := range []string{"BeforeClusterUpgrade", "BeforeControlPlaneUpgrade"} {
			cluster := u.c.Object()
			cluster.Set("spec.topology.version", version)
			edit(cluster)
			u.Capstan.Call(hook, rig.Object{"cluster": cluster, "fromKubernetesVersion": "v1.33.1", "toKubernetesVersion": version,
				"controlPlaneUpgrades": []rig.Object{{"version": version}}})
		}
	}
	for _, version := range []string{"v1.34.0", "v1.33.2", "v1.33.1", "v1.32.0", "v1.36.0", "latest"} {
		forge(version, func(rig.Object) {})
	}
	forge("v1.34.0", func(cluster rig.Object) { cluster.Set("metadata.name", "absent") })

	// The real edit is held by an annotation that the forged request leaves out.
	const hold = "before-upgrade.hook.cluster.cluster.x-k8s.io/backup"
	u.c.Annotate(hold, "")
	u.c.SetVersion("v1.34.0")
	forge("v1.34.0", func(cluster rig.Object) { cluster.Set("metadata.annotations", rig.Object{}) })
	u.expectStandstill()
	u.expect(u.Marks() == nil && u.starts() == 0, "forged requests left %q and started %d Machines", u.Marks(), u.starts())

	u.Snap.Script("", holdRefresh)
	u.c.Annotate(hold, nil)
	u.Snap.AwaitRefresh("c-cp-0")
	u.Capstan.Call("BeforeClusterDelete", rig.Object{"cluster": u.c.Object()})
	rig.Holds(t, aWhile, "a forged deletion takes no mark back", func() bool { return u.machine("c-cp-0").Has(rig.Claim) })
	u.Snap.Release("")
	u.c.AwaitSettled("v1.34.0")
	u.expectRefreshed("c-cp-0")
}
