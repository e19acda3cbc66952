package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

// A temporary root for `capstan node`, and a mirror. The root holds a shell and stand-ins and nothing else, and the
// program runs in a user namespace, so nothing can reach this machine.

// standIn answers questions, and records any other call in /calls. It then fails, or kills its caller, if asked to.
// Like kubeadm from 1.35, it cannot upgrade without a kubelet on its PATH.
func standIn(name, version string) string {
	return strings.NewReplacer("NAME", name, "VERSION", version).Replace(`#!/bin/sh
case "$*" in
"version --output=short") echo VERSION; exit ;;
"version --client") printf 'Client Version: VERSION\nKustomize Version: v5.7.1\n'; exit ;;
--version) echo Kubernetes VERSION; exit ;;
show*) echo "${KUBELET_PID:-70}"; exit ;;
is-system-running) echo "$SYSTEM_STATE"; exit 1 ;;
upgrade*) kubelet=$(kubelet --version) || exit 1; printf '[%s]' "$@" >/arguments; export -p >/environment ;;
restart*) kubelet=$(kubelet --version) ;;
esac
echo "NAME $1 $2${kubelet:+ with ${kubelet#* }}" >>/calls
[ "$1" != "$KILL_AT" ] || kill -9 $PPID
[ "$1" != "$FAIL_AT" ] || { echo "NAME's own words" >&2; exit 3; }
`)
}

var nodePrograms = []string{"kubeadm", "kubectl", "kubelet"}

type tempHost struct {
	t       *testing.T
	root    string
	url     string   // of the mirror
	binDir  string   // as the Job names it
	environ []string // the Job's
	wrapper []string // runs in the namespace, before the program
}

func newTempHost(t *testing.T, url string) *tempHost {
	if said, err := exec.Command("unshare", "--map-root-user", "--mount", "true").CombinedOutput(); err != nil {
		t.Skipf("no user namespace: %s", said)
	}
	h := &tempHost{t: t, root: t.TempDir(), url: url, binDir: "/opt/bin"}
	libraries, err := exec.Command("ldd", "/bin/sh").Output()
	rig.Must(t, err)
	for _, file := range append(regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1), "/bin/sh") {
		content, err := os.ReadFile(file)
		rig.Must(t, err)
		h.write(file, string(content))
	}
	for _, name := range nodePrograms {
		h.write("/opt/bin/"+name, standIn(name, "v1.33.1"))
	}
	h.write("/usr/bin/systemctl", standIn("systemctl", ""))
	h.write("/dev/null", "")
	h.write("/etc/hosts", "127.0.0.1 "+rig.HostName+"\n")
	h.write("/etc/ssl/certs/ca-certificates.crt", rig.CA().Cert)
	h.write("/etc/kubernetes/kubelet.conf", "")
	h.write("/var/lib/kubelet/config.yaml", "")
	h.write("/proc/sys/kernel/random/boot_id", "first-boot\n")
	h.write("/proc/70/environ", "LANG=C\x00")
	h.link("/proc/70/exe", "/opt/bin/kubelet")
	return h
}

// Through a child: a process that this one forks meanwhile would hold the file open, and it could not be run.
func (h *tempHost) write(file, text string) {
	cmd := exec.Command("install", "-D", "/dev/stdin", h.root+file)
	cmd.Stdin = strings.NewReader(text)
	rig.Must(h.t, cmd.Run())
}

func (h *tempHost) read(file string) string {
	text, _ := os.ReadFile(h.root + file) // A missing file is an empty one.
	return strings.TrimSpace(string(text))
}

func (h *tempHost) link(file, target string) {
	rig.Must(h.t, os.RemoveAll(h.root+file))
	rig.Must(h.t, os.Symlink(target, h.root+file))
}

// files gives the mode and checksum of everything in the root.
func (h *tempHost) files() map[string]string {
	all := map[string]string{}
	rig.Must(h.t, filepath.Walk(h.root, func(file string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			file = strings.TrimPrefix(file, h.root)
			all[file] = fmt.Sprintf("%v %x", info.Mode(), sha256.Sum256([]byte(h.read(file))))
		}
		return err
	}))
	return all
}

// start runs `capstan node` with the Job's environment alone. LeakSanitizer cannot work without the real /proc.
func (h *tempHost) start(command string, args ...string) *rig.Process {
	return rig.StartProcess(h.t, h.t.TempDir()+"/log", nil, slices.Concat(
		[]string{"unshare", "--map-root-user", "--mount"}, h.wrapper,
		[]string{"env", "-i", "ASAN_OPTIONS=detect_leaks=0", "CAPSTAN_VERSION=v1.34.0", "CAPSTAN_ROLE=worker"}, h.environ,
		[]string{rig.Binary(), "node", command, "--host-root=" + h.root}, args)...)
}

func (h *tempHost) startUpgrade(args ...string) *rig.Process {
	return h.start("upgrade", append([]string{"--binaries-url=" + h.url, "--bin-dir=" + h.binDir}, args...)...)
}

// expectEnd waits for the exit code, and for a part of the log's last line.
func (h *tempHost) expectEnd(p *rig.Process, code int, part string) {
	h.t.Helper()
	got := p.Wait(rig.Patience)
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	if got != code || !strings.Contains(lines[len(lines)-1], part) || strings.Contains(p.Log(), "hunter2") {
		h.t.Fatalf("want exit code %d, %q at the end and no password; got %d:\n%s", code, part, got, p.Log())
	}
}

func (h *tempHost) expectUpgrade(args ...string) {
	h.t.Helper()
	h.expectEnd(h.startUpgrade(args...), 0, "the node is upgraded")
	for file := range h.files() {
		if strings.HasSuffix(file, ".new") {
			h.t.Errorf("%s is left behind", file)
		}
	}
}

func (h *tempHost) expectRefusal(cause string, args ...string) {
	h.t.Helper()
	before := h.files()
	h.expectEnd(h.startUpgrade(args...), 1, cause)
	if after := h.files(); !maps.Equal(before, after) {
		h.t.Errorf("the node has changed from\n%v\nto\n%v", before, after)
	}
}

func (h *tempHost) expectFile(file, want string) {
	h.t.Helper()
	if got := h.read(file); got != strings.TrimSpace(want) {
		h.t.Errorf("%s holds:\n%s\nwant:\n%s", file, got, want)
	}
}

// releases serves a stand-in of any version, as .../VERSION/bin/linux/ARCH/NAME, after `edit` if there is one.
func releases(edit func(program string) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		directory, file, found := strings.Cut(r.URL.Path, "/bin/linux/"+runtime.GOARCH+"/")
		name, checksum := strings.CutSuffix(file, ".sha256")
		text := standIn(name, path.Base(directory))
		if edit != nil {
			text = edit(text)
		}
		if !found {
			http.NotFound(w, r)
		} else if checksum {
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(text)))
		} else {
			w.Header().Set("Content-Length", fmt.Sprint(len(text)))
			fmt.Fprint(w, text)
		}
	}
}

// releasesBut has one file served otherwise.
func releasesBut(file string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == file {
			handler(w, r)
		} else {
			releases(nil)(w, r)
		}
	}
}

func servePlain(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// serveMirror gives a URL with a password, the rig's CA and a name that only the node's /etc/hosts knows.
func serveMirror(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler(w, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{rig.Issue("mirror").TLS()}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", "reader:hunter2@"+rig.HostName, 1) + "/release"
}
