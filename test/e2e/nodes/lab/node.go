package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"capstan.test/e2e/rig"
)

// Node is a machine of the lab.
type Node struct {
	Name, Address string
	ControlPlane  bool
	Shared        string // a folder that the node has as /lab

	network *Network
	link    string // names its network namespace, its port of the bridge and its cgroup
	power   *rig.Process
}

// addNode boots a new node, which runs the script once.
func (n *Network) addNode(name string, controlPlane bool, firstBoot string) error {
	host, limit := firstWorker, lastNode+1
	if controlPlane {
		host, limit = firstControlPlane, firstWorker
	}
	host += len(rig.Filter(n.Nodes(), func(node *Node) bool { return node.ControlPlane == controlPlane }))
	if host == limit {
		return fmt.Errorf("no address is left for %s", name)
	}
	node := &Node{Name: name, Address: n.address(host), ControlPlane: controlPlane, Shared: filepath.Join(n.dir, name, "lab"),
		network: n, link: fmt.Sprint(n.bridge(), "-", host)}
	rig.WriteFile(n.t, node.Shared, "capstan.tar", read(n.t, n.image))
	rig.WriteFile(n.t, node.Shared, "ca.crt", rig.CA().Cert)
	rig.WriteFile(n.t, node.Shared, "first-boot.sh", "ctr --namespace=k8s.io images import /lab/capstan.tar\n"+firstBoot)
	node.PowerOn()

	n.lock.Lock()
	defer n.lock.Unlock()
	n.nodes = append(n.nodes, node)
	return nil
}

func (node *Node) cgroup() string { return filepath.Join(settings.Cgroup, node.link) }

// The network ends its nodes, so that they outlast whatever was started to watch them.
type withoutCleanup struct{ rig.T }

func (withoutCleanup) Cleanup(func()) {}

// PowerOn boots the node, and does not wait for it.
func (node *Node) PowerOn() {
	n, dir := node.network, filepath.Dir(node.Shared)
	node.power = rig.StartProcess(withoutCleanup{n.t}, filepath.Join(dir, "console.log"), []string{
		"NAME=" + node.Name, "ADDRESS=" + node.Address, "GATEWAY=" + n.Endpoint(), "BRIDGE=" + n.bridge(), "LINK=" + node.link,
		"CGROUP=" + node.cgroup(), "DEBIAN=" + settings.Debian, "DISK=" + settings.Disk, "VERSION=" + n.version, "CRICTL=" + settings.Crictl,
		"DIR=" + dir, "MEMORY=" + filepath.Join(n.memory(), node.Name),
	}, script("boot.sh"))
}

// PowerOff ends all of the node's processes at once. Its cable goes first, so that no peer hears a connection close.
func (node *Node) PowerOff() {
	t := node.network.t
	ip(t, "link delete "+node.link)
	node.kill()
	ip(t, "netns delete "+node.link)
	rig.Must(t, removeCgroup(node.cgroup()))
}

func (node *Node) kill() {
	node.power.Kill()
	rig.Await(node.network.t, node.Name+" is off", func() bool {
		events, _ := os.ReadFile(filepath.Join(node.cgroup(), "cgroup.events"))
		return !strings.Contains(string(events), "populated 1")
	})
}

// Stick keeps the node from booting after it has shut down for a reboot, until release is called.
func (node *Node) Stick() (release func()) {
	path := rig.WriteFile(node.network.t, node.Shared, "stuck", "")
	return func() { rig.Must(node.network.t, os.Remove(path)) }
}

// Written is where the host finds a file that the node has written to its root disk.
func (node *Node) Written(path string) string { return filepath.Join(node.Shared, "../written", path) }

func (node *Node) hasJoined() bool {
	_, err := os.Stat(filepath.Join(node.Shared, "first-boot.done"))
	return err == nil
}

// FailedToBoot tells whether the node has stopped by itself, or could not join its cluster.
func (node *Node) FailedToBoot() bool {
	_, err := os.Stat(filepath.Join(node.Shared, "first-boot.failed"))
	return err == nil || !node.power.Running()
}

// Logs is the end of what the node's first boot and Capstan's Jobs on it have said.
func (node *Node) Logs() (text string) {
	dir := filepath.Dir(node.Shared)
	jobs, _ := filepath.Glob(node.Written("/var/log/pods/" + rig.JobNamespace + "_*/*/*.log"))
	for _, path := range append([]string{dir + "/console.log", node.Shared + "/first-boot.log"}, jobs...) {
		log, _ := os.ReadFile(path)
		lines := strings.SplitAfter(string(log), "\n")
		text += strings.Join(lines[max(0, len(lines)-12):], "")
	}
	return text
}
