package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"capstan.test/e2e/rig"
)

// loadExpectAnswers asks for health, for discovery, and at the gate of a Cluster, whose answer it returns.
func loadExpectAnswers(capstan *rig.Capstan, e *rig.Env, cluster string) rig.Object {
	e.T.Helper()
	response, err := rig.HTTP().Get("http://" + capstan.HealthAddr + "/healthz")
	rig.Must(e.T, err)
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK || capstan.Call("Discovery", nil).Items("handlers") == nil {
		e.T.Errorf("/healthz answered %s, or discovery listed no handler", response.Status)
	}
	return capstan.Call("AfterControlPlaneUpgrade", rig.Object{"kubernetesVersion": "v1.33.1",
		"cluster": rig.Parse("metadata: {namespace: %s, name: %s}", e.Namespace, cluster)})
}

// loadAwaitHold asks at the gate until its message has the part, since the cache may lag and a live read may time out.
// The gate must not pass meanwhile.
func loadAwaitHold(e *rig.Env, cluster, part string) {
	e.T.Helper()
	e.Await(fmt.Sprintf("the gate of %s says %q", cluster, part), func() bool {
		answer := loadExpectAnswers(e.Capstan, e, cluster)
		if hookPasses(answer) {
			e.T.Fatalf("the gate of %s passed, and was to say %q: %s", cluster, part, rig.JSON(answer))
		}
		return strings.Contains(answer.Str("message"), part)
	})
}

func loadAwaitProxies(e *rig.Env, count int, version string) {
	e.T.Helper()
	e.Await(fmt.Sprint(count, " chart proxies are at ", version), func() bool {
		return len(rig.Filter(e.List(rig.HelmChartProxy), func(p rig.Object) bool { return p.Str("spec.version") == version })) == count
	})
}

func loadRequests(e *rig.Env, verb, part string) int {
	return len(rig.Filter(e.Capstan.Requests(), func(r rig.Request) bool {
		return r.Verb != "watch" && (verb == "" || r.Verb == verb) && strings.Contains(r.RequestURI, part)
	}))
}

func TestFaultHangingWorkloadClustersDelayNoOther(t *testing.T) {
	t.Parallel()
	const count, places = 70, 16 // more than there are workers, and what one namespace may take
	management := rig.StartBare(t, rig.CAPI114)
	e := rig.New(t, rig.Options{Management: management, NoCapstan: true})
	other := rig.New(t, rig.Options{Management: management, NoCapstan: true})
	var calls, firstWave atomic.Int64
	var began atomic.Pointer[time.Time]
	workload := faultListen(t, "127.0.0.1", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if calls.Add(1); time.Since(*began.Load()) < 4900*time.Millisecond { // No call has timed out yet.
			firstWave.Add(1)
		}
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has left.
		<-r.Context().Done()
	}))
	for i := range count {
		faultInitialized(e, fmt.Sprint("hangs-", i), "addons")
		faultKubeconfig(e, fmt.Sprint("hangs-", i), workload.URL)
	}
	faultInitialized(other, "healthy", "addons")
	other.ApplyConfigMap("addons", nil)
	other.Apply("{apiVersion: v1, kind: Secret, metadata: {name: healthy-kubeconfig}, stringData: {value: %q}}",
		rig.AdminKubeconfig(management.URL, "default", "admin"))
	e.Capstan = e.NewCapstan("--namespace", "").Start().AwaitWatching()
	e.AwaitEvent("AddonConfigMapMissing")
	held, passed := promptBystander(e.Capstan, other)
	defer promptWatch(e.Capstan, other, held, passed)()

	// Labelling a namespace takes a call to the workload cluster.
	labelled := map[string]string{"hello": faultEntry + "NamespaceLabels: {a: b}"}
	began.Store(new(time.Now()))
	e.ApplyConfigMap("addons", labelled)
	e.Await("calls hang", func() bool { return calls.Load() >= places })
	loadExpectAnswers(e.Capstan, e, "hangs-0")
	e.Await("the gate of a healthy cluster passes", func() bool { return hookPasses(loadExpectAnswers(e.Capstan, other, "healthy")) })
	other.ApplyConfigMap("addons", labelled)
	loadAwaitProxies(other, 1, "1.0.0")
	if firstWave.Load() > places {
		t.Errorf("one namespace had %d calls under way", firstWave.Load())
	}

	// Each that has waited for a place gets one, and connects anew.
	for i := range count {
		e.Patch(e.Get(rig.Secret, fmt.Sprint("hangs-", i, "-kubeconfig")), "stringData: {value: %q}",
			rig.AdminKubeconfig(management.URL, "default", "admin"))
	}
	loadAwaitProxies(e, count, "1.0.0")
}

// They share one API server, on which no controller runs.
func TestFaultsOfALoadedManagementCluster(t *testing.T) {
	t.Parallel()
	management := rig.StartBare(t, rig.CAPI114)
	for _, row := range []struct {
		name string
		run  func(*testing.T, *rig.Env)
	}{{"restored etcd", loadRestore}, {"sustained 429s", loadThrottle}, {"one ConfigMap for all", loadCrowd},
		{"large Secrets", loadSecrets}, {"429s hide whose a Cluster is", loadHidden}} {
		t.Run(row.name, func(t *testing.T) {
			e := rig.New(t, rig.Options{Management: management, NoCapstan: true})
			e.ApplyConfigMap("addons", map[string]string{"hello": faultEntry})
			row.run(t, e)
		})
	}
}

func loadRestore(_ *testing.T, e *rig.Env) {
	faultInitialized(e, "c", "addons")
	e.Capstan = e.NewCapstan().Start().AwaitWatching()
	held, passed := promptBystander(e.Capstan, e)
	defer promptWatch(e.Capstan, e, held, passed)()
	restore := e.Management.BackUp()
	for i := range 200 {
		e.ApplyConfigMap("filler", map[string]string{"revision": fmt.Sprint(i)})
	}
	e.ApplyConfigMap("addons", map[string]string{"hello": strings.Replace(faultEntry, "1.0.0", "1.1.0", 1)})
	loadAwaitProxies(e, 1, "1.1.0")

	restore()
	loadExpectAnswers(e.Capstan, e, "c")
	faultInitialized(e, "late", "addons")
	loadAwaitProxies(e, 2, "1.0.0")
	e.Await("the log tells of it", func() bool { return strings.Contains(e.Capstan.Log(), "configmaps (v1) went back") })
}

func loadThrottle(t *testing.T, e *rig.Env) {
	const rate = 2
	proxy := startFaultProxy(t, "127.0.0.1", e.Management.URL, rig.ClientTLS())
	e.Capstan = e.NewCapstan("--leader-elect", "--kube-api-qps", fmt.Sprint(rate))
	e.Capstan.UseServer(proxy.URL)
	e.Capstan.Start().AwaitWatching()
	held, passed := promptBystander(e.Capstan, e)
	e.Await("the bystander has settled", func() bool { return len(e.Get(rig.ClusterKind, "bystander").Items("status.conditions")) > 1 })
	defer promptWatch(e.Capstan, e, held)()

	var refused atomic.Int64
	began := time.Now()
	proxy.set(faultEvery(1, func(r *http.Request) bool { return !faultIsWatch(r) && !strings.Contains(r.URL.Path, "/leases") },
		faultRefuse(http.StatusTooManyRequests), &refused))
	faultInitialized(e, "a", "addons")
	faultInitialized(e, "b", "addons")
	e.Await("Capstan is refused", func() bool { return refused.Load() > 0 })
	loadAwaitHold(e, "a", "429")
	// Three keys, a hook and the Events each ask again after a second, or make their next call.
	if took := time.Since(began).Seconds(); float64(refused.Load()) > 5*2*(took+1) {
		t.Errorf("%d requests were refused in %.0f s", refused.Load(), took)
	}
	passed.part = "429"
	promptWatch(e.Capstan, e, passed)() // once, and only now, as its reads would have counted above

	reads := func() int {
		return loadRequests(e, "list", "") + loadRequests(e, "get", "") - loadRequests(e, "get", "/leases")
	}
	before := reads()
	began = time.Now()
	proxy.set(nil)
	loadAwaitProxies(e, 2, "1.0.0")
	if made, took := reads()-before, time.Since(began).Seconds(); float64(made) > rate*(took+2)+6 { // The burst, and what was under way.
		t.Errorf("%d reads in %.1f s are over the limit", made, took)
	}
}

func loadCrowd(t *testing.T, e *rig.Env) {
	const count, ownerLimit, moveLabel = 80, 64, "clusterctl.cluster.x-k8s.io/move"
	awaitOwners := func(owners int, label string) {
		e.Await(fmt.Sprint(owners, " Clusters own the ConfigMap"), func() bool {
			shared := e.Get(rig.ConfigMap, "addons")
			return len(shared.Items("metadata.ownerReferences")) == owners && shared.Label(moveLabel) == label
		})
	}
	for i := range count {
		if faultInitialized(e, fmt.Sprint("c-", i), "addons"); i == ownerLimit-1 {
			e.Capstan = e.NewCapstan().Start()
			awaitOwners(ownerLimit, "")
		}
	}
	awaitOwners(0, "capstan")
	loadAwaitProxies(e, count, "1.0.0")

	e.ApplyConfigMap("addons", map[string]string{"hello": strings.Replace(faultEntry, "1.0.0", "1.1.0", 1)})
	loadAwaitProxies(e, count, "1.1.0")
	for range 3 { // from memory, once it has settled
		loadAwaitHold(e, "c-0", "deploy version 1.1.0")
	}
	// A history takes a write for each of the two changes, and the rest is for writes that time out.
	history := loadRequests(e, "create", "/configmaps") + loadRequests(e, "", "-capstan-history")
	all, patches := loadRequests(e, "", ""), loadRequests(e, "patch", "/configmaps/addons")
	t.Logf("installing and editing for %d Clusters took %d requests: %d patches of the ConfigMap, and %d for the histories", count, all, patches, history)
	if all-history > 80*count || patches > count/8 || history > 3*count {
		t.Errorf("that is too many")
	}

	for _, cluster := range e.List(rig.ClusterKind)[ownerLimit:] {
		e.Delete(cluster)
	}
	awaitOwners(ownerLimit, "")
}

func loadSecrets(t *testing.T, e *rig.Env) {
	faultInitialized(e, "c", "addons")
	faultKubeconfig(e, "c", e.Management.URL)
	var names []string
	for i := range 5 {
		e.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: s-%d, labels: {capstan/copy: "true"}}, stringData: {a: %s}}`, i, strings.Repeat("a", 1000_000))
		names = append(names, fmt.Sprintf("{From: s-%d, Name: copy-%[1]d}", i))
	}
	copying := func(count int) map[string]string {
		return map[string]string{"hello": fmt.Sprintf("%sNamespace: %s\nSecrets: [%s]", faultEntry, e.Namespace, strings.Join(names[:count], ", "))}
	}
	e.ApplyConfigMap("addons", copying(5))
	e.Capstan = e.NewCapstan().Start()
	e.AwaitEvent("AddonSuppliesFailed", "more than 4 MiB")
	if e.Get(rig.Secret, "copy-0") != nil || len(e.List(rig.HelmChartProxy)) > 0 {
		t.Error("something was written all the same")
	}
	e.ApplyConfigMap("addons", copying(4))
	loadAwaitProxies(e, 1, "1.0.0")
}

func loadHidden(t *testing.T, e *rig.Env) {
	faultInitialized(e, "c", "addons")
	e.Cluster("c").Patch("spec: {topology: {variables: null}}")
	proxy := startFaultProxy(t, "127.0.0.1", e.Management.URL, rig.ClientTLS())
	e.Capstan = e.NewCapstan()
	e.Capstan.UseServer(proxy.URL)
	e.Capstan.Start().AwaitWatching()
	for _, code := range []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusForbidden} {
		proxy.set(faultEvery(1, func(r *http.Request) bool { return !faultIsWatch(r) && strings.HasSuffix(r.URL.Path, "/machines") },
			faultRefuse(code), new(atomic.Int64)))
		if answer := loadExpectAnswers(e.Capstan, e, "c"); hookPasses(answer) != (code == http.StatusForbidden) {
			t.Errorf("when the Machines got %d, the gate said %s", code, rig.JSON(answer))
		}
	}
}
