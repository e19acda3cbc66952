package rig

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Stage is how far a Cluster has come with a change.
type Stage int

const (
	Untouched Stage = iota
	UnderWay
	Finished
)

// Gauge reads a Cluster's stage from what Cluster API and CAAPH are asked and report, never from Capstan's account.
type Gauge func(w World, cluster string) Stage

// AddonHas is the gauge for a change that brings some text, such as a chart version, into a release's spec.
func AddonHas(release, text string) Gauge {
	has := func(o Object) bool {
		return o.Str("spec.releaseName") == release && strings.Contains(JSON(o["spec"]), text)
	}
	return func(w World, cluster string) Stage {
		for _, o := range w[HelmReleaseProxy.Kind] {
			if o.Label(ClusterLabel) == cluster && has(o) && o.Is("Ready") && o.Int("status.observedGeneration") == o.Int("metadata.generation") {
				return Finished
			}
		}
		for _, o := range w[HelmChartProxy.Kind] {
			if o.Map("spec.clusterSelector.matchLabels")[ClusterLabel] == cluster && has(o) {
				return UnderWay
			}
		}
		return Untouched
	}
}

// MachinesAre is the gauge for a change that is finished once every Machine is ready and passes.
func MachinesAre(done func(machine Object) bool) Gauge {
	return func(w World, cluster string) Stage {
		machines := Filter(w.All(Machine), func(m Object) bool { return m.Label(ClusterLabel) == cluster && !m.Deleting() })
		switch {
		case Every(machines, func(m Object) bool { return done(m) && nodeReady(m) }):
			return Finished
		case slices.ContainsFunc(machines, func(m Object) bool { return done(m) || m.Has(Claim) || m.Has(UpgradeTo) || m.Kubelet() == "" }):
			return UnderWay
		}
		return Untouched
	}
}

// Wave is what a test expects of some Clusters. A MaxConcurrent of 0 is no limit.
type Wave struct {
	Clusters      []string
	Soak          time.Duration
	MaxConcurrent int
}

// Observer judges how one change has gone through the Clusters, from the moment at which it was made.
type Observer struct {
	recorder *Recorder
	gauge    Gauge
	since    int // a revision
}

// Observe is to be called before the edit. For AddonHas, record CAAPH's two kinds.
func (r *Recorder) Observe(gauge Gauge) Observer {
	history := r.History()
	return Observer{r, gauge, history[len(history)-1].New.Revision()}
}

// Passage is one Cluster reaching a stage. It did so between the two times.
type Passage struct {
	Cluster          string
	Stage            Stage
	Earliest, Latest time.Time
}

// Passages lists each Cluster's start and finish, in the order in which etcd took them.
func (o Observer) Passages() (passages []Passage) {
	world, stages := World{}, map[string]Stage{}
	for _, change := range o.recorder.History() {
		world.apply(change)
		if change.New.Revision() <= o.since {
			continue
		}
		for cluster := range world[ClusterKind.Kind] {
			for stage := o.gauge(world, cluster); stages[cluster] < stage; {
				stages[cluster]++
				passages = append(passages, Passage{cluster, stages[cluster], lastWrite(change.New), change.Seen})
			}
		}
	}
	return passages
}

func lastWrite(object Object) (last time.Time) {
	for _, entry := range object.Items("metadata.managedFields") {
		if at, _ := time.Parse(time.RFC3339, entry.Str("time")); at.After(last) {
			last = at
		}
	}
	return last
}

// Started lists the Clusters that have started so far, in order.
func (o Observer) Started() (clusters []string) {
	for _, p := range o.Passages() {
		if p.Stage == UnderWay {
			clusters = append(clusters, p.Cluster)
		}
	}
	return clusters
}

// Violations tells of each Cluster that started before an earlier wave had finished and soaked, or without a slot.
func (o Observer) Violations(waves ...Wave) (violations []string) {
	stages, proved := map[string]Stage{}, map[int]time.Time{}
	at := func(wave Wave, stage Stage) []string {
		return Filter(wave.Clusters, func(cluster string) bool { return stages[cluster] == stage })
	}
	for _, p := range o.Passages() {
		stages[p.Cluster] = p.Stage
		own := slices.IndexFunc(waves, func(wave Wave) bool { return slices.Contains(wave.Clusters, p.Cluster) })
		if own < 0 {
			continue
		}
		if p.Stage == Finished {
			if proved[own].IsZero() {
				proved[own] = p.Earliest.Add(waves[own].Soak)
			}
			continue
		}
		if busy, limit := at(waves[own], UnderWay), waves[own].MaxConcurrent; limit > 0 && len(busy) > limit {
			violations = append(violations, fmt.Sprintf("%s started without a slot: %q were under way", p.Cluster, busy))
		}
		for earlier, wave := range waves[:own] {
			if len(at(wave, Finished)) < len(wave.Clusters) {
				violations = append(violations, fmt.Sprintf("%s started before %q had finished", p.Cluster, wave.Clusters))
			} else if p.Latest.Before(proved[earlier]) {
				violations = append(violations, fmt.Sprintf("%s started before %q had soaked", p.Cluster, wave.Clusters))
			}
		}
	}
	return violations
}

// Expect waits until every Cluster of the waves has finished, and fails the test for each violation.
func (o Observer) Expect(waves ...Wave) {
	e := o.recorder.env
	e.T.Helper()
	for _, wave := range waves {
		e.Await(JSON(wave.Clusters)+" have finished", func() bool {
			o.recorder.lock.Lock()
			defer o.recorder.lock.Unlock()
			return Every(wave.Clusters, func(cluster string) bool { return o.gauge(o.recorder.current, cluster) == Finished })
		})
	}
	for _, violation := range o.Violations(waves...) {
		e.T.Errorf("%s", violation)
	}
}
