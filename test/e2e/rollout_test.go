package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
	"capstan.test/e2e/story"
)

// RolloutPolicies under the real Cluster API manager and CAAPH. Only a Capstan that serves every namespace writes a
// policy's status, and every Capstan sees every policy. So these tests take turns in a management cluster of their own.
func TestLongRollout(t *testing.T) {
	t.Parallel()
	management := rig.StartManagement(t, rig.CAPI114)
	management.InstallRolloutPolicies()
	run := func(name string, test func(fleetTest)) {
		t.Run(name, func(t *testing.T) {
			e := rig.New(t, rig.Options{Management: management, Unconfined: true, OwnReleases: true})
			t.Cleanup(func() {
				for _, policy := range e.List(rig.RolloutPolicy) {
					e.Delete(policy)
				}
			})
			test(fleetTest{upgradeTest{Env: e}, t})
		})
	}
	run("DemoStory", func(f fleetTest) { story.Fleet(f.Env, f.t.Output()) })
	run("Nodes", rolloutOfNodes)
	run("Entries", rolloutOfEntries)
}

type fleetTest struct {
	upgradeTest
	t *testing.T
}

// createFleet labels each Cluster with its name, as its ring, and with the test's namespace, as its fleet.
func (f fleetTest) createFleet(specs ...rig.ClusterSpec) []*rig.Cluster {
	return f.CreateFleet(func(name string) rig.Object { return rig.Object{"fleet": f.Namespace, "ring": name} }, specs...)
}

// applyPolicy selects the test's Clusters. The one named canary is the first wave, and the rest go one at a time.
func (f fleetTest) applyPolicy(name, soak, more string) {
	f.T.Helper()
	f.Apply(`
apiVersion: %s
kind: RolloutPolicy
metadata: {name: %s}
spec:
  clusterSelector: {matchLabels: {fleet: %s}}
  waves: [{name: first, selector: {matchLabels: {ring: canary}}, soak: %s}, {name: main, maxConcurrent: 1}]
  %s`, rig.RolloutPolicy.GroupVersion(), name, f.Namespace, soak, more)
}

// expectOnly checks that these Clusters have started on the change, in this order, and that for a while no other does.
func (f fleetTest) expectOnly(observer rig.Observer, clusters ...string) {
	f.T.Helper()
	rig.Holds(f.T, aWhile, "only "+rig.JSON(clusters)+" start", func() bool { return slices.Equal(observer.Started(), clusters) })
}
