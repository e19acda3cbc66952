package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"capstan.test/e2e/rig"
)

// faultTest is an Env whose Capstan reaches the management cluster through a proxy.
type faultTest struct {
	upgradeTest
	proxy *faultProxy
}

const (
	faultAddons = "addons: {helmChartConfig: {configMapRef: {name: addons}}}"
	faultEntry  = "ChartName: hello\nChartVersion: 1.0.0\nRepositoryURL: https://charts.invalid\n" // where no CAAPH runs
)

// newFaultTest leaves it to the test to start Capstan.
func newFaultTest(t *testing.T, host string) *faultTest {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	f := &faultTest{upgradeTest{Env: e}, startFaultProxy(t, host, e.Management.URL, rig.ClientTLS())}
	e.Capstan = e.NewCapstan()
	e.Capstan.UseServer(f.proxy.URL)
	return f
}

func (f *faultTest) begin(spec rig.ClusterSpec) {
	f.Capstan.Start().Register()
	f.c = f.CreateCluster(spec)
}

func (f *faultTest) publishAddon(version string) {
	f.Charts.Add("hello", version, nil)
	f.ApplyConfigMap("addons", map[string]string{"hello": f.Entry("hello", version)})
}

func (f *faultTest) awaitWatching() {
	f.awaitQuiet()
	f.Await("Capstan watches Clusters", func() bool {
		return slices.ContainsFunc(f.Capstan.Requests(), func(r rig.Request) bool {
			return r.Verb == "watch" && strings.Contains(r.RequestURI, "/clusters?")
		})
	})
}

// awaitUpgradedInPlace is the right end of a topology upgrade. The rig's rules judge the way there.
func (u upgradeTest) awaitUpgradedInPlace() {
	u.T.Helper()
	u.c.AwaitSettled("v1.34.0")
	u.AwaitNoMarks()
	u.expectRefreshed(rig.Names(u.c.ControlPlaneMachines())...)
}

// killAfterEachWrite lets every write take effect, and kills Capstan before it hears of that.
func (f *faultTest) killAfterEachWrite(proxies []*faultProxy, start func(), done func() bool) (writes []string) {
	written := make(chan string, 100)
	for _, proxy := range proxies {
		proxy.set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if !faultIsWrite(r) {
				server.ServeHTTP(w, r)
				return
			}
			faultAnswer(r, server)
			written <- r.Method + " " + r.URL.Path
			<-r.Context().Done()
		})
	}
	start()
	for len(writes) < cap(written) {
		f.Await("Capstan writes, or the upgrade ends", func() bool { return len(written) > 0 || done() })
		if len(written) == 0 {
			break
		}
		f.Capstan.Kill()
		for len(written) > 0 {
			writes = append(writes, <-written)
		}
		f.Capstan.Start()
	}
	for _, proxy := range proxies {
		proxy.set(nil)
	}
	f.Capstan.Kill()
	f.Capstan.Start()
	f.expect(len(writes) < cap(written), "the writes do not end: %q", writes)
	f.T.Logf("killed after each of %d writes", len(writes))
	return writes
}

func (f *faultTest) expectWritesTo(writes []string, parts ...string) {
	f.T.Helper()
	f.expect(rig.Mentions(strings.Join(writes, "\n"), parts...), "the writes %q do not cover %q", writes, parts)
}

func (f *faultTest) allRun(version string) bool {
	return rig.Every(f.Cached(rig.Machine), func(m rig.Object) bool { return m.Kubelet() == version })
}

func TestFaultKillAfterEachWriteOfATopologyUpgrade(t *testing.T) {
	f := newFaultTest(t, "127.0.0.1")
	f.publishAddon("1.0.0")
	f.begin(rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Variable: faultAddons + "\n" + inPlace})
	f.Workload.AwaitRelease("hello", "1.0.0")
	f.awaitHistory("addon hello >1.0.0 done 0")

	writes := f.killAfterEachWrite([]*faultProxy{f.proxy}, func() {
		f.publishAddon("1.1.0")
		f.c.SetVersion("v1.34.0")
	}, func() bool { return f.allRun("v1.34.0") && f.Marks() == nil })

	f.awaitUpgradedInPlace()
	f.Workload.AwaitRelease("hello", "1.1.0")
	f.expectWritesTo(writes, "/clusters/c", "/helmchartproxies/", "/machines/c-cp-1", "controlplanes/", historyMap)
	f.awaitHistory("addon hello >1.0.0 done 0", "addon hello 1.0.0>1.1.0 done 0", "upgrade c v1.33.1>v1.34.0 done 0")
}

func TestFaultKillAfterEachWriteOfAnAnnotatedUpgrade(t *testing.T) {
	f := newFaultTest(t, "127.0.0.1")
	f.begin(classless(1, 2))
	f.c.Annotate(rig.Settings, "drain: true")
	workload := faultBeforeWorkload(t, f.Env)

	writes := f.killAfterEachWrite([]*faultProxy{f.proxy, workload},
		func() { f.c.Annotate(rig.UpgradeTo, channel134) },
		func() bool { return f.allRun("v1.34.0") && !f.c.Object().Has(rig.UpgradeTo) && f.Marks() == nil })

	f.awaitRelease(f.c.Object(), channel134)
	f.expectRefreshed(append([]string{"c-cp-0"}, f.workers()...)...)
	f.expectWritesTo(writes, "/machinedeployments/", "/nodes/")
	f.awaitHistory("upgrade c v1.33.1>" + channel134 + " done 0")
	for _, machine := range f.c.Machines() {
		f.expect(!f.Node(machine.Name()).Bool("spec.unschedulable"), "%s is still cordoned", machine.Name())
	}
}

func faultLoseAnswer(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	faultAnswer(r, server)
	panic(http.ErrAbortHandler)
}

// faultCutBody sends half the body, under a length that agrees with that half.
func faultCutBody(w http.ResponseWriter, r *http.Request, server http.Handler) {
	answer := faultAnswer(r, server)
	half := answer.Body.Bytes()[:answer.Body.Len()/2]
	w.Header().Set("Content-Length", strconv.Itoa(len(half)))
	w.WriteHeader(answer.Code)
	_, _ = w.Write(half)
}

func faultOddFields(w http.ResponseWriter, r *http.Request, server http.Handler) {
	answer := faultAnswer(r, server)
	w.WriteHeader(answer.Code)
	_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte(`"metadata":{"`),
		[]byte(`"unknown":[{"deep":[null,1e999,"\u0000"]}],"metadata":{"deletionTimestamp":null,"creationTimestamp":null,"`)))
}

func TestFaultAnswersOfTheAPIServer(t *testing.T) {
	t.Parallel()
	all := func(*http.Request) bool { return true }
	call := func(r *http.Request) bool { return !faultIsWatch(r) }
	jsonRead := func(r *http.Request) bool {
		return call(r) && r.Method == http.MethodGet && r.Header.Get("Accept") == "application/json"
	}
	for _, row := range []struct {
		name    string
		every   int64
		matches func(*http.Request) bool
		fault   fault
	}{
		{"409", 2, faultIsWrite, faultRefuse(http.StatusConflict)},
		{"429", 20, all, faultRefuse(http.StatusTooManyRequests)},
		{"500", 10, all, faultRefuse(http.StatusInternalServerError)},
		{"lost answer", 2, faultIsWrite, faultLoseAnswer},
		{"cut-off body", 10, call, faultCutBody},
		{"null and unknown fields", 1, jsonRead, faultOddFields},
	} {
		t.Run(row.name, func(t *testing.T) {
			f := newFaultTest(t, "127.0.0.1")
			var struck atomic.Int64
			f.proxy.set(faultEvery(row.every, row.matches, row.fault, &struck))
			f.begin(rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Variable: inPlace})
			before := struck.Load()

			f.c.SetVersion("v1.34.0")
			f.awaitUpgradedInPlace()
			f.expect(struck.Load() > before, "the fault never struck during the upgrade")
		})
	}
}

func TestFaultExpiredWatchRelistsAndSeesWhatItMissed(t *testing.T) {
	f := newFaultTest(t, "127.0.0.1")
	f.publishAddon("1.0.0")
	f.begin(rig.ClusterSpec{ControlPlane: 1, Variable: faultAddons + "\n" + inPlace})
	f.Workload.AwaitRelease("hello", "1.0.0")
	f.awaitWatching()

	// The real server answers a watch from so old a version with 200, and then an error event. A built-in
	// kind's history may reach back that far, so every watch is turned to a custom resource.
	var struck atomic.Int64
	f.proxy.set(faultEvery(1000, faultIsWatch, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		query := r.URL.Query()
		query.Set("resourceVersion", "1")
		r.URL.RawQuery = query.Encode()
		r.URL.Path = "/apis/addons.cluster.x-k8s.io/v1alpha1/namespaces/" + f.Namespace + "/helmchartproxies"
		server.ServeHTTP(w, r)
	}, &struck))
	f.proxy.silenceWatches()
	deleted := f.List(rig.HelmChartProxy)[0]
	f.Delete(deleted)
	f.Await("the chart proxy is gone", func() bool { return f.Get(rig.HelmChartProxy, deleted.Name()).UID() != deleted.UID() })
	f.proxy.cutWatches()
	f.Await("the chart proxy is back", func() bool { return f.Get(rig.HelmChartProxy, deleted.Name()) != nil })
	for _, kind := range []string{"HelmChartProxy", "ConfigMap"} { // in JSON and in protobuf
		f.Await("the watch of "+kind+" has expired", func() bool {
			return strings.Contains(faultMetrics(t, f.Capstan), fmt.Sprintf(`{kind=%q,reason="expired"} 1`, kind))
		})
	}

	f.Snap.Script("", holdRefresh)
	f.c.SetVersion("v1.34.0")
	f.Snap.AwaitRefresh("c-cp-0")
	f.proxy.set(faultEvery(1000, faultIsWatch, faultRefuse(http.StatusGone), &struck))
	f.proxy.cutWatches()
	f.Snap.Release("")
	f.awaitUpgradedInPlace()
}

func faultMetrics(t rig.T, capstan *rig.Capstan) string {
	response, err := rig.HTTP().Get("http://" + capstan.MetricsAddr + "/metrics")
	rig.Must(t, err)
	defer response.Body.Close()
	var text bytes.Buffer
	_, err = text.ReadFrom(response.Body)
	rig.Must(t, err)
	return text.String()
}

func TestFaultSilentWatchIsReplaced(t *testing.T) {
	f := newFaultTest(t, "127.0.0.1")
	f.begin(classless(1))
	f.awaitWatching()

	f.proxy.silenceWatches()
	f.c.Annotate(rig.UpgradeTo, channel134)
	f.awaitRelease(f.c.Object(), channel134)

	f.expectRefreshed("c-cp-0")
	f.expect(strings.Contains(faultMetrics(t, f.Capstan), `{kind="Cluster",reason="failed"}`), "no silence was noticed")
}

func TestFaultInClusterOverIPv6WithARotatedToken(t *testing.T) {
	f := newFaultTest(t, "::1")
	var valid atomic.Value
	f.proxy.set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("Authorization") != "Bearer "+valid.Load().(string) {
			faultRefuse(http.StatusUnauthorized)(w, r, server)
			return
		}
		r.Header.Set("Authorization", "Bearer "+f.Capstan.Token)
		server.ServeHTTP(w, r)
	})
	account := rig.TempDir(t)
	rotate := func(token string) {
		rig.WriteFile(t, account, "token", token)
		valid.Store(token)
	}
	rotate("first")
	rig.WriteFile(t, account, "namespace", f.Namespace)
	flag := slices.Index(f.Capstan.Args, "--kubeconfig")
	f.Capstan.Args = slices.Delete(f.Capstan.Args, flag, flag+2)
	f.Capstan.Environ = []string{"KUBECONFIG=", "CAPSTAN_SERVICE_ACCOUNT_DIR=" + account, "KUBERNETES_SERVICE_HOST=::1",
		fmt.Sprint("KUBERNETES_SERVICE_PORT=", f.proxy.Listener.Addr().(*net.TCPAddr).Port)}

	rig.WriteFile(t, account, "ca.crt", rig.Issue("another authority").Cert)
	f.Capstan.Start()
	f.Await("the certificate is refused", func() bool { return strings.Contains(f.Capstan.Log(), "SSL certificate problem") })
	f.Capstan.Stop()
	f.expect(len(f.Capstan.Requests()) == 0, "requests went to a server that is not trusted")

	rig.WriteFile(t, account, "ca.crt", rig.CA().Cert)
	f.Snap.Script("", holdRefresh)
	f.begin(classless(2))
	f.c.Annotate(rig.UpgradeTo, channel134)
	f.Snap.AwaitRefresh("c-cp-0")
	rotate("second")
	f.proxy.cutWatches()
	f.Snap.Release("")

	f.awaitRelease(f.c.Object(), channel134)
	f.expectRefreshed("c-cp-0", "c-cp-1")
}

func TestFaultAPIServerRestartsInMidUpgrade(t *testing.T) {
	t.Parallel()
	management := rig.StartManagement(t, rig.CAPI114)
	u := newUpgradeTestWith(t, rig.Options{Management: management}, classless(2))
	u.Snap.Script("", holdRefresh)
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.Snap.AwaitRefresh("c-cp-0")

	management.Kill()
	u.Await("Capstan reports the outage", func() bool { return strings.Contains(u.Capstan.Log(), "cannot watch clusters") })
	u.Snap.Release("")
	management.Start()

	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-0", "c-cp-1")
}

func TestFaultCRDsInstalledLate(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{Management: rig.StartBare(t, rig.CAPI114), NoCapstan: true})
	late := rig.Filter(e.List(rig.CRD), func(crd rig.Object) bool { return strings.HasSuffix(crd.Name(), "cluster.x-k8s.io") })
	for _, crd := range late {
		e.Delete(crd)
	}
	for _, crd := range late {
		e.Await(crd.Name()+" is gone", func() bool { return e.Get(rig.CRD, crd.Name()) == nil })
	}
	install := func(addons bool) {
		for _, crd := range late {
			if strings.HasPrefix(crd.Name(), "helm") == addons {
				_, err := e.Create(rig.Object{"apiVersion": crd["apiVersion"], "kind": crd["kind"], "spec": crd["spec"],
					"metadata": rig.Object{"name": crd.Name(), "labels": crd.At("metadata.labels")}})
				rig.Must(t, err)
				e.Await(crd.Name()+" is established", func() bool { return e.Get(rig.CRD, crd.Name()).Is("Established") })
			}
		}
	}
	e.Capstan = e.NewCapstan().Start()
	awaitQuiet := func() { // Then only the news of a CRD can bring the next attempt.
		seen, since := 0, time.Now()
		e.Await("Capstan has stopped asking", func() bool {
			if now := len(rig.Filter(e.Capstan.Requests(), func(r rig.Request) bool { return r.Verb != "watch" })); now != seen {
				seen, since = now, time.Now()
			}
			return seen > 0 && time.Since(since) > 2*aWhile
		})
	}
	awaitQuiet()

	install(false)
	e.ApplyConfigMap("addons", map[string]string{"hello": faultEntry})
	faultInitialized(e, "c", "addons")
	e.AwaitEvent("", "CAAPH")
	awaitQuiet()

	install(true)
	e.Await("the addon is applied", func() bool { return len(e.List(rig.HelmChartProxy)) == 1 })
}

// faultInitialized creates a Cluster with addons and a running hosted control plane, where no controller does that.
func faultInitialized(e *rig.Env, name, configMap string) {
	faultInitialize(e, faultCluster(e, name, rig.Parse("addons: {helmChartConfig: {configMapRef: {name: %s}}}", configMap)))
}

// faultCluster creates a Cluster with that value of the variable. Its control plane is not initialized yet.
func faultCluster(e *rig.Env, name string, variable rig.Object) rig.Object {
	plane, err := e.Create(e.NewObject(rig.ControlPlane, name, rig.Object{"version": "v1.33.1"}))
	rig.Must(e.T, err)
	e.PatchStatus(plane, "version: v1.33.1")
	cluster, err := e.Create(e.NewObject(rig.ClusterKind, name, rig.Parse(`{controlPlaneRef: %s, topology: {classRef: {name: c},
		version: v1.33.1, variables: [{name: clusterConfig, value: %s}]}}`,
		rig.JSON(e.Ref(rig.ControlPlane, name)), rig.JSON(variable))))
	rig.Must(e.T, err)
	return cluster
}

func faultInitialize(e *rig.Env, cluster rig.Object) {
	e.PatchStatus(cluster, `{initialization: {controlPlaneInitialized: true}, conditions: [
		{type: ControlPlaneInitialized, status: "True", reason: Initialized, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
}
