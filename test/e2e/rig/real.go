package rig

import (
	"os/exec"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// What the tests on real nodes need of the rig. They use no stand-in.

// KubeadmManagers are Cluster API's core manager and its kubeadm providers.
func KubeadmManagers() []Manager { return kubeadmManagers }

// Binary builds the manager on first need, and returns its path.
func (m Manager) Binary(t T) string { return m.binary(t) }

// Cache returns the path of an entry in the user's cache, which the command makes on first need.
func Cache(t T, name, doing string, command func(path string) *exec.Cmd) string {
	t.Helper()
	return cached(t, name, doing, command)
}

// NewWithoutStandIns is an Env with a namespace and a chart repository, and neither Capstan nor a recorder.
func NewWithoutStandIns(t T, m *Management, namespace string) *Env {
	t.Helper()
	e := &Env{Scope: m.In(t, namespace), Management: m, Charts: serveCharts(t)}
	e.createNamespace()
	e.Kubeconfig = WriteFile(t, TempDir(t), "kubeconfig", AdminKubeconfig(m.URL, namespace, "admin"))
	return e
}

// Connect gives access to a cluster that the rig has not started. A request that gets no answer fails after a while.
func Connect(t T, kubeconfig string) *Management {
	t.Helper()
	s := &Server{Dir: TempDir(t), owner: t, capi: CAPI114.APIVersion}
	s.Kubeconfig = WriteFile(t, s.Dir, "kubeconfig", kubeconfig)
	s.Config = sure(clientcmd.BuildConfigFromFlags("", s.Kubeconfig))
	s.URL, s.Config.QPS, s.Config.Timeout = s.Config.Host, -1, 15*time.Second
	s.client = sure(client.NewWithWatch(s.Config, client.Options{}))
	return &Management{Server: s, Release: CAPI114}
}

// InstallSchemaless installs provider kinds, each with its Template kind.
func (m *Management) InstallSchemaless(kinds ...Kind) {
	for _, kind := range kinds {
		m.applyCRDs([]Object{SchemalessCRD(kind), SchemalessCRD(TemplateOf(kind))})
	}
}

// InstallForPod installs the CRDs and webhooks of a manager that runs behind the Service of its own name, with a
// certificate from IssueFor.
func (m *Management) InstallForPod(manager Manager, namespace string) {
	service := func(path string) Object {
		return Object{"service": Object{"namespace": namespace, "name": manager.Name, "path": path}, "caBundle": inBase64(CA().Cert)}
	}
	m.installCRDs(manager, service)
	m.installWebhooks(manager, service)
}
