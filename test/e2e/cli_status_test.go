package e2e

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"capstan.test/e2e/rig"
)

func cliVariable(configMap string) string {
	return fmt.Sprintf("{addons: {helmChartConfig: {configMapRef: {name: %s}}}, upgrade: {inPlace: {}}}", configMap)
}

func expectKeys(t rig.T, object rig.Object, keys string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(object)), " "); got != keys {
		t.Errorf("the JSON has the keys %q, want %q", got, keys)
	}
}

func TestStatusFollowsAnAnnotatedUpgrade(t *testing.T) {
	u := newUpgradeTest(t, classless(3, 1))
	cli := newCLIUser(u.Env)
	watch := cli.start("status", "c", "--watch", "-o", "json")
	cli.awaitOutput(watch, `"state":"settled"`)

	u.Snap.Script("c-cp-1", holdRefresh)
	u.c.Annotate(rig.UpgradeTo, channel134)
	wait := cli.start("status", "c", "--wait")
	u.Snap.AwaitRefresh("c-cp-1")
	cli.awaitOutput(wait, "in-progress", "c-cp-1")
	cli.awaitOutput(watch, `"name":"c-cp-1","state":"upgrading"`)

	expectInOrder(t, cli.run(0, "status", "c"), "v1.33.1 -> "+channel134, "State in-progress", "Gate shut: control-plane Machine c-cp-1",
		"[######--------------] 1/3", "c-cp-0 v1.34.0 upgraded spec.version is v1.33.1", "c-cp-1 v1.33.1 upgrading",
		"c-cp-2 v1.33.1 queued", "MachineDeployment", "0/1", u.workers()[0]+" v1.33.1 queued")
	expectInOrder(t, cli.run(0, "status"), "NAME STATE", "c in-progress v1.33.1 1/3 0/1 - shut")
	expectInOrder(t, cli.run(0, "plan", "c"), "skip c-cp-0", "upgrade c-cp-1 from v1.33.1; under way", "upgrade c-cp-2", "Gate")
	expectInOrder(t, cli.run(3, "status", "c", "--wait", "--timeout", "1s"), "timed out", "c-cp-1")

	status := cli.json(0, "status", "c")
	group := status.Items("groups")[0]
	expectKeys(t, status, "addons approvals blocker gate groups hold maintenance managed message name namespace otherMachines paused policy reason state target topologyVersion version warnings wave")
	expectKeys(t, group, "blocker controlPlane done hosted kind machines message name reason state target total upgradedByProvider")
	expectKeys(t, group.Items("machines")[0], "ahead blocker detail kubeletVersion name nodeReady reason specVersion state")
	expectKeys(t, status.Map("gate"), "blocker open reason")
	expectKeys(t, status.Map("blocker"), "message object reason since until")
	u.expect(status.Str("reason") == "SnapRefreshing" && status.Str("blocker.object") == "Machine/c-cp-1" &&
		status.Str("gate.blocker.reason") == "MachineUpgrading", "the reasons are wrong in %v", status)
	u.expect(group.Int("done") == 1 && group.Int("total") == 3 && !status.Bool("gate.open"), "the JSON says %v", status)
	listed := cli.json(0, "status").Items("items")[0]
	u.expect(rig.JSON(listed) == rig.JSON(status), "the table's JSON differs:\n%v\n%v", listed, status)

	u.Snap.Script("c-cp-1", rig.Script{Fail: true})
	cli.expectExit(wait, 1)
	u.AwaitStatus(u.c.Object(), "failed")
	expectInOrder(t, cli.run(0, "status", "c"), "State failed", "`capstan retry c -n "+u.Namespace+"`", "1/3", "c-cp-1 v1.33.1 failed", "0/1 at "+channel134)

	u.Snap.Release("c-cp-1")
	u.c.Annotate("capstan/retry", "1")
	expectInOrder(t, cli.run(0, "status", "c", "--wait"), "Version v1.34.0", "State settled", "3/3", "1/1")
	u.expectKubelets(u.c.Machines(), "v1.34.0")
	u.expect(!u.c.Object().Has(rig.UpgradeTo), "--wait returned before the request had ended")

	for line := range strings.Lines(watch.Log()) {
		u.expect(rig.Parse(line).Str("name") == "c", "--watch printed %q", line)
	}
	cli.expectNoWrite()
}

func TestStatusWaitsThroughAVersionEdit(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	e.Charts.Add("cni", "1.0.0", nil)
	e.Charts.Add("csi", "2.0.0", nil)
	e.ApplyConfigMap("addons", map[string]string{"cni": e.Entry("cni", "1.0.0"), "csi": e.Entry("csi", "2.0.0") + `MinNodeVersion: "1.34"`})
	c := e.ApplyCluster(rig.ClusterSpec{ControlPlane: 1, Workers: []int{1}, Variable: cliVariable("addons")})
	cli := newCLIUser(e)
	expectInOrder(t, cli.run(0, "status", "c", "--wait"), "State settled", "Gate open", "cni 1.0.0 1.0.0 deployed", "csi 2.0.0 - waiting", "MinNodeVersion")
	expectKeys(t, cli.json(0, "status", "c").Items("addons")[0], "blocker catalog deployed detail name pending reason state wanted")

	// A refused request stays on the Cluster as a failure, but must not end the wait for the edit that it advises.
	c.AwaitSettled("v1.33.1")
	c.Annotate(rig.UpgradeTo, channel134)
	expectInOrder(t, cli.run(1, "status", "c", "--wait"), "State failed: Refused", "raise that version")
	e.AwaitStatus(c.Object(), "failed")

	c.SetVersion("v1.34.0")
	expectInOrder(t, cli.run(0, "status", "--wait"), "c settled v1.34.0 1/1 1/1 2/2 open")
	upgradeTest{e, c}.expectKubelets(c.Machines(), "v1.34.0")
	if release := e.Workload.HelmRelease("csi"); release.Status != "deployed" {
		t.Errorf("--wait returned while csi was %q", release.Status)
	}
}

func TestStatusShowsWhatOnlyTheServerSeesOfADrain(t *testing.T) {
	t.Parallel()
	u := newUpgradeTestWith(t, rig.Options{OwnWorkload: true}, classless(1, 2))
	cli := newCLIUser(u.Env)
	slow := u.runPod("slow", u.workers()[0], u.ownedBy("ReplicaSet")+", finalizers: [e2e/slow]")
	u.c.Annotate(rig.Settings, "drain: true")
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "in-progress", "slow")
	expectInOrder(t, cli.run(0, "status", "c"), "State in-progress", "slow", "Gate open", u.workers()[0]+" v1.33.1 draining", "slow")

	u.c.Patch("spec: {paused: true}")
	expectInOrder(t, cli.run(0, "status", "c"), "State held: the Cluster is paused")
	u.c.Patch("spec: {paused: false}")
	u.Workload.Patch(slow, "metadata: {finalizers: null}")
	cli.run(0, "status", "c", "--wait")
	u.AwaitNoMarks()
}

func TestStatusCostsTheSameForAnyNumberOfClusters(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	e.ApplyConfigMap("addons", nil)
	cli := newCLIUser(e)
	cost := func(clusters int) int {
		before := len(cli.requests())
		if items := cli.json(0, "status").Items("items"); len(items) != clusters {
			t.Fatalf("it lists %d Clusters, want %d", len(items), clusters)
		}
		return len(cli.requests()) - before
	}
	create := func(name string) {
		e.CreateCluster(rig.ClusterSpec{Name: name, Variable: cliVariable("addons")})
		e.Await("the ConfigMap has its owner", func() bool { return e.Get(rig.ConfigMap, "addons").Label("capstan/owned") != "" })
	}
	create("a")
	one := cost(1)
	create("b")
	create("c")
	if three := cost(3); three != one {
		t.Errorf("one Cluster costs %d requests, and three cost %d", one, three)
	}
	t.Logf("the table costs %d requests", one)

	// Past a few ConfigMaps, one list takes the place of reading each.
	const more = 8
	for i := range more {
		name := fmt.Sprint("own-", i)
		e.ApplyConfigMap(name, nil)
		e.ApplyCluster(rig.ClusterSpec{Name: name, Variable: cliVariable(name)})
	}
	e.Await("each ConfigMap has its owner", func() bool { return len(e.List(rig.ConfigMap, "capstan/owned")) == 1+more })
	if many := cost(3 + more); many != one {
		t.Errorf("one ConfigMap costs %d requests, and %d cost %d", one, 1+more, many)
	}

	watch := cli.start("status", "--watch")
	cli.awaitOutput(watch, "hosted")
	e.Cluster("b").Annotate(rig.UpgradeTo, "\x1b[2Jchannel")
	cli.awaitOutput(watch, "failed")
	reads := func() int {
		return len(rig.Filter(cli.requests(), func(r rig.Request) bool { return strings.Contains(r.RequestURI, "/clusters/") }))
	}
	if reads() > 0 {
		t.Errorf("--watch reads Clusters one by one: %v", cli.requests())
	}

	b := e.AwaitStatus(e.Cluster("b").Object(), "failed")
	record := rig.Parse(b.Annotation("capstan/request"))
	record["failure"] = "\x1b[2J\u009b2Jwiped"
	e.Annotate(b, "capstan/request", strings.ReplaceAll(rig.JSON(record), "\u009b", `\u009b`)) // The rig reads no raw one.
	if text := watch.Log() + cli.run(0, "status", "b") + cli.run(0, "status", "b", "-o", "json"); strings.ContainsAny(text, "\x1b\u009b") || !strings.Contains(text, "wiped") {
		t.Errorf("a control character from the cluster reaches the terminal: %q", text)
	}
}

// Every Capstan sees the provider's label, so this test is not parallel.
func TestStatusTellsOfTheProvidersOwnUpgrade(t *testing.T) {
	rig.Shared().LabelProvider(t)
	u := newUpgradeTestWith(t, rig.Options{Provider: true}, classless(1))
	cli := newCLIUser(u.Env)
	u.Snap.Script("", holdRefresh)
	u.Annotate(u.c.ControlPlane(), rig.UpgradeTo, channel134)
	u.Snap.AwaitRefresh("c-cp-0")
	expectInOrder(t, cli.run(0, "status", "c"), "State in-progress", "0/1 at "+channel134, "the provider itself is upgrading",
		"c-cp-0 v1.33.1 upgrading", "promises cover only requests on the Cluster and capstan/in-place-upgrade-to")

	u.Snap.Release("")
	cli.run(0, "status", "c", "--wait")
	u.expect(u.c.ControlPlane().Annotation(rig.Released) == channel134, "--wait returned before the provider was done")
	u.Await("Cluster API has copied the kubelet's version", func() bool { return u.machine("c-cp-0").Kubelet() == "v1.34.0" })
	expectInOrder(t, cli.run(0, "status", "c"), "Version v1.34.0")
}

func TestStatusKeepsTheServersLogOutOfItsOutput(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.CreateCluster(classless(1))
	admin := rig.ClientTLS()
	admin.Certificates = []tls.Certificate{rig.Issue(e.Namespace, "system:masters").TLS()}
	proxy := startFaultProxy(t, "127.0.0.1", e.Management.URL, admin)
	cli := cliUser{e, e.Namespace, rig.WriteFile(t, rig.TempDir(t), "kubeconfig", rig.AdminKubeconfig(proxy.URL, e.Namespace, e.Namespace))}

	// It returns the lines that are not JSON. A watch tries again only after it has reported.
	watchRefusing := func(code int, matches func(*http.Request) bool) []string {
		var refused atomic.Int32
		proxy.set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if !matches(r) {
				server.ServeHTTP(w, r)
				return
			}
			refused.Add(1)
			faultRefuse(code)(w, r, server)
		})
		watch := cli.start("status", "c", "--watch", "-o", "json")
		defer watch.Kill()
		e.Await("the watches have tried again", func() bool { return refused.Load() >= 12 })
		return rig.Filter(slices.Collect(strings.Lines(watch.Log())), func(line string) bool { return line[0] != '{' })
	}

	ofCAAPH := func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/apis/addons.cluster.x-k8s.io/") }
	if lines := watchRefusing(http.StatusNotFound, ofCAAPH); len(lines) > 0 {
		t.Errorf("without CAAPH it prints %q", lines)
	}
	lines := watchRefusing(http.StatusForbidden, faultIsWatch)
	if len(lines) != 1 || !strings.HasPrefix(lines[0], "capstan: what is shown may be out of date: cannot watch") {
		t.Errorf("when no watch is allowed it prints %q", lines)
	}
}
