// Package nodes upgrades kubeadm clusters whose nodes really boot, and judges that from outside Capstan.
// See docs/testing.md.
package nodes

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"text/template"
	"time"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

const clusterName = "metal"

var (
	deployment = rig.Kind{Group: "apps", Version: "v1", Kind: "Deployment"}
	daemonSet  = rig.Kind{Group: "apps", Version: "v1", Kind: "DaemonSet"}
)

// shared is the management cluster of every Cluster.
var shared func() *rig.Management

// Main is lab.Main with a management cluster that starts on first need.
func Main(body func(rig.T) int) {
	if os.Getenv("E2E_PATIENCE") == "" {
		rig.Patience = 20 * time.Minute // One wait can span a whole upgrade.
	}
	shared = sync.OnceValue(func() *rig.Management {
		m := rig.Kubeadm()
		m.AddManager(rig.CAPI114.CAAPH)
		m.InstallSchemaless(lab.ClusterKind, lab.MachineKind)
		return m
	})
	lab.Main(body)
}

// Spec describes a Cluster.
type Spec struct {
	lab.Versions          // default: lab.Recent
	ControlPlane, Workers int
	Rollout               bool     // KubeadmControlPlane picks each Machine; otherwise Capstan does, and hands over
	Untainted             bool     // the control plane runs ordinary pods too
	ExampleUpgrader       bool     // the job executor with the example's image; otherwise the built-in one
	UpgraderArgs          []string // for kubeadm
	OwnCapstan            bool     // the test brings Capstan and the network, so the Cluster names no addons
}

// Cluster is a Cluster in a namespace of its own, with its nodes and all that is observed of them.
type Cluster struct {
	*Journal
	T       rig.T
	Env     *rig.Env
	Network *lab.Network

	spec         Spec
	value        rig.Object // of Capstan's variable
	pace         *pace
	management   atomic.Pointer[rig.Management]
	workload     *rig.Management
	stopProvider func()

	machines     []rig.Object // as they were before the upgrade
	proxyRolls   int          // the same
	addon        string       // the version that the upgrade is to wait for
	began        time.Time
	api, shopper func() Figures
}

// New prepares for a Cluster, whose journal goes to out.
func New(t rig.T, namespace string, spec Spec, out io.Writer) *Cluster {
	spec.Versions = cmp.Or(spec.Versions, lab.Recent)
	c := &Cluster{Journal: &Journal{out: out}, T: t, Env: rig.NewWithoutStandIns(t, shared(), namespace), spec: spec}
	c.management.Store(c.Env.Management)
	c.Network = lab.NewNetwork(t, spec.Old)
	c.value = spec.executor()
	if !spec.OwnCapstan {
		c.Env.Capstan = c.Env.NewCapstan("--in-place-hooks", "--cluster-api-version=1.14", "--node-image="+lab.NodeImage).Start()
		c.Env.Capstan.Register()
		c.publishNetwork("1.0.0", nil)
		c.nameAddon("1.0.0", "")
	}
	return c
}

// Management is the Cluster's namespace in the cluster that manages it now.
func (c *Cluster) Management() rig.Scope { return c.management.Load().In(c.T, c.Env.Namespace) }

// Workload is a namespace of the cluster itself, or with "" all, through its load balancer.
func (c *Cluster) Workload(namespace string) rig.Scope { return c.workload.In(c.T, namespace) }

// Kubeconfig is the path of the cluster's own.
func (c *Cluster) Kubeconfig() string { return c.workload.Kubeconfig }

func (c *Cluster) source(path string) string {
	text, err := os.ReadFile(rig.Repository("test/e2e/nodes/" + path))
	rig.Must(c.T, err)
	return string(text)
}

func (c *Cluster) manifest(name string, values any) string {
	var text strings.Builder
	rig.Must(c.T, template.Must(template.New(name).Parse(c.source("manifests/"+name))).Execute(&text, values))
	return text.String()
}

func (c *Cluster) publishNetwork(version string, changed map[string]string) {
	files := map[string]string{}
	for _, path := range []string{"connect.sh", "templates/daemonset.yaml"} {
		files[path] = c.source("network-chart/" + path)
	}
	maps.Copy(files, changed)
	c.Env.Charts.Add("network", version, files)
}

// nameAddon writes a ConfigMap for a version of the network addon, which the next edit of the variable names.
func (c *Cluster) nameAddon(version, moreFields string) {
	c.Env.ApplyConfigMap("addons-"+version, map[string]string{"network": fmt.Sprintf(
		"ChartName: network\nChartVersion: %s\nRepositoryURL: %s\nNamespace: kube-system\n%s", version, c.Env.Charts.URL, moreFields)})
	c.value.Set("addons.helmChartConfig.configMapRef.name", "addons-"+version)
	c.addon = version
}

func (s Spec) executor() rig.Object {
	// The first check asks for cgroup controllers. The second gives a pod 15 s, which busy cores can exceed.
	args := append([]string{"--ignore-preflight-errors=SystemVerification,CreateJob"}, s.UpgraderArgs...)
	if s.ExampleUpgrader {
		return rig.Parse("upgrade: {inPlace: {job: {image: 'lab.test/upgrader:{version}', args: %s}}}",
			rig.JSON(append(args, "--skip-phases=addon/kube-proxy")))
	}
	return rig.Parse("upgrade: {inPlace: {kubeadm: {binariesURL: %q, args: %s, env: [{name: SSL_CERT_FILE, value: /lab/ca.crt}]}}}",
		lab.Mirror, rig.JSON(args))
}

func (c *Cluster) variables() string {
	return rig.JSON([]rig.Object{{"name": "clusterConfig", "value": c.value}})
}

// Create applies the Cluster, and returns once its first node has joined.
func (c *Cluster) Create() {
	c.stopProvider = c.Network.Provide(c.Env.API)
	c.Env.Apply(c.manifest("cluster.yaml", struct {
		Spec
		Services, Schema, Variables string
	}{c.spec, c.Network.Services(),
		rig.JSON(rig.Parse("variables:\n" + rig.RunCLI(c.T, nil, "schema").OK(c.T)).At("variables")), c.variables()}))
	c.T.Cleanup(c.leave)

	var kubeconfig string
	c.insist("the cluster has a kubeconfig", func() (err error) {
		kubeconfig, err = lab.SecretValue(c.Env.API, clusterName+"-kubeconfig")
		return err
	})
	c.workload = rig.Connect(c.T, kubeconfig)
	every(c.T, 2*time.Second, c.observeWorkload)
	every(c.T, 2*time.Second, c.observeMachines)
	every(c.T, time.Second, c.observeControlPlane) // A hand-over can be as short as three seconds.
	c.Await("a node has joined", func(h History) bool {
		c.expectNoFailedBoot()
		return h.Subjects(Kubelet, c.spec.Old) != nil
	})
}

func (c *Cluster) expectNoFailedBoot() {
	for _, node := range rig.Filter(c.Network.Nodes(), (*lab.Node).FailedToBoot) {
		c.T.Fatalf("%s failed to boot", node.Name)
	}
}

func (c *Cluster) awaitUp() {
	c.insist("the cluster is up", func() error {
		c.expectNoFailedBoot()
		return c.settledAt(c.spec.Old)
	})
}

// leave spares the managers their work on a cluster that is about to go.
func (c *Cluster) leave() {
	_ = c.Env.API.Patch(c.Env.NewObject(rig.ClusterKind, clusterName, nil), rig.Parse("spec: {paused: true}"))
	_ = c.Env.API.Delete(c.Env.NewObject(rig.ExtensionConfig, c.Env.Namespace, nil))
	if c.T.Failed() {
		for _, node := range c.Network.Nodes() {
			c.T.Logf("%s:\n%s", node.Name, node.Logs())
		}
	}
}

// insist repeats a step until it succeeds, for API servers come and go.
func (c *Cluster) insist(what string, step func() error) {
	c.T.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(2 * time.Second) {
		err := step()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.T.Fatalf("waited %v in vain until %s: %v", rig.Patience, what, err)
		}
	}
}

// Await waits until the journal shows something.
func (c *Cluster) Await(what string, shows func(History) bool) {
	c.T.Helper()
	rig.Await(c.T, what, func() bool { return shows(c.History()) })
}

// AwaitReady waits until the whole cluster is up at the old version.
func (c *Cluster) AwaitReady() {
	c.awaitUp()
	c.machines = c.Management().List(rig.Machine)
	c.proxyRolls = c.kubeProxyRolls()
	c.observeHealth()
	c.pace = c.observePace()
}
