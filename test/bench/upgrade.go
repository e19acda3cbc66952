package main

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

// ask is the moment at which a Machine was seen to be asked to upgrade.
type ask struct {
	machine rig.Object
	cluster string // namespace/name
	option  string
	seen    time.Time
}

func (f *fleet) watchAsks() <-chan ask {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "cluster.x-k8s.io/v1beta2", Kind: "MachineList"}}
	rig.Must(f.T, f.Client.List(ctx, list, client.Limit(1)))
	day := int64(24 * 60 * 60)
	watch, err := f.Client.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion, TimeoutSeconds: &day}})
	rig.Must(f.T, err)
	f.T.Cleanup(watch.Stop)

	asks := make(chan ask, 10_000)
	go func() {
		asked := map[string]string{}
		for event := range watch.ResultChan() {
			machine, ok := event.Object.(*metav1.PartialObjectMetadata)
			if !ok {
				continue
			}
			seen, key, option := time.Now(), machine.Namespace+"/"+machine.Name, machine.Annotations[rig.UpgradeTo]
			if option != "" && asked[key] != option {
				asks <- ask{rig.Parse("{apiVersion: %s, kind: Machine, metadata: {namespace: %s, name: %s}}", list.APIVersion, machine.Namespace, machine.Name),
					machine.Namespace + "/" + machine.Labels[rig.ClusterLabel], option, seen}
			}
			asked[key] = option
		}
	}()
	return asks
}

func (f *fleet) next(asks <-chan ask) (a ask) {
	select {
	case a = <-asks:
	case <-time.After(rig.Patience):
		f.T.Fatalf("no Machine was asked to upgrade")
	}
	return a
}

// finish plays the snap controller's last write.
func (f *fleet) finish(a ask) {
	rig.Must(f.T, f.API.Annotate(a.machine, rig.Object{rig.UpgradeTo: nil, rig.Status: "done", rig.Released: a.option}))
}

func (f *fleet) requestUpgrades(clusters int, option string) {
	for i := range clusters {
		in := f.in(i / clustersPerTeam)
		in.Annotate(in.Get(rig.ClusterKind, clusterName(i%clustersPerTeam)), rig.UpgradeTo, option)
	}
}

// bareStep makes, one after another, the requests that no step can do without: a live read of the Cluster, its control
// plane, its MachineDeployments and its Machines, then one write to release a Machine and one to ask the next.
func (f *fleet) bareStep(round int) time.Duration {
	in, name := f.in(f.teams-1), clusterName(clustersPerTeam-1)
	ofCluster := rig.ClusterLabel + "=" + name
	start := time.Now()
	in.Get(rig.ClusterKind, name)
	in.Get(kubeadm, name+"-cp")
	in.List(rig.MachineDeployment, ofCluster)
	for _, machine := range in.List(rig.Machine, ofCluster)[:2] {
		in.Annotate(machine, "example.com/round", fmt.Sprint(round))
	}
	return time.Since(start)
}

// Machines finish at this pace. With 100 clusters it means 40 s to a Machine; real ones take longer.
const finishEvery = 400 * time.Millisecond

// measureSteps has all the clusters upgrade at once, and times one step of each.
func (f *fleet) measureSteps(capstan subject, clusters int) (stepMillis, bareMillis samples, requestsPerStep float64) {
	asks := f.watchAsks()
	f.requestUpgrades(clusters, "revision=1")
	var underWay []ask
	for range clusters {
		underWay = append(underWay, f.next(asks))
	}
	awaitQuiet(f.T, capstan.Process, 0.01)

	since := len(capstan.Requests())
	finished := map[string]time.Time{}
	pace := time.NewTicker(finishEvery)
	defer pace.Stop()
	for round, a := range underWay {
		f.finish(a)
		finished[a.cluster] = time.Now()
		if round%4 == 3 { // In the place of one step in five, so that both meet the same load.
			<-pace.C
			bareMillis.add(f.bareStep(round).Seconds() * 1000)
		}
		<-pace.C
	}
	for range clusters {
		a := f.next(asks)
		stepMillis.add(a.seen.Sub(finished[a.cluster]).Seconds() * 1000)
	}
	requests := slices.DeleteFunc(capstan.Requests()[since:], func(r rig.Request) bool { return r.Verb == "watch" })
	return stepMillis, bareMillis, float64(len(requests)) / float64(clusters)
}
