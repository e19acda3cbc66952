package nodes

import (
	"slices"
	"time"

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
	if !c.spec.OwnCapstan {
		c.publishNetwork("1.1.0", nil)
		c.nameAddon("1.1.0", "")
	}
	c.raiseVersion()
}

func (c *Cluster) raiseVersion() {
	c.began = time.Now()
	c.api = startTraffic(c.T, 500*time.Millisecond, func() error {
		_, err := c.Workload("").API.Get(rig.Namespace, "default")
		return err
	})
	c.edit("spec: {topology: {version: %s, variables: %s}}", c.spec.New, c.variables())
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
	return c.object().Annotation(rig.Status) == "failed" || c.report().Str("reason") == "Failed"
}

// object is the Cluster, or nil while its API server is away.
func (c *Cluster) object() rig.Object {
	cluster, _ := c.Management().API.Get(rig.ClusterKind, clusterName)
	return cluster
}

// report is what Capstan says of the nodes.
func (c *Cluster) report() rig.Object { return c.object().Condition("CapstanNodesUpToDate") }

// awaitWork is insist, but ends the test as soon as Capstan gives up.
func (c *Cluster) awaitWork(what string, done func() error) {
	c.T.Helper()
	c.insist(what, func() error {
		c.expectNoFailedBoot()
		if c.Failed() {
			c.T.Fatalf("Capstan has given up: %s", c.report().Str("message"))
		}
		return done()
	})
}

func (c *Cluster) controlPlaneNames() []string {
	return rig.Names(rig.Filter(c.machines, rig.Object.IsControlPlane))
}

func (c *Cluster) replaced() int {
	now := rig.UIDs(c.Management().List(rig.Machine))
	return len(rig.Filter(c.machines, func(m rig.Object) bool { return !slices.Contains(now, m.UID()) }))
}
