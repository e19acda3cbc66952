package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"capstan.test/e2e/rig"
)

// A node's number is the last byte of its address. The load balancer knows the control plane's in advance.
const firstControlPlane, firstWorker, lastNode = 11, 16, 20

// Network is a bridge for one cluster, with HAProxy before its API servers, and a mirror. Its nodes are 10.N.0.K.
// Their pods are 10.N.K.0/24, and the Services 10.N.128.0/20.
type Network struct {
	t       rig.T
	version string // of Kubernetes, on the disk that every new node boots from
	image   string // the archive of NodeImage
	number  int32
	dir     string
	lock    sync.Mutex
	nodes   []*Node
}

var networks atomic.Int32

// NewNetwork makes a network, which lasts with its nodes until cleanup.
func NewNetwork(t rig.T, version string) *Network {
	n := &Network{t: t, version: version, image: capstanImage(t), number: networks.Add(1), dir: rig.TempDir(t)}
	ip(t, fmt.Sprintf("link add %s address 02:00:00:00:00:%02x up type bridge", n.bridge(), n.number))
	ip(t, "address add "+n.Endpoint()+"/24 dev "+n.bridge())
	t.Cleanup(func() {
		for _, node := range n.Nodes() {
			node.kill()
		}
		os.RemoveAll(n.memory())
	})
	n.balance()
	n.serveMirror()
	return n
}

func (n *Network) bridge() string          { return fmt.Sprint("net", n.number) }
func (n *Network) memory() string          { return "/run/" + n.bridge() }
func (n *Network) address(host int) string { return fmt.Sprintf("10.%d.0.%d", n.number, host) }

// Endpoint is the address at whose port 6443 the load balancer listens.
func (n *Network) Endpoint() string { return n.address(1) }

// Services is the range for the cluster's Services.
func (n *Network) Services() string { return fmt.Sprintf("10.%d.128.0/20", n.number) }

// Nodes lists the nodes in the order of their first boot.
func (n *Network) Nodes() []*Node {
	n.lock.Lock()
	defer n.lock.Unlock()
	return slices.Clone(n.nodes)
}

// Node finds a node by its name, which is its Machine's. It is nil before its first boot.
func (n *Network) Node(name string) *Node {
	for _, node := range n.Nodes() {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// balance closes the connections to an API server that is not ready. A worker's kubelet would otherwise stay with
// one whose etcd is being upgraded, and its node would turn NotReady.
func (n *Network) balance() {
	config := fmt.Sprintf(`global
    maxconn 500
    nbthread 1
listen api
    bind %s:6443
    timeout connect 2s
    timeout client 1h
    timeout server 1h
    timeout check 5s
    option redispatch 1
    option httpchk GET /readyz
    default-server check check-ssl verify none inter 2s fastinter 500 downinter 1s rise 1 fall 2 on-marked-down shutdown-sessions
`, n.Endpoint())
	for host := firstControlPlane; host < firstWorker; host++ {
		config += fmt.Sprintf("    server %d %s:6443\n", host, n.address(host))
	}
	libraries := filepath.Join(settings.Debian, "usr/lib/x86_64-linux-gnu")
	rig.StartProcess(n.t, filepath.Join(n.dir, "haproxy.log"), nil, libraries+"/ld-linux-x86-64.so.2", "--library-path", libraries,
		settings.Debian+"/usr/sbin/haproxy", "-db", "-f", rig.WriteFile(n.t, n.dir, "haproxy.cfg", config))
}
