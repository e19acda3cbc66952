package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"capstan.test/e2e/rig"
)

// sharedEdit is a settled fleet on one ConfigMap. The test plays CAAPH, and can hold back the watch of one resource.
type sharedEdit struct {
	*rig.Env
	count   int
	flowing sync.Map     // of a *sync.RWMutex for each resource, locked while its watch lags
	asked   atomic.Int64 // for the policies, live
	read    atomic.Int64 // the ConfigMap, live
}

// livePolicies stands for a resource in lag, which then holds back the answer to each list of the RolloutPolicies.
const livePolicies = "live rolloutpolicies"

// liveEntries likewise holds back each answer with the ConfigMap, after the API server has given it.
const liveEntries = "live entries"

func (s *sharedEdit) gate(resource string) *sync.RWMutex {
	gate, _ := s.flowing.LoadOrStore(resource, new(sync.RWMutex))
	return gate.(*sync.RWMutex)
}

type countedLock struct {
	sync.Locker
	tries *atomic.Int64
}

func (c countedLock) Lock() {
	c.tries.Add(1)
	c.Locker.Lock()
}

func (s *sharedEdit) lag(resource string) (catchUp func()) {
	s.gate(resource).Lock()
	catchUp = sync.OnceFunc(s.gate(resource).Unlock)
	s.T.Cleanup(catchUp)
	return catchUp
}

func newSharedEdit(t *testing.T, management *rig.Management, count int) *sharedEdit {
	s := &sharedEdit{Env: rig.New(t, rig.Options{Management: management, NoCapstan: true}), count: count}
	proxy := startFaultProxy(t, "127.0.0.1", management.URL, rig.ClientTLS())
	proxy.set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faultIsWatch(r) {
			w = &faultWatch{ResponseWriter: w, flowing: s.gate(r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]).RLocker()}
		} else if strings.HasSuffix(r.URL.Path, "/rolloutpolicies") {
			s.asked.Add(1)
			s.gate(livePolicies).RLock()
			defer s.gate(livePolicies).RUnlock()
		} else if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps/addons") {
			w = &faultWatch{ResponseWriter: w, flowing: countedLock{s.gate(liveEntries).RLocker(), &s.read}}
		}
		server.ServeHTTP(w, r)
	})
	for i := range count {
		faultInitialized(s.Env, fmt.Sprint("c-", i), "addons")
	}
	s.edit("1.0.0")
	s.Capstan = s.NewCapstan()
	s.Capstan.UseServer(proxy.URL)
	s.Capstan.Start()
	// An addon that is deployed at first sight would pass for one from before the history.
	s.Await("each history has the install", func() bool { return len(s.List(rig.ConfigMap, "capstan/history")) == count })
	s.deploy("1.0.0")
	return s
}

func (s *sharedEdit) edit(version string) {
	s.ApplyConfigMap("addons", map[string]string{"hello": strings.Replace(faultEntry, "1.0.0", version, 1)})
}

func sharedEditStatus(object rig.Object, types ...string) rig.Object {
	var conditions []rig.Object
	for _, name := range types {
		conditions = append(conditions, rig.Parse(`{type: %s, status: "True", reason: Done, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}`, name))
	}
	return rig.Object{"observedGeneration": object.Int("metadata.generation"), "conditions": conditions}
}

// passOn gives each release its proxy's spec, and does not yet say how Helm has fared.
func (s *sharedEdit) passOn(version string) {
	loadAwaitProxies(s.Env, s.count, version)
	for _, proxy := range s.List(rig.HelmChartProxy) {
		cluster := proxy.Label(rig.ClusterLabel)
		spec := maps.Clone(proxy.Map("spec"))
		spec["values"], spec["clusterRef"] = spec["valuesTemplate"], rig.Object{"name": cluster}
		delete(spec, "clusterSelector")
		delete(spec, "valuesTemplate")
		release := s.NewObject(rig.HelmReleaseProxy, cluster, spec)
		release.Set("metadata.labels", rig.Object{rig.ClusterLabel: cluster, "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name": proxy.Name()})
		release.Set("metadata.annotations", rig.Object{"helmreleaseproxy.addons.cluster.x-k8s.io/release-successfully-installed": "true"})
		s.Apply("%s", rig.JSON(release))
		rig.Must(s.T, s.API.PatchStatus(proxy, sharedEditStatus(proxy, "HelmReleaseProxySpecsUpToDate")))
	}
}

func (s *sharedEdit) deploy(version string) {
	s.passOn(version)
	for _, release := range s.List(rig.HelmReleaseProxy) {
		status := sharedEditStatus(release, "Ready", "HelmReleaseReady")
		status["status"] = "deployed"
		rig.Must(s.T, s.API.PatchStatus(release, status))
	}
	s.Await("every Cluster has told of "+version+" in its history and an Event", func() bool {
		told := rig.Filter(s.List(rig.Event), func(e rig.Object) bool { return e.Str("message") == "addon hello: version "+version+" is deployed" })
		kept := rig.Filter(s.List(rig.ConfigMap, "capstan/history"), func(m rig.Object) bool {
			data := rig.JSON(m.Map("data"))
			return strings.Contains(data, version) && !strings.Contains(data, "in-progress")
		})
		return len(told) == s.count && len(kept) == s.count
	})
}

// awaitLiveDecision runs the step, and waits for the last read of a decision that is made live.
func (s *sharedEdit) awaitLiveDecision(step func()) {
	before := loadRequests(s.Env, "list", "/helmreleaseproxies")
	step()
	s.Await("Capstan decides again from live reads", func() bool { return loadRequests(s.Env, "list", "/helmreleaseproxies") > before })
}

func (s *sharedEdit) expectProxy(version string, proved bool) {
	s.T.Helper()
	proxy := s.List(rig.HelmChartProxy)[0]
	if deployed := proxy.Annotation("capstan/deployed"); proxy.Str("spec.version") != version || strings.Contains(deployed, " ") != proved {
		s.T.Errorf("the proxy is at %s, with the proof %q", proxy.Str("spec.version"), deployed)
	}
}

// An upgrade of an addon is decided from the cache, and only what it rests on is confirmed.
func TestFaultsOfASharedEdit(t *testing.T) {
	t.Parallel()
	management := rig.StartBare(t, rig.CAPI114)
	management.InstallRolloutPolicies()

	t.Run("it takes few requests", func(t *testing.T) {
		s := newSharedEdit(t, management, 20)
		before, began := loadRequests(s.Env, "", ""), time.Now()
		s.edit("1.1.0")
		s.deploy("1.1.0")
		shared := 3 * (2 + int(time.Since(began).Seconds())) // the ConfigMap, the catalog and the policies, once a second
		if made := loadRequests(s.Env, "", "") - before; made > 8*s.count+shared {
			t.Errorf("%d requests for %d Clusters: %v", made, s.count, s.Capstan.Requests()[before:])
		}
	})

	t.Run("the shared read is slow", func(t *testing.T) {
		s := newSharedEdit(t, management, 3)
		upgrade := func(cluster string) {
			s.Cluster(cluster).Patch(`spec: {topology: {variables: [{name: clusterConfig, value: {addons: {
				helmChartConfig: {configMapRef: {name: addons}}, charts: {hello: {chartVersion: 1.1.0}}}}}]}}`)
		}
		before, asked := loadRequests(s.Env, "list", "/helmreleaseproxies"), s.asked.Load()
		answer := s.lag(livePolicies)
		upgrade("c-0")
		s.Await("the shared read has begun", func() bool { return s.asked.Load() > asked })
		upgrade("c-1") // too late for that read
		s.Cluster("c-2").Patch("metadata: {annotations: {capstan/hodl: misspelt}}")
		s.Await("a later pass than c-1's has ended", func() bool { return strings.Contains(rig.JSON(s.List(rig.Event)), "capstan/hodl") })
		answer()
		s.Await("both are upgraded", func() bool {
			return len(rig.Filter(s.List(rig.HelmChartProxy), func(p rig.Object) bool { return p.Str("spec.version") == "1.1.0" })) == 2
		})
		if full := loadRequests(s.Env, "list", "/helmreleaseproxies") - before; full > 0 {
			t.Errorf("%d Clusters were read in full", full)
		}
	})

	t.Run("another edit comes during the read", func(t *testing.T) {
		s := newSharedEdit(t, management, 10)
		faultInitialized(s.Env, "apart", "later")
		before, read := len(s.Capstan.Requests()), s.read.Load()
		answer := s.lag(liveEntries)
		s.edit("1.0.1")
		s.Await("the first edit has been read", func() bool { return s.read.Load() > read })
		s.edit("1.1.0")
		s.ApplyConfigMap("later", map[string]string{"hello": strings.Replace(faultEntry, "1.0.0", "1.1.0", 1)})
		s.Await("the watch has told of a later ConfigMap", func() bool { return len(s.List(rig.HelmChartProxy)) > s.count })
		answer()
		loadAwaitProxies(s.Env, s.count+1, "1.1.0")
		full := rig.Filter(s.Capstan.Requests()[before:], func(r rig.Request) bool {
			return r.Verb == "list" && strings.Contains(r.RequestURI, "/helmreleaseproxies") && !strings.Contains(r.RequestURI, "apart")
		})
		if len(full) > 0 {
			t.Errorf("%d Clusters were read in full", len(full))
		}
	})

	t.Run("the cache lacks a pause", func(t *testing.T) {
		s := newSharedEdit(t, management, 1)
		s.lag("clusters")
		s.Cluster("c-0").Patch("spec: {paused: true}")
		s.awaitLiveDecision(func() { s.edit("1.1.0") })
		s.expectProxy("1.0.0", true)
	})

	t.Run("the cache lacks Capstan's own write", func(t *testing.T) {
		s := newSharedEdit(t, management, 1)
		catchUp := s.lag("clusters")
		before := loadRequests(s.Env, "patch", "/clusters/c-0/status")
		for _, missing := range []string{"alpha", "bravo", "delta"} {
			s.ApplyConfigMap("addons", map[string]string{"hello": faultEntry + "DependsOn: [" + missing + "]"})
			s.Await("an Event names the missing addon", func() bool { return strings.Contains(rig.JSON(s.List(rig.Event)), missing) })
		}
		if writes := loadRequests(s.Env, "patch", "/clusters/c-0/status") - before; writes > 1 {
			t.Errorf("%d writes of the conditions, of which only the first could land", writes)
		}
		catchUp()
		s.Await("the condition names the last", func() bool {
			return strings.Contains(s.Cluster("c-0").Object().Condition("CapstanAddonsReady").Str("message"), "delta")
		})
	})

	t.Run("the cache lacks a policy", func(t *testing.T) {
		s := newSharedEdit(t, management, 1)
		s.Cluster("c-0").Patch("metadata: {labels: {fleet: %s}}", s.Namespace)
		s.lag("rolloutpolicies")
		s.Apply(crdPolicy, s.Namespace, fmt.Sprintf("{paused: true, clusterSelector: {matchLabels: {fleet: %s}}, waves: [{name: all}]}", s.Namespace))
		s.awaitLiveDecision(func() { s.edit("1.1.0") })
		s.expectProxy("1.0.0", true)
	})

	t.Run("the cache has the proof of an earlier time", func(t *testing.T) {
		s := newSharedEdit(t, management, 1)
		s.lag("helmreleaseproxies")
		s.edit("1.1.0")
		s.passOn("1.1.0")
		s.edit("1.0.0")
		s.awaitLiveDecision(func() { s.passOn("1.0.0") })
		s.expectProxy("1.0.0", false)
	})
}
