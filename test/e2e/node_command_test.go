package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"capstan.test/e2e/rig"
)

const workerCalls = `kubeadm upgrade node with v1.33.1
systemctl daemon-reload 
systemctl restart kubelet with v1.34.0`

func cutOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "1000")
	fmt.Fprint(w, "#!/bin/sh")
}

func TestNodeCommandUpgradesAWorker(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int32
	h := newTempHost(t, serveMirror(t, releasesBut("kubelet", func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/moved") {
			http.Redirect(w, r, "/moved"+r.URL.Path, http.StatusFound)
		} else if fetches.Add(1) == 1 {
			cutOff(w, r)
		} else {
			releases(nil)(w, r)
		}
	})))
	// Absolute links, which mean something else outside the root.
	h.binDir = "/usr/k8s"
	h.link("/usr/k8s", "/opt/bin")
	h.write("/opt/packed/kubelet-1", standIn("kubelet", "v1.33.1"))
	h.link("/opt/bin/kubelet", "/opt/packed/kubelet-1")
	h.link("/proc/70/exe", "/opt/packed/kubelet-1")
	h.write("/opt/packed/multi", "serves many names")
	h.link("/opt/bin/kubectl", "/opt/packed/multi")

	h.expectUpgrade("--", "--patches=/a b;$(reboot)", "--skip-coredns", "--")
	h.expectFile("/calls", workerCalls)
	h.expectFile("/arguments", "[upgrade][node][--patches=/a b;$(reboot)][--skip-coredns][--]")
	h.expectFile("/opt/bin/kubeadm", standIn("kubeadm", "v1.34.0"))
	h.expectFile("/opt/bin/kubectl", standIn("kubectl", "v1.34.0"))
	h.expectFile("/opt/packed/kubelet-1", standIn("kubelet", "v1.34.0"))
	h.expectFile("/opt/packed/multi", "serves many names")

	h.link("/proc/70/exe", "/opt/packed/kubelet-1 (deleted)")
	h.expectUpgrade()
	if fetches.Load() != 2 {
		t.Errorf("the kubelet was fetched %d times; want once cut off, once whole, and not again", fetches.Load())
	}

	h.environ = []string{"CAPSTAN_VERSION=v1.36.0"}
	h.write("/var/lib/kubelet/kubeadm-flags.env", `KUBELET_KUBEADM_ARGS="--v=2 --pod-infra-container-image=example.com/pause:3"`)
	h.expectUpgrade()
	h.expectFile("/var/lib/kubelet/kubeadm-flags.env", `KUBELET_KUBEADM_ARGS="--v=2"`)
}

func TestNodeCommandNamesTheCauseAndLeavesTheNode(t *testing.T) {
	t.Parallel()
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	redirect := func(url string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, url+r.URL.Path, http.StatusFound) }
	}
	plain := servePlain(t, releases(nil))
	for cause, row := range map[string]struct {
		mirror  http.HandlerFunc
		prepare func(*tempHost)
	}{
		"wrong checksum: the mirror's kubelet":     {mirror: releasesBut("kubelet", say("other"))},
		"kubelet.sha256 holds no SHA-256":          {mirror: releasesBut("kubelet.sha256", say("<html>"))},
		"kubelet.sha256: it is larger than":        {mirror: releasesBut("kubelet.sha256", say(strings.Repeat("0", 1<<20)))},
		"/kubelet: HTTP 404, the file is missing":  {mirror: releasesBut("kubelet", http.NotFound)},
		"/kubelet: cut off after 9 bytes":          {mirror: releasesBut("kubelet", cutOff)},
		"it redirects from https to http":          {mirror: releasesBut("kubelet", redirect(plain))},
		"other than http or https":                 {mirror: releasesBut("kubelet", redirect("file:///opt"))},
		`kubeadm is "v1.35.0", not v1.34.0`:        {mirror: releases(strings.NewReplacer("v1.34.0", "v1.35.0").Replace)},
		"kubeadm does not run on this node":        {mirror: releases(strings.NewReplacer("/bin/sh", "/lib/ld-other.so").Replace)},
		"HTTP 401":                                 {prepare: func(h *tempHost) { h.url = strings.Replace(h.url, "hunter2", "hunter22", 1) }},
		"must hold the CA":                         {prepare: func(h *tempHost) { h.write("/etc/ssl/certs/ca-certificates.crt", rig.IssueFor("other").Cert) }},
		"cannot read SSL_CERT_FILE /ca.pem":        {prepare: func(h *tempHost) { h.environ = []string{"SSL_CERT_FILE=/ca.pem"} }},
		"the systemd unit kubelet is not running":  {prepare: func(h *tempHost) { h.environ = []string{"KUBELET_PID=0"} }},
		"kube-apiserver.yaml is missing":           {prepare: func(h *tempHost) { h.environ = []string{"CAPSTAN_ROLE=control-plane"} }},
		"binDir /nowhere does not hold":            {prepare: func(h *tempHost) { h.binDir = "/nowhere" }},
		"the kubelet that runs, which is /kubelet": {prepare: func(h *tempHost) { h.link("/proc/70/exe", "/kubelet") }},
		"another upgrade is running":               {prepare: func(h *tempHost) { h.wrapper = []string{"flock", h.root + "/opt/bin"} }},
	} {
		t.Run(cause, func(t *testing.T) {
			if row.mirror == nil {
				row.mirror = releases(nil)
			}
			h := newTempHost(t, serveMirror(t, row.mirror))
			if row.prepare != nil {
				row.prepare(h)
			}
			h.expectRefusal(cause)
		})
	}
}

func TestNodeCommandOnAFullDisk(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("#", 1<<20)
	for cause, kubelet := range map[string]http.HandlerFunc{
		"no space left in /opt/bin: it needs": releases(func(text string) string { return text + large }),
		// Without a length in advance.
		"cannot write to /opt/bin: No space left on device": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, large) },
	} {
		h := newTempHost(t, serveMirror(t, releasesBut("kubelet", kubelet)))
		// The programs move to a small disk, and what is on it in the end comes back.
		h.wrapper = []string{"sh", "-c", `cd "$0" && mount -t tmpfs -o size=256k small "$0" && cp -p ./* "$0" || exit 9
			"$@"; code=$?; cp -pRf "$0/." "$0/../after"; umount "$0"; rm -r "$0"; mv "${0%/*}/after" "$0"; exit $code`, h.root + "/opt/bin"}
		h.expectRefusal(cause)
	}
}

func TestNodeCommandRunsAgainFromAnyPoint(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"upgrade", "daemon-reload", "restart"} {
		for _, fault := range []string{"KILL_AT", "FAIL_AT"} {
			h := newTempHost(t, serveMirror(t, releases(nil)))
			h.environ = []string{fault + "=" + step}
			if fault == "KILL_AT" {
				h.expectEnd(h.startUpgrade(), -1, step)
			} else {
				h.expectEnd(h.startUpgrade(), 1, step+" failed with status 3")
			}
			if step == "upgrade" {
				h.expectFile("/opt/bin/kubelet", standIn("kubelet", "v1.33.1"))
			}
			h.environ = nil
			h.write("/calls", "")
			h.expectUpgrade()
			if step == "upgrade" {
				h.expectFile("/calls", workerCalls)
			} else {
				h.expectFile("/calls", strings.ReplaceAll(workerCalls, "v1.33.1", "v1.34.0"))
			}
		}
	}

	for _, name := range nodePrograms {
		h := newTempHost(t, serveMirror(t, releasesBut(name, func(w http.ResponseWriter, r *http.Request) {
			cutOff(w, r)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})))
		p := h.startUpgrade()
		rig.Await(t, "a part of "+name+" is on the disk", func() bool { return h.read("/opt/bin/."+name+".new") != "" })
		p.Kill()
		for _, name := range nodePrograms {
			h.expectFile("/opt/bin/"+name, standIn(name, "v1.33.1"))
		}
		h.url = serveMirror(t, releases(nil))
		h.expectUpgrade()
		h.expectFile("/calls", workerCalls)
	}
}

func TestNodeCommandThroughAProxy(t *testing.T) {
	t.Parallel()
	h := newTempHost(t, serveMirror(t, releases(nil)))
	var tunnels atomic.Int32
	proxy := servePlain(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:hunter2")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method != http.MethodConnect {
			releases(nil)(w, r)
			return
		}
		_, port, _ := net.SplitHostPort(r.Host)
		mirror, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer mirror.Close()
		client, _, _ := w.(http.Hijacker).Hijack()
		defer client.Close()
		tunnels.Add(1)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(client, mirror)
		_, _ = io.Copy(mirror, client)
	})
	as := func(user string) string { return strings.Replace(proxy, "//", "//"+user+":hunter2@", 1) }

	h.environ = []string{"HTTPS_PROXY=" + as("other")}
	h.expectRefusal("the proxy answered HTTP 407")

	h.write("/etc/ssl/certs/ca-certificates.crt", rig.IssueFor("other").Cert)
	h.write("/etc/mirror.pem", rig.CA().Cert)
	h.write("/proc/70/environ", "LANG=C\x00NO_PROXY=the-kubelets\x00")
	h.environ = []string{"HTTPS_PROXY=" + as("me"), "SSL_CERT_FILE=/etc/mirror.pem"}
	h.expectUpgrade()
	if got := h.read("/environment"); tunnels.Load() == 0 || strings.Contains(got, "hunter2") || !strings.Contains(got, "the-kubelets") {
		t.Errorf("after %d tunnels, kubeadm should have had the kubelet's proxy variables alone:\n%s", tunnels.Load(), got)
	}

	h.environ = []string{"HTTPS_PROXY=" + as("other"), "NO_PROXY=" + rig.HostName, "SSL_CERT_FILE=/etc/mirror.pem"}
	h.expectUpgrade()
	h.url, h.environ = strings.Replace(rig.DeadURL(), "https", "http", 1), []string{"HTTP_PROXY=" + as("me")}
	h.expectUpgrade()
}

func TestNodeCommandKeepsKubeadmConfig(t *testing.T) {
	t.Parallel()
	h := newTempHost(t, serveMirror(t, releases(nil)))
	server := rig.Shared().StartWorkload(t)
	system := server.In(t, "kube-system")
	admin, err := os.ReadFile(server.Kubeconfig)
	rig.Must(t, err)
	h.write("/etc/kubernetes/admin.conf", string(admin))
	h.write("/etc/kubernetes/manifests/kube-apiserver.yaml", "spec: {containers: [{env: [{name: FTP_PROXY, value: its-own}]}]}")
	h.write("/etc/kubernetes/manifests/kube-scheduler.yaml", "spec: {containers: [{env: [{name: no_proxy, value: the-pods}]}]}")
	upgrade := func(from, to, gates string) {
		system.ApplyConfigMap("kubeadm-config", map[string]string{"ClusterConfiguration": "kubernetesVersion: " + from + "\n" + gates})
		h.environ = []string{"CAPSTAN_ROLE=control-plane", "CAPSTAN_FIRST=true", "CAPSTAN_VERSION=" + to, "HTTPS_PROXY=" + rig.DeadURL(), "NO_PROXY=" + rig.HostName}
	}
	expectGates := func(want string) {
		t.Helper()
		config := system.Get(rig.Kind{Version: "v1", Kind: "ConfigMap"}, "kubeadm-config").Str("data.ClusterConfiguration")
		if got := rig.JSON(rig.Parse(config).At("featureGates")); got != want {
			t.Errorf("the gates are %s, want %s", got, want)
		}
	}

	upgrade("v1.35.2", "v1.36.0", "featureGates: {ControlPlaneKubeletLocalMode: true, RootlessControlPlane: false}")
	h.expectUpgrade()
	expectGates(`{"RootlessControlPlane":false}`)
	h.expectFile("/arguments", "[upgrade][apply][v1.36.0][--yes][--skip-phases=addon/kube-proxy,addon/coredns]"+
		"[--ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration]")
	if got := h.read("/environment"); strings.Contains(got, "PROXY") || !strings.Contains(got, "the-pods") {
		t.Errorf("kubeadm should have had the scheduler's proxy variables alone:\n%s", got)
	}

	system.ApplyConfigMap("coredns", map[string]string{"Corefile": ""})
	upgrade("v1.30.3", "v1.31.4", "")
	h.expectRefusal("would overwrite CoreDNS", "--skip-coredns")
	expectGates("null")
	h.expectUpgrade()
	expectGates(`{"ControlPlaneKubeletLocalMode":true}`)
	h.expectFile("/arguments", "[upgrade][apply][v1.31.4][--yes]")
}

func TestNodeCommandReboots(t *testing.T) {
	t.Parallel()
	h := newTempHost(t, "")
	h.expectEnd(h.start("reboot", "--boot-id=earlier-boot"), 0, "the node has rebooted")
	h.expectEnd(h.start("reboot", "--boot-id=first-boot", "--if-required"), 0, "no reboot is required")
	h.expectEnd(h.start("reboot", "--boot-id="), 2, "--boot-id must be")
	h.expectFile("/calls", "")

	expectWait := func(args ...string) {
		t.Helper()
		h.write("/calls", "")
		p := h.start("reboot", slices.Concat([]string{"--boot-id=first-boot"}, args)...)
		rig.Await(t, "it waits", func() bool { return strings.Contains(p.Log(), "waiting") || !p.Running() })
		p.Signal(syscall.SIGTERM)
		h.expectEnd(p, -1, "waiting for the node to go down")
		h.expectFile("/calls", "systemctl reboot")
	}
	expectWait()
	h.write("/run/reboot-required", "")
	expectWait("--if-required")
	h.environ = []string{"FAIL_AT=reboot", "SYSTEM_STATE=stopping"}
	expectWait()

	h.environ = []string{"FAIL_AT=reboot", "SYSTEM_STATE=degraded"}
	h.expectEnd(h.start("reboot", "--boot-id=first-boot"), 1, "cannot ask for a reboot: systemctl reboot failed")
	rig.Must(t, os.Remove(h.root+"/proc/sys/kernel/random/boot_id"))
	h.expectEnd(h.start("reboot", "--boot-id=first-boot"), 1, "boot_id")
}
