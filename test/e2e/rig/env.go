package rig

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Options shape an Env. The zero value is right for most tests.
type Options struct {
	Management *Management // default: Shared()
	Namespace  string      // default: a fresh name
	Args       []string    // further flags for `capstan serve`
	NoCapstan  bool        // leave it to the test: e.Capstan = e.NewCapstan(), then Start and Register

	// Unconfined has Capstan serve every namespace, so no other may run in that management cluster meanwhile.
	Unconfined bool
	// OwnReleases gives each Cluster Helm releases of its own, so that several can install one EmptyChart.
	OwnReleases bool
	// OwnWorkload gives the test a workload API server that holds no other test's Nodes, and that it may kill.
	OwnWorkload bool
	// UnreadyNodes has new Nodes join NotReady, as they do before a CNI is installed.
	UnreadyNodes bool
	// Provider runs the group orchestrators of Canonical Kubernetes. See also LabelProvider.
	Provider bool
}

// Env is one test's namespace in a management cluster, with its own Capstan, stand-ins and recorder.
// A bare management cluster gets the namespace and Capstan alone.
type Env struct {
	Scope
	Management *Management
	Kubeconfig string // the path of an administrator's, whose context names the namespace
	Capstan    *Capstan

	WorkloadServer *Server
	Workload       Scope // there, in a namespace of the same name; every Cluster of the Env uses this server
	Charts         *Charts
	Snap           *Snap
	*Recorder

	options   Options
	image     atomic.Value // see BootOldImage
	endpoints sync.Map     // a Cluster's name → its API server's URL, if that is not WorkloadServer's
}

// New sets an Env up, and takes it down at cleanup.
func New(t T, options Options) *Env {
	t.Helper()
	if options.Management == nil {
		options.Management = Shared()
	}
	if options.Namespace == "" {
		options.Namespace = "t-" + strings.ToLower(rand.Text()[:6])
	}
	m := options.Management
	e := &Env{Scope: m.In(t, options.Namespace), Management: m, options: options}
	e.createNamespace()
	e.Kubeconfig = WriteFile(t, TempDir(t), "kubeconfig", AdminKubeconfig(m.URL, e.Namespace, "admin"))
	if !m.bare {
		e.startSurroundings()
	}
	if !options.NoCapstan {
		e.Capstan = e.NewCapstan(options.Args...).Start()
		if !m.bare {
			e.Capstan.AwaitWatching().Register()
		}
	}
	return e
}

// Neighbour sets up another Env in the same management cluster, for this one's unconfined Capstan to serve too.
func (e *Env) Neighbour(options Options) *Env {
	options.Management, options.NoCapstan = e.Management, true
	neighbour, capstan := New(e.T, options), *e.Capstan
	capstan.env = neighbour
	capstan.Register()
	return neighbour
}

func (s Scope) createNamespace() {
	s.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", s.Namespace)
}

func (e *Env) startSurroundings() {
	if e.options.OwnWorkload {
		e.WorkloadServer = e.Management.StartWorkload(e.T)
	} else {
		e.WorkloadServer = e.Management.workload()
	}
	e.Workload = e.WorkloadServer.In(e.T, e.Namespace)
	e.Workload.createNamespace()
	e.Charts = serveCharts(e.T)
	e.T.Cleanup(e.purge)

	e.Recorder = startRecorder(e)
	e.Snap = newSnap(e)
	e.Run("infrastructure", e.provideInfrastructure)
	e.Run("bootstrap", e.provideBootstrap)
	e.Run("control plane", newControlPlanes(e).reconcile)
	e.Run("heartbeat", e.heartbeats())
	e.Run("snap", e.Snap.reconcile)
	if e.options.Provider {
		e.Run("orchestrators", e.orchestrators())
	}
}

// Run calls a stand-in's pass ten times a second until the test ends. A pass reads from Cached, so an idle one
// costs no request. Errors are retried, as a controller would, and the last is shown if the test fails.
func (e *Env) Run(name string, pass func() error) {
	stop, last := make(chan struct{}), make(chan error)
	go func() {
		var failure error
		for {
			select {
			case <-stop:
				last <- failure
				return
			case <-time.After(100 * time.Millisecond):
				if err := pass(); err != nil {
					failure = err
				}
			}
		}
	}()
	e.T.Cleanup(func() {
		close(stop)
		if err := <-last; err != nil && e.T.Failed() {
			e.T.Logf("last error of the %s stand-in: %v", name, err)
		}
	})
}

// purge spares later tests the managers' work on this one's objects. It is best effort: nothing depends on it.
func (e *Env) purge() {
	if e.T.Failed() {
		e.T.Logf("the managers on this namespace:\n%s", e.Management.managerLogs(e.Namespace))
	}
	if config, _ := e.API.Get(ExtensionConfig, e.Namespace); config != nil {
		_ = e.API.Delete(config)
	}
	for _, kind := range []Kind{ClusterKind, MachineDeployment, MachineSet, Machine, HelmChartProxy, HelmReleaseProxy} {
		objects, _ := e.API.List(kind)
		for _, object := range objects {
			_ = e.Purge(object)
		}
	}
	nodes, _ := e.Workload.API.List(Node, e.ownNodes())
	for _, node := range nodes {
		_ = e.Workload.API.Delete(node)
	}
}

// Events lists the namespace's Events with that reason ("" for any), but for those of stand-ins.
func (e *Env) Events(reason string) []Object {
	e.T.Helper()
	return Filter(e.List(Event), func(event Object) bool {
		return event.Str("source.component") != standInComponent && (reason == "" || event.Str("reason") == reason)
	})
}

// AwaitEvent waits for an Event with that reason ("" for any) whose message holds every part.
func (e *Env) AwaitEvent(reason string, parts ...string) Object {
	e.T.Helper()
	var found []Object
	e.Await("an Event "+reason+" says "+JSON(parts), func() bool {
		found = Filter(e.Events(reason), func(event Object) bool { return Mentions(event.Str("message"), parts...) })
		return len(found) > 0
	})
	return found[0]
}

// AwaitReason waits for an Event that has this reason code as its label, and whose message holds every part.
func (e *Env) AwaitReason(code string, parts ...string) {
	e.T.Helper()
	e.Await("an Event with the code "+code+" says "+JSON(parts), func() bool {
		return slices.ContainsFunc(e.List(Event, ReasonLabel+"="+code), func(event Object) bool { return Mentions(event.Str("message"), parts...) })
	})
}

// Mentions tells whether the text holds every part.
func Mentions(text string, parts ...string) bool {
	return len(Filter(parts, func(part string) bool { return !strings.Contains(text, part) })) == 0
}
