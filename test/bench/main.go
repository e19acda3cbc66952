// The benchmarks measure Capstan beside a Go baseline on a real kube-apiserver. See docs/performance.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"capstan.test/e2e/rig"
)

var (
	fleetSize = flag.Int("clusters", 1000, "the size of the fleet: a multiple of 100")
	rounds    = flag.Int("rounds", 3, "how often each start and each load is repeated")
	soaking   = flag.Bool("soak", false, "run the soak instead")
	keep      = flag.Bool("keep", false, "only build the fleet, and keep it for a profiler until interrupted")
	began     = time.Now()
)

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%4.0f s  %s\n", time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}

// starts is what it costs to start.
type starts struct{ cpu, peak samples }

func (s *starts) record(started subject) {
	s.cpu.add(started.cpu())
	s.peak.add(started.megabytes("VmHWM"))
}

func (f *fleet) measureStarts(namespace string, clusters int) (cost starts, last subject) {
	for round := range *rounds {
		if round > 0 {
			last.Stop()
		}
		last = f.startCapstan(namespace)
		last.awaitSettled(clusters)
		cost.record(last)
		f.writes = append(f.writes, rig.Filter(last.Requests(), rig.Request.IsWrite)...)
	}
	return cost, last
}

func (f *fleet) measureBaselineStarts() (cost starts, last subject) {
	for round := range *rounds {
		if round > 0 {
			last.Process.Kill()
		}
		last = f.startBaseline()
		cost.record(last)
	}
	return cost, last
}

func (f *fleet) compareRelists(r *report, capstan, baseline subject) {
	capstanSince, baselineSince := len(capstan.Requests()), len(baseline.Requests())
	f.Management.Kill()
	f.Management.Start()
	capstan.awaitListed(capstanSince)
	baseline.awaitListed(baselineSince)
	f.awaitServerIdle()
	f.writes = append(f.writes, rig.Filter(capstan.Requests()[capstanSince:], rig.Request.IsWrite)...)

	peak := samples{capstan.megabytes("VmHWM")}
	r.compare("Peak memory, start and relist, MB", peak, samples{baseline.megabytes("VmHWM")}, atMost(0.2))
	r.bound("The same, against a fixed bound", peak[0], 50)
	baseline.get("https://" + baseline.WebhookAddr + "/shrink")
	r.compare("The same, beside the baseline after a forced collection", peak, samples{baseline.megabytes("VmRSS")}, target{})
}

func (f *fleet) compareGates(r *report, capstan, baseline subject) {
	request := gateRequest(f.in(0), clusterName(0), "v1.34.0")
	var rate, p99 [2]samples
	for round := range *rounds + 1 {
		for i, s := range []subject{capstan, baseline} {
			s.assertHolds(request)
			perCPUSecond, millis := s.load(gateHook, request, 20_000)
			if round > 0 { // The first warms up.
				rate[i].add(perCPUSecond)
				p99[i].add(millis)
			}
		}
	}
	holds := capstan.metric(`capstan_hook_calls_total{hook="` + gateHook + `",outcome="hold"}`)
	if want := (*rounds + 1) * 20_001; int(holds) != want {
		f.T.Fatalf("Capstan held %v calls of %d", holds, want)
	}
	r.compare(fmt.Sprintf("Held gate, %.1f kB request: calls per CPU second", float64(len(rig.JSON(request)))/1000), rate[0], rate[1], atLeast(1.5))
	r.compare("Held gate: p99, ms", p99[0], p99[1], atMost(1))
}

func (f *fleet) measureLargeCluster(machines int) (cost starts, gateMicros, stepMillis samples) {
	in := f.addLargeCluster(machines)
	cost, capstan := f.measureStarts(in.Namespace, 1)
	defer capstan.Stop()
	request := gateRequest(in, clusterName(0), "v1.34.0")
	capstan.assertHolds(request)
	for range *rounds {
		perCPUSecond, _ := capstan.load(gateHook, request, 2000)
		gateMicros.add(1e6 / perCPUSecond)
	}
	return cost, gateMicros, f.measureWorkerSteps(in, capstan)
}

func hardware() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	load, _ := os.ReadFile("/proc/loadavg")
	model := regexp.MustCompile(`model name\s*: (.*)|$`).FindSubmatch(cpus)[1]
	return fmt.Sprintf("%d cores of %s, %s, load average %.4s at the start", runtime.NumCPU(), model, runtime.Version(), load)
}

func bench(t rig.T) {
	var r report
	t.Cleanup(func() { fmt.Print(r.String()) }) // A run that fails still shows what it measured.
	fmt.Fprintln(&r, hardware())
	tenth := *fleetSize / 10
	progress("writing the first namespace")
	f := newFleet(t)

	progress("starting Capstan on %d clusters", tenth)
	f.growTo(tenth)
	small, capstan := f.measureStarts("", tenth)
	capstan.Stop()

	progress("growing to %d clusters", *fleetSize)
	f.growTo(*fleetSize)
	fmt.Fprintln(&r, f.sizes())
	progress("starting Capstan")
	full, capstan := f.measureStarts("", *fleetSize)
	idleSince, idleFrom := len(capstan.Requests()), time.Now()
	progress("starting the baseline")
	theirs, baseline := f.measureBaselineStarts()

	r.table("Capstan", "Go baseline")
	r.compare("CPU time from start to synced, s", full.cpu, theirs.cpu, atMost(1))
	r.compare("Peak memory at start, MB", full.peak, theirs.peak, atMost(0.2))
	progress("calling the gate")
	f.compareGates(&r, capstan, baseline)
	idle := rig.Filter(capstan.Requests()[idleSince:], func(request rig.Request) bool { return request.Verb != "watch" })
	idleRow := fmt.Sprintf("Requests but watches in %.0f s, idle or holding the gate", time.Since(idleFrom).Seconds())
	progress("restarting the API server, so that both list again")
	f.compareRelists(&r, capstan, baseline)
	baseline.Process.Kill()
	r.bound("Writes to the settled fleet, over all starts and the relist", float64(len(f.writes)), 0)
	r.bound(idleRow, float64(len(idle)), 0)
	for _, request := range append(f.writes, idle...) {
		progress("needless: %v", request)
	}

	progress("upgrading %d clusters at once", tenth)
	steps, bare, requests := f.measureSteps(capstan, tenth)
	capstan.Stop()
	r.table("Capstan", "Beside")
	r.compare(fmt.Sprintf("One Machine finished to the next asked, %d clusters upgrading, ms; beside its six round trips", tenth), steps, bare, atMost(2))
	r.compare("Requests for a step, Events included; beside those six", samples{requests}, samples{6}, target{})

	progress("one cluster of %d Machines, and one of %d", tenth, *fleetSize)
	few, fewGate, fewStep := f.measureLargeCluster(tenth)
	many, manyGate, manyStep := f.measureLargeCluster(*fleetSize)
	r.table(fmt.Sprint(*fleetSize), fmt.Sprint(tenth))
	r.compare("Clusters: CPU time to start, s", full.cpu, small.cpu, atMost(10))
	r.compare("Clusters: peak memory, MB", full.peak, small.peak, atMost(10))
	r.compare("Machines in one cluster: CPU time to start, s", many.cpu, few.cpu, atMost(10))
	r.compare("Machines in one cluster: peak memory, MB", many.peak, few.peak, atMost(10))
	r.compare("Machines in one cluster: CPU time of a held gate, µs", manyGate, fewGate, atMost(10))
	r.compare("Machines in one cluster: one finished to the next asked, ms", manyStep, fewStep, atMost(10))
	progress("done")
}

func keepFleet(t rig.T) {
	f := newFleet(t)
	f.growTo(*fleetSize)
	c := f.startCapstan("")
	c.awaitSettled(*fleetSize)
	request := rig.WriteFile(t, c.Dir, "request.json", rig.JSON(gateRequest(f.in(0), clusterName(0), "v1.34.0")))
	c.Stop()
	fmt.Printf("%s serve %s\nh2load -c4 -m4 -n100000 -d %s %s\n", rig.Binary(), strings.Join(c.Args, " "), request, c.HookURL(gateHook))
	select {}
}

func main() {
	flag.Parse()
	rig.Main(func(t rig.T) int {
		switch {
		case *fleetSize < 100 || *fleetSize%100 != 0 || *rounds < 1:
			t.Errorf("-clusters must be a multiple of 100, and -rounds at least 1")
		case *soaking:
			soak(t)
		case *keep:
			keepFleet(t)
		default:
			bench(t)
		}
		return 0
	})
}
