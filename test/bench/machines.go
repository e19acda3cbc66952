package main

import (
	"fmt"
	"time"

	"capstan.test/e2e/rig"
)

// workerUpgrade goes through the MachineDeployment of a team's one cluster.
type workerUpgrade struct {
	*fleet
	asks     <-chan ask
	underWay ask
}

func (f *fleet) upgradeWorkers(in rig.Scope) *workerUpgrade {
	asks := f.watchAsks(in.Namespace)
	in.Annotate(in.Get(rig.MachineDeployment, clusterName(0)+"-md-0"), rig.UpgradeTo, "revision=1")
	return &workerUpgrade{f, asks, f.next(asks)}
}

const (
	timedSteps = 9
	stepPause  = 1300 * time.Millisecond // out of step with Capstan's polls, which come at whole seconds
)

// timeSteps times from the write that finishes one Machine to the watch event that asks the next.
func (u *workerUpgrade) timeSteps(count int) (millis samples) {
	for range count {
		time.Sleep(stepPause)
		u.finish(u.underWay)
		finished := time.Now()
		u.underWay = u.next(u.asks)
		millis.add(u.underWay.seen.Sub(finished).Seconds() * 1000)
	}
	return millis
}

func (f *fleet) measureLargeCluster(machines int) (cost starts, gateMicros, stepMillis samples) {
	in := f.addLargeCluster(machines)
	cost, capstan := f.measureStarts(in.Namespace, 1, *rounds)
	defer capstan.Stop()
	f.expectNone("writes to a settled cluster", cost.writes)
	gate := shutGate(in)
	capstan.assertHolds(gate.hook, gate.request, gate.why)
	for range *rounds {
		perCPUSecond, _ := capstan.load(gate.hook, gate.request, 2000)
		gateMicros.add(1e6 / perCPUSecond)
	}
	return cost, gateMicros, f.upgradeWorkers(in).timeSteps(min(timedSteps, machines-4))
}

func (f *fleet) benchMachines() {
	few, fewGate, fewStep := f.measureLargeCluster(*fleetSize / 10)
	many, manyGate, manyStep := f.measureLargeCluster(*fleetSize)
	table("Machines in one cluster", fmt.Sprint(*fleetSize), fmt.Sprint(*fleetSize/10), "Ratio")
	compare("CPU time to start, s", many.cpu, few.cpu)
	compare("Peak memory, MB", many.peak, few.peak)
	compare("CPU time of a call at the shut gate, µs", manyGate, fewGate)
	compare("One finished to the next asked, ms", manyStep, fewStep)
}
