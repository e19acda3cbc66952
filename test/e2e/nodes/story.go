package nodes

import (
	"fmt"
	"io"

	"capstan.test/e2e/rig"
)

// Story tells the main job as it happens, and fails if that is not what Capstan promises.
func Story(t rig.T, namespace string, spec Spec, out io.Writer) *Cluster {
	c := New(t, namespace, spec, out)
	heading := func(text string, args ...any) { fmt.Fprintf(out, "\n"+text+"\n", args...) }

	heading("1. Cluster API creates a kubeadm cluster at %s. Control-plane nodes: %d. Workers: %d.", c.spec.Old, spec.ControlPlane, spec.Workers)
	c.Create()

	heading("2. No node is Ready until Capstan has installed the network addon, from the ConfigMap that the Cluster names.")
	c.AwaitReady()
	early := c.History().Before(func(e Entry) bool { return e.Subject == Addon })
	if ready := early.Subjects(Readiness, Ready); ready != nil {
		t.Errorf("%q were Ready without the addon", ready)
	}

	heading("3. An application starts, with two pods and a disruption budget of one. A client asks it from now on.")
	c.RunApplication()
	for _, pod := range c.Workload("default").List(rig.Pod) {
		fmt.Fprintf(out, "   %s runs on %s\n", pod.Name(), pod.Str("spec.nodeName"))
	}

	expectBackup := c.requireBackup()
	if spec.Workers > 1 {
		c.requireStore()
		heading("   A store has a pod on each worker. A check holds each node back until all of them are available.")
	}

	heading("4. One edit raises the version to %s and names a newer addon. The addon and a backup of etcd go first, then the control plane, then the workers.", c.spec.New)
	c.Upgrade()
	outcome := c.AwaitUpgraded()

	heading("5. What was measured:")
	fmt.Fprint(out, outcome)
	fmt.Fprintf(out, "   %-46s %d\n", "Keys in the backup, which restores", expectBackup())
	if spec.Workers > 1 {
		c.expectBudgetHeld(outcome)
		c.expectStoreKept()
	}
	return c
}

func (c *Cluster) expectBudgetHeld(outcome Outcome) {
	h := c.History().Since(c.began)
	if h.Subjects(Pods, "1 ready") == nil {
		c.T.Errorf("no pod of the application was evicted, so its budget was not tried")
	}
	if h.Subjects(Pods, "0 ready") != nil {
		c.T.Errorf("the application was left without a ready pod")
	}
	if outcome.Application.Failed > 0 {
		c.T.Errorf("%d requests to the application failed, the last with: %v", outcome.Application.Failed, outcome.Application.LastError)
	}
}
