package main

import (
	"fmt"

	"capstan.test/e2e/rig"
)

const (
	soakRounds   = 10
	soakWarmUp   = 3 // rounds, in which the allocator's arenas and every thread's buffers reach their size
	soakClusters = 3
	soakSlackMB  = 1.5
)

// soak makes a million hook calls between whole upgrades, and fails if resident memory keeps rising.
func soak(t rig.T) {
	f := newFleet(t)
	capstan := f.startCapstan("")
	capstan.awaitSettled(f.clusters())
	asks, in, spare := f.watchAsks(""), f.in(0), clusterName(clustersPerTeam-1)
	held, open := gateRequest(in, spare, "v1.34.0"), gateRequest(in, spare, "v1.33.1")
	validation := rig.Object{"variables": held.At("cluster.spec.topology.variables")}

	fmt.Println("| Hook calls | Machines upgraded | Resident, MB |\n|--:|--:|--:|")
	var resident samples
	for round := 1; round <= soakRounds; round++ {
		option := fmt.Sprint("revision=", round)
		f.requestUpgrades(soakClusters, option)
		capstan.assertHolds(gateHook, held, controlPlaneMachine(spare, 0))
		capstan.load(gateHook, held, 90_000)
		capstan.load("ValidateTopology", validation, 9_960)
		capstan.load(gateHook, open, 40) // Each of these reads live, on a worker.
		for range soakClusters * 10 {
			f.finish(f.next(asks))
		}
		for i := range soakClusters {
			in.Await("the upgrade is done", func() bool { return in.Get(rig.ClusterKind, clusterName(i)).Annotation(rig.Released) == option })
		}
		resident.add(capstan.megabytes("VmRSS"))
		fmt.Printf("| %d | %d | %.1f |\n", round*100_000, round*soakClusters*10, resident[round-1])
	}
	if growth := resident[soakRounds-1] - resident[soakWarmUp-1]; growth > soakSlackMB {
		t.Errorf("resident memory rose by %.1f MB after round %d", growth, soakWarmUp)
	}
}
