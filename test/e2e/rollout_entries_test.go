package e2e

import (
	"strings"
	"time"

	"capstan.test/e2e/rig"
)

// Edits of addon entries and of the catalog, and policies that are wrong. Cluster "apart" has a ConfigMap of its own.
func rolloutOfEntries(f fleetTest) {
	const more = "followCatalog: true\n  namespaceSelector: {matchLabels: {tier: edge}}"
	f.Record(f.API, rig.HelmChartProxy)
	f.Record(f.API, rig.HelmReleaseProxy)
	f.Charts.Add("app", "1.0.0", rig.EmptyChart)
	f.Charts.Add("app", "1.1.0", rig.EmptyChart)
	setApp := func(configMap, version, colour string) {
		f.ApplyConfigMap(configMap, addonEntries{"app": f.Entry("app", version) + "Values: {colour: " + colour + "}"})
	}
	spec := func(name, configMap string) rig.ClusterSpec {
		return rig.ClusterSpec{Name: name, Classless: true, Variable: "addons: {helmChartConfig: {configMapRef: {name: " + configMap + "}}, charts: {base: {}}}"}
	}
	f.ApplyConfigMap(addonCatalog, addonEntries{"base": f.Entry("app", "1.0.0")})
	setApp("shared", "1.0.0", "white")
	setApp("own", "1.0.0", "white")
	clusters := f.createFleet(spec("canary", "shared"), spec("follower", "shared"), spec("apart", "own"))
	canary, follower, apart := clusters[0], clusters[1], clusters[2]
	for _, c := range clusters {
		f.awaitCondition(c, addonsReady, "True", "")
	}
	recorded := func() int {
		return len(rig.Filter(f.List(rig.ClusterKind), func(c rig.Object) bool { return c.Has(rig.Rollout) }))
	}
	only := func(c *rig.Cluster) rig.Wave { return rig.Wave{Clusters: []string{c.Name}} }

	f.applyPolicy("entries", "1h", more)
	f.AwaitPolicy("entries", "Invalid", "selects no Cluster")
	f.expect(recorded() == 0, "the policy took Clusters from a namespace that it does not select")
	f.Patch(f.Get(rig.Namespace, f.Namespace), "metadata: {labels: {tier: edge}}")
	f.AwaitPolicy("entries", "Settled")
	f.Await("every Cluster has its record", func() bool { return recorded() == len(clusters) })

	// An entry that only one wave uses does not wait for the soak. A shared one does, and so does the catalog.
	own, shared, catalog := f.Observe(rig.AddonHas("app", "green")), f.Observe(rig.AddonHas("app", "blue")), f.Observe(rig.AddonHas("base", "1.1.0"))
	setApp("own", "1.0.0", "green")
	setApp("shared", "1.0.0", "blue")
	f.ApplyConfigMap(addonCatalog, addonEntries{"base": f.Entry("app", "1.1.0")})
	own.Expect(only(apart))
	shared.Expect(only(canary))
	catalog.Expect(only(canary))
	follower.AwaitWaiting(addonsReady, "wave first")
	f.expectOnly(shared, canary.Name)
	f.expectOnly(catalog, canary.Name)

	f.applyPolicy("entries", "0s", more)
	main := rig.Wave{Clusters: []string{apart.Name, follower.Name}, MaxConcurrent: 1}
	shared.Expect(only(canary), only(follower))
	catalog.Expect(only(canary), main)
	f.expect(follower.Releases().HelmRelease("app").Values.Str("colour") == "blue", "Helm does not have the shared values")
	f.expect(catalog.Violations(rig.Wave{Clusters: []string{canary.Name}, Soak: time.Hour}, main) != nil, "the observer missed that the soak was cut short")
	for _, c := range clusters {
		awaitWritten(f.Env, c, standing{})
	}
	f.AwaitPolicy("entries", "Settled")
	addonExpectIdle(f.Env, follower)

	// A wave that selects nothing holds every change, and so does a second policy.
	f.applyPolicy("entries", "1h", more)
	canary.Patch("metadata: {labels: {ring: canery}}")
	f.AwaitPolicy("entries", "Invalid", "wave first", "selects no Cluster")
	version := f.Observe(rig.AddonHas("app", "1.1.0"))
	setApp("shared", "1.1.0", "blue")
	setApp("own", "1.1.0", "green")
	canary.AwaitWaiting(addonsReady, "wave first", "selects no Cluster")
	f.applyPolicy("second", "0s", "")
	f.AwaitPolicy("second", "Invalid", "both select")
	canary.Patch("metadata: {labels: {ring: canary}}")
	f.AwaitPolicy("entries", "Invalid", "entries and second both select")
	canary.AwaitWaiting(addonsReady, "both select")
	f.expectOnly(version)

	// A confined Capstan keeps to the waves, and leaves the status as it is.
	f.Capstan.Stop()
	writes := f.statusWrites("entries")
	for i, write := range writes[1:] {
		gap := write.Received.Sub(writes[i].Received)
		f.expect(gap > time.Second-10*time.Millisecond, "the status was written twice in %v", gap) // The clocks differ.
	}
	f.Delete(f.Get(rig.RolloutPolicy, "second"))
	f.Capstan.Args = append(f.Capstan.Args, "--namespace", f.Namespace)
	f.Capstan.Start()
	version.Expect(only(canary))
	follower.AwaitWaiting(addonsReady, "waiting for wave first")
	f.expectOnly(version, canary.Name)
	f.expect(len(f.statusWrites("entries")) == len(writes), "a confined Capstan wrote the status")

	f.Delete(f.Get(rig.RolloutPolicy, "entries"))
	version.Expect(only(canary), rig.Wave{Clusters: main.Clusters})
	f.Await("no Cluster has a record", func() bool { return recorded() == 0 })
}

func (f fleetTest) statusWrites(policy string) []rig.Request {
	return rig.Filter(f.Capstan.Requests(), func(r rig.Request) bool {
		return r.IsWrite() && strings.Contains(r.RequestURI, "/rolloutpolicies/"+policy+"/status")
	})
}
