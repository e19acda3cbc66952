package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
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

// watchAsks watches one namespace, or with "" all.
func (f *fleet) watchAsks(namespace string) <-chan ask {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "cluster.x-k8s.io/v1beta2", Kind: "MachineList"}}
	rig.Must(f.T, f.Client.List(ctx, list, client.Limit(1)))
	day := int64(24 * 60 * 60)
	watch, err := f.Client.Watch(ctx, list, &client.ListOptions{Namespace: namespace,
		Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion, TimeoutSeconds: &day}})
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
func (f *fleet) bareStep(api *http.Client, round int) time.Duration {
	name, core := clusterName(clustersPerTeam-1), "cluster.x-k8s.io/v1beta2"
	send := func(method, apiVersion, path, body string) {
		request, err := http.NewRequest(method, fmt.Sprintf("%s/apis/%s/namespaces/%s/%s", f.Management.URL, apiVersion, team(f.teams-1), path), strings.NewReader(body))
		rig.Must(f.T, err)
		request.Header.Set("Content-Type", "application/merge-patch+json")
		response, err := api.Do(request)
		rig.Must(f.T, err)
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			f.T.Fatalf("%s %s: %s %v", method, path, response.Status, err)
		}
	}
	ofCluster := "?labelSelector=" + url.QueryEscape(rig.ClusterLabel+"="+name)
	patch := fmt.Sprintf(`{"metadata":{"annotations":{"example.com/round":"%d"}}}`, round)

	start := time.Now()
	send("GET", core, "clusters/"+name, "")
	send("GET", kubeadm.GroupVersion().String(), "kubeadmcontrolplanes/"+name+"-cp", "")
	send("GET", core, "machinedeployments"+ofCluster, "")
	send("GET", core, "machines"+ofCluster, "")
	send("PATCH", core, "machines/"+controlPlaneMachine(name, 0), patch)
	send("PATCH", core, "machines/"+controlPlaneMachine(name, 1), patch)
	return time.Since(start)
}

// Machines finish at this pace. With 100 clusters it means 40 s to a Machine; real ones take longer.
const finishEvery = 400 * time.Millisecond

// measureSteps has all the clusters upgrade at once, and times one step of each.
func (f *fleet) measureSteps(capstan subject, clusters int) (stepMillis, bareMillis samples, requestsPerStep float64) {
	asks := f.watchAsks("")
	f.requestUpgrades(clusters, "revision=1")
	var underWay []ask
	for range clusters {
		a := f.next(asks)
		underWay = append(underWay, a)
		rig.Must(f.T, f.API.PatchStatus(a.machine, rig.Parse("nodeInfo: {kubeletVersion: v1.33.2}")))
	}
	awaitQuiet(f.T, capstan.Process, 0.01)

	api, err := rest.HTTPClientFor(f.Management.Config)
	rig.Must(f.T, err)
	since := len(capstan.Requests())
	finished := map[string]time.Time{}
	pace := time.NewTicker(finishEvery)
	defer pace.Stop()
	for round, a := range underWay {
		f.finish(a)
		finished[a.cluster] = time.Now()
		if round%4 == 3 { // In the place of one step in five, so that both meet the same load.
			<-pace.C
			bareMillis.add(f.bareStep(api, round).Seconds() * 1000)
		}
		<-pace.C
	}
	for range clusters {
		a := f.next(asks)
		stepMillis.add(a.seen.Sub(finished[a.cluster]).Seconds() * 1000)
	}
	return stepMillis, bareMillis, float64(len(capstan.calls(since))) / float64(clusters)
}

func (f *fleet) benchSteps() {
	f.growTo(*fleetSize)
	capstan := f.startCapstan("")
	defer capstan.Stop()
	capstan.awaitSettled(f.clusters())
	steps, bare, requests := f.measureSteps(capstan, *fleetSize/10)
	table(fmt.Sprint(*fleetSize/10, " clusters upgrading"), "Capstan", "Six round trips", "Ratio")
	compare("One Machine finished to the next asked, ms", steps, bare)
	compare("Requests for a step, Events included", samples{requests}, samples{6})
}
