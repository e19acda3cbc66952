package main

import (
	"maps"
	"sync"
	"time"

	"capstan.test/e2e/rig"
)

func clusterRef(proxy rig.Object) rig.Object {
	return rig.Object{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": proxy.Label(rig.ClusterLabel), "namespace": proxy.Namespace()}
}

func releaseName(proxy rig.Object) string {
	return proxy.Str("spec.chartName") + "-" + proxy.Label(rig.ClusterLabel) + "-k8w2n"
}

func releaseSpec(proxy rig.Object) rig.Object {
	spec := maps.Clone(proxy.Map("spec"))
	spec["clusterRef"], spec["values"] = clusterRef(proxy), spec["valuesTemplate"]
	delete(spec, "clusterSelector")
	delete(spec, "valuesTemplate")
	return spec
}

func releaseStatus(generation int) rig.Object {
	return rig.Object{"status": "deployed", "revision": generation, "observedGeneration": generation,
		"conditions": conditions("Ready ClusterAvailable HelmReleaseReady", generation)}
}

func proxyStatus(proxy rig.Object) rig.Object {
	generation := proxy.Int("metadata.generation")
	return rig.Object{"observedGeneration": generation, "matchingClusters": []rig.Object{clusterRef(proxy)},
		"conditions": conditions("Ready HelmReleaseProxiesReady HelmReleaseProxySpecsUpToDate", generation)}
}

// install does to a new HelmChartProxy what CAAPH would have done once Helm succeeded.
func install(in rig.Scope, proxy rig.Object) {
	release := in.NewObject(rig.HelmReleaseProxy, releaseName(proxy), releaseSpec(proxy))
	release.Set("metadata.labels", rig.Object{rig.ClusterLabel: proxy.Label(rig.ClusterLabel),
		"helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name": proxy.Name()})
	release.Set("metadata.annotations", rig.Object{"helmreleaseproxy.addons.cluster.x-k8s.io/release-successfully-installed": "true"})
	release.Set("metadata.finalizers", []string{"helmreleaseproxy.addons.cluster.x-k8s.io"})
	release.Set("status", releaseStatus(1))
	write(in, release, proxy, nil)
	rig.Must(in.T, in.API.PatchStatus(proxy, proxyStatus(proxy)))
}

const helmTakes = time.Second

// playCAAPH upgrades the release of each HelmChartProxy whose spec changes from now on, and counts those. It works
// straight in etcd, which leaves the API server's time to Capstan.
func (m *management) playCAAPH() {
	_, prefix := m.Management.Storage()
	prefix += rig.HelmChartProxy.Group + "/"
	var oneAtATime sync.Mutex
	m.watch(prefix+plural(rig.HelmChartProxy)+"/", func(changed entry) {
		if isObserved(changed.object()) {
			return
		}
		time.AfterFunc(helmTakes, func() {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			if m.upgradeRelease(string(changed.Key), prefix+plural(rig.HelmReleaseProxy)+"/") {
				m.helmUpgrades.Add(1)
			}
		})
	})
}

func isObserved(proxy rig.Object) bool {
	return proxy.Int("status.observedGeneration") == proxy.Int("metadata.generation")
}

// upgradeRelease gives up if the proxy changes meanwhile, since that change brings another call.
func (m *management) upgradeRelease(proxyKey, releases string) bool {
	storedProxy := m.read(proxyKey)[0]
	proxy := storedProxy.object()
	if isObserved(proxy) {
		return false
	}
	storedRelease := m.read(releases + proxy.Namespace() + "/" + releaseName(proxy))[0]
	release := storedRelease.object()
	generation := release.Int("metadata.generation") + 1
	release.Map("metadata")["generation"], release["spec"], release["status"] = generation, releaseSpec(proxy), releaseStatus(generation)
	proxy["status"] = proxyStatus(proxy)
	return m.putUnless([]entry{storedProxy}, storedRelease.holding(release), storedProxy.holding(proxy))
}
