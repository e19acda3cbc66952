package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"capstan.test/e2e/rig"
)

// Windows, holds and checks under the real Cluster API manager. What needs a clock is in test/unit/safeguard_*_test.c.

var cephCluster = rig.Kind{Group: "ceph.rook.io", Version: "v1", Kind: "CephCluster"}

// recipe reads the `upgrade` of a file in examples/safeguards.
func recipe(t *testing.T, name string) rig.Object {
	t.Helper()
	return rig.Parse(exampleText(t, "safeguards/"+name+".yaml")).Map("upgrade")
}

// joined is one `upgrade` with all that the parts have.
func joined(parts ...rig.Object) rig.Object {
	upgrade, checks := rig.Object{}, []rig.Object{}
	for _, part := range parts {
		maps.Copy(upgrade, part)
		checks = append(checks, part.Items("checks")...)
	}
	upgrade.Set("checks", checks)
	return upgrade
}

func variableWith(upgrade rig.Object) string { return rig.JSON(rig.Object{"upgrade": upgrade}) }

func (u upgradeTest) awaitWaiting(parts ...string) {
	u.T.Helper()
	u.awaitCondition(u.c, nodesUpToDate, "False", "", parts...)
}

// expectIntendedWait checks that the wait raises no alert and costs no request, though Cluster API keeps asking.
func (u upgradeTest) expectIntendedWait(parts ...string) {
	u.T.Helper()
	u.awaitCondition(u.c, nodesUpToDate, "False", "Held", parts...)
	u.awaitUpgradesMetric("waiting", 1)

	// What led here may have a late echo, such as a provider's status. A wait that polls never has so long a lull.
	calls, since := 0, time.Now()
	u.Await("the wait is free", func() bool {
		now := len(u.calls())
		if now != calls || !strings.Contains(faultMetrics(u.T, u.Capstan), `capstan_upgrades{state="held"} 0`) {
			calls, since = now, time.Now()
		}
		return time.Since(since) > 5*aWhile
	})
}

// expectRan checks the pods so far: a check's as "NAME POINT", and any other as its purpose.
func (j jobTest) expectRan(want ...string) {
	j.T.Helper()
	var got []string
	for _, pod := range j.kubelets.Pods() {
		if rig.Purpose(pod) == "check" {
			got = append(got, rig.Getenv(pod, "CAPSTAN_CHECK")+" "+rig.Getenv(pod, "CAPSTAN_POINT"))
		} else {
			got = append(got, rig.Purpose(pod))
		}
	}
	j.expect(slices.Equal(got, want), "the pods were %q, want %q", got, want)
}

func (u upgradeTest) expectWorkersAt(version string) {
	u.T.Helper()
	got := u.c.Deployments()[0].Str("spec.template.spec.version")
	u.expect(got == version, "the MachineDeployment is at %s, want %s", got, version)
}

// applyKind installs a project's kind in a workload cluster, with its namespace and one object.
func applyKind(e *rig.Env, kind rig.Kind, namespace, name string) (rig.Scope, rig.Object) {
	e.T.Helper()
	scope := e.WorkloadServer.In(e.T, namespace)
	scope.Apply(rig.JSON(rig.SchemalessCRD(kind)))
	scope.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace)
	object := scope.NewObject(kind, name, rig.Object{})
	e.Await(kind.Kind+" is served", func() bool { return scope.API.Apply(object) == nil })
	return scope, object
}

func TestKubeadmSafeguardsHoldEachPointOfAnUpgradeInPlace(t *testing.T) {
	upgrade := joined(recipe(t, "etcd-backup"), recipe(t, "ceph"), recipe(t, "longhorn"), recipe(t, "sign-off"), rig.Parse(`
inPlace: {job: {image: example.com/upgrader}}
soak: 1s
checks: [{name: smoke, when: [afterUpgrade], job: {image: example.com/smoke}}]`))
	j := startJobTest(newJobEnv(t, rig.Options{OwnWorkload: true}),
		rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: variableWith(upgrade), Edit: workerClass(noSurge)})
	for check, script := range map[string]rig.PodScript{"etcd-backup": {Hold: true}, "longhorn": {}, "smoke": {Hold: true}} {
		j.kubelets.ScriptCheck(check, script)
	}
	j.kubelets.Script("", rig.PodScript{Hold: true})
	expectInOrder(t, j.CLI("plan", "c", "--to", "v1.34.0").OK(t), "etcd-backup", "sign-off", "smoke")

	// beforeUpgrade. The backup ends, badly, while Capstan is down.
	j.c.SetVersion("v1.34.0")
	backup := j.kubelets.AwaitPod(1)
	j.c.AwaitHeld("check etcd-backup")
	j.expect(j.kubelets.MachineOf(backup) == "c-cp-0" && backup.Bool("spec.hostNetwork"), "the backup is not on the control plane's node")
	j.Capstan.Kill()
	j.kubelets.ScriptCheck("etcd-backup", rig.PodScript{ExitCode: 1, Log: "Error: no space left on device"})
	j.Await("the backup has failed", func() bool { return j.CachedObject(rig.Pod, backup.Name()).Str("status.phase") == "Failed" })
	j.Capstan.Start()
	j.awaitCondition(j.c, nodesUpToDate, "False", "Failed", "etcd-backup", "no space left on device")
	j.kubelets.ScriptCheck("etcd-backup", rig.PodScript{})
	j.expectStandstill()
	j.expectRan("etcd-backup beforeUpgrade")
	j.CLI("retry", "c").OK(t)

	// beforeMachine. At first the cluster does not even know the kind.
	j.awaitWaiting("check ceph")
	rook, ceph := applyKind(j.Env, cephCluster, "rook-ceph", "rook-ceph")
	rook.PatchStatus(ceph, "ceph: {health: HEALTH_WARN}")
	j.awaitWaiting("check ceph", `"HEALTH_WARN"`)
	j.expectBackoff("/cephclusters/")
	j.expect(j.starts() == 0, "a Machine started while Ceph was not healthy")
	rook.PatchStatus(ceph, "ceph: {health: HEALTH_OK}")

	// afterMachine
	j.kubelets.AwaitPod(4)
	rook.PatchStatus(ceph, "ceph: {health: HEALTH_ERR}")
	j.kubelets.Script("", rig.PodScript{})
	j.awaitWaiting("c-cp-0", "check ceph", `"HEALTH_ERR"`)
	j.expect(!j.cordoned("c-cp-0"), "Ceph cannot come back to a node that is still cordoned")
	j.expect(j.c.ControlPlane().Str("spec.version") == "v1.33.1", "the control plane was handed over")
	rook.PatchStatus(ceph, "ceph: {health: HEALTH_OK}")

	// beforeWorkers
	j.c.AwaitHeld("check sign-off")
	j.expectIntendedWait("sign-off")
	j.expectWorkersAt("v1.33.1")
	j.CLI("approve", "c", "sign-off").OK(t)

	// afterUpgrade
	j.c.AwaitHeld("AfterClusterUpgrade", "check smoke")
	j.awaitWaiting("check smoke")
	j.kubelets.ScriptCheck("smoke", rig.PodScript{})
	j.awaitUpgraded("v1.34.0")
	j.awaitCondition(j.c, nodesUpToDate, "True", "")
	j.expectRan("etcd-backup beforeUpgrade", "etcd-backup beforeUpgrade",
		"longhorn beforeMachine", "upgrade", "longhorn beforeMachine", "upgrade", "smoke afterUpgrade")
	j.awaitJobs(backup.Owner(rig.Job))
}

// expectBackoff waits for a lull in the reads of a path, and counts those that follow. A slow machine only makes them fewer.
func (u upgradeTest) expectBackoff(path string) {
	u.T.Helper()
	reads := func() int {
		return len(rig.Filter(u.WorkloadRequests(), func(r rig.Request) bool { return strings.Contains(r.RequestURI, path) }))
	}
	count, since := 0, time.Now()
	u.Await("the reads of "+path+" have backed off", func() bool {
		if now := reads(); now != count {
			count, since = now, time.Now()
		}
		return time.Since(since) > 3*aWhile
	})
	since = time.Now()
	count, writes, cost := reads(), len(u.writes()), meter(u.writes)
	u.Await("it is read twice more", func() bool { return reads() >= count+2 })
	more := reads() - count
	u.expect(more <= 1+int(time.Since(since)/(10*time.Second)), "%d reads in %v", more, time.Since(since))
	u.expect(cost() == 0, "the wait cost %v", u.writes()[writes:])
}

func TestSafeguardsHoldAClusterThatReplacesItsMachines(t *testing.T) {
	safeguardsHoldAReplacement(t, rig.Shared())
}

func safeguardsHoldAReplacement(t *testing.T, management *rig.Management) {
	t.Parallel()
	e := rig.New(t, rig.Options{Management: management})
	e.Waive(rig.KeepControlPlane)
	upgrade := joined(recipe(t, "night-window"), recipe(t, "etcd-backup"), recipe(t, "sign-off"), rig.Parse(`checks:
- {name: app, when: [afterUpgrade], expect: {path: data.state, value: good}, object: {apiVersion: v1, kind: ConfigMap, namespace: %s, name: app}}`,
		e.Namespace))
	j := startJobTest(e, rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: variableWith(upgrade)})
	window := upgrade.Items("windows")[0]
	berlin, err := time.LoadLocation(window.Str("timeZone"))
	rig.Must(t, err)
	openAt := func(opening time.Time, zone string) {
		window.Set("days", []string{opening.In(berlin).Weekday().String()})
		window.Set("start", opening.In(berlin).Format("15:04"))
		window.Set("timeZone", zone)
		j.c.SetVariable(variableWith(upgrade), "v1.34.0")
	}

	openAt(time.Now(), "Europe/Berlim")
	j.c.AwaitHeld("timeZone", "Europe/Berlim")
	j.AwaitReason("InvalidSettings", "Europe/Berlim")

	later := time.Now().In(berlin).AddDate(0, 0, 2)
	openAt(later, "Europe/Berlin")
	opens := "the next window opens " + later.Format("Mon 2006-01-02 15:04") + " Europe/Berlin"
	j.c.AwaitHeld("BeforeClusterUpgrade", opens)
	j.expectIntendedWait(opens)
	j.expectUntouched()

	// Nothing but the clock tells Capstan that this one has opened.
	j.kubelets.ScriptCheck("etcd-backup", rig.PodScript{Hold: true})
	soon := time.Now().Add(time.Minute + aWhile).Truncate(time.Minute)
	openAt(soon, "Europe/Berlin")
	j.kubelets.AwaitPod(1)
	j.expect(!time.Now().Before(soon), "the backup began before the window")
	j.Capstan.Kill()
	j.Capstan.Start()
	j.c.AwaitHeld("BeforeClusterUpgrade", "check etcd-backup")
	j.expectKept()
	j.kubelets.ScriptCheck("etcd-backup", rig.PodScript{})

	j.c.AwaitHeld("check sign-off")
	j.expectKubelets(j.c.ControlPlaneMachines(), "v1.34.0")
	j.expectIntendedWait("sign-off")
	j.expectWorkersAt("v1.33.1")
	j.CLI("approve", "c", "sign-off").OK(t)

	// Before Cluster API 1.12 the last hook cannot hold, and only the condition tells.
	j.awaitWaiting("check app")
	j.expectKubelets(j.c.Machines(), "v1.34.0")
	if management == rig.Shared() {
		j.c.AwaitHeld("AfterClusterUpgrade", "check app")
	}
	j.Workload.ApplyConfigMap("app", map[string]string{"state": "good"})
	j.awaitWorkersRolled("v1.34.0")
	j.awaitCondition(j.c, nodesUpToDate, "True", "")
	j.expectRan("etcd-backup beforeUpgrade")
	j.AwaitNoMarks()
}

func TestHoldLetsAMachineFinishAndScalingGoOn(t *testing.T) {
	u := newUpgradeTest(t, classless(2, 1))
	u.Snap.Script("c-cp-0", holdRefresh)
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.Snap.AwaitRefresh("c-cp-0")

	const reason = `a "disk" is failing`
	u.CLI("hold", "c", reason).OK(t)
	u.Snap.Release("c-cp-0")
	u.Await("c-cp-0 is done", func() bool { return !u.machine("c-cp-0").Has(rig.Claim) })
	u.expectIntendedWait("on hold: " + reason)
	expectInOrder(t, u.CLI("status", "c").Stdout, reason)

	u.Patch(u.c.Deployments()[0], "spec: {replicas: 2}")
	u.Await("a second worker has joined", func() bool {
		return len(rig.Filter(u.c.Workers(), func(m rig.Object) bool { return m.Is("NodeReady") })) == 2
	})
	u.expectRefreshed("c-cp-0")

	u.CLI("resume", "c").OK(t)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed(append([]string{"c-cp-0", "c-cp-1"}, u.workers()...)...)
	u.expect(u.Events("InPlaceUpgradeFailed") == nil, "a failure was reported")
}
