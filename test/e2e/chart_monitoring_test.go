package e2e

import (
	"fmt"
	"regexp"
	"strings"

	"capstan.test/e2e/rig"
)

// watchARollout halts a rollout under the chart's Capstan, and looks at it as kubectl, Argo CD, Flux, Prometheus and
// Grafana would.
func (c *chartTest) watchARollout() {
	const app = "addons: {charts: {app: {chartVersion: %s}}}"
	canary := c.CreateCluster(rig.ClusterSpec{Name: "canary", Variable: fmt.Sprintf(app, "1.0.0")})
	c.CreateCluster(rig.ClusterSpec{Name: "unmanaged"})
	c.Apply(crdPolicy, "edge", `{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+c.Namespace+`}},
		clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: canary}}, waves: [{name: all}]}`)
	c.Apply(crdPolicy, "wrong", `{clusterSelector: {matchLabels: {cluster.x-k8s.io/cluster-name: wanting}},
		waves: [{name: empty, selector: {matchLabels: {ring: none}}}, {name: rest}]}`)
	older := rig.Kind{Group: rig.ClusterKind.Group, Version: "v1beta1", Kind: rig.ClusterKind.Kind}
	awaitAll := func(status string, parts ...string) {
		c.t.Helper()
		awaitHealth(c.t, c.Scope, rig.ClusterKind, "canary", status, parts...)
		awaitHealth(c.t, c.Scope, older, "canary", status, parts...)
		awaitHealth(c.t, c.Scope, rig.RolloutPolicy, "edge", status, parts...)
	}
	awaitAll("Healthy")
	awaitHealth(c.t, c.Scope, rig.ClusterKind, "unmanaged", "Healthy")
	awaitHealth(c.t, c.Scope, rig.RolloutPolicy, "wrong", "Degraded", "empty")

	canary.SetVariable(fmt.Sprintf(app, "9.9.9"), "")
	awaitAll("Degraded", "app")
	table := c.Kubectl("get", "rolloutpolicies").OK(c.t)
	c.expect(regexp.MustCompile(`(?m)^edge +Halted +1 .*9\.9\.9`).MatchString(table), "kubectl shows:\n%s", table)

	_, err := rig.HTTP().Get(c.Capstan.HookURL("Discovery")) // The certificate is for the Service's name.
	c.expect(err != nil, "no handshake failed, so there is no refusal for the dashboard")
	series := `capstan_cluster_status{cluster_namespace="` + c.Namespace + `",cluster=`
	var served string
	c.Await("the metrics show the halt", func() bool {
		served = faultMetrics(c.t, c.Capstan)
		return rig.Mentions(served, series+`"canary",nodes="settled",addons="failed"} 1`, `{policy="edge",state="halted"} 1`,
			`{policy="wrong",state="invalid"} 1`, series+`"c",nodes="settled",addons="settled"} 1`, "capstan_refusals_total")
	})
	c.expect(strings.Count(served, series+`"canary"`) == 1 && !strings.Contains(served, "unmanaged"), "the Clusters' series are wrong:\n%s", served)
	c.expectQueriesAnswered(served)

	c.Delete(c.Get(rig.RolloutPolicy, "edge"))
	c.Delete(c.Get(rig.RolloutPolicy, "wrong"))
	c.Delete(canary.Object())
	c.Await("their series go with the policies and the Cluster", func() bool {
		served = faultMetrics(c.t, c.Capstan)
		return !strings.Contains(served, "capstan_rollout") && !strings.Contains(served, `"canary"`) && strings.Contains(served, series+`"c",`)
	})
}

var (
	promSample   = regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? (\S+)$`)
	promCounter  = regexp.MustCompile(`_(total|bucket|sum|count)$`)
	promSelector = regexp.MustCompile(`\w+\{[^}]*\}`)
	promLabels   = regexp.MustCompile(`by \([^)]*\)|\{\{\w+\}\}`)
)

// expectQueriesAnswered has Prometheus' own engine run the dashboard's queries and the rollouts' alerts on a scrape.
// Each query, and each selector in it, must find something that has the labels by which it is grouped or shown.
func (c *chartTest) expectQueriesAnswered(served string) {
	const target = `job="capstan", namespace="` + chartNamespace + `"`
	var input, checks []rig.Object
	for _, sample := range promSample.FindAllStringSubmatch(served+"up 1\n", -1) {
		values := sample[3] + "+0x10"
		if promCounter.MatchString(sample[1]) {
			values = "0+" + sample[3] + "x10"
		}
		input = append(input, rig.Object{"series": sample[1] + "{" + target + `, instance="pod", ` + sample[2] + "}", "values": values})
	}
	ask := func(query, legend string) {
		query = strings.ReplaceAll(query, "$__rate_interval", "5m")
		selectors := promSelector.FindAllString(query, -1)
		c.expect(rig.Every(selectors, func(s string) bool { return strings.Contains(s, target) }), "%s is not narrowed to the release", query)
		for _, label := range regexp.MustCompile(`\w+`).FindAllString(strings.Join(promLabels.FindAllString(query+legend, -1), " "), -1) {
			if label != "by" && label != "le" {
				query = fmt.Sprintf(`label_replace(%s, "lacks", %q, %[2]q, "")`, query, label)
			}
		}
		for _, part := range append(selectors, query) {
			checks = append(checks, rig.Parse(`{eval_time: 10m, expr: %q, exp_samples: [{labels: "{}", value: 1}]}`, "group by (lacks) ("+part+")"))
		}
	}

	stored := c.system.List(rig.ConfigMap, "grafana_dashboard=1")[0].Map("data")["capstan-system.capstan.json"].(string)
	for _, panel := range rig.Parse(stored).Items("panels") {
		for _, query := range panel.Items("targets") {
			ask(query.Str("expr"), query.Str("legendFormat"))
		}
	}
	c.expect(len(checks) >= 2*strings.Count(chartFile(c.t, "charts/capstan/files/dashboard.json"), `"expr"`), "a query was not found in %s", stored)
	rules := c.system.Get(rig.Kind{Group: "monitoring.coreos.com", Version: "v1", Kind: "PrometheusRule"}, "capstan").Map("spec")
	for _, rule := range rules.Items("groups")[0].Items("rules") {
		if strings.HasPrefix(rule.Str("alert"), "CapstanRollout") {
			ask(rule.Str("expr"), "")
		}
	}
	chartPromtool(c.t, rules, rig.Object{"interval": "1m", "input_series": input, "promql_expr_test": checks})
}
