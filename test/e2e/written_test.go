package e2e

import (
	"fmt"
	"slices"
	"strings"

	"capstan.test/e2e/rig"
)

// standing is where a Cluster has come to rest. The zero value is a settled Cluster.
type standing struct {
	done, open string   // the target of an upgrade that has ended, and of one that stands still
	unmet      []string // the conditions that are False
}

// awaitWritten waits for the writes that trail a change: the conditions, the ConfigMaps' owners and the history.
// On a busy machine a lull does not show that they are over, so a test that counts requests begins with this.
func awaitWritten(e *rig.Env, c *rig.Cluster, want standing) {
	e.T.Helper()
	var cluster rig.Object
	for _, name := range []string{addonsReady, nodesUpToDate} {
		status := "True"
		if slices.Contains(want.unmet, name) {
			status = "False"
		}
		e.Await(fmt.Sprintf("Cluster %s has %s=%s for its spec", c.Name, name, status), func() bool {
			cluster = c.Object()
			condition := cluster.Condition(name)
			seen := condition.Int("observedGeneration") // v1beta1 has none
			return condition.Str("status") == status && (seen == 0 || seen == cluster.Int("metadata.generation"))
		})
	}
	e.Await(c.Name+" owns the ConfigMap that it names, and no other", func() bool { return ownsItsConfigMap(e, cluster) })
	e.Await(fmt.Sprintf("the history of %s has every addon as it is, and %+v", c.Name, want), func() bool {
		history := e.Get(rig.ConfigMap, c.Name+"-capstan-history")
		index := rig.Parse(history.Annotation("capstan/history")).Items("entries")
		return historyHasUpgrades(history, index, want) && historyHasAddons(index, e.List(rig.HelmChartProxy, rig.ClusterLabel+"="+c.Name))
	})
}

func ownsItsConfigMap(e *rig.Env, cluster rig.Object) bool {
	config := rig.Parse(cluster.Annotation(rig.Config))
	if variables := cluster.Items("spec.topology.variables"); len(variables) > 0 {
		config = variables[0].Map("value")
	}
	return !slices.ContainsFunc(e.List(rig.ConfigMap), func(m rig.Object) bool {
		owned := m.Label("capstan/owned") != "" && strings.Contains(rig.JSON(m.At("metadata.ownerReferences")), cluster.UID())
		return owned != (m.Name() == config.Str("addons.helmChartConfig.configMapRef.name"))
	})
}

// An entry has a stage until it is closed.
func historyHasUpgrades(history rig.Object, index []rig.Object, want standing) bool {
	done, open := want.done == "", want.open == ""
	for _, text := range history.Map("data") {
		entry := rig.Parse(text.(string))
		done = done || entry.Str("to") == want.done && entry.Str("result") == "done"
	}
	for _, entry := range index {
		if entry.Str("stage") == "open" && want.open != "" && entry.Str("to") == want.open {
			open = true
		} else if entry.Str("stage") != "" {
			return false
		}
	}
	return done && open
}

// An addon's entry has the revision of its proxy as its id.
func historyHasAddons(index, proxies []rig.Object) bool {
	return !slices.ContainsFunc(proxies, func(proxy rig.Object) bool {
		return !slices.ContainsFunc(index, func(entry rig.Object) bool {
			return entry.Str("name") == proxy.Label("capstan/addon") &&
				strings.HasPrefix(proxy.Str("spec.valuesTemplate"), "# capstan revision "+entry.Str("id"))
		})
	})
}
