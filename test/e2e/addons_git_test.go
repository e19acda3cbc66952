package e2e

import (
	"fmt"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

// What a Git workflow does by the way: the catalog goes for a moment, and a Cluster is replaced by its manifest.
func TestAddonsOutlastAMissingCatalogAndAReplacedCluster(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	for _, policy := range chartRender(t, "watchNamespace: "+e.Namespace, "--kube-version=1.34.0", "--show-only=templates/admissionpolicy.yaml") {
		e.Apply(strings.ReplaceAll(rig.JSON(policy), "capstan-label", e.Namespace))
	}
	catalog := addonEntries{
		"app":    "ReleaseName: named\nValues: {ipam: {mode: kubernetes, pool: {size: 24}, gone: 1}, debug: true}",
		"theirs": "Values: {ipam: {mode: kubernetes}}",
	}
	e.ApplyConfigMap(addonCatalog, catalog)
	entries := addonEntries{"app": e.Entry("app", "1.0.0") + `AllowReinstall: true
ValuesTemplate: |
  {{- $name := .Cluster.metadata.name -}}
  ipam:
    mode: {{ $name }}
    gone: null
    pool: {owner: "{{ $name }}"}
    {{- if eq $name "c" }}
    zone: a
    {{- end }}
  {{- if eq $name "other" }}
  debug: false
  {{- end }}`}
	e.ApplyConfigMap("addons", entries)
	c := e.CreateCluster(rig.ClusterSpec{Variable: `addons: {helmChartConfig: {configMapRef: {name: addons}},
 charts: {app: {values: {ipam: {zone: b, pool: {size: 26}}}}}}`})
	app := awaitAddon(e, "app", "1.0.0")
	addonExpect(t, "the layers", e.Workload.HelmRelease("named").Values, "{debug: true, ipam: {mode: c, gone: null, zone: b, pool: {owner: c, size: 26}}}")

	e.Apply(`{apiVersion: addons.cluster.x-k8s.io/v1alpha1, kind: HelmChartProxy, metadata: {name: theirs}, spec: {
 clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: c}}, chartName: app, version: 1.0.0, repoURL: "%s",
 releaseName: theirs, namespace: %s, valuesTemplate: 'size: 3'}}`, e.Charts.URL, e.Namespace)
	e.Workload.AwaitRelease("theirs", "1.0.0")
	entries["theirs"] = e.Entry("app", "1.0.0") + "Adopt: true\nValues: {size: 3}"
	e.ApplyConfigMap("addons", entries)
	theirs := awaitAddon(e, "theirs", "1.0.0")

	e.Delete(e.Get(rig.ConfigMap, addonCatalog))
	c.SetVersion("v1.33.2")
	c.AwaitHeld("BeforeClusterUpgrade", "addon app", "waiting for the catalog")
	e.ApplyConfigMap(addonCatalog, catalog)
	c.AwaitSettled("v1.33.2")

	replace := func(labels any, flags ...string) rig.Result {
		manifest := c.Object()
		manifest.Set("metadata.labels", labels)
		delete(manifest.Map("metadata"), "resourceVersion")
		return e.Kubectl(append([]string{"replace", "-f", rig.WriteFile(t, rig.TempDir(t), "cluster.json", rig.JSON(manifest))}, flags...)...)
	}
	e.Await("the policy is in force", func() bool { return replace(nil, "--dry-run=server").Code != 0 })
	for _, labels := range []any{nil, rig.Object{rig.ClusterLabel: "other"}} {
		if result := replace(labels); result.Code == 0 || !strings.Contains(result.Stderr, `add "cluster.x-k8s.io/cluster-name: c"`) {
			t.Errorf("a replace with the labels %v: %+v", labels, result)
		}
	}
	e.Await("a manifest that has the label is taken", func() bool { return replace(rig.Object{rig.ClusterLabel: "c"}).Code == 0 })
	for name, config := range map[string]string{"refused": "addons: {charts: {}}", "taken": "upgrade: {} # no addons: none"} {
		e.Apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster,
 spec: {paused: true, infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: None, name: none}},
 metadata: {name: %s, labels: {%s: %s}, annotations: {capstan/config: "%s"}}}`, name, rig.ClusterLabel, name, config)
		if result := e.Kubectl("label", "cluster", name, rig.ClusterLabel+"-"); (result.Code == 0) != (name == "taken") {
			t.Errorf("dropping the label of a Cluster with %s: %+v", config, result)
		}
	}

	addonAwaitQuiet(e)
	addonExpectUntouched(e, app, theirs)
	addonExpect(t, "Helm's revisions", []int{e.Workload.HelmRelease("named").Revision, e.Workload.HelmRelease("theirs").Revision}, "[1, 1]")
	addonExpect(t, "the adopted values", e.Workload.HelmRelease("theirs").Values, "{size: 3}")
}

func TestAddonsWithoutAClusterClass(t *testing.T) {
	e := addonEnv(t, rig.Options{Args: []string{"--secret-check-interval=1s"}})
	e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {capstan/copy: 'true'}}, stringData: {a: b}}")
	e.Charts.Add("app", "104.1.1+up57.0.3", nil)
	stock := e.Entry("app", "104.1.1_up57.0.3") + "Secrets: [{From: key}]\nValues:\n"
	for index := range 1500 {
		stock += fmt.Sprintf("  # -- %0150d {{ .Release.Name }}\n  part%d: %0120d-\n", 0, index, 0)
	}
	e.ApplyConfigMap("addons", addonEntries{"app": stock})
	c := e.CreateCluster(rig.ClusterSpec{Classless: true, ControlPlane: 1, Variable: addonVariable("addons")})
	proxy := awaitAddon(e, "app", "104.1.1+up57.0.3")
	addonExpect(t, "values", len(e.Workload.HelmRelease("app").Values), "1500")

	copied := e.Workload.Get(rig.Secret, "key")
	e.Workload.Delete(copied)
	e.Await("the copy is back", func() bool { return e.Workload.Get(rig.Secret, "key") != nil })

	const disable = "addons: {helmChartConfig: {configMapRef: {name: addons}}, charts: {app: {enabled: false}}"
	c.Annotate("capstan/config", disable)
	e.AwaitEvent("AddonRefused", "capstan/config")
	addonExpectUntouched(e, proxy)
	addonExpect(t, "the ConfigMap's owner", e.Get(rig.ConfigMap, "addons").Owner(rig.ClusterKind), "c")
	c.Annotate("capstan/config", disable+"}")
	e.Await("the addon is uninstalled", func() bool { return addonProxy(e, "app") == nil && e.Workload.HelmRelease("app").Revision == 0 })
}
