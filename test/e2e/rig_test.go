package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// The tests here show that the rig can tell wrong from right, so that the others prove something.

func TestStandInProviderReplacesMachinesByItself(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.Waive(rig.KeepControlPlane)
	c := e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}})
	before := rig.UIDs(c.Machines())

	c.SetVersion("v1.34.0")
	c.AwaitSettled("v1.34.0")

	for _, machine := range c.Machines() {
		if slices.Contains(before, machine.UID()) {
			t.Errorf("%s was kept", machine.Name())
		}
	}
	if e.Violations()[rig.KeepControlPlane] == nil {
		t.Error("the recorder saw no replacement")
	}
}

func TestRecorderSeesBrokenRules(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	broken := []rig.Rule{rig.OneAtATime, rig.WorkersWait, rig.NoDowngrade}
	e.Waive(broken...)
	c := e.CreateCluster(rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Classless: true})

	e.Snap.Script("", rig.Script{Hold: true})
	for _, machine := range c.Machines() {
		e.Annotate(machine, rig.UpgradeTo, "channel=1.32-classic/stable")
	}
	if marks := e.Marks(); len(marks) != 3 {
		t.Errorf("marks: %q", marks)
	}
	e.Snap.Release("")
	e.AwaitNoMarks()

	for _, rule := range broken {
		if e.Violations()[rule] == nil {
			t.Errorf("not seen: %s", rule)
		}
	}
}

func TestChartRepositoryServesCAAPH(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.Charts.Add("hello", "1.0.0", nil)
	e.CreateCluster(rig.ClusterSpec{})
	e.Apply(`
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HelmChartProxy
metadata: {name: hello}
spec: {clusterSelector: {}, chartName: hello, version: 1.0.0, repoURL: %q, releaseName: hello, namespace: %s, valuesTemplate: "a: 1"}`,
		e.Charts.URL, e.Namespace)

	e.Workload.AwaitRelease("hello", "1.0.0")
	if values := e.Workload.Get(rig.ConfigMap, "hello").Str("data.values"); values != `{"a":1}` {
		t.Errorf("values: %s", values)
	}
}
