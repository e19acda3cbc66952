// Package story holds the demo's three stories. Each tells what it observes, and fails if that is not what Capstan
// promises, so the tests run them too.
package story

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"capstan.test/e2e/rig"
)

const oldVersion, newVersion = "v1.33.1", "v1.34.0"

// A real refresh takes minutes, and the node is NotReady for part of that.
var slowRefresh = rig.Script{NotReady: true, Takes: 2 * time.Second}

type teller struct {
	*rig.Env
	out io.Writer
}

func (t teller) heading(text string)            { fmt.Fprintf(t.out, "\n%s\n", text) }
func (t teller) say(format string, args ...any) { fmt.Fprintf(t.out, "   "+format+"\n", args...) }

func (t teller) showMachines(machines []rig.Object) {
	for _, machine := range machines {
		t.say("%-28s %s  uid %.8s", machine.Name(), machine.Kubelet(), machine.UID())
	}
}

func (t teller) expectKept(before, after []rig.Object) {
	if !slices.Equal(rig.UIDs(before), rig.UIDs(after)) {
		t.T.Fatalf("Machines were replaced: %q became %q", rig.Names(before), rig.Names(after))
	}
}

// Topology tells how one edit of a Cluster upgrades an addon, then the control plane in place, then the workers.
// It returns that Cluster.
func Topology(e *rig.Env, out io.Writer) *rig.Cluster {
	t := teller{e, out}
	t.showRegistration()
	c := t.createWithAddons()
	before, oldWorkers := c.ControlPlaneMachines(), rig.UIDs(c.Workers())

	t.heading("3. One edit raises the version and names a ConfigMap with a newer chart. The addon goes first.")
	t.Snap.Script("", slowRefresh)
	news := newsreader{teller: t, read: len(t.Since(0))}
	c.SetVariable(variable("addons-v2"), newVersion)
	topology := c.Object().Map("spec.topology")
	t.say("spec.topology.version is %s; the ConfigMap is %s", topology.Str("version"),
		topology.Items("variables")[0].Str("value.addons.helmChartConfig.configMapRef.name"))
	t.Workload.AwaitRelease("cni", "1.1.0")
	t.showReleases()

	t.heading("4. The control plane upgrades in place, one Machine at a time, while the workers are held.")
	news.until("the control plane is handed over", func(c rig.Change) bool { return c.Old.Has(rig.HandOver) && !c.New.Has(rig.HandOver) })
	after := c.ControlPlaneMachines()
	t.expectKept(before, after)
	t.expectAddonFirst()
	t.say("Every uid is the same; none was replaced:")
	t.showMachines(after)

	t.heading("5. Only now does the gate open, and the workers roll.")
	news.until("the old workers are gone", func(c rig.Change) bool {
		oldWorkers = slices.DeleteFunc(oldWorkers, func(uid string) bool { return c.Gone && c.New.UID() == uid })
		return len(oldWorkers) == 0
	})
	c.AwaitSettled(newVersion)
	t.expectKept(before, c.ControlPlaneMachines())
	t.showMachines(c.Workers())
	t.AwaitNoMarks()
	return c
}

func (t teller) showRegistration() {
	t.heading("1. An ExtensionConfig registers Capstan, and Cluster API discovers it.")
	config := t.Get(rig.ExtensionConfig, t.Namespace)
	t.say("%s: Discovered=%s", config.Str("spec.clientConfig.url"), config.Condition("Discovered").Str("status"))
	var hooks []string
	for _, handler := range config.Items("status.handlers") {
		hooks = append(hooks, handler.Str("requestHook.hook"))
	}
	for line := range slices.Chunk(hooks, 4) {
		t.say("%s", strings.Join(line, "  "))
	}
}

func variable(configMap string) string {
	return fmt.Sprintf("{addons: {helmChartConfig: {configMapRef: {name: %s}}}, upgrade: {inPlace: {}}}", configMap)
}

func (t teller) createWithAddons() *rig.Cluster {
	t.heading("2. A Cluster is created from a ClusterClass. Its variable names a ConfigMap of addons.")
	t.Record(t.Workload.API, rig.Secret, "owner=helm")
	t.Charts.Add("cni", "1.0.0", nil)
	t.Charts.Add("cni", "1.1.0", nil)
	t.Charts.Add("csi", "2.0.0", nil)
	t.ApplyConfigMap("addons-v1", map[string]string{"cni": t.Entry("cni", "1.0.0"), "csi": t.Entry("csi", "2.0.0")})
	t.ApplyConfigMap("addons-v2", map[string]string{"cni": t.Entry("cni", "1.1.0"), "csi": t.Entry("csi", "2.0.0")})

	c := t.CreateCluster(rig.ClusterSpec{Name: "prod", Version: oldVersion, ControlPlane: 3, Workers: []int{2}, Variable: variable("addons-v1")})
	t.showMachines(c.Machines())
	t.Workload.AwaitRelease("cni", "1.0.0")
	t.Workload.AwaitRelease("csi", "2.0.0")
	t.say("CAAPH installed the charts from %s:", t.Charts.URL)
	t.showReleases()
	return c
}

func (t teller) showReleases() {
	for _, name := range []string{"cni", "csi"} {
		release := t.Workload.HelmRelease(name)
		t.say("Helm release %s: chart %s, revision %d, %s", name, release.ChartVersion, release.Revision, release.Status)
	}
}

func (t teller) expectAddonFirst() {
	history := t.History(rig.Secret, rig.Machine)
	upgraded := slices.IndexFunc(history, func(c rig.Change) bool {
		return c.New.Label("name") == "cni" && c.New.Label("version") == "2" && c.New.Label("status") == "deployed"
	})
	if upgraded < 0 || slices.ContainsFunc(history[:upgraded], rig.Change.Starts) {
		t.T.Fatalf("a Machine started before the addon was upgraded")
	}
}

// Annotation tells how one annotation upgrades a whole Cluster that has no class.
func Annotation(e *rig.Env, out io.Writer) {
	t := teller{e, out}
	t.heading("6. A Cluster without a class is upgraded by one annotation.")
	c := t.CreateCluster(rig.ClusterSpec{Name: "edge", Version: oldVersion, ControlPlane: 3, Workers: []int{2}, Classless: true})
	before := c.Machines()
	t.Snap.Script("", rig.Script{})
	t.Snap.Script("edge-cp-1", rig.Script{Hold: true})
	const option = "channel=1.34-classic/stable"
	t.say("$ kubectl annotate cluster edge %s=%s", rig.UpgradeTo, option)
	c.Annotate(rig.UpgradeTo, option)
	t.Snap.AwaitRefresh("edge-cp-1")
	t.showCommand("status", "edge")

	t.heading("7. The workers follow the control plane, in place too.")
	t.Snap.Release("edge-cp-1")
	t.AwaitStatus(c.Object(), "done")
	t.AwaitNoMarks()
	t.expectKept(before, c.Machines())
	t.showCommand("status", "edge")
	t.showCommand("status")
}

// showCommand shows and returns what a subcommand prints.
func (t teller) showCommand(args ...string) string {
	return t.showOutput("capstan "+strings.Join(args, " "), t.CLI(args...).OK(t.T))
}

func (t teller) showOutput(command, output string) string {
	t.say("$ %s\n   %s\n", command, strings.ReplaceAll(strings.TrimSpace(output), "\n", "\n   "))
	return output
}
