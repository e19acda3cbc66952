package main

import (
	"fmt"
	"strings"

	"capstan.test/e2e/rig"
)

const (
	clustersPerTeam = 10
	lastTeam        = 9999
)

func team(i int) string        { return fmt.Sprintf("team-%04d", i) }
func clusterName(i int) string { return fmt.Sprintf("prod-%02d", i) }

// fleet has one namespace of clusters for each team, and a ConfigMap for each cluster.
//
// The first namespace is written through the API server and settled by Capstan. The others are copies of it, put
// straight into etcd: forty thousand validated writes would take longer than all the measuring.
type fleet struct {
	*management
	teams    int
	large    int // clusters that are alone in their namespaces, which count down from lastTeam
	original []entry
}

func newFleet(t rig.T) *fleet {
	f := &fleet{management: newManagement(t), teams: 1}
	owners := map[string]string{}
	for i := range clustersPerTeam {
		owners[clusterName(i)] = clusterName(i)
	}
	f.seed(f.in(0), owners)
	f.original = f.stored(team(0))
	return f
}

func (f *fleet) in(teamNumber int) rig.Scope { return f.Management.In(f.T, team(teamNumber)) }
func (f *fleet) clusters() int               { return f.teams*clustersPerTeam + f.large }

func (f *fleet) store(entries []entry, teamNumber int) {
	f.put(numbered(renamed(entries, team(0), team(teamNumber)), teamNumber))
}

func (f *fleet) growTo(clusters int) {
	if f.teams*clustersPerTeam >= clusters {
		return
	}
	progress("growing to %d clusters", clusters)
	f.whileServerIsDown(func() {
		for ; f.teams*clustersPerTeam < clusters; f.teams++ {
			f.store(f.original, f.teams)
		}
	})
}

// addLargeCluster gives a new team one cluster of that many Machines.
func (f *fleet) addLargeCluster(machines int) rig.Scope {
	name, number := clusterName(0), lastTeam-f.large
	f.large++
	entries := rig.Filter(f.original, func(e entry) bool { return e.has(name) || e.has("/namespaces/") })
	worker := rig.Filter(entries, func(e entry) bool { return e.has(workerMachine(name, 0)) })
	uidPart := strings.Split(worker[0].object().UID(), "-")[1]
	for i := 7; i < machines-3; i++ {
		entries = append(entries, renamed(renamed(worker, workerMachine(name, 0), workerMachine(name, i)),
			`"uid":"`+uidMark+`-`+uidPart, fmt.Sprintf(`"uid":"%s-%04x`, uidMark, i))...)
	}
	f.store(entries, number)
	in := f.in(number)
	in.Patch(in.Get(rig.MachineDeployment, name+"-md-0"), "spec: {replicas: %d}", machines-3)
	f.awaitServerIdle()
	return in
}
