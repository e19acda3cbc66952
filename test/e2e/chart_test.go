package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

const chartCertManager = "github.com/cert-manager/cert-manager@v1.18.2"

// chartTest is a management cluster of its own, as a new user has it: Cluster API, and nothing else.
type chartTest struct {
	upgradeTest
	t       *testing.T
	system  rig.Scope
	podAddr string
}

func (c *chartTest) helm(args ...string) rig.Result {
	c.t.Helper()
	return chartHelm(c.t, c.Kubeconfig, args...)
}

func (c *chartTest) catalog() string {
	return "catalog: " + rig.JSON(rig.Object{"mirror": c.Charts.URL + "/mirror", "entries": rig.Object{
		"app": "ChartName: app\nChartVersion: 1.0.0\nRepositoryURL: " + rig.DeadURL() + "\nNamespace: " + c.Namespace + "\n"}})
}

func (c *chartTest) awaitDiscovered(handler string) (config rig.Object) {
	c.t.Helper()
	c.Await("Cluster API has discovered "+handler, func() bool {
		config = c.Get(rig.ExtensionConfig, "capstan")
		if strings.Contains(rig.JSON(config.At("status.handlers")), handler+".capstan") {
			return true
		}
		c.Annotate(config, "capstan/rediscover", config.Str("metadata.resourceVersion")) // as docs/install.md advises
		return false
	})
	return config
}

func TestChartFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	c := &chartTest{t: t, podAddr: fmt.Sprint("127.0.0.1:", rig.FreePort())}
	release := rig.CAPI114
	release.CAAPH = rig.Manager{}
	release.Core.Environ = []string{"HTTPS_PROXY=" + chartServeService(t, c.podAddr), "NO_PROXY=", "no_proxy="}
	c.Env = rig.New(t, rig.Options{Management: rig.StartManagement(t, release), NoCapstan: true})
	c.system = c.Management.In(t, chartNamespace)
	c.system.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}", chartNamespace)
	c.Charts.Add("app", "1.0.0", nil)
	c.Charts.Add("app", "2.0.0", nil)

	c.install()
	c.workWithoutCAAPH()
	c.watchARollout()
	c.upgrade()
	c.uninstall()
}

func (c *chartTest) install() {
	refused := c.helm("install", "capstan", rig.Chart(), chartValues(c.t, "{}"))
	c.expect(refused.Code != 0 && rig.Mentions(refused.Stderr, "cert-manager is not installed", "tls.existingSecret"), "without cert-manager: %+v", refused)

	c.Management.InstallModuleCRDs(chartCertManager, "deploy/crds/crd-certificates.yaml", "deploy/crds/crd-issuers.yaml")
	c.Management.InstallModuleCRDs("github.com/prometheus-operator/prometheus-operator@v0.85.0",
		"example/prometheus-operator-crd/*_servicemonitors.yaml", "example/prometheus-operator-crd/*_prometheusrules.yaml")
	c.failToInstall()
	notes := c.helm("install", "capstan", rig.Chart(), chartValues(c.t,
		"networkPolicy: {enabled: true}\nserviceMonitor: {enabled: true}\nalerts: {enabled: true}\ndashboard: {enabled: true}\nclusterMetrics: true\n"+c.catalog())).OK(c.t)
	c.expect(strings.Contains(notes, "clusterctl init --addon helm"), "the notes do not miss CAAPH:\n%s", notes)

	loose := c.system.Get(chartDeployment, "capstan").Map("spec.template")
	loose.Set("spec.securityContext", rig.Object{})
	err := chartAdmit(c.system, loose)
	c.expect(err != nil && strings.Contains(err.Error(), "violates PodSecurity"), "Pod Security is not enforced: %v", err)

	certificate := c.system.Get(chartCertificate, "capstan")
	chartIssue(c.system, certificate.Str("spec.secretName"), certificate.At("spec.dnsNames").([]any)[0].(string))
	c.Capstan = chartRunPod(c.Env, c.podAddr)
	c.awaitDiscovered("before-workers-upgrade")
}

// No pod ever comes up here, so the command of docs/install.md must take the ExtensionConfig away again.
func (c *chartTest) failToInstall() {
	rollBack := "--rollback-on-failure"
	if strings.HasPrefix(c.helm("version", "--short").OK(c.t), "v3.") {
		rollBack = "--atomic"
	}
	failed := c.helm("install", "capstan", rig.Chart(), chartValues(c.t, "{}"), "--wait", "--timeout=3s", rollBack)
	c.expect(failed.Code != 0 && strings.Contains(failed.Stderr, "deadline exceeded"), "an install without pods: %+v", failed)
	c.expect(len(c.List(rig.ExtensionConfig)) == 0, "a failed install left an ExtensionConfig")
}

func (c *chartTest) workWithoutCAAPH() {
	c.c = c.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Variable: inPlace})
	wanting := c.ApplyCluster(rig.ClusterSpec{Name: "wanting", Variable: "addons: {charts: {app: {}}}"})
	wanting.AwaitHeld("clusterctl init --addon helm")
	c.AwaitEvent("AddonProviderMissing", "clusterctl init --addon helm")

	c.c.SetVersion("v1.34.0")
	c.c.AwaitSettled("v1.34.0")
	c.expectRefreshed("c-cp-0")
	events, lines := len(c.Events("AddonProviderMissing")), strings.Count(c.Capstan.Log(), "clusterctl init --addon helm")
	c.expect(events == 1 && lines == 1, "the missing CAAPH took %d Events and %d log lines", events, lines)

	c.Management.AddManager(rig.CAPI114.CAAPH)
	c.Workload.AwaitRelease("app", "1.0.0")
}

// The release moves to a certificate of the user's, a client CA, and permissions in one namespace.
func (c *chartTest) upgrade() {
	before := c.Get(rig.ExtensionConfig, "capstan")
	chartIssue(c.system, "own", "capstan."+chartNamespace+".svc")
	c.helm("upgrade", "capstan", rig.Chart(), chartValues(c.t,
		"watchNamespace: %s\ninPlaceHooks: true\nclusterAPIVersion: '1.14'\nlogging: {format: json}\ntls: {existingSecret: own, clientCASecret: own}\n%s",
		c.Namespace, c.catalog())).OK(c.t)
	after := c.Get(rig.ExtensionConfig, "capstan")
	c.expect(after.UID() == before.UID() && after.Str("spec.clientConfig.caBundle") != "", "the upgrade lost the ExtensionConfig or its CA: %s", rig.JSON(after))
	c.Await("Secrets elsewhere are out of reach", func() bool {
		return !c.Allows(chartNamespace, "capstan", rig.Object{"verb": "get", "resource": "secrets", "namespace": "default"})
	})

	c.Capstan.Stop()
	c.Capstan = chartRunPod(c.Env, c.podAddr)
	c.awaitDiscovered("update-machine")
	c.Cluster("wanting").SetVariable("addons: {charts: {app: {chartVersion: 2.0.0}}}", "")
	c.Workload.AwaitRelease("app", "2.0.0")
	c.expect(!strings.Contains(c.Capstan.Log(), "forbidden"), "a permission is missing:\n%s", c.Capstan.Log())
}

func (c *chartTest) uninstall() {
	manifest, installed := c.helm("get", "manifest", "capstan").OK(c.t), c.Workload.HelmRelease("app")
	c.helm("uninstall", "capstan").OK(c.t)
	c.expect(len(c.List(rig.ExtensionConfig)) == 0, "an ExtensionConfig is left")
	for _, object := range rig.ParseAll(manifest) {
		c.Await(object.Str("kind")+" "+object.Name()+" is gone, unless it is the CRD", func() bool {
			return (c.Management.In(c.t, object.Namespace()).Get(object.Kind(), object.Name()) != nil) == (object.Kind() == rig.CRD)
		})
	}

	// A real pod outlives its catalog and its roles for a moment too.
	rig.Holds(c.t, aWhile, "the addon stays", func() bool {
		proxies := c.List(rig.HelmChartProxy)
		return len(proxies) == 1 && !proxies[0].Deleting() && c.Workload.HelmRelease("app").Revision == installed.Revision
	})
	c.Capstan.Stop()
	c.Delete(c.c.Object())
	c.Await("Cluster API goes on without Capstan", func() bool { return c.c.Object() == nil })
}

func TestMissingPermissionsAreReportedOnceAndTheRestWorks(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.Capstan = e.NewCapstan()
	role := e.Get(chartClusterRole, e.Capstan.Account()+"-clusters")
	whole := rig.JSON(role["rules"])
	for _, rule := range role.Items("rules") {
		switch rig.JSON(rule["resources"]) {
		case `["helmchartproxies"]`:
			rule.Set("verbs", []string{"list", "watch"})
		case `["secrets"]`:
			rule.Set("verbs", []string{"get"})
		}
	}
	e.Patch(role, "rules: %s", rig.JSON(role["rules"]))
	e.Await("the permissions are gone", func() bool {
		return !e.Allows(e.Namespace, e.Capstan.Account(), rig.Object{"verb": "list", "resource": "secrets", "namespace": e.Namespace})
	})
	e.Capstan.Start().Register()

	e.Charts.Add("app", "1.0.0", nil)
	e.ApplyConfigMap("addons", map[string]string{"app": e.Entry("app", "1.0.0")})
	e.ApplyCluster(rig.ClusterSpec{Name: "wanting", Variable: "addons: {helmChartConfig: {configMapRef: {name: addons}}}"})
	u := upgradeTest{e, e.CreateCluster(classless(1))}
	e.AwaitEvent("RequestFailed", `cannot create resource "helmchartproxies"`, "grant it")

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-0")
	for _, complaint := range []string{`cannot create resource "helmchartproxies"`, "grant it list and watch"} {
		u.expect(strings.Count(e.Capstan.Log(), complaint) == 1, "the log does not say once: %s", complaint)
	}
	u.expect(len(e.Events("RequestFailed")) == 1, "%d Events tell of it", len(e.Events("RequestFailed")))

	e.Patch(role, "rules: %s", whole)
	e.Workload.AwaitRelease("app", "1.0.0")
	e.Await("the log says that the watch works", func() bool { return strings.Contains(e.Capstan.Log(), "watching secrets (v1) now") })
}

// chartTryExamples has the API server judge the chosen objects of examples/, and creates none.
func chartTryExamples(s rig.Scope, t *testing.T, chosen func(rig.Object) bool) {
	applied := 0
	rig.Must(t, filepath.WalkDir(rig.Repository("examples"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" || strings.Contains(path, "/safeguards/") { // Those are values of the variable.
			return err
		}
		name := strings.TrimPrefix(path, rig.Repository("examples")+"/")
		for _, object := range rig.Filter(rig.ParseAll(strings.ReplaceAll(exampleText(t, name), "kind: CK8s", "kind: StandIn")), chosen) {
			object.Set("metadata.namespace", s.Namespace)
			if err := s.Client.Create(context.Background(), &unstructured.Unstructured{Object: object}, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			applied++
		}
		return nil
	}))
	if applied == 0 {
		t.Error("no example was found")
	}
}

// A dry run passes through the schemas and Cluster API's webhooks, and leaves the managers no class without templates.
func TestEveryExampleApplies(t *testing.T) {
	t.Parallel()
	chartTryExamples(rig.New(t, rig.Options{NoCapstan: true}).Scope, t, func(o rig.Object) bool {
		// Their CRDs are not here. The test of the chart's CRD tries the policies, and TestHealthChecks Flux's expressions.
		return o.Kind() != rig.RolloutPolicy && o.Kind().Group != "kustomize.toolkit.fluxcd.io"
	})
}

// Somebody else's variable may have the same name, and any shape. The namespace has the chart's admission policy.
func chartGuardsOnlyItsOwnVariable(s rig.Scope) {
	unlabel := func(name, value string) error {
		s.Apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: %s, labels: {%s: %[1]s}},
			spec: {topology: {classRef: {name: any}, version: v1.33.1, variables: [{name: clusterConfig, value: %[3]s}]}}}`, name, rig.ClusterLabel, value)
		return s.API.Patch(s.Get(rig.ClusterKind, name), rig.Parse("metadata: {labels: null}"))
	}
	s.Await("the label is guarded", func() bool {
		return strings.Contains(fmt.Sprint(unlabel("ours", "{addons: {charts: {}}}")), "would uninstall")
	})
	for _, value := range []string{"{addons: [charts]}", "[addons]", "text"} {
		rig.Must(s.T, unlabel("theirs", value))
	}
}
