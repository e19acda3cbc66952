package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"capstan.test/e2e/rig"
)

// cost is what one piece of work on the crowd took.
type cost struct {
	work           string
	size           int
	cpu, peak      samples
	requests       []rig.Request
	reconciles     float64
	conflicts      float64
	elapsedSeconds float64
}

func (c cost) print() {
	row(c.work, c.size, c.cpu, c.peak, figure(float64(len(c.requests))/float64(c.size)), figure(c.reconciles/float64(c.size)), c.conflicts, figure(c.elapsedSeconds), c.byKind())
}

// byKind tells the requests per Cluster for each verb and resource, the most frequent first.
func (c cost) byKind() string {
	counts := map[string]int{}
	for _, r := range c.requests {
		counts[strings.TrimSuffix(r.Verb+" "+r.ObjectRef.Resource+"/"+r.ObjectRef.Subresource, "/")]++
	}
	var parts []string
	for _, kind := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		if share := float64(counts[kind]) / float64(c.size); share >= 0.05 {
			parts = append(parts, fmt.Sprintf("%.1f %s", share, kind))
		}
	}
	return strings.Join(parts, ", ")
}

// bench starts Capstan, without a rate limit, on each size of the crowd, and then makes the edits that are chosen.
func (c *crowd) bench(crowdSizes []int) {
	fmt.Printf("\nEach cluster of the crowd: %s\n", sizes(c.original, 1))
	table("Crowd", "Clusters", "CPU time, s", "Peak memory so far, MB", "Requests per Cluster", "Reconciles per Cluster", "Conflicts", "Took, s", "Of the requests")
	c.playCAAPH()
	var smaller, larger []cost
	for _, size := range crowdSizes {
		c.resetTo(size)
		smaller, larger = larger, c.measureAll()
		progress("the API server's peak memory was %.1f GB", float64(c.Management.MemoryKB(c.T, "VmHWM"))*1024/1e9)
	}
	if smaller == nil {
		return
	}
	table("Crowd", fmt.Sprint(larger[0].size), fmt.Sprint(smaller[0].size), "Ratio")
	for i, large := range larger {
		compare(large.work+": CPU time, s", large.cpu, smaller[i].cpu)
		compare(large.work+": requests", samples{float64(len(large.requests))}, samples{float64(len(smaller[i].requests))})
	}
}

func (c *crowd) measureAll() []cost {
	started, capstan := c.measureStart()
	defer capstan.Stop()
	costs := []cost{started}
	if chosen("edit") {
		costs = append(costs, c.measure("Edit of the ConfigMap", capstan, func() { c.edit(capstan, "1.3.0") }))
	}
	if chosen("rollout") {
		costs = append(costs, c.measure("New RolloutPolicy", capstan, c.applyPolicy))
		costs = append(costs, c.measure("Rollout of an edit", capstan, func() {
			c.edit(capstan, "1.4.0")
			c.AwaitPolicy(policyName, "Settled")
		}))
		c.Delete(c.Get(rig.RolloutPolicy, policyName))
	}
	return costs
}

// measureStart repeats only the starts that are quick.
func (c *crowd) measureStart() (cost, subject) {
	repeats, from := *rounds, time.Now()
	if c.size > 1000 || !chosen("crowd") {
		repeats = 1
	}
	started, capstan := c.measureStarts("", c.size, repeats)
	spent := cost{"Start", c.size, started.cpu, started.peak, capstan.calls(0), capstan.reconciles(), capstan.conflicts(), time.Since(from).Seconds() / float64(repeats)}
	spent.print()
	c.expectNone("writes to the settled crowd", started.writes)
	return spent, capstan
}

func (s subject) reconciles() float64 { return s.metric("capstan_reconciles_total") }
func (s subject) conflicts() float64  { return s.metric("capstan_api_requests_total", `code="409"`) }

// measure counts from the start of the work until Capstan has found every addon deployed and makes no more requests.
func (c *crowd) measure(what string, capstan subject, work func()) cost {
	since, conflicts, cpu, from := len(capstan.Requests()), capstan.conflicts(), capstan.cpu(), time.Now()
	reconciles, serverCPU := capstan.reconciles(), cpuSeconds(c.T, c.Management.Process)
	defer capstan.profile(fmt.Sprint(what, " ", c.size))()
	work()
	c.Await("Capstan has settled", func() bool {
		before := capstan.metric("capstan_api_requests_total")
		c.awaitServerIdle()
		awaitQuiet(c.T, capstan.Process, 0.01)
		return capstan.hasDeployed(c.size) && capstan.metric("capstan_api_requests_total") == before
	})
	took := time.Since(from).Seconds()
	spent := cost{what, c.size, samples{capstan.cpu() - cpu}, samples{capstan.megabytes("VmHWM")}, capstan.calls(since),
		capstan.reconciles() - reconciles, capstan.conflicts() - conflicts, took}
	spent.print()
	progress("that took the API server %.0f s of CPU time", cpuSeconds(c.T, c.Management.Process)-serverCPU)
	return spent
}

// edit gives one addon a new version, and waits until every Cluster's release and history have it.
func (c *crowd) edit(capstan subject, version string) {
	before, told := c.helmUpgrades.Load(), time.Now()
	c.in.ApplyConfigMap(crowdOwner+"-addons", addonEntries(crowdOwner, version, usualComponents))
	c.Await("every release is upgraded", func() bool {
		upgraded := int(c.helmUpgrades.Load() - before)
		if time.Since(told) > time.Minute {
			progress("%d releases of %d are at %s", upgraded, c.size, version)
			told = time.Now()
		}
		return upgraded >= c.size
	})
	c.Await("Capstan has seen them", func() bool { return capstan.hasDeployed(c.size) })
	c.awaitHistories(c.in.Namespace, c.size, version, 1)
}

const policyName = "crowd"

func (c *crowd) applyPolicy() {
	c.Apply(`
apiVersion: capstan.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata: {name: %s}
spec:
  clusterSelector: {}
  waves:
  - {name: canary, selector: {matchExpressions: [{key: %s, operator: In, values: [%s, %s]}]}}
  - {name: main, maxConcurrent: "10%%"}`, policyName, rig.ClusterLabel, member(0), member(1))
	c.Await("the policy has every Cluster", func() bool { return c.Get(rig.RolloutPolicy, policyName).Int("status.clusters") == c.size })
	c.AwaitPolicy(policyName, "Settled")
}
