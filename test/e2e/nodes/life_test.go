package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

const hold = "capstan/hold"

// Each chapter starts from what the one before has left.
var chapters = []struct {
	name string
	tell func(*Cluster)
}{
	{"a bad addon holds the upgrade", (*Cluster).holdByBadAddon},
	{"the old addon lets it go on, after a backup", (*Cluster).upgradeWithOldAddon},
	{"a worker joins behind", (*Cluster).scaleUpBehind},
	{"a patch reboots every node", (*Cluster).patchAndReboot},
	{"a node does not come back", (*Cluster).loseNodeInReboot},
	{"a further version is accepted", (*Cluster).raiseVersionFurther},
}

// Not from 1.30, whose kubeadm cannot read what Cluster API writes for a Machine that joins at 1.31.
func TestLifeOfACluster(t *testing.T) {
	takeTurn(t, small)
	c := New(t, "life", Spec{ControlPlane: 1, Workers: 1}, t.Output())
	c.Create()
	c.AwaitReady()
	for _, chapter := range chapters {
		began := time.Now()
		chapter.tell(c)
		t.Logf("%s: %v", chapter.name, time.Since(began).Round(time.Second))
	}
	if replaced := c.replaced(); replaced > 0 {
		t.Errorf("%d Machines were replaced", replaced)
	}
}

// Helm takes a DaemonSet for ready with as many pods down as may be replaced at once.
const atomicOptions = "Options: {atomic: true, wait: true, timeout: 20s}\nValues: {atOnce: 1}\n"

func (c *Cluster) holdByBadAddon() {
	c.publishNetwork("1.0.1", map[string]string{"connect.sh": "exit 1"})
	c.nameAddon("1.0.1", atomicOptions)
	c.raiseVersion()

	c.Await("a bad pod has started", func(h History) bool { return strings.Contains(h.Latest(Addon, Pods), "1.0.1") })
	rig.Await(c.T, "Helm has rolled the release back", func() bool {
		// CAAPH tries again at once, so the newest revision may be any.
		return len(c.Workload("kube-system").List(rig.Secret, "owner=helm", "name=network", "version=2", "status=failed")) == 1 &&
			len(c.Workload("kube-system").List(rig.Secret, "owner=helm", "name=network", "version=3", "status=deployed")) == 1
	})
	c.Env.AwaitEvent("AddonFailed", "network", "rolled back")
	rig.Await(c.T, "the Cluster shows the failure, and that it holds the upgrade", func() bool {
		cluster := c.object()
		return cluster.Condition("CapstanAddonsReady").Str("reason") == "Failed" &&
			rig.Mentions(cluster.Condition("TopologyReconciled").Str("message"), "BeforeClusterUpgrade", "network")
	})
	rig.Holds(c.T, 15*time.Second, "the upgrade is held", func() bool {
		h := c.History()
		return len(h.Before(Entry.takesNode)) == len(h) && h.Latest(ControlPlane, Version) == c.spec.Old
	})
}

func (c *Cluster) upgradeWithOldAddon() {
	verifyBackup := c.requireBackup()
	c.nameAddon("1.0.0", atomicOptions)
	c.raiseVersion()
	c.T.Logf("\n%s", c.AwaitUpgraded())
	c.T.Logf("the backup restores, and has %d keys", verifyBackup())
	if addons := c.object().Condition("CapstanAddonsReady"); addons.Str("status") != "True" {
		c.T.Errorf("the addons have %s", rig.JSON(addons))
	}
}

// The hold only keeps the worker behind for long enough to see what that costs.
func (c *Cluster) scaleUpBehind() {
	c.spec.Workers++
	c.edit(`{metadata: {annotations: {%s: to look}},
		spec: {topology: {workers: {machineDeployments: [{class: worker, name: general, replicas: %d}]}}}}`, hold, c.spec.Workers)
	c.awaitWork("the new Machine reports the old kubelet", func() error {
		machines, err := c.Management().API.List(rig.Machine)
		if rig.Filter(machines, func(m rig.Object) bool { return m.Kubelet() == c.spec.Old && m.Str("spec.version") == c.spec.New }) == nil {
			return fmt.Errorf("there are %q: %v", rig.Names(machines), err)
		}
		return nil
	})
	rig.Await(c.T, "Cluster API refuses a further version", func() bool { return c.tryFurtherVersion().Code != 0 })
	c.T.Logf("%s", c.tryFurtherVersion().Stderr)

	c.machines = c.Management().List(rig.Machine)
	c.edit("metadata: {annotations: {%s: null}}", hold)
	c.awaitWork("the worker has caught up", c.atRest)
}

const furtherVersion = "v1.35.0"

func (c *Cluster) tryFurtherVersion() rig.Result {
	return c.Env.Kubectl("patch", "cluster", clusterName, "--dry-run=server", "--type=merge",
		"--patch", rig.JSON(rig.Parse("spec: {topology: {version: %s}}", furtherVersion)))
}

// The nodes have no images for it, so it is held.
func (c *Cluster) raiseVersionFurther() {
	rig.Must(c.T, c.Management().API.Patch(c.object(),
		rig.Parse("{metadata: {annotations: {%s: the end}}, spec: {topology: {version: %s}}}", hold, furtherVersion)))
	rig.Await(c.T, "Cluster API asks Capstan for leave to start", func() bool {
		return rig.Mentions(c.object().Condition("TopologyReconciled").Str("message"), "BeforeClusterUpgrade", "on hold: the end")
	})
}

func (c *Cluster) atRest() error {
	if report := c.report(); report.Str("status") != "True" {
		return fmt.Errorf("Capstan says %s", rig.JSON(report))
	}
	return c.settledAt(c.spec.New)
}

func (c *Cluster) maintain(settings string) {
	c.began = time.Now()
	c.value["maintenance"] = rig.Parse(settings)
	c.edit("spec: {topology: {variables: %s}}", c.variables())
}

// awaitMaintained waits for the end of a maintenance, by which each node must have booted that often.
func (c *Cluster) awaitMaintained(id string, boots ...int) {
	c.awaitWork("the maintenance is done", func() error {
		for _, worker := range c.nodes(false) {
			if machine, err := c.Management().API.Get(rig.Machine, worker.Name); !strings.Contains(machine.Annotation("capstan/maintained"), id) {
				return fmt.Errorf("%s has not had %s: %v", worker.Name, id, err)
			}
		}
		return c.atRest()
	})
	for i, node := range c.Network.Nodes() {
		if c.boots(node) != boots[i] {
			c.T.Errorf("%s has booted %d times, not %d", node.Name, c.boots(node), boots[i])
		}
	}
}

func (c *Cluster) boots(node *lab.Node) int {
	return len(rig.Filter(c.History(), func(e Entry) bool { return e.Subject == node.Name && e.Aspect == Boot }))
}

func (c *Cluster) patchAndReboot() {
	c.requireStore()
	c.maintain(`{id: os-1, reboot: IfRequired, job: {image: "lab.test/busybox:1", command: [sh, -c],
		args: ["echo $CAPSTAN_OPERATION $CAPSTAN_MAINTENANCE_ID >>/host/lab/patches && touch /host/run/reboot-required"]}}`)
	c.awaitMaintained("os-1", 2, 2, 2)
	c.T.Logf("\n%s", c.pace.gaps(c.began))
	c.expectStoreKept()

	for _, node := range c.Network.Nodes() {
		if patches, err := os.ReadFile(filepath.Join(node.Shared, "patches")); string(patches) != "maintenance os-1\n" {
			c.T.Errorf("%s has the patches %q: %v", node.Name, patches, err)
		}
	}
	// A node has rebooted, and is ready again, before the next is taken.
	h := c.History().Since(c.began)
	order := h.Subjects(Scheduling, Cordoned)
	if len(order) != 3 || !c.Network.Node(order[0]).ControlPlane {
		c.T.Fatalf("the nodes were drained in the order %q", order)
	}
	for i, next := range order[1:] {
		taken := h[len(h.Before(func(e Entry) bool { return e.Subject == next && e.takesNode() }))]
		// One look at the Nodes may show both the end of one and the start of the next.
		before := h.Before(func(e Entry) bool { return e.At.After(taken.At.Add(time.Second)) })
		if before.Latest(order[i], Boot) == "" || before.Latest(order[i], Readiness) == NotReady || before.Latest(order[i], Scheduling) != Open {
			c.T.Errorf("%s was taken before %s was back", next, order[i])
		}
	}
}

func (c *Cluster) loseNodeInReboot() {
	var releases []func()
	for _, node := range c.nodes(false) {
		releases = append(releases, node.Stick())
	}
	c.maintain("{id: os-2, reboot: Always, groups: [general], machineTimeout: 90s}")
	rig.Await(c.T, "Capstan reports the failure", c.Failed)
	taken, message := c.History().Since(c.began).Subjects(Scheduling, Cordoned), c.report().Str("message")
	c.T.Logf("%s", message)
	if len(taken) != 1 || !rig.Mentions(message, taken[0]) || c.History().Latest(taken[0], Readiness) != NotReady {
		c.T.Fatalf("want one worker taken, down and named; %q were taken", taken)
	}

	for _, release := range releases {
		release()
	}
	c.Await("the node is back", func(h History) bool { return h.Latest(taken[0], Readiness) == Ready })
	rig.Holds(c.T, 10*time.Second, "nothing moves until the retry", func() bool {
		h := c.History().Since(c.began)
		return len(h.Subjects(Scheduling, Cordoned)) == 1 && h.Latest(taken[0], Scheduling) == Cordoned
	})
	c.Retry()
	c.awaitMaintained("os-2", 2, 3, 3)
}
