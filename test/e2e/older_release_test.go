package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
	"capstan.test/e2e/story"
)

// Cluster API 1.10 serves v1beta1 alone, and refuses a discovery that lists a hook it does not know.
func TestOlderClusterAPI(t *testing.T) {
	t.Parallel()
	management := rig.StartManagement(t, rig.CAPI110)
	t.Run("story", func(t *testing.T) { storyOnClusterAPI110(t, management) })
	t.Run("conditions", func(t *testing.T) { conditionsFollowTheCluster(t, management) })
	t.Run("safeguards", func(t *testing.T) { safeguardsHoldAReplacement(t, management) })
	t.Run("maintenance", func(t *testing.T) { maintenanceAndCatchUpOnClusterAPI110(t, management) })
}

func storyOnClusterAPI110(t *testing.T, management *rig.Management) {
	t.Parallel()
	e := rig.New(t, rig.Options{Management: management, Args: []string{"--in-place-hooks"}})
	story.Topology(e, t.Output())

	var hooks []string
	for _, handler := range e.Get(rig.ExtensionConfig, e.Namespace).Items("status.handlers") {
		hooks = append(hooks, handler.Str("requestHook.hook"))
	}
	if !slices.Contains(hooks, "BeforeClusterUpgrade") || slices.Contains(hooks, "BeforeControlPlaneUpgrade") || slices.Contains(hooks, "UpdateMachine") {
		t.Errorf("Cluster API 1.10 discovered %q", hooks)
	}
}

// The last release whose records have no format version.
const olderCommit = "4ed16ed6df4c1e7b793888754f1f8d45880ab118"

// The older build gets midway in five Clusters, each in another state, and this build takes over.
func TestOlderCapstanIsTakenOverMidway(t *testing.T) {
	t.Parallel()
	older := rig.OlderBinary(t, olderCommit)
	e := rig.New(t, rig.Options{NoCapstan: true, OwnWorkload: true})
	e.Capstan = e.NewCapstan()
	e.Capstan.Command = []string{older}
	release := registerBehindAHold(t, e.Capstan.Start().AwaitWatching())
	kubelets := e.RunKubelets()
	e.Charts.Add("app", "1.0.0", nil)
	e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "1.0.0")})
	drain := e.ApplyCluster(rig.ClusterSpec{Name: "drain", ControlPlane: 2, Classless: true})
	failure := e.ApplyCluster(rig.ClusterSpec{Name: "failure", ControlPlane: 2, Classless: true})
	snap := e.ApplyCluster(rig.ClusterSpec{Name: "snap", ControlPlane: 2, Classless: true})
	job := e.ApplyCluster(rig.ClusterSpec{Name: "job", ControlPlane: 2, Variable: jobVariable})
	handOver := e.ApplyCluster(rig.ClusterSpec{Name: "hand-over", ControlPlane: 1, Variable: cliVariable("addons")})
	for _, c := range []*rig.Cluster{drain, failure, snap, job, handOver} {
		c.AwaitSettled("v1.33.1")
	}
	u, proxy := upgradeTest{Env: e}, awaitAddon(e, "app", "1.0.0")

	// With the Job controller comes the garbage collector, so the pod has no owner.
	slow := u.runPod("slow", "drain-cp-0", "finalizers: [e2e/slow]")
	drain.Annotate(rig.Settings, "drain: true")
	e.Snap.Script("failure-cp-1", rig.Script{Fail: true})
	e.Snap.Script("snap-cp-1", holdRefresh)
	kubelets.Script("job-cp-0", rig.PodScript{Hold: true})
	for _, c := range []*rig.Cluster{drain, failure, snap} {
		c.Annotate(rig.UpgradeTo, channel134)
	}
	job.SetVersion("v1.34.0")
	handOver.SetVersion("v1.34.0")
	e.AwaitStatus(drain.Object(), "in-progress", "slow", "terminating")
	e.AwaitStatus(failure.Object(), "failed", "failure-cp-1")
	e.Snap.AwaitRefresh("snap-cp-1")
	e.AwaitStatus(job.Object(), "in-progress", "running Job")
	e.Await("the hand-over has begun", func() bool { return handOver.ControlPlane().Has(rig.Paused) })

	e.Capstan.Stop()
	u.expectStandstill()
	refreshed, requests := len(e.Snap.Refreshed()), len(e.Capstan.Requests())
	e.Capstan.Command = []string{rig.Binary()}
	e.Capstan.Start()
	u.awaitCondition(failure, nodesUpToDate, "False", "Failed", "failure-cp-1")
	u.awaitCondition(handOver, addonsReady, "True", "")
	u.expectStandstill()
	u.expect(u.cordoned("drain-cp-0") && handOver.ControlPlane().Has(rig.Paused), "the cordon or the pause was taken back")

	e.Workload.Patch(slow, "metadata: {finalizers: null}")
	e.Snap.Release("failure-cp-1")
	e.CLI("retry", "failure").OK(t)
	e.Snap.Release("snap-cp-1")
	kubelets.Script("job-cp-0", rig.PodScript{})
	release()
	for _, c := range []*rig.Cluster{drain, failure, snap, job, handOver} {
		e.AwaitStatus(c.Object(), "done")
		u.expectKubelets(c.Machines(), "v1.34.0")
	}
	job.AwaitSettled("v1.34.0")
	handOver.AwaitSettled("v1.34.0")
	e.AwaitNoMarks()

	since := slices.Sorted(slices.Values(e.Snap.Refreshed()[refreshed:]))
	u.expect(slices.Equal(since, []string{"drain-cp-0", "drain-cp-1", "failure-cp-1"}), "this build refreshed %q", since)
	jobs := jobTest{upgradeTest: u, kubelets: kubelets}
	jobs.expectPods("job-cp-0 true", "job-cp-1 false")
	jobs.awaitJobs()
	for _, request := range e.Capstan.Requests()[requests:] {
		u.expect(!request.IsWrite() || !rig.Mentions(request.RequestURI, "/helmchartproxies"), "this build sent %v", request)
	}
	addonExpectUntouched(e, proxy)
	u.expect(e.Workload.HelmRelease("app").Revision == 1, "Helm installed the addon again")
}
