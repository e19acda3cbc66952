package nodes

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"capstan.test/e2e/rig"
)

// settledAt says what keeps the cluster from being whole and at rest at a version.
func (c *Cluster) settledAt(version string) error {
	for _, check := range []func(string) error{c.nodesAt, c.machinesAt, c.addonsAt} {
		if err := check(version); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) nodesAt(version string) error {
	h, nodes := c.History(), c.Network.Nodes()
	if want := c.spec.ControlPlane + c.spec.Workers; len(nodes) != want {
		return fmt.Errorf("%d nodes have booted, not %d", len(nodes), want)
	}
	for _, node := range nodes {
		for aspect, want := range map[Aspect]string{Readiness: Ready, Kubelet: version, Scheduling: Open} {
			if got := h.Latest(node.Name, aspect); got != want {
				return fmt.Errorf("%s has %s: %s", node.Name, aspect, got)
			}
		}
	}
	for _, node := range c.nodes(true) {
		_, unready := get("https://" + node.Address + ":6443/readyz")
		answer, err := get("https://" + node.Address + ":6443/version")
		if got := rig.Parse(answer).Str("gitVersion"); got != version || unready != nil {
			return fmt.Errorf("the API server of %s is at %q: %v", node.Name, got, errors.Join(unready, err))
		}
	}
	return nil
}

func (c *Cluster) machinesAt(version string) error {
	api := c.Management().API
	machines, err := api.List(rig.Machine)
	if err != nil {
		return err
	}
	for _, machine := range machines {
		if machine.Str("spec.version") != version || !machine.Is("Ready") || !machine.Is("UpToDate") {
			return fmt.Errorf("Machine %s is at %s: %s", machine.Name(), machine.Str("spec.version"), rig.JSON(machine.At("status.conditions")))
		}
	}
	cluster, err := api.Get(rig.ClusterKind, clusterName)
	if err != nil {
		return err
	}
	hooks := strings.TrimSpace(cluster.Annotation("runtime.cluster.x-k8s.io/pending-hooks"))
	if hooks != "" || !cluster.Is("TopologyReconciled") || cluster.Is("Paused") {
		return fmt.Errorf("the Cluster has the hooks %q pending: %s", hooks, rig.JSON(cluster.Condition("TopologyReconciled")))
	}
	return nil
}

func (c *Cluster) addonsAt(version string) error {
	system := c.Workload("kube-system").API
	daemons, err := system.List(daemonSet)
	if err != nil {
		return err
	}
	for _, set := range daemons {
		nodes, image := len(c.Network.Nodes()), set.Items("spec.template.spec.containers")[0].Str("image")
		if set.Int("status.numberReady") != nodes || set.Int("status.updatedNumberScheduled") != nodes ||
			set.Name() == "kube-proxy" && !strings.HasSuffix(image, version) {
			return fmt.Errorf("%s, with %s, has %s", set.Name(), image, rig.JSON(set.At("status")))
		}
	}
	return available(system, "coredns")
}

func available(api rig.API, name string) error {
	pods, err := api.Get(deployment, name)
	if err == nil && (pods == nil || pods.Int("status.availableReplicas") != pods.Int("spec.replicas")) {
		return fmt.Errorf("%s has %s", name, rig.JSON(pods.At("status")))
	}
	return err
}

// Outcome is what was measured of an upgrade.
type Outcome struct {
	Took             time.Duration
	Replaced         int
	API, Application Figures
	Gaps             Gaps
}

// AwaitUpgraded waits for the end of the upgrade, and fails the test if that broke a rule or replaced a Machine.
func (c *Cluster) AwaitUpgraded() Outcome {
	c.T.Helper()
	defer c.judge() // also if the upgrade never ends, which a violation may explain
	c.awaitWork("the cluster is upgraded", func() error { return c.settledAt(c.spec.New) })
	outcome := Outcome{Took: time.Since(c.began), Replaced: c.replaced(), API: c.api(), Gaps: c.pace.gaps(c.began)}
	if c.shopper != nil {
		outcome.Application = c.shopper()
	}
	if outcome.Replaced > 0 {
		c.T.Errorf("%d Machines were replaced", outcome.Replaced)
	}
	c.expectKubeadmInStep()
	return outcome
}

func (c *Cluster) judge() {
	h := c.History()
	for _, violation := range h.Since(c.began).Violations(c.spec.New, c.controlPlaneNames(), time.Now()) {
		c.T.Errorf("%s", violation)
	}
	ways := rig.Filter([]string{HandOver, Rollout}, func(way string) bool { return h.Subjects(Way, way) != nil })
	if want := either(c.spec.Rollout, Rollout, HandOver); strings.Join(ways, ", ") != want {
		c.T.Errorf("the control plane went by %q, not by %s", ways, want)
	}
	before := h.Before(Entry.takesNode)
	release, pods := before.Latest(Addon, Release), before.Latest(Addon, Pods)
	if !c.spec.OwnCapstan && (!c.addonDeployed(release) || pods != c.addon) {
		c.T.Errorf("the first node was taken while the addon had %s, and pods at %s", release, pods)
	}
}

// addonDeployed allows one change of the release, and any number after a rollback.
func (c *Cluster) addonDeployed(release string) bool {
	return release == "revision 2 deployed" || c.addon == "1.0.0" && strings.HasSuffix(release, " deployed")
}

func (o Outcome) String() string {
	text := fmt.Sprintf("   %-46s %v\n   %-46s %d\n", "Time from the edit to the end", o.Took.Round(time.Second), "Machines replaced", o.Replaced)
	if o.Application.Requests > 0 {
		text += fmt.Sprintf("   %-46s %d of %d\n", "Requests to the application that failed", o.Application.Failed, o.Application.Requests)
	}
	return text + fmt.Sprintf("   %-46s %.1f s\n", "Longest gap between the API server's answers", o.API.LongestGap.Seconds()) + o.Gaps.String()
}
