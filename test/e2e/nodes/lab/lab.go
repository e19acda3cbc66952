// Package lab boots real Kubernetes nodes without a container engine, and provides them to Cluster API.
//
// The whole program runs in network, mount and PID namespaces of its own. So nothing in it can reach the outside,
// and the kernel removes every process, mount and network device when it ends, however it ends.
package lab

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"

	"capstan.test/e2e/rig"
)

const settingsVariable = "CAPSTAN_LAB"

// settings are what the program outside the lab tells the one inside.
var settings struct {
	parts
	Cgroup string
}

// Enter is the command that runs another one in the lab's network, from a terminal of the host.
var Enter string

// Main is rig.Main for a program that boots nodes. It runs the program again, in the lab, where body is called.
func Main(body func(rig.T) int) {
	rig.Main(func(t rig.T) int {
		if os.Getenv(settingsVariable) == "" || os.Getpid() != 1 {
			return supervise(t)
		}
		furnish(t)
		return body(t)
	})
}

// supervise runs the lab to its end, and then removes what the kernel does not: files and cgroups.
func supervise(t rig.T) int {
	if checked := rig.Command(t, "", nil, script("preflight.sh")); checked.Code != 0 {
		t.Fatalf("%s", strings.TrimSpace(checked.Stderr))
	}
	settings.parts = prepare(t)
	settings.Cgroup = newCgroup(t)

	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), settingsVariable+"="+rig.JSON(settings), "TMPDIR="+rig.TempDir(t))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL,
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	runtime.LockOSThread() // Pdeathsig comes when this thread ends.
	rig.Must(t, cmd.Start())

	var interrupted atomic.Bool
	ended := make(chan struct{})
	t.Cleanup(func() {
		interrupted.Store(true)
		_ = cmd.Process.Kill() // It may have ended.
		<-ended
	})
	_ = cmd.Wait() // ProcessState keeps the outcome.
	close(ended)
	if interrupted.Load() {
		select {} // To return would exit in the middle of the cleanup.
	}
	return min(cmd.ProcessState.ExitCode()&0xff, 1)
}

// newCgroup makes a cgroup that hands no controller down, so that a node's systemd finds nothing to limit.
func newCgroup(t rig.T) string {
	root := rig.Command(t, "", nil, "findmnt", "--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET").OK(t)
	cgroup, err := os.MkdirTemp(strings.TrimSpace(root), "capstan-lab-")
	rig.Must(t, err)
	t.Cleanup(func() {
		if err := removeCgroup(cgroup); err != nil {
			t.Errorf("%v", err)
		}
	})
	return cgroup
}

func removeCgroup(path string) error {
	entries, err := os.ReadDir(path)
	for _, child := range rig.Filter(entries, fs.DirEntry.IsDir) {
		err = errors.Join(err, removeCgroup(filepath.Join(path, child.Name())))
	}
	return errors.Join(err, os.Remove(path))
}

func furnish(t rig.T) {
	rig.Must(t, json.Unmarshal([]byte(os.Getenv(settingsVariable)), &settings))
	pidOnHost, err := os.Readlink("/proc/self")
	rig.Must(t, err)
	Enter = "nsenter --net --target " + pidOnHost

	rig.Must(t, syscall.Mount("proc", "/proc", "proc", 0, ""))
	rig.Must(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
	ip(t, "link set lo up")

	// Where the kernel shares CPU time out by session, each container has a share, and the management cluster, the
	// load balancers and the observers would have one between them.
	_ = os.WriteFile("/proc/self/autogroup", []byte("-10"), 0)
}

func ip(t rig.T, words string) {
	t.Helper()
	rig.Command(t, "", nil, append([]string{"ip"}, strings.Fields(words)...)...).OK(t)
}
