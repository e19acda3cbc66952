package main

import (
	"fmt"
	"time"

	"capstan.test/e2e/rig"
)

var troubles = []conduct{hangs, slow, blocked}

// benchNeighbours times steps while the fleet is quiet, and again while half of it cannot drain. Capstan has its
// default flags. Only the cluster with a workload cluster of its own needs a place in a lane.
func (f *fleet) benchNeighbours() {
	f.growTo(*fleetSize)
	workloads := serveWorkloads(f.T)
	without, with := f.addLargeCluster(*fleetSize), f.addLargeCluster(100)
	workloads.connect(with, clusterName(0), healthy)
	capstan := f.startCapstanWith("")
	defer capstan.Stop()
	capstan.awaitSettled(f.clusters())
	upgrades := []*workerUpgrade{f.upgradeWorkers(without), f.upgradeWorkers(with)}
	quiet := []samples{upgrades[0].timeSteps(timedSteps), upgrades[1].timeSteps(timedSteps)}
	if workloads.reached(healthy) != 1 {
		f.T.Fatalf("the steps did not call their workload cluster")
	}

	count := *fleetSize / 2
	progress("draining in %d troubled clusters", count)
	for i := range count {
		in, name := f.in(f.teams-1-i/clustersPerTeam), clusterName(i%clustersPerTeam)
		workloads.connect(in, name, troubles[i%len(troubles)])
		rig.Must(f.T, in.API.Annotate(in.Get(rig.ClusterKind, name), rig.Object{rig.Settings: "{drain: true}", rig.UpgradeTo: "revision=1"}))
	}
	f.Await("Capstan has met each one's trouble", func() bool { return workloads.reached(troubles...) == count })

	from, cpu, calls, since := time.Now(), capstan.cpu(), workloads.calls.Load(), len(capstan.Requests())
	table(fmt.Sprintf("While %d workload clusters hang, take %v to answer or have a blocked drain", count, slowAnswer), "Troubled", "Quiet", "Ratio")
	compare(fmt.Sprintf("One finished to the next asked, %d Machines, ms", *fleetSize), upgrades[0].timeSteps(timedSteps), quiet[0])
	compare("The same, 100 Machines whose Nodes are read, ms", upgrades[1].timeSteps(timedSteps), quiet[1])
	took := time.Since(from).Seconds()
	alone("Calls to the troubled clusters meanwhile, a second", figure(float64(workloads.calls.Load()-calls)/took))
	alone("Requests to the management cluster, a second", figure(float64(len(capstan.calls(since)))/took))
	alone("Capstan's share of a core", figure((capstan.cpu()-cpu)/took))
	alone("Peak memory, MB", figure(capstan.megabytes("VmHWM")))
}
