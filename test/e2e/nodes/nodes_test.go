package nodes

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

func TestMain(m *testing.M) { Main(func(rig.T) int { return m.Run() }) }

// A cluster with three control-plane nodes takes most of a core, and a small one half as much. The small ones run
// one after the other, beside the large ones.
var large, small = make(chan struct{}, largeAtOnce()), make(chan struct{}, 1)

func largeAtOnce() int {
	if count, _ := strconv.Atoi(os.Getenv("NODES_PARALLEL")); count > 0 {
		return count
	}
	return runtime.NumCPU()
}

func takeTurn(t *testing.T, lane chan struct{}) {
	t.Parallel()
	lane <- struct{}{}
	began := time.Now()
	t.Cleanup(func() {
		<-lane
		t.Logf("it took %v once it had its turn", time.Since(began).Round(time.Second))
	})
}

func TestHandOver(t *testing.T) {
	takeTurn(t, large)
	Story(t, "hand-over", Spec{ControlPlane: 3, Workers: 2}, t.Output())
}

func TestRollout(t *testing.T) {
	takeTurn(t, large)
	Story(t, "rollout", Spec{Versions: lab.Early, ControlPlane: 3, Workers: 2, Rollout: true}, t.Output())
}

func TestSingleNode(t *testing.T) {
	takeTurn(t, small)
	c := Story(t, "single", Spec{ControlPlane: 1, Untainted: true, ExampleUpgrader: true}, t.Output())
	if c.History().Subjects(Scheduling, Cordoned) != nil {
		t.Error("the only node was cordoned")
	}
}

// awaitUpgrader returns the nth node on which the upgrader runs.
func (c *Cluster) awaitUpgrader(nth int) *lab.Node {
	c.T.Helper()
	c.Await("the upgrader runs on another node", func(h History) bool { return len(h.Subjects(Upgrader, Running)) >= nth })
	return c.Network.Node(c.History().Subjects(Upgrader, Running)[nth-1])
}

// stoppedAtSecond tells whether one node has been upgraded, and two taken.
func (c *Cluster) stoppedAtSecond() bool {
	h := c.History()
	taken := slices.Concat(h.Subjects(Scheduling, Cordoned), h.Subjects(Upgrader, Running))
	slices.Sort(taken)
	return len(slices.Compact(taken)) == 2 && len(h.Subjects(Kubelet, c.spec.New)) == 1 && h.Latest(Workers, Version) == c.spec.Old
}

// etcd keeps its version, which saves minutes. It still restarts with the kubelet.
func TestFailureAndPowerLossOnSecondNode(t *testing.T) {
	takeTurn(t, large)
	c := New(t, "failure", Spec{Versions: lab.Early, ControlPlane: 3, Workers: 1,
		UpgraderArgs: []string{"--patches=/lab", "--etcd-upgrade=false"}}, t.Output())
	c.Create()
	c.AwaitReady()
	c.Upgrade()
	second := c.failKubeadmOnSecondNode()
	c.Retry()
	c.cutPowerInMidUpgrade(second)
	c.Retry()
	t.Log("\n", c.AwaitUpgraded())
	if c.boots(second) != 2 {
		t.Error("the node did not boot again")
	}
}

// kubeadm itself fails: the node has a patch that it cannot read.
func (c *Cluster) failKubeadmOnSecondNode() *lab.Node {
	const patch = "kube-apiserver.yaml"
	t, first := c.T, c.awaitUpgrader(1)
	others := rig.Filter(c.nodes(true), func(node *lab.Node) bool { return node != first })
	for _, node := range others {
		rig.WriteFile(t, node.Shared, patch, "spec: [unfinished")
	}
	second := c.awaitUpgrader(2)
	c.Await("the upgrader has ended", func(h History) bool { return h.Latest(second.Name, Upgrader) != Running })
	if state := c.History().Latest(second.Name, Upgrader); state != Failed {
		t.Fatalf("the upgrader with a broken patch is %s", state)
	}
	rig.Await(t, "Capstan reports the failure", c.Failed)

	for _, node := range others {
		rig.Must(t, os.Remove(filepath.Join(node.Shared, patch)))
	}
	rig.Holds(t, 20*time.Second, "nothing moves until the retry", func() bool {
		h := c.History()
		return c.stoppedAtSecond() && h.Latest(second.Name, Upgrader) == Failed && h.Latest(second.Name, Scheduling) == Cordoned
	})
	return second
}

func (c *Cluster) cutPowerInMidUpgrade(second *lab.Node) {
	t, taken := c.T, time.Now()
	c.Await("kubeadm has stopped the API server", func(h History) bool { return h.Since(taken).Latest(second.Name, APIServer) == Down })
	t.Logf("cutting the power of %s", second.Name)
	second.PowerOff()

	c.Await("Kubernetes has noticed", func(h History) bool { return h.Latest(second.Name, Readiness) == NotReady })
	rig.Holds(t, 15*time.Second, "nothing moves while the node is off", c.stoppedAtSecond)
	second.PowerOn()

	// The upgrader's pod has died with the node, and a Job gets only one.
	rig.Await(t, "Capstan reports the failure", c.Failed)
	c.Await("the node is back", func(h History) bool {
		return h.Latest(second.Name, Readiness) == Ready && h.Latest(second.Name, Etcd) == Up && h.Latest(second.Name, APIServer) == Up
	})
	if !c.stoppedAtSecond() {
		t.Errorf("the upgrade went on past a node that is half upgraded")
	}
}
