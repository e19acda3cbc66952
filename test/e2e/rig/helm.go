package rig

import (
	"slices"
	"strings"
	"sync"
)

// Chart is the folder of Capstan's own Helm chart.
func Chart() string { return Repository("charts/capstan") }

// Clusterctl is built from the version of Cluster API that the tests run.
func Clusterctl(t T) string {
	return Manager{Name: "clusterctl", Module: capiModule, Package: "cmd/clusterctl"}.binary(t)
}

var RolloutPolicy = Kind{Group: "capstan.cluster.x-k8s.io", Version: "v1alpha1", Kind: "RolloutPolicy"}

// InstallRolloutPolicies installs the chart's CRD; a second call does nothing. Every Capstan in the cluster sees
// every policy, so a test that makes one needs a cluster of its own, or a selector that no other test's Cluster meets.
func (m *Management) InstallRolloutPolicies() {
	install, _ := m.managers.LoadOrStore(RolloutPolicy.Kind, sync.OnceFunc(func() {
		m.applyCRDs(readObjects(m.owner, Chart()+"/files/rolloutpolicy-crd.yaml"))
		Await(m.owner, "RolloutPolicies are served", func() bool {
			_, err := m.In(m.owner, "").API.List(RolloutPolicy)
			return err == nil
		})
	}))
	install.(func())()
}

// Helm takes a moment to start, so the RBAC is rendered once, with names that are replaced afterwards.
var chartRBAC = sync.OnceValue(func() string {
	return output(&program, "", Tool(&program, "helm"), "template", "capstan-release", Chart(), "--namespace=release-namespace",
		"--kube-version=1.34.0", "--set=image.repository=example.com/capstan", "--show-only=templates/rbac.yaml")
})

// chartEnviron is the environment that the chart gives `capstan serve`.
func chartEnviron(t T) (environ []string) {
	for name, value := range readObjects(t, Chart()+"/files/environment.yaml")[0] {
		environ = append(environ, name+"="+value.(string))
	}
	return environ
}

// Account names this Capstan's ServiceAccount, and begins the names of its roles and bindings.
func (c *Capstan) Account() string { return c.account }

// grantPermissions gives what the chart gives by default, so that a permission missing there fails a test.
func (c *Capstan) grantPermissions() {
	e := c.env
	e.T.Helper()
	// Under --namespace, which keeps the tests apart, the Lease has a longer name.
	rendered := strings.NewReplacer("capstan-release", c.account, "release-namespace", e.Namespace,
		"resourceNames: [capstan]", "resourceNames: [capstan, capstan-"+e.Namespace+"]").Replace(chartRBAC())
	e.Apply(rendered)
	e.AwaitAccess(e.Namespace, c.account)
}

// AwaitAccess waits until the authorizer has heard of each of the chart's roles for a ServiceAccount.
func (e *Env) AwaitAccess(namespace, account string) {
	e.T.Helper()
	samples := []Object{
		{"verb": "list", "group": CRD.Group, "resource": "customresourcedefinitions"},
		{"verb": "list", "group": ClusterKind.Group, "resource": "clusters", "namespace": e.Namespace},
		{"verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": namespace},
	}
	e.Await(account+" has its permissions", func() bool {
		return !slices.ContainsFunc(samples, func(access Object) bool { return !e.Allows(namespace, account, access) })
	})
}

// Allows asks whether a ServiceAccount may do what the resourceAttributes of a SubjectAccessReview describe.
func (s Scope) Allows(namespace, account string, access Object) bool {
	s.T.Helper()
	review := Parse(`{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview,
		spec: {user: "system:serviceaccount:%s:%s", resourceAttributes: %s}}`, namespace, account, JSON(access)).unstructured()
	Must(s.T, s.Client.Create(ctx, review))
	return Object(review.Object).Bool("status.allowed")
}
