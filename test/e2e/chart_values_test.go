package e2e

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

const chartNamespace = "capstan-system"

// chartHelm runs Helm on the release "capstan". Without a kubeconfig it has no cluster.
func chartHelm(t *testing.T, kubeconfig string, args ...string) rig.Result {
	t.Helper()
	home := rig.TempDir(t)
	environ := []string{"HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "KUBECONFIG=" + home + "/none"}
	if kubeconfig != "" {
		environ = append(environ, "KUBECONFIG="+kubeconfig)
	}
	return rig.Command(t, home, environ, append([]string{rig.Tool(t, "helm"), "--namespace", chartNamespace}, args...)...)
}

// chartValues is a flag for a values file with an image and the given YAML.
func chartValues(t *testing.T, values string, args ...any) string {
	all := rig.Object{"image": rig.Object{"repository": "example.com/capstan"}}
	maps.Copy(all, rig.Parse(values, args...))
	return "--values=" + rig.WriteFile(t, rig.TempDir(t), "values.yaml", rig.JSON(all))
}

func chartRender(t *testing.T, values string, flags ...string) []rig.Object {
	t.Helper()
	return rig.ParseAll(chartHelm(t, "", append([]string{"template", "capstan", rig.Chart(), chartValues(t, values)}, flags...)...).OK(t))
}

func chartObject(t *testing.T, objects []rig.Object, kind string) rig.Object {
	t.Helper()
	found := rig.Filter(objects, func(o rig.Object) bool { return o.Str("kind") == kind })
	if len(found) != 1 {
		t.Fatalf("%d objects of kind %s, want 1", len(found), kind)
	}
	return found[0]
}

func chartFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(rig.Repository(path))
	rig.Must(t, err)
	return string(text)
}

func TestChartRefusesWrongValuesByName(t *testing.T) {
	t.Parallel()
	for values, field := range map[string]string{
		"image: {}": "image.repository",
		"image: {repository: 'example.com/c:1.0'}":                                      "image.repository",
		"image: {repository: example.com/c, tag: 1.10}":                                 "image.tag",
		"secretCheckInterval: often":                                                    "secretCheckInterval",
		"crd: {install: maybe}":                                                         "crd.install",
		"kubeAPIQPS: -1":                                                                "kubeAPIQPS",
		"dashboard: {labels: {grafana_dashboard: 1}}":                                   "dashboard.labels",
		"replicas: 0":                                                                   "replicas",
		"replicaCount: 3":                                                               "replicaCount",
		"clusterAPIVersion: 1.10":                                                       "clusterAPIVersion",
		"watchNamespace: 'a b'":                                                         "watchNamespace",
		"extraControlPlaneGroups: ['*']":                                                "extraControlPlaneGroups",
		"logging: {format: xml}":                                                        "logging.format",
		"resources: {limits: {memory: 1GB}}":                                            "resources.limits.memory",
		"networkPolicy: {enabled: true, hooksFrom: []}":                                 "networkPolicy.hooksFrom",
		"extensionConfig: {namespaceSelector: {team: a}}":                               "extensionConfig.namespaceSelector",
		"catalog: {mirror: example.com/charts}":                                         "catalog.mirror",
		"catalog: {mirror: 'oci://user:word@example.com'}":                              "catalog.mirror",
		"catalog: {mirror: 'oci://example.com', create: false}":                         "catalog.mirror",
		"catalog: {mirror: 'https://example.com', mirrorCASecret: ca}":                  "catalog.mirrorCASecret",
		"catalog: {entries: {mine: {ChartVersion: 1.10}}}":                              "catalog.entries.mine",
		"catalog: {entries: {mine: '[unclosed'}}":                                       "catalog.entries.mine",
		"catalog: {mirror: 'oci://example.com', entries: {mine: '{RepositoryURL: x}'}}": "catalog.entries.mine",
	} {
		result := chartHelm(t, "", "template", "capstan", rig.Chart(), chartValues(t, values))
		// Helm 3 writes a path with dots, and Helm 4 with slashes.
		if result.Code == 0 || !strings.Contains(strings.ReplaceAll(result.Stderr, "/", "."), field) {
			t.Errorf("%s: exit status %d, and %s is not named: %s", values, result.Code, field, result.Stderr)
		}
	}
}

func TestChartGrantsNoWildcardAndWritesNoSecret(t *testing.T) {
	t.Parallel()
	var wide []any
	for _, role := range chartRender(t, "extraControlPlaneGroups: [controlplane.example.com]") {
		for _, rule := range role.Items("rules") {
			groups, resources, verbs := rig.JSON(rule["apiGroups"]), rig.JSON(rule["resources"]), rig.JSON(rule["verbs"])
			if strings.Contains(groups+verbs, "*") || strings.Contains(resources, "secrets") && verbs != `["get","list","watch"]` {
				t.Errorf("%s grants %s", role.Name(), rig.JSON(rule))
			}
			if strings.Contains(resources, "*") {
				wide = append(wide, rule["apiGroups"].([]any)...)
			}
		}
	}
	if !slices.Equal(wide, []any{"controlplane.cluster.x-k8s.io", "controlplane.example.com"}) {
		t.Errorf("every resource is granted in %q", wide)
	}
}

func TestChartLetsEnvOverrideItsOwnVariables(t *testing.T) {
	t.Parallel()
	deployment := chartObject(t, chartRender(t, "env: [{name: G_SLICE, value: mine}, {name: NO_PROXY, value: '*'}]"), "Deployment")
	var got []string
	for _, variable := range deployment.Items("spec.template.spec.containers")[0].Items("env") {
		got = append(got, variable.Str("name")+"="+variable.Str("value"))
	}
	want := []string{"GLIBC_TUNABLES=glibc.malloc.tcache_max=128", "GNUTLS_NO_IMPLICIT_INIT=1", "G_SLICE=mine", "NO_PROXY=*"}
	if !slices.Equal(got, want) {
		t.Errorf("the environment is %q, want %q", got, want)
	}
}

func TestChartSleepsBeforeStoppingWhereKubernetesCan(t *testing.T) {
	t.Parallel()
	for version, seconds := range map[string]int{"1.29.9": 0, "1.30.0-eks-1": 5} {
		deployment := chartObject(t, chartRender(t, "{}", "--kube-version", version), "Deployment")
		if got := deployment.Items("spec.template.spec.containers")[0].Int("lifecycle.preStop.sleep.seconds"); got != seconds {
			t.Errorf("on %s it sleeps %d s, want %d", version, got, seconds)
		}
	}
}

func TestChartMirrorChangesEveryURLAndNothingElse(t *testing.T) {
	t.Parallel()
	shipped := rig.Parse(chartFile(t, "charts/capstan/files/catalog.yaml"))
	if plain := chartObject(t, chartRender(t, "{}"), "ConfigMap").Map("data"); len(shipped) == 0 || !maps.Equal(plain, shipped) {
		t.Errorf("the catalog is not files/catalog.yaml: %s", rig.JSON(plain))
	}

	const mine = "ChartName: mine\nChartVersion: 1.10\nRepositoryURL: oci://example.com/far\nCASecret: far\nValues:\n  RepositoryURL: '{{ kept }}'\n"
	catalog := chartObject(t, chartRender(t, "catalog: "+rig.JSON(rig.Object{
		"mirror": "oci://example.com/$1", "mirrorCredentialsSecret": "login", "entries": rig.Object{"mine": mine, "metallb": ""},
	})), "ConfigMap")
	shipped["mine"] = mine
	delete(shipped, "metallb")
	source := regexp.MustCompile(`(?m)^(RepositoryURL|CASecret): .*\n`)
	for addon := range shipped {
		want := "RepositoryURL: \"oci://example.com/$1\"\nCredentialsSecret: \"login\"\n" + source.ReplaceAllString(shipped.Str(addon), "")
		if got := catalog.Map("data").Str(addon); got != want {
			t.Errorf("%s is\n%s\nwant\n%s", addon, got, want)
		}
	}
	if len(catalog.Map("data")) != len(shipped) {
		t.Errorf("the catalog has %q", slices.Sorted(maps.Keys(catalog.Map("data"))))
	}
	rig.RunCLI(t, nil, "validate", rig.WriteFile(t, rig.TempDir(t), "catalog.yaml", rig.JSON(catalog))).OK(t)
}

// Each alert gets a healthy series that must leave it silent, and a sick one that must fire it.
func TestChartAlertsFireOnMetricsThatExist(t *testing.T) {
	t.Parallel()
	cases := map[string]struct{ metric, labels, healthy, sick string }{
		"CapstanDown":                {"up", ``, "1+0x90", "0+0x90"},
		"CapstanNoLeader":            {"capstan_leader", ``, "1+0x90", "0+0x90"},
		"CapstanUpgradeFailed":       {"capstan_upgrades", `state="failed"`, "0+0x90", "1+0x90"},
		"CapstanUpgradeHeld":         {"capstan_upgrades", `state="held"`, "0+0x60 1+0x30", "1+0x90"},
		"CapstanAddonsFailing":       {"capstan_addons", `state="refused"`, "0+0x90", "1+0x90"},
		"CapstanRolloutHalted":       {"capstan_rollout_policy_state", `state="halted"`, "1+0x60 0+0x27 1+0x2", "1+0x90"},
		"CapstanRolloutInvalid":      {"capstan_rollout_policy_state", `state="invalid"`, "0+0x80 1+0x10", "1+0x90"},
		"CapstanHookFailing":         {"capstan_hook_calls_total", `outcome="fail"`, "0+0x75 1+0x15", "0+1x90"},
		"CapstanForbidden":           {"capstan_api_requests_total", `code="403"`, "0+0x85 1+0x5", "0+1x90"},
		"CapstanCertificateExpiring": {"capstan_certificate_expiry_timestamp_seconds", ``, "2592000+0x90", "86400+0x90"},
	}

	e := rig.New(t, rig.Options{})
	e.Capstan.Call("BeforeClusterCreate", nil)
	rig.Must(t, e.API.Delete(e.Get(chartClusterRoleBinding, e.Capstan.Account()+"-clusters")))
	e.Await("a request is forbidden", func() bool {
		e.Capstan.Call("BeforeClusterCreate", rig.Parse("cluster: {metadata: {name: absent, namespace: %s}}", e.Namespace))
		return strings.Contains(faultMetrics(t, e.Capstan), `code="403"`)
	})
	served := faultMetrics(t, e.Capstan)

	rules := chartObject(t, chartRender(t, "alerts: {enabled: true}"), "PrometheusRule").Map("spec")
	var tests []rig.Object
	for _, rule := range rules.Items("groups")[0].Items("rules") {
		alert := rule.Str("alert")
		c, known := cases[alert]
		if !known || !strings.Contains(chartFile(t, "docs/monitoring.md"), "`"+alert+"`") {
			t.Fatalf("%s lacks a case here, or a row in docs/monitoring.md", alert)
		}
		// The test of the chart's life asks the rollouts' alerts of a Capstan that has policies.
		if c.metric != "up" && !strings.HasPrefix(alert, "CapstanRollout") && !regexp.MustCompile(`(?m)^`+c.metric+`\b.*`+c.labels).MatchString(served) {
			t.Errorf("%s: Capstan serves no %s{%s}", alert, c.metric, c.labels)
		}
		series := c.metric + `{job="capstan", namespace="capstan-system", site="management", ` + c.labels + `}`
		for firing, values := range []string{c.healthy, c.sick} {
			tests = append(tests, rig.Parse(`
interval: 1m
input_series: [{series: %q, values: %q}]
promql_expr_test:
  - {eval_time: 90m, expr: 'count(ALERTS{alertname="%s", alertstate="firing"}) or vector(0)', exp_samples: [{labels: "{}", value: %d}]}`,
				series, values, alert, firing))
		}
	}
	chartPromtool(t, rules, tests...)
}

func chartPromtool(t *testing.T, rules rig.Object, tests ...rig.Object) {
	t.Helper()
	dir := rig.TempDir(t)
	rig.WriteFile(t, dir, "rules.yaml", rig.JSON(rules))
	rig.WriteFile(t, dir, "tests.yaml", rig.JSON(rig.Object{"rule_files": []string{"rules.yaml"}, "tests": tests}))
	rig.Command(t, dir, nil, rig.Promtool(t), "test", "rules", "tests.yaml").OK(t)
}
