package nodes

import (
	"slices"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

// RunApplication starts the application, and a client that asks it through each node that can run it in turn.
func (c *Cluster) RunApplication() {
	c.Workload("default").Apply(c.source("manifests/application.yaml"))
	c.Await("the application is ready", func(h History) bool { return h.Latest(Application, Pods) == "2 ready" })
	doors, turn := c.nodes(false), 0
	if c.spec.Untainted {
		doors = c.Network.Nodes()
	}
	ask := func() error {
		turn++
		_, err := get("http://" + doors[turn%len(doors)].Address + ":30080/")
		return err
	}
	for range doors {
		c.insist("the application answers", ask)
	}
	c.shopper = startTraffic(c.T, 250*time.Millisecond, func() error {
		err := ask()
		c.note(Application, Requests, either(err == nil, Answered, Failed))
		return err
	})
}

// Upgrade makes the one edit: the new Kubernetes, and the ConfigMap with the newer addon.
func (c *Cluster) Upgrade() {
	c.began = time.Now()
	c.api = startTraffic(c.T, 500*time.Millisecond, func() error {
		_, err := c.Workload("").API.Get(rig.Namespace, "default")
		return err
	})
	c.edit("spec: {topology: {version: %s, variables: %s}}", lab.NewVersion, c.variables("addons-1.1.0"))
}

// Retry is what a user does after mending a failure.
func (c *Cluster) Retry() {
	c.edit("metadata: {annotations: {%s: '%d'}}", rig.Retry, time.Now().Unix())
	rig.Await(c.T, "the retry is taken up", func() bool { return !c.Failed() })
}

func (c *Cluster) edit(patch string, args ...any) {
	c.insist("the Cluster is edited", func() error {
		return c.Management().API.Patch(c.Env.NewObject(rig.ClusterKind, clusterName, nil), rig.Parse(patch, args...))
	})
}

// Failed tells whether Capstan has stopped and asks for a retry.
func (c *Cluster) Failed() bool {
	cluster, _ := c.Management().API.Get(rig.ClusterKind, clusterName)
	return cluster.Annotation(rig.Status) == "failed"
}

func (c *Cluster) controlPlaneNames() []string {
	return rig.Names(rig.Filter(c.machines, rig.Object.IsControlPlane))
}

func (c *Cluster) replaced() int {
	now := rig.UIDs(c.Management().List(rig.Machine))
	return len(rig.Filter(c.machines, func(m rig.Object) bool { return !slices.Contains(now, m.UID()) }))
}
