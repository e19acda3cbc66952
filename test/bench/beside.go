package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"capstan.test/e2e/rig"
)

// benchBaseline measures Capstan beside the Go baseline, and beside itself on a tenth of the fleet.
func (f *fleet) benchBaseline() {
	f.growTo(*fleetSize / 10)
	small, capstan := f.measureStarts("", f.clusters(), *rounds)
	capstan.Stop()

	f.growTo(*fleetSize)
	fmt.Printf("\n%s\n", sizes(f.original, f.teams))
	full, capstan := f.measureStarts("", f.clusters(), *rounds)
	defer capstan.Stop()
	table("Clusters", fmt.Sprint(*fleetSize), fmt.Sprint(*fleetSize/10), "Ratio")
	compare("CPU time to start, s", full.cpu, small.cpu)
	compare("Peak memory, MB", full.peak, small.peak)

	idleSince, idleFrom := len(capstan.Requests()), time.Now()
	theirs, baseline := f.measureBaselineStarts()
	defer baseline.Process.Kill()
	table(fmt.Sprint(*fleetSize, " clusters"), "Capstan", "Go baseline", "Ratio")
	compare("CPU time from start to synced, s", full.cpu, theirs.cpu)
	compare("Peak memory at start, MB", full.peak, theirs.peak)
	f.compareGates(capstan, baseline)
	idle := capstan.calls(idleSince)
	alone(fmt.Sprintf("Requests but watches in %.0f s, idle or holding the gate", time.Since(idleFrom).Seconds()), len(idle))
	f.expectNone("requests while idle", idle)

	writes := slices.Concat(small.writes, full.writes, f.compareRelists(capstan, baseline))
	alone("Writes to the settled fleet, over all starts and the relist", len(writes))
	f.expectNone("writes to the settled fleet", writes)
}

func (f *fleet) measureBaselineStarts() (cost starts, last subject) {
	for round := range *rounds {
		if round > 0 {
			last.Process.Kill()
		}
		last = f.startBaseline()
		cost.record(last)
		f.expectStreamed(last.Requests())
	}
	return cost, last
}

// expectStreamed checks that the baseline had its best case. client-go falls back to a plain list without a word.
func (f *fleet) expectStreamed(all []rig.Request) {
	for _, kind := range fleetKinds {
		if requests := ofKind(all, plural(kind)); !slices.ContainsFunc(requests, isStream) || slices.ContainsFunc(requests, isList) {
			f.T.Errorf("the baseline did not stream its %s: %v", plural(kind), requests)
		}
	}
}

func (f *fleet) compareGates(capstan, baseline subject) {
	gate := shutGate(f.in(0))
	var rate, p99 [2]samples
	for round := range *rounds + 1 {
		for i, s := range []subject{capstan, baseline} {
			s.assertHolds(gate.hook, gate.request, gate.why)
			perCPUSecond, millis := s.load(gate.hook, gate.request, callsPerLoad)
			if round > 0 { // The first warms up.
				rate[i].add(perCPUSecond)
				p99[i].add(millis)
			}
		}
	}
	capstan.expectOnlyHolds((*rounds + 1) * callsPerLoad)
	compare(fmt.Sprintf("Shut gate, %.1f kB request: calls per CPU second", float64(len(rig.JSON(gate.request)))/1000), rate[0], rate[1])
	compare("Shut gate: p99, ms", p99[0], p99[1])
}

// compareRelists restarts the API server. Both sleep through that, so neither is refused and left backing off.
func (f *fleet) compareRelists(capstan, baseline subject) (writes []rig.Request) {
	capstanSince, baselineSince := len(capstan.Requests()), len(baseline.Requests())
	capstan.Signal(syscall.SIGSTOP)
	baseline.Signal(syscall.SIGSTOP)
	f.whileServerIsDown(func() {})
	capstan.Signal(syscall.SIGCONT)
	baseline.Signal(syscall.SIGCONT)
	capstan.awaitListed(capstanSince)
	baseline.awaitListed(baselineSince)
	f.awaitServerIdle()
	f.expectStreamed(baseline.Requests()[baselineSince:])

	peak := samples{capstan.megabytes("VmHWM")}
	compare("Peak memory, start and relist, MB", peak, samples{baseline.megabytes("VmHWM")})
	baseline.get("https://" + baseline.WebhookAddr + "/shrink")
	compare("The same, beside the baseline after a forced collection", peak, samples{baseline.megabytes("VmRSS")})
	return rig.Filter(capstan.Requests()[capstanSince:], rig.Request.IsWrite)
}
