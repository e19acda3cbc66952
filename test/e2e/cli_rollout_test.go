package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

// awaitInOrder repeats a command, which must succeed each time, until it prints every part. Then it checks their order.
func (u cliUser) awaitInOrder(args []string, parts ...string) {
	u.T.Helper()
	var output string
	u.Await(fmt.Sprintf("capstan %q prints %q", args, parts), func() bool {
		output = u.run(0, args...)
		return rig.Mentions(strings.Join(strings.Fields(output), " "), parts...)
	})
	expectInOrder(u.T, output, parts...)
}

// Every Capstan sees every policy, so this has a management cluster of its own.
func TestLongCLIFollowsARollout(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{Management: rig.StartManagement(t, rig.CAPI114)})
	cli, dir, ns := newCLIUser(e), rig.TempDir(t), e.Namespace
	expectInOrder(t, cli.run(0, "rollout"), "the CRD rolloutpolicies.capstan.cluster.x-k8s.io is not installed")
	cli.run(1, "rollout", "--wait")
	e.Management.InstallRolloutPolicies()
	expectInOrder(t, cli.run(0, "rollout"), "there are no RolloutPolicies")
	expectInOrder(t, cli.run(1, "rollout", "edge", "--wait"), "there is no RolloutPolicy edge")

	// The Clusters share a workload API server, so each has a release of its own. By name, the canary comes last.
	const canary, other = "try", "prod"
	for version, template := range map[string]string{"1.0.0": "", "1.1.0": "", "1.2.0": `{{ fail "broken" }}`} {
		e.Charts.Add("cni", version, map[string]string{"templates/values.yaml": template})
	}
	configMap := func(name, version string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {cni: %q}}", name,
			fmt.Sprintf("%s\nReleaseName: %s\nValues: {tag: v%s}", e.Entry("cni", version), name, version))
	}
	askFor := func(version string, names ...string) {
		for _, name := range names {
			e.Apply("%s", configMap(name, version))
		}
	}
	askFor("1.0.0", canary, other)
	for _, name := range []string{canary, other} {
		e.CreateCluster(rig.ClusterSpec{Name: name, ControlPlane: 1, Variable: cliVariable(name), Edit: func(object rig.Object) {
			if object.Str("kind") == "Cluster" {
				object.Set("metadata.labels.ring", name)
			}
		}})
	}
	cli.run(0, "status", "--wait")

	// A commit that brings the policy with a change.
	policy := func(soak string) string {
		return fmt.Sprintf(`{apiVersion: capstan.cluster.x-k8s.io/v1alpha1, kind: RolloutPolicy, metadata: {name: edge, labels: {team: a}},
  spec: {clusterSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}},
    waves: [{name: canary, selector: {matchLabels: {ring: %s}}, soak: %s}, {name: main, maxConcurrent: 50%%}]}}`, ns, canary, soak)
	}
	rig.WriteFile(t, dir, "policy.yaml", policy("1h"))
	rig.WriteFile(t, dir, "addons.yaml", configMap(canary, "1.1.0")+"\n---\n"+configMap(other, "1.1.0"))
	const change, turn = "change cni upgrade from 1.0.0 to 1.1.0", "On the way: in wave main of RolloutPolicy edge, it waits for wave canary"
	expectInOrder(t, cli.run(0, "plan", "-A", "-f", dir, "--diff"), "2 with changes", "Order of RolloutPolicy edge",
		"1. canary, all at once, soak 1h: "+ns+"/try", "2. main, 50% at a time: "+ns+"/prod", "/try "+change, "/prod "+change, "+ tag: v1.1.0", turn)
	expectInOrder(t, cli.run(0, "plan", other, "-f", dir, "--diff"), change, "+ tag: v1.1.0", turn)
	expectInOrder(t, cli.run(1, "plan", "-A", "-f", rig.WriteFile(t, rig.TempDir(t), "p.yaml", policy("soon"))), "p.yaml:1: RolloutPolicy edge: spec.waves[0].soak")

	// A Capstan that is confined to the namespace writes no status.
	e.Apply("%s", policy("1h"))
	expectInOrder(t, cli.run(3, "rollout", "--wait", "--timeout", "1s"), "it has no status", "-n")
	expectInOrder(t, cli.run(0, "rollout", "-n", ns, "--wait"), "Within "+ns, "State Settled", "canary: 1 Cluster")
	expectInOrder(t, cli.run(0, "plan", other, "--to", "v1.34.0"), "upgrade prod-cp-0", turn)
	start := len(cli.requests())
	order := cli.json(0, "plan", "-A").Items("order")[0]
	expectKeys(t, order.Items("waves")[0], "clusters maxConcurrent name soak")
	if lists := rig.Filter(cli.requests()[start:], func(r rig.Request) bool { return r.Verb == "list" && strings.Contains(r.RequestURI, "/configmaps") }); len(lists) != 1 {
		t.Errorf("the ConfigMaps are listed by %v", lists)
	}

	// While no Capstan runs, the status stays Settled.
	e.Capstan.Stop()
	confined := slices.Index(e.Capstan.Args, "--namespace")
	e.Capstan.Args = slices.Delete(e.Capstan.Args, confined, confined+2)
	e.Capstan.Start()
	expectInOrder(t, cli.run(0, "rollout", "-l", "team=a", "--wait"), "Policy edge State Settled")
	expectInOrder(t, cli.run(0, "rollout", "-l", "team=b"), "no RolloutPolicies with those labels")
	cli.expectCompletion("rollout ", "edge")
	e.Capstan.Stop()
	askFor("1.1.0", other, canary)
	expectInOrder(t, cli.run(0, "rollout", "edge"), "State Settled")
	expectInOrder(t, cli.run(3, "rollout", "edge", "--wait", "--timeout", "1s"), "0/1 1 waiting", "timed out: RolloutPolicy edge: Progressing: addon cni 1.1.0")
	e.Apply("%s", policy("2h"))
	expectInOrder(t, cli.run(0, "rollout"), "Stale Capstan has not seen the last edit")

	watch, wait := cli.start("rollout", "--watch"), cli.start("rollout", "edge", "--wait")
	e.Capstan.Start()
	cli.awaitOutput(watch, "AwaitingWave: waiting for wave canary, which soaks until")
	cli.awaitOutput(wait, "1 of 2 done; waiting for wave canary, which soaks until")
	cli.awaitInOrder([]string{"rollout"}, "addon cni 1.1.0: Progressing", "canary [####################] 1/1", "main [--------------------] 0/1 1 waiting")
	cli.awaitInOrder([]string{"plan", other, "--diff"}, change, "+ tag: v1.1.0", "waiting for wave canary")
	cli.awaitInOrder([]string{"status", other}, "State held", "Policy edge: wave main (2 of 2)")

	// The documented role is enough, and without the policies a status is still right.
	tenant := rig.Issue("tenant")
	viewer := cliUser{e, "tenant", rig.WriteFile(t, rig.TempDir(t), "kubeconfig", rig.Kubeconfig(e.Management.URL, ns, fmt.Sprintf("client-certificate-data: %s, client-key-data: %s",
		base64.StdEncoding.EncodeToString([]byte(tenant.Cert)), base64.StdEncoding.EncodeToString([]byte(tenant.Key)))))}
	grantDocumentedRole(e, "tenant")
	exits := func(code int, args ...string) func() bool {
		return func() bool { return rig.RunCLI(t, viewer.environ(), args...).Code == code }
	}
	e.Await("the documented role is enough", exits(0, "rollout", "-n", ns))
	e.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: tenant}, rules: [{resources: ["*"], verbs: [get, list, watch],
		apiGroups: ["", apiextensions.k8s.io, cluster.x-k8s.io, runtime.cluster.x-k8s.io, controlplane.cluster.x-k8s.io, addons.cluster.x-k8s.io]}]}`)
	e.Await("the policies are forbidden", exits(1, "rollout"))
	viewer.awaitInOrder([]string{"status", other}, "State held", "waiting for wave canary", "Policy unknown")
	viewer.awaitInOrder([]string{"status"}, "prod held", "waiting for wave canary", "try settled")

	e.Apply("%s", policy("1s"))
	cli.expectExit(wait, 0)

	// Straight after each edit, the wait ends with what becomes of that edit.
	askFor("1.2.0", canary, other)
	expectInOrder(t, cli.run(1, "rollout", "--wait"), "addon cni 1.2.0: Halted", "Failed: "+ns+"/try", "RolloutPolicy edge: Halted")
	askFor("1.1.0", other, canary)
	cli.run(0, "rollout", "--wait")
	askFor("latest", other)
	expectInOrder(t, cli.run(1, "rollout", "--wait"), "no change is open, but "+ns+"/prod is failed", `cannot be "latest"`)
	cli.expectNoWrite()
}
