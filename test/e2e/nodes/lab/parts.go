package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"capstan.test/e2e/rig"
)

// Versions are what a cluster's nodes boot with, and what they are upgraded to.
type Versions struct{ Old, New string }

// Every node has the images for all of these. The example upgrader is built for the last.
var (
	Early  = Versions{"v1.30.3", "v1.31.4"} // KubeadmControlPlane changes a feature gate between them
	Recent = Versions{"v1.33.4", "v1.34.3"}
)

// NodeImage is Capstan's own image, with the binary under test.
const NodeImage = "lab.test/capstan:1"

const debianPackages = "systemd,systemd-sysv,containerd,runc,containernetworking-plugins,iptables,nftables,iproute2," +
	"conntrack,procps,mount,haproxy,busybox-static"

// parts are the paths, in the user's cache, of what nodes are made of.
type parts struct {
	Debian, Disk, Crictl, Etcdutl string
	Kubernetes                    map[string]string // each version's folder of programs
}

// Etcdutl is the path of etcd's tool for snapshots.
func Etcdutl() string { return settings.Etcdutl }

func script(name string) string { return rig.Repository("test/e2e/nodes/lab/" + name) }

// prepare fetches and builds all that the lab needs, since nothing can be fetched from inside it.
func prepare(t rig.T) (p parts) {
	p.Debian = rig.Cache(t, "node-debian-"+digest(debianPackages), "installing Debian for the nodes", func(path string) *exec.Cmd {
		argv := []string{"mmdebstrap", "--variant=minbase", "--include=" + debianPackages, "bookworm", path}
		return contained(append(argv, strings.Fields(os.Getenv("DEBIAN_MIRROR"))...)...)
	})
	const rule = "iptables -t nat -A POSTROUTING -m conntrack --ctstate NEW -m addrtype --dst-type LOCAL -m mark --mark 1 " +
		"-m statistic --mode random --probability 0.5 -m comment --comment as-kube-proxy-does -j MASQUERADE"
	if rig.Command(t, "", nil, append([]string{"unshare", "--net", "chroot", p.Debian}, strings.Fields(rule)...)...).Code != 0 {
		t.Fatalf("real nodes need nftables in the kernel, with NAT and the matches of iptables")
	}

	upgrader := rig.Repository("examples/kubeadm-upgrader/upgrade.sh")
	var folders []string
	p.Kubernetes = map[string]string{}
	for _, version := range []string{Early.Old, Early.New, Recent.Old, Recent.New} {
		p.Kubernetes[version] = kubernetes(t, version)
		folders = append(folders, p.Kubernetes[version])
	}
	p.Crictl = goProgram(t, "crictl", "crictl", "sigs.k8s.io/cri-tools/cmd/crictl")
	p.Etcdutl = goProgram(t, "etcdutl", "etcd", "go.etcd.io/etcd/etcdutl/v3")
	inputs := []string{p.Debian, strings.Join(folders, ":"), goProgram(t, "etcd", "etcd", "go.etcd.io/etcd/server/v3"),
		goProgram(t, "etcdctl", "etcd", "go.etcd.io/etcd/etcdctl/v3"), goProgram(t, "coredns", "coredns", "."), upgrader}
	for _, manager := range rig.KubeadmManagers() {
		inputs = append(inputs, manager.Name+"="+manager.Binary(t))
	}
	rig.CAPI114.CAAPH.Binary(t)
	name := "node-disk-" + digest(append(inputs, read(t, upgrader), read(t, script("images.sh")))...)
	p.Disk = rig.Cache(t, name, "making the nodes' images", func(path string) *exec.Cmd {
		return contained(append([]string{"unshare", "--net", script("images.sh"), "disk", path}, inputs...)...)
	})
	return p
}

// contained is a command whose mounts and children end with it.
func contained(argv ...string) *exec.Cmd {
	return exec.Command("unshare", append([]string{"--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}, argv...)...)
}

func kubernetes(t rig.T, version string) (programs string) {
	version = strings.TrimPrefix(version, "v")
	return rig.Cache(t, "node-"+version, "installing Kubernetes "+version+" from conda-forge", func(path string) *exec.Cmd {
		return exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", path, "--override-channels", "--channel", "conda-forge",
			"kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version)
	}) + "/bin"
}

func goProgram(t rig.T, name, module, mainPackage string) string {
	dir := rig.Repository("test/e2e/nodes/programs/" + module)
	return rig.Cache(t, name+"-"+digest(read(t, filepath.Join(dir, "go.mod"))), "building "+name, func(path string) *exec.Cmd {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, mainPackage)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		return cmd
	})
}

// digest names a cache entry after what it is made from.
func digest(inputs ...string) string {
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(inputs, "\x00"))))
}

func read(t rig.T, path string) string {
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(text)
}

// capstanImage packs the binary under test as the Dockerfile does, and returns the archive of NodeImage.
func capstanImage(t rig.T) string {
	archive := filepath.Join(rig.TempDir(t), "capstan.tar")
	rig.Command(t, "", nil, script("images.sh"), "capstan", archive, rig.Binary()).OK(t)
	return archive
}
