package main

import (
	"fmt"
	"strings"
	"time"

	"capstan.test/e2e/rig"
)

const (
	gateHook     = "AfterControlPlaneUpgrade"
	callsPerLoad = 20_000
)

// heldCall is a hook call that is held, with why in its message.
type heldCall struct {
	title, hook string
	request     rig.Object
	why         string
}

func shutGate(in rig.Scope) heldCall {
	return heldCall{"Shut gate", gateHook, gateRequest(in, clusterName(0), "v1.34.0"), controlPlaneMachine(clusterName(0), 0)}
}

// holdForAddon makes a Cluster's entries large. Nothing deploys them, so its open gate is held for them.
func holdForAddon(in rig.Scope, name string) heldCall {
	entries, size := addonEntries(name, "1.3.0", 1180), 0
	for _, entry := range entries {
		size += len(entry)
	}
	in.ApplyConfigMap(name+"-addons", entries)
	return heldCall{fmt.Sprintf("Held for an addon, with %d kB of entries", size/1000), gateHook, gateRequest(in, name, "v1.33.1"), "to deploy version"}
}

// holdForWindow raises a Cluster's version, and gives it a window that opens in twelve hours.
func holdForWindow(in rig.Scope, name string) heldCall {
	cluster := in.Get(rig.ClusterKind, name)
	variables := cluster.Items("spec.topology.variables")
	variables[0].Set("value.upgrade.windows", []rig.Object{{"start": time.Now().UTC().Add(12 * time.Hour).Format("15:04"),
		"duration": "4h", "timeZone": "Europe/Berlin"}})
	in.Patch(cluster, "spec: {topology: {version: v1.34.0, variables: %s}}", rig.JSON(variables))

	const hook = "BeforeClusterUpgrade"
	request := rig.Object{"kind": hook + "Request", "apiVersion": "hooks.runtime.cluster.x-k8s.io/v1alpha1",
		"cluster": gateRequest(in, name, "")["cluster"], "fromKubernetesVersion": "v1.33.1", "toKubernetesVersion": "v1.34.0"}
	return heldCall{"Held for a window", hook, request, "the next window opens"}
}

// benchHooks measures the holds in turn, in one process. It leaves the fleet as it was.
func (f *fleet) benchHooks() {
	in := f.in(0)
	defer f.store(f.original, 0)
	capstan := f.startCapstan(in.Namespace)
	defer capstan.Stop()
	capstan.awaitSettled(clustersPerTeam)
	calls := []heldCall{shutGate(in), holdForAddon(in, clusterName(1)), holdForWindow(in, clusterName(2))}
	f.Await("the addons are deploying", func() bool { return int(capstan.metric("capstan_addons", `state="deploying"`)) == len(addonNames) })
	awaitQuiet(f.T, capstan.Process, 0.01)

	rates := make([]samples, len(calls))
	for round := range *rounds + 1 {
		for i, call := range calls {
			capstan.assertHolds(call.hook, call.request, call.why)
			if perCPUSecond, _ := capstan.load(call.hook, call.request, callsPerLoad); round > 0 { // The first warms up.
				rates[i].add(perCPUSecond)
			}
		}
	}
	capstan.expectOnlyHolds((*rounds + 1) * len(calls) * callsPerLoad)
	table("Hook calls per CPU second", "Capstan", "Shut gate", "Ratio")
	for i := 1; i < len(calls); i++ {
		compare(calls[i].title, rates[i], rates[0])
	}
}

func (s subject) assertHolds(hook string, request rig.Object, why string) {
	answer := s.Call(hook, request)
	if answer.Str("status") != "Success" || answer.Int("retryAfterSeconds") == 0 || !strings.Contains(answer.Str("message"), why) {
		s.t.Fatalf("%s should be held with %q: %v", hook, why, answer)
	}
}

// expectOnlyHolds is needed because h2load sees only the HTTP status.
func (s subject) expectOnlyHolds(least int) {
	if holds, all := s.metric("capstan_hook_calls_total", `outcome="hold"`), s.metric("capstan_hook_calls_total"); holds != all || int(holds) < least {
		s.t.Fatalf("Capstan held %v calls of %v, and was to hold at least %d", holds, all, least)
	}
}
