package e2e

import (
	"fmt"
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// Capstan's conditions on a Cluster, in the list that the real Cluster API manager writes too.

const (
	addonsReady   = "CapstanAddonsReady"
	nodesUpToDate = "CapstanNodesUpToDate"
)

// awaitCondition waits until the Cluster's condition has the status, the reason unless that is "", and every part.
func (u upgradeTest) awaitCondition(c *rig.Cluster, name, status, reason string, parts ...string) {
	u.T.Helper()
	u.Await(fmt.Sprintf("Cluster %s has %s=%s %s %q", c.Name, name, status, reason, parts), func() bool {
		condition := u.CachedObject(rig.ClusterKind, c.Name).Condition(name)
		return condition.Str("status") == status && (reason == "" || condition.Str("reason") == reason) &&
			rig.Mentions(condition.Str("message"), parts...)
	})
}

func TestConditionsFollowTheCluster(t *testing.T) { conditionsFollowTheCluster(t, rig.Shared()) }

func conditionsFollowTheCluster(t *testing.T, management *rig.Management) {
	e := addonEnv(t, rig.Options{Management: management})
	e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "9.9.9")})
	u := upgradeTest{e, e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Variable: cliVariable("addons"), Edit: func(o rig.Object) {
		if o.Str("kind") == rig.ClusterKind.Kind {
			o.Set("spec.availabilityGates", []rig.Object{{"conditionType": addonsReady}, {"conditionType": nodesUpToDate}})
		}
	}})}
	kubectlWait := func(condition string) {
		t.Helper()
		u.Kubectl("wait", "cluster/c", "--for=condition="+condition, fmt.Sprint("--timeout=", rig.Patience)).OK(t)
	}

	u.awaitCondition(u.c, addonsReady, "False", "Failed", "app")
	u.awaitCondition(u.c, "Available", "False", "", addonsReady)
	awaitHealth(t, u.Scope, rig.ClusterKind, "c", "Degraded", "app")
	u.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "1.0.0")})
	kubectlWait(addonsReady)
	u.expect(u.Workload.HelmRelease("app").Status == "deployed", "kubectl wait returned before the addon was deployed")
	u.awaitCondition(u.c, "Available", "True", "")

	u.Snap.Script("", holdRefresh)
	u.c.SetVersion("v1.34.0")
	u.Snap.AwaitRefresh("c-cp-0")
	kubectlWait(nodesUpToDate + "=false")
	u.awaitCondition(u.c, nodesUpToDate, "False", "InProgress", "c-cp-0")
	u.awaitCondition(u.c, "Available", "False", "", nodesUpToDate)
	awaitHealth(t, u.Scope, rig.ClusterKind, "c", "Progressing", "c-cp-0")
	u.Snap.Release("")
	kubectlWait(nodesUpToDate)
	machine := u.machine("c-cp-0")
	u.expect(machine.Kubelet() == "v1.34.0" && machine.Str("spec.version") == "v1.34.0", "kubectl wait returned before the hand-over")
	u.awaitUpgradedInPlace()
	u.awaitCondition(u.c, "Available", "True", "")
	awaitHealth(t, u.Scope, rig.ClusterKind, "c", "Healthy")

	awaitWritten(e, u.c, standing{done: "v1.34.0"})
	u.awaitQuiet()
	writes := len(u.writes())
	addonExpectIdle(e, u.c)
	u.Capstan.Stop()
	u.Capstan.Start()
	u.awaitQuiet()
	u.expect(len(u.writes()) == writes, "over a settled Cluster Capstan wrote %v", u.writes()[writes:])
	u.expectNoConditionUndone()
}

// expectNoConditionUndone checks each of the Cluster's lists. No write may drop a condition that is to last, nor take
// one back to what an earlier generation had.
func (u upgradeTest) expectNoConditionUndone() {
	u.T.Helper()
	for _, change := range u.History(rig.ClusterKind) {
		for _, list := range []string{"status.conditions", "status.v1beta2.conditions"} {
			for _, old := range change.Old.Items(list) {
				kept := slices.ContainsFunc(change.New.Items(list), func(now rig.Object) bool {
					return now.Str("type") == old.Str("type") && now.Int("observedGeneration") >= old.Int("observedGeneration")
				})
				u.expect(kept, "revision %d undid %v in %s", change.New.Revision(), old, list)
			}
		}
	}
}

// No hook of Capstan's is called for a Cluster that Cluster API holds by itself.
func TestClustersHeldByAnAnnotationAreCounted(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{Variable: inPlace})
	clusters := []*rig.Cluster{u.c, u.CreateCluster(rig.ClusterSpec{Name: "other", Variable: "upgrade: {}"})}
	for _, c := range clusters {
		c.Annotate(underReview, "")
		c.SetVersion("v1.34.0")
		u.awaitCondition(c, nodesUpToDate, "False", "Held", underReview)
		awaitHealth(t, u.Scope, rig.ClusterKind, c.Name, "Suspended", underReview)
	}
	u.awaitUpgradesMetric("held", 2)

	for _, c := range clusters {
		c.Annotate(underReview, nil)
		u.awaitCondition(c, nodesUpToDate, "True", "")
	}
	u.awaitUpgradesMetric("held", 0)
}
