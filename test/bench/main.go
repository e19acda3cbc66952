// The benchmarks measure Capstan beside a Go baseline on a real kube-apiserver. See docs/performance.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"capstan.test/e2e/rig"
)

// The sections that measure the fleet. Each starts its own Capstan, and grows the fleet as far as it needs.
var fleetSections = []struct {
	name string
	run  func(*fleet)
}{
	{"baseline", (*fleet).benchBaseline},
	{"hooks", (*fleet).benchHooks},
	{"steps", (*fleet).benchSteps},
	{"machines", (*fleet).benchMachines},
	{"neighbours", (*fleet).benchNeighbours},
}

var crowdSections = []string{"crowd", "edit", "rollout"}

func sectionNames() (names []string) {
	for _, section := range fleetSections {
		names = append(names, section.name)
	}
	return append(names, crowdSections...)
}

var (
	only         = flag.String("only", strings.Join(sectionNames(), ","), "the sections to run")
	fleetSize    = flag.Int("clusters", 1000, "the size of the fleet: a multiple of 100")
	crowds       = flag.String("crowds", "100,1000,10000", "the sizes of the crowd, which shares one ConfigMap: rising, from 100")
	slim         = flag.Bool("slim", false, "leave managedFields out of the crowd's Machines and groups, to spare the API server memory")
	workers      = flag.Int("workers", usualWorkers, "the workers in each cluster of the crowd, beside 3 control plane Machines")
	serverMemory = flag.String("server-memory", "12GiB", "the API server's GOMEMLIMIT")
	rounds       = flag.Int("rounds", 3, "how often each start and each load is repeated")
	profiles     = flag.String("profiles", "", "a directory for a CPU profile of each piece of work on the crowd, by gperftools' libprofiler")
	soaking      = flag.Bool("soak", false, "run the soak instead")
	keep         = flag.Bool("keep", false, "only build the fleet, or with -only=crowd the largest crowd, and keep it for a profiler until interrupted")
)

func chosen(section string) bool { return slices.Contains(strings.Split(*only, ","), section) }

func onlyCrowd() bool {
	return !*soaking && !slices.ContainsFunc(sectionNames()[:len(fleetSections)], chosen)
}

func crowdSizes(t rig.T) (sizes []int) {
	for text := range strings.SplitSeq(*crowds, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < leastCrowd || size > mostCrowd || len(sizes) > 0 && size <= slices.Max(sizes) {
			t.Fatalf("-crowds must be rising numbers from %d to %d", leastCrowd, mostCrowd)
		}
		sizes = append(sizes, size)
	}
	return sizes
}

func checkFlags(t rig.T) {
	if *fleetSize < 100 || *fleetSize%100 != 0 || *rounds < 1 {
		t.Fatalf("-clusters must be a multiple of 100, and -rounds at least 1")
	}
	for name := range strings.SplitSeq(*only, ",") {
		if !slices.Contains(sectionNames(), name) {
			t.Fatalf("-only: there is no section %q; choose from %s", name, strings.Join(sectionNames(), ","))
		}
	}
	if *workers < 1 || *workers != usualWorkers && !onlyCrowd() {
		t.Fatalf("-workers must be at least 1, and goes with -only %s", strings.Join(crowdSections, ","))
	}
	crowdSizes(t)
}

func hardware() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	load, _ := os.ReadFile("/proc/loadavg")
	model := regexp.MustCompile(`model name\s*: (.*)|$`).FindSubmatch(cpus)[1]
	return fmt.Sprintf("%d cores of %s, %s, load average %.4s at the start", runtime.NumCPU(), model, runtime.Version(), load)
}

func bench(t rig.T) {
	fmt.Println(hardware())
	var f *fleet
	for _, section := range fleetSections {
		if !chosen(section.name) {
			continue
		}
		if f == nil {
			f = newFleet(t)
		}
		progress("section %s", section.name)
		section.run(f)
	}
	if f != nil {
		f.Management.Kill() // The crowd needs the memory.
	}
	if slices.ContainsFunc(crowdSections, chosen) {
		newCrowd(t).bench(crowdSizes(t))
	}
	progress("done")
}

// keepFor prints the commands that start Capstan and call its gate, and never returns.
func (m *management) keepFor(clusters int, request rig.Object) {
	c := m.startCapstan("")
	c.awaitSettled(clusters)
	c.Stop()
	fmt.Printf("%s serve %s\nh2load -c4 -m4 -n100000 -d %s %s\nexport KUBECONFIG=%s\n", rig.Binary(), strings.Join(c.Args, " "),
		rig.WriteFile(m.T, c.Dir, "request.json", rig.JSON(request)), c.HookURL(gateHook), m.Kubeconfig)
	select {}
}

func main() {
	flag.Parse()
	rig.Main(func(t rig.T) int {
		checkFlags(t)
		tuneRig()
		switch {
		case *soaking:
			soak(t)
		case *keep && *only == "crowd":
			c := newCrowd(t)
			c.resetTo(slices.Max(crowdSizes(t)))
			c.playCAAPH()
			c.keepFor(c.size, gateRequest(c.in, member(0), "v1.34.0"))
		case *keep:
			f := newFleet(t)
			f.growTo(*fleetSize)
			f.keepFor(f.clusters(), gateRequest(f.in(0), clusterName(0), "v1.34.0"))
		default:
			bench(t)
		}
		return 0
	})
}
