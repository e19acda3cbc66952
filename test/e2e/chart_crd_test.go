package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

const (
	crdName   = "rolloutpolicies.capstan.cluster.x-k8s.io"
	crdPolicy = "{apiVersion: capstan.cluster.x-k8s.io/v1alpha1, kind: RolloutPolicy, metadata: {name: %s}, spec: %s}"
)

// One policy lives through all that Helm and clusterctl do to Capstan.
func TestChartCRDKeepsItsPolicies(t *testing.T) {
	t.Parallel()
	clusterctl := rig.Clusterctl(t)
	e := rig.New(t, rig.Options{Management: rig.StartBare(t, rig.CAPI114), NoCapstan: true})
	crdUnderHelm(t, e)
	chartGuardsOnlyItsOwnVariable(e.Management.In(t, "a"))
	crdRefusesWrongPolicies(t, e)
	chartTryExamples(e.Scope, t, func(o rig.Object) bool { return o.Kind() == rig.RolloutPolicy })
	crdUnderClusterctl(t, e, clusterctl)
}

func crdUnderHelm(t *testing.T, e *rig.Env) {
	dir := rig.TempDir(t)
	installRun(t, rig.Repository(""), "git", "archive", "--output", dir+"/released.tar", olderCommit, "charts")
	installRun(t, dir, "tar", "-xf", "released.tar")
	released, later := dir+"/charts/capstan", dir+"/later"
	rig.Must(t, os.CopyFS(later, os.DirFS(rig.Chart())))
	rig.WriteFile(t, later+"/files", "rolloutpolicy-crd.yaml", strings.Replace(
		chartFile(t, "charts/capstan/files/rolloutpolicy-crd.yaml"), "  names:\n", "  names:\n    shortNames: [later]\n", 1))

	// Each release is confined to the namespace that it is installed in, and has its name.
	helm := func(verb, release string, args ...string) string {
		t.Helper()
		return chartHelm(t, e.Kubeconfig, append([]string{verb, release, "--namespace", release}, args...)...).OK(t)
	}
	install := func(release, chart string) string {
		t.Helper()
		return helm("install", release, chart, "--create-namespace", chartValues(t, "{watchNamespace: %s, tls: {existingSecret: own}}", release))
	}
	install("a", released)
	helm("upgrade", "a", rig.Chart(), "--reuse-values")
	var policy rig.Object
	e.Await("a policy can be made", func() bool {
		made, err := e.Create(rig.Parse(crdPolicy, "kept", "{clusterSelector: {}, waves: [{name: all, maxConcurrent: 2}]}"))
		policy = made
		return err == nil
	})
	expect := func(after, owner string, isLater bool) {
		t.Helper()
		crd := e.Get(rig.CRD, crdName)
		if crd == nil || crd.Deleting() || e.Get(rig.RolloutPolicy, "kept").UID() != policy.UID() {
			t.Fatalf("%s lost the policy", after)
		}
		if crd.Annotation("meta.helm.sh/release-name") != owner || (crd.At("spec.names.shortNames") != nil) != isLater {
			t.Fatalf("after %s the CRD has %v and %v", after, crd.At("metadata.annotations"), crd.At("spec.names"))
		}
	}

	if notes := install("b", later); !rig.Mentions(notes, "belongs to the release a in a", "--take-ownership") {
		t.Errorf("the notes do not say whose the CRD is:\n%s", notes)
	}
	expect("a second release", "a", false)
	may := func(verb, subresource string) bool {
		return e.Allows("b", "b-capstan", rig.Object{"verb": verb, "group": rig.RolloutPolicy.Group, "resource": "rolloutpolicies", "subresource": subresource})
	}
	e.Await("the second release may watch policies", func() bool { return may("watch", "") })
	if may("patch", "") || may("patch", "status") {
		t.Error("a confined release may write to a policy")
	}

	helm("upgrade", "a", later, "--reset-then-reuse-values")
	expect("an upgrade", "a", true)
	helm("rollback", "a", "1")
	expect("a rollback to the chart without the CRD", "a", true)
	helm("upgrade", "a", later, "--reset-then-reuse-values")
	helm("uninstall", "a")
	expect("an uninstall", "a", true)
	install("a", rig.Chart())
	expect("a reinstall", "a", false)

	helm("upgrade", "b", later, "--reset-then-reuse-values", "--set=crd.install=true", "--take-ownership")
	expect("a change of owner", "b", true)
	helm("upgrade", "a", rig.Chart(), "--reset-then-reuse-values")
	expect("an upgrade of the former owner", "b", true)
	helm("upgrade", "b", later, "--reset-then-reuse-values", "--set=crd.install=false")
	expect("turning it off", "b", true)
}

func crdRefusesWrongPolicies(t *testing.T, e *rig.Env) {
	try := func(spec, want string) {
		t.Helper()
		// Not strict, as Helm 3 and many clients are not: unknown fields are pruned first.
		err := e.Client.Create(context.Background(), &unstructured.Unstructured{Object: rig.Parse(crdPolicy, "tried", spec)}, client.DryRunAll)
		if (err == nil) != (want == "") || err != nil && !rig.Mentions(err.Error(), strings.Split(want, "|")...) {
			t.Errorf("%.300s: got %v, want %q", spec, err, want)
		}
	}
	const one, canary = "waves: [{name: all}]", "selector: {matchLabels: {ring: canary}}"
	for spec, want := range map[string]string{
		"null":          "spec: Required",
		"{" + one + "}": "spec.clusterSelector: Required",
		"{clusterSelector: {}, maxFailures: -1, " + one + "}":                                   "spec.maxFailures",
		"{clusterSelector: {}, paused: 'yes', " + one + "}":                                     "spec.paused",
		"{clusterSelector: {}, namespaceSelector: {matchLabels: {'a b': c}}, " + one + "}":      "spec.namespaceSelector.matchLabels",
		"{clusterSelector: {}, maxFailures: 3, followCatalog: true, paused: true, " + one + "}": "",
	} {
		try(spec, want)
	}
	for selector, want := range map[string]string{
		"matchLabels: {example.com/Ring_1: '', a: B.c-d}":                                        "",
		"matchExpressions: [{key: a, operator: NotIn, values: [b]}, {key: c, operator: Exists}]": "",
		"matchLabels: {a/b/c: d}":                                     "matchLabels|name of a label",
		"matchLabels: {" + strings.Repeat("k", 64) + ": d}":           "matchLabels|name of a label",
		"matchLabels: {" + strings.Repeat("k", 254) + "/k: d}":        "matchLabels|name of a label",
		"matchLabels: {a: 'b,c'}":                                     "matchLabels.a",
		"matchLabels: {a: 1}":                                         "matchLabels.a",
		"matchExpressions: [{key: '', operator: Exists}]":             "[0].key",
		"matchExpressions: [{key: a, operator: Equals, values: [b]}]": "[0].operator|NotIn",
		"matchExpressions: [{key: a, operator: In, values: []}]":      "[0]|give values",
		"matchExpressions: [{key: a, operator: Exists, values: [b]}]": "[0]|give values",
		"matchExpressions: [{key: a, operator: In, values: ['-']}]":   "values[0]",
	} {
		try("{clusterSelector: {"+selector+"}, "+one+"}", want)
	}

	// The largest that the schema allows must stay within the API server's budget for rules.
	var labels, most string
	for i := range 63 {
		labels += fmt.Sprintf("%s/k%d: v, ", strings.Repeat("p", 253), i)
	}
	for i := range 20 {
		most += fmt.Sprintf("{name: w%d, selector: {matchLabels: {%s ring: r%[1]d}}}, ", i, labels)
	}
	for waves, want := range map[string]string{
		"{name: a, soak: 1h30m, maxConcurrent: 100%, " + canary + "}, {name: b, soak: 0s, maxConcurrent: 1}": "",
		most:                                   "",
		most + "{name: more}":                  "spec.waves|at most 20",
		"":                                     "spec.waves|at least 1",
		"{soak: 1h}":                           "waves[0].name: Required",
		"{name: Canary}":                       "waves[0].name",
		"{name: a, " + canary + "}, {name: a}": "a name of its own",
		"{name: a}, {name: b, " + canary + "}": "each wave but the last",
		"{name: a, selector: {ring: canary}}, {name: b}":       "each wave but the last",
		"{name: a, " + canary + "}, {name: b, " + canary + "}": "the same selector",
		"{name: a, soak: 2d}":                                  "waves[0].soak|such as 30m",
		"{name: a, soak: -1h}":                                 "waves[0].soak|such as 30m",
		"{name: a, soak: 8785h}":                               "waves[0].soak|366 days",
		"{name: a, soak: 60}":                                  "waves[0].soak",
		"{name: a, maxConcurrent: 0}":                          "waves[0].maxConcurrent",
		"{name: a, maxConcurrent: 1.5}":                        "waves[0].maxConcurrent",
		"{name: a, maxConcurrent: '2'}":                        "waves[0].maxConcurrent",
		"{name: a, maxConcurrent: 0%}":                         "waves[0].maxConcurrent",
		"{name: a, maxConcurrent: 101%}":                       "waves[0].maxConcurrent",
	} {
		try("{clusterSelector: {}, waves: ["+waves+"]}", want)
	}

	if said := e.Kubectl("explain", "rolloutpolicy.spec.waves.selector").OK(t); !rig.Mentions(said, "Selects the wave's Clusters", "Labels that must") {
		t.Errorf("kubectl explains:\n%s", said)
	}
}

// The policy moves from a CRD that Helm has installed to one that clusterctl has.
func crdUnderClusterctl(t *testing.T, source *rig.Env, binary string) {
	management := rig.StartBare(t, rig.CAPI114)
	management.InstallModuleCRDs(chartCertManager, "deploy/crds/crd-certificates.yaml", "deploy/crds/crd-issuers.yaml")
	target, clone, home := management.In(t, ""), installClone(t), rig.TempDir(t)
	installRun(t, clone, "make", "dist", "HELM="+rig.Tool(t, "helm"))

	// clusterctl wants a core provider on its books, and must find everything without the network.
	rig.WriteFile(t, home+"/cluster-api/v1.14.0", "metadata.yaml",
		"apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3\nkind: Metadata\nreleaseSeries: [{major: 1, minor: 14, contract: v1beta2}]")
	core := rig.WriteFile(t, home+"/cluster-api/v1.14.0", "components.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: capi-system}")
	config := rig.WriteFile(t, home, "clusterctl.yaml", fmt.Sprintf(`
cert-manager: {url: %s/absent/v1.18.2/cert-manager.yaml}
providers:
  - {name: cluster-api, type: CoreProvider, url: %s}
  - {name: capstan, type: RuntimeExtensionProvider, url: %s/dist/runtime-extension-capstan/v%s/runtime-extension-components.yaml}`,
		home, core, clone, installVersion(t)))
	clusterctl := func(kubeconfig string, args ...string) {
		t.Helper()
		rig.Command(t, home, []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "CLUSTERCTL_DISABLE_VERSIONCHECK=true", "GOPROXY=off",
			"CAPSTAN_IMAGE_REPOSITORY=example.com/capstan"}, append([]string{binary, "--config", config, "--kubeconfig", kubeconfig}, args...)...).OK(t)
	}
	expect := func(after string) {
		t.Helper()
		if got := target.Get(rig.RolloutPolicy, "kept"); got == nil || target.Get(rig.CRD, crdName).Deleting() ||
			rig.JSON(got["spec"]) != rig.JSON(source.Get(rig.RolloutPolicy, "kept")["spec"]) {
			t.Fatalf("after %s the policy is %v", after, got)
		}
	}

	clusterctl(management.Kubeconfig, "init", "--bootstrap=-", "--control-plane=-", "--runtime-extension=capstan")
	clusterctl(source.Kubeconfig, "move", "--to-kubeconfig", management.Kubeconfig)
	expect("a move")
	clusterctl(management.Kubeconfig, "delete", "--runtime-extension=capstan")
	expect("a delete")
	if left := append(target.List(chartClusterRole, "app.kubernetes.io/name=capstan"), target.List(chartDeployment)...); len(left) > 0 {
		t.Errorf("a delete left %q", rig.Names(left))
	}
	management.RunControllers(t, "namespace")
	target.Await("the namespace in which init probed cert-manager is gone", func() bool { return target.Get(rig.Namespace, "cert-manager-test") == nil })
	clusterctl(management.Kubeconfig, "init", "--runtime-extension=capstan")
	expect("a second init")
	target.Delete(target.Get(rig.RolloutPolicy, "kept")) // clusterctl refuses to take the CRD before that.
	clusterctl(management.Kubeconfig, "delete", "--runtime-extension=capstan", "--include-crd")
	target.Await("the CRD is gone, as asked", func() bool { return target.Get(rig.CRD, crdName) == nil })
}
