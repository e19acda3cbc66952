package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"capstan.test/e2e/rig"
)

const clustersPerTeam = 10

func team(i int) string        { return fmt.Sprintf("team-%04d", i) }
func clusterName(i int) string { return fmt.Sprintf("prod-%02d", i) }

// fleet is a bare management cluster with one namespace of clusters for each team.
//
// The first namespace is written through the API server and settled by Capstan. The others are copies of it, put
// straight into etcd: forty thousand validated writes would take longer than all the measuring.
type fleet struct {
	*rig.Env
	teams    int
	original []entry
	writes   []rig.Request // by any Capstan that was started on settled clusters
}

// entry is a key and value of etcd's, as its JSON gateway has them.
type entry struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func newFleet(t rig.T) *fleet {
	m := rig.StartBare(t, rig.CAPI114)
	m.InstallCRDs(rig.Manager{Module: rig.CAPI114.Core.Module, Package: "controlplane/kubeadm"})
	f := &fleet{Env: rig.New(t, rig.Options{Management: m, Namespace: "capstan-system", NoCapstan: true}), teams: 1}

	in := f.in(0)
	in.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", in.Namespace)
	for i := range clustersPerTeam {
		writeCluster(in, clusterName(i))
	}
	capstan := f.startCapstan("")
	in.Await("Capstan has made the proxies", func() bool { return len(in.List(rig.HelmChartProxy)) == clustersPerTeam*len(addonNames) })
	for _, proxy := range in.List(rig.HelmChartProxy) {
		deploy(in, proxy)
	}
	capstan.awaitSettled(clustersPerTeam)
	capstan.Stop()
	f.original = f.stored(in.Namespace)
	return f
}

func (f *fleet) in(teamNumber int) rig.Scope { return f.Management.In(f.T, team(teamNumber)) }
func (f *fleet) clusters() int               { return f.teams * clustersPerTeam }

func (f *fleet) etcd(method string, request, response any) {
	url, _ := f.Management.Storage()
	answer, err := http.Post(url+"/v3/kv/"+method, "application/json", strings.NewReader(rig.JSON(request)))
	rig.Must(f.T, err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		f.T.Fatalf("etcd %s: %s", method, answer.Status)
	}
	rig.Must(f.T, json.NewDecoder(answer.Body).Decode(response))
}

var uidStart = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}-4)`)

const uidMark = "@@@@@@@@"

// stored reads a namespace and its objects but for Events, and marks the place in each uid that a copy will change.
func (f *fleet) stored(namespace string) (entries []entry) {
	_, prefix := f.Management.Storage()
	var all struct{ Kvs []entry }
	f.etcd("range", map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "~")}, &all)
	for _, e := range all.Kvs {
		if e.has("/"+namespace) && !e.has("/events/") {
			entries = append(entries, entry{e.Key, uidStart.ReplaceAll(e.Value, []byte(uidMark+"$1"))})
		}
	}
	return entries
}

func (e entry) has(part string) bool { return bytes.Contains(e.Key, []byte(part)) }

// renamed keeps every length, so that it is safe on built-in kinds too, which are stored as protobuf.
func renamed(entries []entry, old, name string) (copies []entry) {
	for _, e := range entries {
		copies = append(copies, entry{bytes.ReplaceAll(e.Key, []byte(old), []byte(name)), bytes.ReplaceAll(e.Value, []byte(old), []byte(name))})
	}
	return copies
}

func (f *fleet) store(entries []entry, teamNumber int) {
	entries = renamed(renamed(entries, team(0), team(teamNumber)), uidMark, fmt.Sprintf("%08x", teamNumber))
	for batch := range slices.Chunk(entries, 64) {
		var puts []map[string]entry
		for _, e := range batch {
			puts = append(puts, map[string]entry{"requestPut": e})
		}
		f.etcd("txn", map[string]any{"success": puts}, &struct{}{})
	}
}

func (f *fleet) growTo(clusters int) {
	for ; f.clusters() < clusters; f.teams++ {
		f.store(f.original, f.teams)
	}
	f.awaitServerIdle()
}

// awaitServerIdle lets the API server finish filling its own caches.
func (f *fleet) awaitServerIdle() { awaitQuiet(f.T, f.Management.Process, 0.2) }

// addLargeCluster gives a new team one cluster of that many Machines.
func (f *fleet) addLargeCluster(machines int) rig.Scope {
	name, number := clusterName(0), f.teams
	f.teams++
	entries := rig.Filter(f.original, func(e entry) bool { return e.has(name) || e.has("/namespaces/") })
	worker := rig.Filter(entries, func(e entry) bool { return e.has(workerMachine(name, 0)) })
	for i := 7; i < machines-3; i++ {
		entries = append(entries, renamed(renamed(worker, workerMachine(name, 0), workerMachine(name, i)),
			`"uid":"`+uidMark+`-`+workerUIDPart(worker[0]), fmt.Sprintf(`"uid":"%s-%04x`, uidMark, i))...)
	}
	f.store(entries, number)
	in := f.in(number)
	in.Patch(in.Get(rig.MachineDeployment, name+"-md-0"), "spec: {replicas: %d}", machines-3)
	f.awaitServerIdle()
	return in
}

// workerUIDPart is the second group of the object's own uid.
func workerUIDPart(e entry) string { return strings.Split(rig.Parse(string(e.Value)).UID(), "-")[1] }

// sizes tells the mean size of each kind as it is stored.
func (f *fleet) sizes() string {
	var parts []string
	for _, plural := range fleetKinds {
		entries, total := rig.Filter(f.original, func(e entry) bool { return e.has("/" + plural + "/") }), 0
		for _, e := range entries {
			total += len(e.Value)
		}
		parts = append(parts, fmt.Sprintf("%d %s of %.1f kB", len(entries)*f.teams, plural, float64(total)/float64(len(entries))/1000))
	}
	return strings.Join(parts, ", ")
}

var fleetKinds = []string{"clusters", "kubeadmcontrolplanes", "machinedeployments", "machines", "helmchartproxies", "helmreleaseproxies"}
