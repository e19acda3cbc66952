package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"capstan.test/e2e/rig"
)

const addonCatalog = "default-helm-addons-config"

type addonEntries = map[string]string

func addonVariable(configMap string) string {
	return "addons: {helmChartConfig: {configMapRef: {name: " + configMap + "}}}"
}

// addonEnv publishes the chart "app" at 1.0.0, 1.1.0 and 1.2.0.
func addonEnv(t *testing.T, options rig.Options) *rig.Env {
	t.Helper()
	t.Parallel()
	e := rig.New(t, options)
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		e.Charts.Add("app", version, nil)
	}
	return e
}

// addonCluster has a hosted control plane, and takes its addons from the ConfigMap "addons".
func addonCluster(e *rig.Env, entries addonEntries) *rig.Cluster {
	e.T.Helper()
	e.ApplyConfigMap("addons", entries)
	return e.CreateCluster(rig.ClusterSpec{Variable: addonVariable("addons")})
}

func addonProxy(e *rig.Env, addon string) rig.Object {
	if proxies := e.List(rig.HelmChartProxy, "capstan/addon="+addon); len(proxies) == 1 {
		return proxies[0]
	}
	return nil
}

// awaitAddon waits until Capstan has its proof for the spec as it stands, and Helm agrees.
func awaitAddon(e *rig.Env, addon, version string) (proxy rig.Object) {
	e.T.Helper()
	e.Await("addon "+addon+" is proved deployed at "+version, func() bool {
		proxy = addonProxy(e, addon)
		return strings.HasPrefix(proxy.Annotation("capstan/deployed"), version+" ")
	})
	release := e.WorkloadServer.In(e.T, proxy.Str("spec.namespace")).HelmRelease(proxy.Str("spec.releaseName"))
	if release.Status != "deployed" || release.ChartVersion != version {
		e.T.Fatalf("addon %s was called deployed at %s, but Helm has %+v", addon, version, release)
	}
	return proxy
}

func addonExpectUntouched(e *rig.Env, proxies ...rig.Object) {
	e.T.Helper()
	for _, before := range proxies {
		now := e.Get(rig.HelmChartProxy, before.Name())
		if now.UID() != before.UID() || now.Deleting() || now.Int("metadata.generation") != before.Int("metadata.generation") {
			e.T.Fatalf("proxy %s was touched:\n%s\n%s", before.Name(), rig.JSON(before["spec"]), rig.JSON(now))
		}
	}
}

func addonExpect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if rig.JSON(got) != rig.JSON(rig.Parse("value: " + want)["value"]) {
		t.Errorf("%s: got %s, want %s", what, rig.JSON(got), want)
	}
}

func addonRequests(e *rig.Env) []rig.Request {
	return rig.Filter(slices.Concat(e.Capstan.Requests(), e.WorkloadRequests()), func(r rig.Request) bool { return r.Verb != "watch" })
}

// addonAwaitQuiet waits for two seconds in which Capstan asks nothing of either API server.
func addonAwaitQuiet(e *rig.Env) (requests int) {
	e.T.Helper()
	since := time.Now()
	e.Await("Capstan falls quiet", func() bool {
		if now := len(addonRequests(e)); now != requests {
			requests, since = now, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
	return requests
}

// addonExpectIdle gives Capstan cause to look at the Cluster again, and expects that to cost no request.
func addonExpectIdle(e *rig.Env, c *rig.Cluster) {
	e.T.Helper()
	before := addonAwaitQuiet(e)
	c.Annotate("example.com/touched", time.Now().String())
	if addonAwaitQuiet(e) != before {
		e.T.Errorf("a settled cluster cost %d requests", len(addonRequests(e))-before)
	}
}

func TestAddonsFollowTheirEntriesWithoutAHook(t *testing.T) {
	e := addonEnv(t, rig.Options{NoCapstan: true})
	e.Capstan = e.NewCapstan().Start()
	values := "Values: {enabled: yes, mode: 0644, tag: '1.10', text: '{{ .Literal }} {{{'}\nValuesTemplate: |-\n  {{- /* trims */ -}}\n  cluster: {{ .Cluster.metadata.name -}}"
	c := addonCluster(e, addonEntries{"one": e.Entry("app", "1.0.0") + values, "two": e.Entry("app", "1.0.0")})
	first, two := awaitAddon(e, "one", "1.0.0"), awaitAddon(e, "two", "1.0.0")
	addonExpect(t, "values", e.Workload.HelmRelease("one").Values, `{cluster: c, enabled: true, mode: 420, tag: "1.10", text: "{{ .Literal }} {{{"}`)
	addonExpect(t, "owner", first.Owner(rig.ClusterKind), "c")
	awaitWritten(e, c, standing{})
	addonExpectIdle(e, c)

	before := len(e.Capstan.Requests())
	e.ApplyConfigMap("newer", addonEntries{"one": e.Entry("app", "1.1.0"), "two": "# reworded\n" + e.Entry("app", "'1.0.0'")})
	c.SetVariable(addonVariable("newer"), "")
	addonExpect(t, "wait on an upgrade", awaitAddon(e, "one", "1.1.0").At("spec.options.wait"), "true")
	addonExpect(t, "values left", len(e.Workload.HelmRelease("one").Values), "0")
	for _, request := range e.Capstan.Requests()[before:] {
		if strings.Contains(request.RequestURI, two.Name()) {
			t.Errorf("an unchanged addon cost %s", request)
		}
	}

	e.ApplyConfigMap("newer", addonEntries{"one": e.Entry("app", "1.0.0")})
	awaitAddon(e, "one", "1.0.0")
	e.AwaitEvent("AddonChanging", "one", "roll back from 1.1.0 to 1.0.0")
	e.AwaitEvent("AddonOrphaned", "two")
	c.SetVariable("addons: {helmChartConfig: {configMapRef: {name: newer}}, charts: {one: {chartVersion: 1.2.0}}}", "")
	one := awaitAddon(e, "one", "1.2.0")

	awaitWritten(e, c, standing{})
	addonAwaitQuiet(e)
	e.Capstan.Kill()
	before = len(e.Capstan.Requests())
	e.Capstan.Start()
	e.Await("Capstan is watching again", func() bool { return strings.Count(e.Capstan.Log(), "watching the management cluster") == 2 })
	addonExpectIdle(e, c)
	for _, request := range rig.Filter(e.Capstan.Requests()[before:], rig.Request.IsWrite) {
		if !strings.Contains(request.RequestURI, "/events") {
			t.Errorf("a restart cost %s", request)
		}
	}
	addonExpectUntouched(e, one, two)
	addonExpect(t, "the same proxy", one.UID() == first.UID(), "true")
}

func TestAddonsTakeTheCatalogOnlyWithANewVersionAndAreRestored(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	e.ApplyConfigMap(addonCatalog, addonEntries{"app": e.Entry("app", "1.0.0") + "Enabled: true", "offered": e.Entry("app", "1.0.0")})
	c := e.CreateCluster(rig.ClusterSpec{Variable: "addons: {charts: {}}"})
	proxy := awaitAddon(e, "app", "1.0.0")
	awaitWritten(e, c, standing{})
	e.ApplyConfigMap(addonCatalog, addonEntries{"app": e.Entry("app", "1.1.0") + "Enabled: true"})
	addonExpectIdle(e, c)
	addonExpectUntouched(e, proxy)

	e.Patch(proxy, "{metadata: {labels: {cluster.x-k8s.io/cluster-name: null}}, spec: {version: 1.2.0, valuesTemplate: 'edited: true', options: {skipCRDs: true}}}")
	e.AwaitEvent("AddonRestored", proxy.Name())
	observed := func(o rig.Object) bool { return o.Int("status.observedGeneration") == o.Int("metadata.generation") }
	e.Await("CAAPH has undone whatever it made of the edit", func() bool {
		return observed(addonProxy(e, "app")) && rig.Every(e.List(rig.HelmReleaseProxy), func(release rig.Object) bool {
			return observed(release) && release.Is("Ready") && release.Str("spec.version") == "1.0.0"
		})
	})
	restored := awaitAddon(e, "app", "1.0.0")
	addonExpect(t, "the restored spec", restored["spec"], rig.JSON(proxy["spec"]))
	addonExpect(t, "the restored label", restored.Label(rig.ClusterLabel), "c")

	c.SetVersion("v1.34.0")
	c.AwaitSettled("v1.34.0")
	addonExpect(t, "the version after the upgrade", e.Workload.HelmRelease("app").ChartVersion, "1.1.0")
	e.Delete(proxy)
	e.Await("the proxy is made again", func() bool { return !slices.Contains([]string{"", proxy.UID()}, addonProxy(e, "app").UID()) })
	awaitAddon(e, "app", "1.1.0")
	addonExpect(t, "proxies", len(e.List(rig.HelmChartProxy)), "1")
	addonExpect(t, "the catalog's owner", e.Get(rig.ConfigMap, addonCatalog).Owner(rig.ClusterKind), `""`)
}

func TestAddonsThatAreWrongHoldOnlyTheStartAndTouchNothing(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	c := e.ApplyCluster(rig.ClusterSpec{Variable: addonVariable("addons")})
	c.AwaitHeld("BeforeClusterCreate", "addons does not exist")
	e.ApplyConfigMap("addons", addonEntries{"one": e.Entry("app", "1.0.0"), "two": e.Entry("app", "1.0.0") + "Nmespace: x"})
	c.AwaitSettled("v1.33.1")
	e.AwaitEvent("AddonEntryDoubtful", "two", "did you mean Namespace?")
	one := awaitAddon(e, "one", "1.0.0")

	e.ApplyConfigMap("addons", addonEntries{"one": e.Entry("app", "1.1.0") + "\tValues: {}", "two": e.Entry("app", "1.1.0")})
	e.AwaitEvent("AddonRefused", "one", "line 5", "bad YAML")
	two := awaitAddon(e, "two", "1.1.0")
	awaitWritten(e, c, standing{unmet: []string{addonsReady}})
	addonExpectIdle(e, c)
	e.Delete(e.Get(rig.ConfigMap, "addons"))
	c.SetVersion("v1.34.0")
	c.AwaitHeld("BeforeClusterUpgrade", "addons does not exist")
	awaitWritten(e, c, standing{open: "v1.34.0", unmet: []string{addonsReady, nodesUpToDate}})
	addonExpectIdle(e, c)
	gate := e.Capstan.Call("AfterControlPlaneUpgrade", rig.Object{"cluster": c.Object(), "kubernetesVersion": "v1.33.1"})
	addonExpect(t, "the gate's wait: "+gate.Str("message"), gate.Int("retryAfterSeconds"), "0")

	c.Annotate("capstan/skip", "v1.34.0:addons")
	c.AwaitSettled("v1.34.0")
	addonExpectUntouched(e, one, two)
}

func TestAddonsInstallInOrderAndLeaveInReverse(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	entries := addonEntries{"base": e.Entry("late", "1.0.0"), "free": e.Entry("app", "1.0.0"), "a-user": e.Entry("app", "1.0.0") + "DependsOn: [base]"}
	addonCluster(e, entries)
	awaitAddon(e, "free", "1.0.0")
	e.AwaitEvent("AddonFailed", "base", "not found")
	e.AwaitEvent("AddonWaiting", "a-user", "waiting for base")
	addonExpect(t, "the dependant's proxy", addonProxy(e, "a-user"), "null")

	entries["base"] = e.Entry("app", "1.0.0") + "AllowReinstall: true"
	e.ApplyConfigMap("addons", entries)
	user, base := awaitAddon(e, "a-user", "1.0.0"), awaitAddon(e, "base", "1.0.0")

	entries["base"] = "Enabled: false"
	e.ApplyConfigMap("addons", entries)
	e.AwaitEvent("AddonRefused", "base", "a-user depends on it")
	e.Patch(user, "metadata: {finalizers: [helmchartproxy.addons.cluster.x-k8s.io, example.com/hold]}")
	entries["a-user"] += "\nEnabled: false"
	e.ApplyConfigMap("addons", entries)
	e.Await("the dependant is uninstalled", func() bool { return len(addonProxy(e, "a-user").At("metadata.finalizers").([]any)) == 1 })
	e.AwaitEvent("AddonWaiting", "a-user", "uninstall", user.Name())
	addonExpectUntouched(e, base)

	e.Patch(user, "metadata: {finalizers: null}")
	e.Await("only the third addon is left", func() bool { return len(e.List(rig.HelmChartProxy)) == 1 })
	addonExpect(t, "releases left", rig.Names(e.Workload.List(rig.ConfigMap, "app.kubernetes.io/managed-by=Helm")), "[free]")
}

func TestAddonsHoldAnUpgradeUntilDeployedButNotForALaterOutage(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	c := addonCluster(e, addonEntries{"app": e.Entry("app", "1.0.0")})
	awaitAddon(e, "app", "1.0.0")

	e.Charts.SetDown(true)
	release := e.List(rig.HelmReleaseProxy)[0]
	e.Annotate(release, "example.com/resync", "now")
	e.Await("CAAPH meets the outage", func() bool { return !e.Get(rig.HelmReleaseProxy, release.Name()).Is("Ready") })
	c.SetVersion("v1.33.2")
	c.AwaitSettled("v1.33.2")

	e.ApplyConfigMap("newer", addonEntries{"app": e.Entry("app", "1.1.0")})
	c.SetVariable(addonVariable("newer"), "v1.34.0")
	c.AwaitHeld("BeforeClusterUpgrade", "addon app", "1.1.0 is not deployed", "503")
	addonExpect(t, "the control plane", c.ControlPlane().Str("spec.version"), "v1.33.2")
	e.Charts.SetDown(false)
	e.Annotate(release, "example.com/resync", "again")
	c.AwaitSettled("v1.34.0")
	addonExpect(t, "the chart", e.Workload.HelmRelease("app").ChartVersion, "1.1.0")
}

func TestAddonsWaitForTheirKubernetesVersion(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	e.ApplyConfigMap("addons", addonEntries{"nodes": e.Entry("app", "1.0.0")})
	c := e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: addonVariable("addons") + "\nupgrade: {inPlace: {}}"})
	nodes := awaitAddon(e, "nodes", "1.0.0")
	e.ApplyConfigMap("addons", addonEntries{
		"nodes": e.Entry("app", "1.1.0") + "MinNodeVersion: 1.34",
		"plane": e.Entry("late", "1.0.0") + "MinControlPlaneVersion: 1.34"})
	e.AwaitEvent("AddonWaiting", "nodes", "MinNodeVersion")
	e.AwaitEvent("AddonWaiting", "plane", "MinControlPlaneVersion")

	c.SetVersion("v1.34.0")
	c.AwaitHeld("addon plane", "not deployed")
	addonExpect(t, "the worker", c.Workers()[0].Kubelet(), "v1.33.1")
	addonExpectUntouched(e, nodes)
	e.Charts.Add("late", "1.0.0", nil)
	e.Annotate(e.List(rig.HelmReleaseProxy, "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name="+addonProxy(e, "plane").Name())[0], "example.com/resync", "now")
	c.AwaitSettled("v1.34.0")
	awaitAddon(e, "nodes", "1.1.0")
}

func TestAddonsFollowAChainedUpgradeWithoutWorkers(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("late", "1.0.0") + "MinControlPlaneVersion: 1.34"})
	c := e.CreateCluster(rig.ClusterSpec{Variable: addonVariable("addons"), Edit: func(object rig.Object) {
		if object.Str("kind") == rig.ClusterClass.Kind {
			object.Set("spec.kubernetesVersions", []string{"v1.33.1", "v1.34.0", "v1.35.0"})
		}
	}})
	c.SetVersion("v1.35.0")
	c.AwaitHeld("addon app", "not deployed")
	addonExpect(t, "the control plane", c.ControlPlane().Str("spec.version"), "v1.34.0")
	e.Charts.Add("late", "1.0.0", nil)
	e.Annotate(e.List(rig.HelmReleaseProxy)[0], "example.com/resync", "now")
	c.AwaitSettled("v1.35.0")
	awaitAddon(e, "app", "1.0.0")
}

func TestAddonsInstallBeforeAnyNodeIsReady(t *testing.T) {
	e := addonEnv(t, rig.Options{UnreadyNodes: true})
	e.Charts.Add("pods", "1.0.0", map[string]string{"templates/pod.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: never-ready}, spec: {containers: [{name: c, image: none}]}}`})
	e.Workload.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	e.ApplyConfigMap("addons", addonEntries{
		"cloud": e.Entry("pods", "1.0.0") + "Options: {wait: true}\nMinNodeVersion: 1.33\nNamespaceLabels: {team: a}",
		"cni":   e.Entry("app", "1.0.0") + "DependsOn: [cloud]\nMinControlPlaneVersion: 1.33"})
	e.ApplyCluster(rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: addonVariable("addons")})
	awaitAddon(e, "cni", "1.0.0")
	addonExpect(t, "the node is ready", e.Node("c-cp-0").Is("Ready"), "false")
}

func TestAddonSecretsAreCopiedOnlyIfLabelledAndKeptInStep(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	target := e.WorkloadServer.In(t, e.Namespace+"-app")
	entry := fmt.Sprintf("ChartName: app\nChartVersion: 1.0.0\nRepositoryURL: %s\nNamespace: %s\nSecrets: [{From: '{cluster}-key', Name: key}]\n", e.Charts.URL, target.Namespace)
	c := addonCluster(e, addonEntries{})
	e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: c-key}, stringData: {old: first-password}}")
	e.ApplyConfigMap("addons", addonEntries{
		"app":   entry + "NamespaceLabels: {team: a, tier: b}",
		"login": e.Entry("app", "1.0.0") + "CredentialsSecret: c-kubeconfig"})
	e.AwaitEvent("AddonRefused", "app", "c-key", "capstan/copy")
	e.AwaitEvent("AddonRefused", "login", "c-kubeconfig", "capstan/copy")
	addonExpect(t, "proxies", len(e.List(rig.HelmChartProxy)), "0")
	awaitWritten(e, c, standing{unmet: []string{addonsReady}})
	addonExpectIdle(e, c)

	source := e.Get(rig.Secret, "c-key")
	e.Patch(source, "metadata: {labels: {capstan/copy: 'true'}}")
	proxy := awaitAddon(e, "app", "1.0.0")
	addonExpect(t, "the copy", target.Get(rig.Secret, "key")["data"], rig.JSON(source["data"]))
	addonExpect(t, "the label", target.Get(rig.Namespace, target.Namespace).Label("tier"), "b")

	inStep := func() bool {
		return rig.JSON(target.Get(rig.Secret, "key")["data"]) == rig.JSON(e.Get(rig.Secret, "c-key")["data"])
	}
	e.Patch(source, "{data: {old: null}, stringData: {new: second-password}}")
	e.Await("the copy is rotated", inStep)
	target.Patch(target.Get(rig.Secret, "key"), "immutable: true")
	e.Patch(source, "stringData: {new: third-password}")
	e.Await("an immutable copy is replaced", inStep)
	e.ApplyConfigMap("addons", addonEntries{"app": entry + "NamespaceLabels: {team: z}"})
	e.Await("the labels follow", func() bool {
		namespace := target.Get(rig.Namespace, target.Namespace)
		return namespace.Label("team") == "z" && namespace.Label("tier") == ""
	})
	addonAwaitQuiet(e)
	target.Delete(target.Get(rig.Secret, "key"))
	c.SetVersion("v1.33.2")
	e.Await("an upgrade brings a deleted copy back", inStep)
	c.AwaitSettled("v1.33.2")
	awaitWritten(e, c, standing{}) // An upgrade that is over before Capstan reads the Cluster has no entry.
	addonExpectIdle(e, c)
	addonExpectUntouched(e, proxy)

	told := e.Capstan.Log() + rig.JSON(e.Events("")) + rig.JSON(e.List(rig.HelmChartProxy))
	for _, password := range []string{"first-password", "second-password", "third-password"} {
		if strings.Contains(told, password) || strings.Contains(told, base64.StdEncoding.EncodeToString([]byte(password))) {
			t.Errorf("%s was given away", password)
		}
	}
}

func TestAddonIsAdoptedInPlaceAndReinstalledOnlyWithLeave(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	addonCluster(e, addonEntries{})
	e.Apply(`
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HelmChartProxy
metadata: {name: theirs}
spec:
  clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: c}}
  chartName: app
  version: 1.0.0
  repoURL: %s/
  releaseName: app
  namespace: %s
  valuesTemplate: 'size: 3'`, e.Charts.URL, e.Namespace)
	e.Workload.AwaitRelease("app", "1.0.0")
	installed := e.Workload.Get(rig.ConfigMap, "app").UID()
	e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "1.1.0")})
	e.AwaitEvent("AddonRefused", "HelmChartProxy theirs already installs", "Adopt: true")

	e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "1.1.0") + "Adopt: true\nValues: {size: 3}"})
	proxy := awaitAddon(e, "app", "1.1.0")
	addonExpect(t, "proxies", rig.Names(e.List(rig.HelmChartProxy)), "[theirs]")
	addonExpect(t, "installed anew", e.Workload.Get(rig.ConfigMap, "app").UID() != installed, "false")

	mirrored := strings.Replace(e.Entry("app", "1.2.0"), e.Charts.URL, e.Charts.URL+"/mirror", 1)
	e.ApplyConfigMap("addons", addonEntries{"app": mirrored})
	e.AwaitEvent("AddonRefused", "RepositoryURL", "AllowReinstall")
	addonExpectUntouched(e, proxy)
	e.ApplyConfigMap("addons", addonEntries{"app": mirrored + "AllowReinstall: true"})
	awaitAddon(e, "app", "1.2.0")
	addonExpect(t, "installed anew", e.Workload.Get(rig.ConfigMap, "app").UID() != installed, "true")
}

func TestAddonConfigMapIsOwnedAndGoesWithItsLastCluster(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	rig.Tool(t, "kube-controller-manager")
	e.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, immutable: true}")
	e.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}")
	e.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: free, annotations: {capstan/own: 'false'}}}")
	owners := func(name string) int { return len(e.Get(rig.ConfigMap, name).Items("metadata.ownerReferences")) }
	a := e.CreateCluster(rig.ClusterSpec{Name: "a", Variable: addonVariable("shared")})
	b := e.CreateCluster(rig.ClusterSpec{Name: "b", Variable: addonVariable("first")})
	e.Await("each owns its own", func() bool { return owners("shared") == 1 && owners("first") == 1 })

	b.SetVariable(addonVariable("free"), "")
	e.Await("b lets go", func() bool { return owners("first") == 0 })
	addonAwaitQuiet(e)
	addonExpect(t, "owners of the one that wants none", owners("free"), "0")
	b.SetVariable(addonVariable("shared"), "")
	e.Await("both own it", func() bool { return owners("shared") == 2 })

	e.Delete(a.Object())
	e.Await("it outlives the first", func() bool { return a.Object() == nil && owners("shared") == 1 })
	e.Delete(b.Object())
	e.Await("it goes with the second", func() bool { return e.Get(rig.ConfigMap, "shared") == nil })
	addonExpect(t, "ConfigMaps left", rig.Names(e.List(rig.ConfigMap)), "[first, free]")
}

func TestAddonsOfAPausedClusterWaitAndEachNamespaceKeepsItsOwn(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	other := rig.New(t, rig.Options{NoCapstan: true})
	c := addonCluster(e, addonEntries{"app": e.Entry("app", "1.0.0")})
	other.Capstan = other.NewCapstan().Start()
	other.Charts.Add("app", "2.0.0", nil)
	addonCluster(other, addonEntries{"app": other.Entry("app", "2.0.0")})
	proxy, theirs := awaitAddon(e, "app", "1.0.0"), awaitAddon(other, "app", "2.0.0")

	awaitWritten(e, c, standing{})
	c.Patch("spec: {paused: true}")
	addonAwaitQuiet(e)
	before := len(e.Capstan.Requests())
	e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "1.1.0"), "new": e.Entry("app", "1.0.0")})
	addonAwaitQuiet(e)
	addonExpect(t, "writes while paused", rig.Filter(e.Capstan.Requests()[before:], rig.Request.IsWrite), "null")
	addonExpectUntouched(e, proxy)

	c.Patch("spec: {paused: false}")
	awaitAddon(e, "app", "1.1.0")
	addonExpectUntouched(other, theirs)
}

func TestAddonsWithoutCAAPHAreReportedOnceAndFollowWhenItComes(t *testing.T) {
	t.Parallel()
	m := rig.StartBare(t, rig.CAPI114)
	e := rig.New(t, rig.Options{Management: m, NoCapstan: true})
	crd := e.Get(rig.CRD, "helmchartproxies.addons.cluster.x-k8s.io")
	e.Delete(crd)
	e.Await("the CRD is gone", func() bool { return e.Get(rig.CRD, crd.Name()) == nil })
	e.ApplyConfigMap("addons", addonEntries{"one": addonNowhere, "two": addonNowhere})
	c := e.ApplyCluster(rig.ClusterSpec{Variable: addonVariable("addons")})
	e.PatchStatus(c.Object(), `{initialization: {controlPlaneInitialized: true}, conditions: [
  {type: ControlPlaneInitialized, status: "True", reason: Initialized, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
	e.Capstan = e.NewCapstan().Start()

	e.AwaitEvent("AddonProviderMissing", "clusterctl init --addon helm")
	answer := e.Capstan.Call("BeforeClusterCreate", rig.Object{"cluster": c.Object()})
	addonExpect(t, "held: "+answer.Str("message"), answer.Int("retryAfterSeconds") > 0 && strings.Contains(answer.Str("message"), "CAAPH"), "true")
	addonExpect(t, "warnings", len(rig.Filter(e.Events(""), func(event rig.Object) bool { return event.Str("type") == "Warning" })), "1")

	e.Apply("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: %s}", crd.Name(), rig.JSON(crd["spec"]))
	e.AwaitEvent("AddonInstalling", "two")
}

// Nothing fetches it: a bare management cluster runs no CAAPH.
const addonNowhere = "{ChartName: app, ChartVersion: 1.0.0, RepositoryURL: 'https://charts.invalid'}"
