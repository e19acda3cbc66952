package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

func TestPlanPreviewsACommit(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	e.Charts.Add("cni", "1.0.0", nil)
	e.Charts.Add("cni", "1.1.0", nil)
	const before, after = "Values: {ipam: {mode: kubernetes, pool: a}, debug: true}", "Values: {ipam: {mode: cluster-pool, pool: a}}"
	e.ApplyConfigMap(addonCatalog, map[string]string{"cni": e.Entry("cni", "1.0.0")})
	e.ApplyConfigMap("addons", map[string]string{"cni": before})
	cli, fleet := newCLIUser(e), "fleet="+e.Namespace
	catalog := "--defaults-namespace=" + e.Namespace // No Service tells where the rig's Capstan runs.
	run := func(code int, args ...string) string { t.Helper(); return cli.run(code, append(args, catalog)...) }
	create := func(name string, classless bool) {
		e.CreateCluster(rig.ClusterSpec{Name: name, ControlPlane: 1, Classless: classless, Variable: cliVariable("addons"),
			Edit: func(object rig.Object) {
				if object.Str("kind") == "Cluster" {
					object.Set("metadata.labels.fleet", e.Namespace)
				}
			}})
		run(0, "status", name, "--wait")
	}

	dir := rig.TempDir(t)
	write := func(name, text string, args ...any) string {
		return rig.WriteFile(t, dir, name, fmt.Sprintf(text, args...))
	}
	configMap := func(name, entry string) {
		write(name+".yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {cni: %q}}", name, entry)
	}
	cluster := func(name, version string) string {
		return write(name+".yaml", `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: %s, labels: {fleet: %s}},
  spec: {topology: {classRef: {name: a}, version: %s, variables: [{name: clusterConfig, value: %s}]}}}`, name, e.Namespace, version, cliVariable("addons"))
	}
	preview := []string{"plan", "-A", "-l", fleet, "-f", dir, "--diff"}
	cost := func() int {
		start := len(cli.requests())
		run(0, preview...)
		return len(cli.requests()) - start
	}

	create("a", false)
	configMap("addons", before)
	expectInOrder(t, run(0, preview...), "1 Cluster: 0 with changes")
	one := cost()
	create("b", false)
	create("edge", true)
	if three := cost(); three != one {
		t.Errorf("one Cluster costs %d requests, and three cost %d", one, three)
	}
	t.Logf("a preview costs %d requests", one)
	expectInOrder(t, run(0, "addons"), "cni 1.0.0 1.0.0 1.0.0 deployed 3 a, b, edge")
	expectInOrder(t, run(0, "status", "-A", "-l", fleet+",!absent"), " a settled", " b settled", " edge settled")
	expectInOrder(t, run(1, "status", "-l", "fleet=none", "--wait"), "no Clusters with those labels")

	// An edit of the catalog alone changes no Cluster, and is pending on each.
	configMap(addonCatalog, e.Entry("cni", "1.1.0"))
	expectInOrder(t, run(0, preview...), "0 with changes", "3 Clusters:", "pending cni", "upgrade from 1.0.0 to 1.1.0")

	configMap("addons", after)
	configMap("unrelated", "")
	write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: token}}")
	raised := cluster("a", "1.34.0")
	cluster("new", "v1.34.0")
	diff := []string{"change cni upgrade from 1.0.0 to 1.1.0", "- debug: true", "ipam:", "- mode: kubernetes", "+ mode: cluster-pool"}
	text := run(0, preview...)
	expectInOrder(t, text, "4 Clusters: 4 with changes", e.Namespace+"/a Kubernetes: v1.33.1 -> v1.34.0", diff[0], "Control plane: in place to v1.34.0",
		"2 Clusters: "+e.Namespace+"/b, "+e.Namespace+"/edge", diff[0], "/new New Cluster: v1.34.0", "wait cni to 1.1.0",
		"Not used:", "secret.yaml:1: Secret token", "Not used:", "ConfigMap "+e.Namespace+"/unrelated")
	expectInOrder(t, text, diff...)
	json := cli.json(0, append(preview, catalog)...)
	expectKeys(t, json, "groups items order unused")
	expectKeys(t, json.Items("unused")[0], "file kind line message name namespace")
	if len(json.Items("items")) != 4 || len(json.Items("groups")) != 3 || !json.Items("items")[3].Bool("new") {
		t.Errorf("the JSON says %v", json)
	}
	expectInOrder(t, run(0, "plan", "a", "-f", raised), "-> v1.34.0", "upgrade a-cp-0", "Hand-over")
	expectInOrder(t, run(0, "plan", "new", "-f", dir), "the new Cluster", "wait cni", "Not used:", "Cluster "+e.Namespace+"/a")

	cluster("a", "v1.35.0")
	expectInOrder(t, run(1, preview...), "1 with a refusal", "/a Refused: Cluster API rejects", "skips a minor")
	cluster("a", "1.34")
	expectInOrder(t, run(1, preview...), "a.yaml:1: Cluster "+e.Namespace+"/a: spec.topology.version must be a whole version")
	rig.Must(t, os.Remove(raised))
	twin := write("twin.yaml", "{kind: ConfigMap, metadata: {name: addons}}")
	expectInOrder(t, run(1, preview...), "twin.yaml:1", "it is also at", "addons.yaml:1")
	write("twin.yaml", "kind: cluster")
	expectInOrder(t, run(1, preview...), `twin.yaml:1: there is no kind "cluster"`)
	rig.Must(t, os.Remove(twin))
	expectInOrder(t, run(1, "plan", "-f", dir+"/secret.yaml"), "Not used", "nothing in the files was used")

	bare := rig.WriteFile(t, rig.TempDir(t), "edge.yaml", "{kind: Cluster, metadata: {name: edge, annotations: {capstan/config: 'upgrade: {soak: soon}'}}}")
	expectInOrder(t, run(1, "plan", "edge", "-f", bare), "Refused", "soak")
	cli.expectNoWrite()

	// The server then does what the preview said.
	e.ApplyConfigMap(addonCatalog, map[string]string{"cni": e.Entry("cni", "1.1.0")})
	expectInOrder(t, run(0, "status", "b"), "State settled", "cni 1.0.0 1.0.0 deployed pending from the catalog: it would upgrade from 1.0.0 to 1.1.0")
	expectInOrder(t, run(0, "addons", "cni", "-A", "-l", fleet), e.Namespace+"/a 1.0.0 1.0.0 1.1.0 (pending) deployed", "/b", "/edge")
	row := cli.json(0, "addons", catalog).Items("items")[0]
	expectKeys(t, row, "blocker catalog catalogAhead cluster deployed detail name namespace pending reason state wanted")
	if !row.Bool("catalogAhead") {
		t.Errorf("the catalog is not ahead in %v", row)
	}
	e.ApplyConfigMap("addons", map[string]string{"cni": after})
	e.Workload.AwaitRelease("cni", "1.1.0")
	if values := rig.JSON(e.Workload.HelmRelease("cni").Values); !strings.Contains(values, "cluster-pool") || strings.Contains(values, "debug") {
		t.Errorf("the release has the values %s", values)
	}
}
