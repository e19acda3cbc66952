package main

import (
	"os"
	"strings"
	"sync/atomic"
	"time"

	"capstan.test/e2e/rig"
)

var fleetKinds = []rig.Kind{rig.ClusterKind, kubeadm, rig.MachineDeployment, rig.Machine, rig.HelmChartProxy, rig.HelmReleaseProxy}

func plural(kind rig.Kind) string {
	return strings.Replace(strings.ToLower(kind.Kind)+"s", "proxys", "proxies", 1)
}

// tuneRig makes room for the largest crowd. `make bench` builds etcd 3.6, without which no list is streamed.
func tuneRig() {
	rig.Tuning.Etcd = []string{rig.Repository("build/bench/etcd"), "--quota-backend-bytes=8589934592"}
	rig.Tuning.ServerArgs = []string{"--audit-log-maxsize=100000"}
	rig.Tuning.ServerEnviron = []string{"GOMEMLIMIT=" + *serverMemory}
	if os.Getenv("E2E_PATIENCE") == "" {
		rig.Patience = time.Hour
	}
}

// management is a management cluster in which no controller runs.
type management struct {
	*rig.Env
	helmUpgrades atomic.Int64 // by playCAAPH
}

func newManagement(t rig.T) *management {
	bare := rig.StartBare(t, rig.CAPI114)
	bare.InstallCRDs(rig.Manager{Module: rig.CAPI114.Core.Module, Package: "controlplane/kubeadm"})
	bare.InstallRolloutPolicies()
	m := &management{Env: rig.New(t, rig.Options{Management: bare, Namespace: "capstan-system", NoCapstan: true})}

	// The API server would cache every object once more for each old version, though none is read.
	for _, kind := range fleetKinds {
		crd := m.Get(rig.CRD, plural(kind)+"."+kind.Group)
		stored := rig.Filter(crd.Items("spec.versions"), func(version rig.Object) bool { return version.Bool("storage") })
		rig.Must(t, m.API.Patch(crd, rig.Object{"spec": rig.Object{"versions": stored}}))
	}
	return m
}

// seed writes a namespace through the API server, and has Capstan settle it. owners gives each Cluster's, for writeCluster.
func (m *management) seed(in rig.Scope, owners map[string]string) {
	progress("writing the namespace %s", in.Namespace)
	in.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", in.Namespace)
	for name, owner := range owners {
		writeCluster(in, name, owner)
	}
	capstan := m.startCapstan("")
	defer capstan.Stop()
	in.Await("Capstan has made the proxies", func() bool { return len(in.List(rig.HelmChartProxy)) == len(owners)*len(addonNames) })
	for _, proxy := range in.List(rig.HelmChartProxy) {
		install(in, proxy)
	}
	capstan.awaitSettled(len(owners))
	m.awaitHistories(in.Namespace, len(owners), firstVersion, len(addonNames))
}

// awaitHistories waits until each Cluster's history has that many entries that are done and lead to the version.
func (m *management) awaitHistories(namespace string, clusters int, version string, entries int) {
	_, prefix := m.Management.Storage()
	m.Await("every history has "+version, func() bool {
		return clusters == len(rig.Filter(m.read(prefix+"configmaps/"+namespace+"/"), func(e entry) bool {
			return e.has("-capstan-history") && doneEntries(e.Value, version) >= entries
		}))
	})
}

// doneEntries finds the entries, which are JSON, amid a ConfigMap's protobuf.
func doneEntries(configMap []byte, version string) (count int) {
	for part := range strings.SplitSeq(string(configMap), "}") {
		if rig.Mentions(part, `"to":"`+version+`"`, `"result":"done"`) {
			count++
		}
	}
	return count
}

// awaitServerIdle lets the API server finish its work.
func (m *management) awaitServerIdle() { awaitQuiet(m.T, m.Management.Process, 0.2) }

// whileServerIsDown returns once the API server is back and has filled its caches.
func (m *management) whileServerIsDown(work func()) {
	m.Management.Kill()
	work()
	m.Management.Start()
	for _, kind := range fleetKinds {
		m.Await(kind.Kind+" is cached", func() bool {
			_, err := m.API.List(kind, "absent") // A list with a selector is refused until then.
			return err == nil
		})
	}
	m.awaitServerIdle()
}

// starts is what it costs to start.
type starts struct {
	cpu, peak samples
	writes    []rig.Request
}

func (s *starts) record(started subject) {
	s.cpu.add(started.cpu())
	s.peak.add(started.megabytes("VmHWM"))
	s.writes = append(s.writes, rig.Filter(started.Requests(), rig.Request.IsWrite)...)
}

// measureStarts leaves the last Capstan running.
func (m *management) measureStarts(namespace string, clusters, rounds int) (cost starts, last subject) {
	for round := range rounds {
		if round > 0 {
			last.Stop()
		}
		last = m.startCapstan(namespace)
		last.awaitSettled(clusters)
		cost.record(last)
	}
	return cost, last
}

// expectNone fails the run, but lets it go on.
func (m *management) expectNone(what string, requests []rig.Request) {
	if len(requests) > 0 {
		m.T.Errorf("%d %s, such as %v", len(requests), what, requests[:min(len(requests), 5)])
	}
}
