package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Server is a real kube-apiserver.
type Server struct {
	URL        string
	Dir        string
	Kubeconfig string // the path of an administrator's
	Config     *rest.Config
	*Process

	owner  T
	argv   []string
	client client.WithWatch
	capi   string
}

// The audit log is how tests count requests. Each is logged before it is served, so the count is never behind.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts", audited]}]
`

// Tuning is for a program whose fleet is too large for the defaults. It applies to the servers that start afterwards.
var Tuning struct {
	Etcd                      []string // a program in place of Tool's, and further flags
	ServerArgs, ServerEnviron []string
}

func startEtcd(t T) (url string) {
	t.Helper()
	dir := TempDir(t)
	url, peers := "http://"+loopback(FreePort()), "http://"+loopback(FreePort())
	etcd := Tuning.Etcd
	if etcd == nil {
		etcd = []string{Tool(t, "etcd")}
	}
	StartProcess(t, filepath.Join(dir, "etcd.log"), nil, append(slices.Clone(etcd), "--data-dir", filepath.Join(dir, "data"),
		"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peers,
		"--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers, "--unsafe-no-fsync",
	)...).awaitOK(t, url+"/health")
	return url
}

// launchServer returns without waiting, so that two servers can start together.
func launchServer(t T, etcd, capi string) *Server {
	t.Helper()
	port := FreePort()
	s := &Server{URL: "https://" + loopback(port), Dir: TempDir(t), owner: t, capi: capi}
	Issue("kube-apiserver").Write(t, s.Dir)
	key := filepath.Join(s.Dir, "tls.key")
	s.argv = []string{Tool(t, "kube-apiserver"),
		"--etcd-servers", etcd, "--etcd-prefix", fmt.Sprintf("/%d", port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", port),
		"--tls-cert-file", filepath.Join(s.Dir, "tls.crt"), "--tls-private-key-file", key,
		"--client-ca-file", WriteFile(t, s.Dir, "ca.crt", CA().Cert), "--authorization-mode=RBAC",
		"--service-account-key-file", key, "--service-account-signing-key-file", key, "--service-account-issuer", s.URL,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16", "--enable-priority-and-fairness=false",
		"--allow-privileged", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--audit-policy-file", WriteFile(t, s.Dir, "audit.yaml", auditPolicy),
		"--audit-log-path", filepath.Join(s.Dir, "audit.log"), "--audit-log-maxsize=1000",
	}
	s.Kubeconfig = WriteFile(t, s.Dir, "kubeconfig", AdminKubeconfig(s.URL, "default", "admin"))
	s.Config = sure(clientcmd.BuildConfigFromFlags("", s.Kubeconfig))
	s.Config.QPS = -1
	s.client = sure(client.NewWithWatch(s.Config, client.Options{}))
	s.launch()
	return s
}

func (s *Server) launch() {
	s.Process = StartProcess(s.owner, filepath.Join(s.Dir, "kube-apiserver.log"), slices.Concat(lean, Tuning.ServerEnviron),
		slices.Concat(s.argv, Tuning.ServerArgs)...)
}

// lean spends memory to save the CPU time that a small machine lacks.
var lean = []string{"GOGC=300"}

func (s *Server) awaitReady() { s.awaitOK(s.owner, s.URL+"/readyz") }

// Start brings a killed server back, at the same address and with the same data.
func (s *Server) Start() {
	s.launch()
	s.awaitReady()
}

// In gives a test access to a namespace, or with "" to all.
func (s *Server) In(t T, namespace string) Scope {
	return Scope{API{Client: s.client, Namespace: namespace, capi: s.capi}, t}
}

// RunControllers starts a real kube-controller-manager with the named controllers.
func (s *Server) RunControllers(t T, names ...string) {
	t.Helper()
	StartProcess(t, filepath.Join(s.Dir, "kube-controller-manager.log"), nil, Tool(t, "kube-controller-manager"),
		"--kubeconfig", s.Kubeconfig, "--controllers", strings.Join(names, ","), "--leader-elect=false", "--secure-port=0")
}

// Request is one request that a server received.
type Request struct {
	Verb       string // get, list, watch, create, patch, update or delete
	RequestURI string
	UserAgent  string
	User       struct{ Username string }
	ObjectRef  struct{ Resource, Subresource string }
	Received   time.Time `json:"requestReceivedTimestamp"`
}

// IsWrite tells a write from a read.
func (r Request) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

func (r Request) String() string { return r.Verb + " " + r.RequestURI }

// Requests lists, oldest first, the requests of a ServiceAccount or of a user in the group "audited".
func (s *Server) Requests(t T, user string) (requests []Request) {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(s.Dir, "audit.log"))
	Must(t, err)
	for line := range strings.Lines(string(log)) {
		var request Request
		if strings.Contains(line, `"username":"`+user+`"`) && strings.HasSuffix(line, "\n") {
			Must(t, json.Unmarshal([]byte(line), &request))
			requests = append(requests, request)
		}
	}
	return requests
}
