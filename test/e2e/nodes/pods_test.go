package nodes

import (
	"fmt"
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

const capstanNamespace = "capstan"

// With one control-plane node, Capstan also loses the API server that holds its Lease. No other Capstan runs.
func TestCapstanInPodsUpgradesItsOwnCluster(t *testing.T) {
	takeTurn(t, small)
	c := New(t, "self", Spec{ControlPlane: 1, Workers: 1, Untainted: true, OwnCapstan: true}, t.Output())
	c.Create()
	c.installNetwork()
	c.awaitUp()
	c.installClusterAPI()
	c.installCapstan()
	c.moveIntoItself()
	c.AwaitReady()

	before := c.capstanPods()
	c.Upgrade()
	t.Log("\n", c.AwaitUpgraded())

	if drained := c.History().Subjects(Scheduling, Cordoned); len(drained) != 2 {
		t.Errorf("only %q were drained", drained)
	}
	for _, pod := range c.capstanPods() {
		if slices.Contains(rig.UIDs(before), pod.UID()) {
			t.Errorf("%s was not evicted", pod.Name())
		}
	}
}

func (c *Cluster) helm(args ...string) {
	c.T.Helper()
	home := rig.TempDir(c.T)
	rig.Command(c.T, "", []string{"KUBECONFIG=" + c.Kubeconfig(), "HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home},
		append([]string{rig.Tool(c.T, "helm")}, args...)...).OK(c.T)
}

func (c *Cluster) installNetwork() {
	c.publishNetwork("1.0.0", nil)
	c.helm("install", "network", c.Env.Charts.URL+"/network-1.0.0.tgz", "--namespace=kube-system")
}

func (c *Cluster) installCapstan() {
	pair := rig.IssueFor("capstan." + capstanNamespace + ".svc")
	c.Workload(capstanNamespace).Apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}}`,
		capstanNamespace, pair.Cert, pair.Key, rig.CA().Cert)
	c.helm("install", "capstan", rig.Chart(), "--namespace", capstanNamespace, "--wait", "--timeout", rig.Patience.String(),
		"--set=image.repository=lab.test/capstan,tls.existingSecret=tls,inPlaceHooks=true", "--set-string=image.tag=1")
	c.insist("Cluster API has discovered the in-place hooks through the Service", func() error {
		config, err := c.Workload("").API.Get(rig.ExtensionConfig, "capstan")
		if status := rig.JSON(config.At("status")); err == nil && !rig.Mentions(status, `"UpdateMachine"`) {
			return fmt.Errorf("the ExtensionConfig has %s", status)
		}
		return err
	})
}

// capstanPods waits for both replicas.
func (c *Cluster) capstanPods() (pods []rig.Object) {
	c.insist("two pods of Capstan are ready", func() (err error) {
		pods, err = c.Workload(capstanNamespace).API.List(rig.Pod)
		if err == nil && (len(pods) != 2 || !rig.Every(pods, func(pod rig.Object) bool { return pod.Is("Ready") })) {
			return fmt.Errorf("there are %q", rig.Names(pods))
		}
		return err
	})
	for _, pod := range pods {
		c.T.Logf("%s runs on %s", pod.Name(), pod.Str("spec.nodeName"))
	}
	return pods
}
