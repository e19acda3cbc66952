package nodes

import (
	"crypto/tls"
	"fmt"
	"strconv"
	"strings"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

// expectKubeadmInStep checks what kubeadm and KubeadmControlPlane both have a hand in.
func (c *Cluster) expectKubeadmInStep() {
	if rolls := c.kubeProxyRolls() - c.proxyRolls; rolls != 1 {
		c.T.Errorf("kube-proxy rolled %d times", rolls)
	}
	if c.spec.Versions == lab.Early {
		config := c.Workload("kube-system").Get(rig.ConfigMap, "kubeadm-config").Str("data.ClusterConfiguration")
		if !strings.Contains(config, "ControlPlaneKubeletLocalMode: true") {
			c.T.Errorf("kubeadm-config lacks the feature gate that KubeadmControlPlane sets:\n%s", config)
		}
	}
	for _, before := range rig.Filter(c.machines, rig.Object.IsControlPlane) {
		c.insist("the new certificate's expiry is read", func() error { return c.expiryReadAgain(before) })
	}
}

// kubeProxyRolls counts the changes of its pod template.
func (c *Cluster) kubeProxyRolls() int {
	rolls, err := strconv.Atoi(c.Workload("kube-system").Get(daemonSet, "kube-proxy").Annotation("deprecated.daemonset.template.generation"))
	rig.Must(c.T, err)
	return rolls
}

func (c *Cluster) expiryReadAgain(before rig.Object) error {
	const field = "status.certificatesExpiryDate"
	connection, err := tls.Dial("tcp", c.Network.Node(before.Name()).Address+":6443", &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		return err
	}
	defer connection.Close()
	expiry := connection.ConnectionState().PeerCertificates[0].NotAfter.UTC().Format(time.RFC3339)
	if expiry == before.Str(field) {
		c.T.Fatalf("the certificate of %s was not renewed", before.Name())
	}
	machine, err := c.Management().API.Get(rig.Machine, before.Name())
	if err == nil && machine.Str(field) != expiry {
		return fmt.Errorf("%s has %q, and its API server %s", before.Name(), machine.Str(field), expiry)
	}
	return err
}
