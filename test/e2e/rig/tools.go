package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Tool finds etcd, helm or a Kubernetes program, and installs it if need be.
func Tool(t T, name string) string {
	t.Helper()
	path := findTool(t, name)
	if path == "" {
		t.Fatalf("%s not found: put it in KUBEBUILDER_ASSETS or on PATH, or install micromamba, which fetches it", name)
	}
	return path
}

func findTool(t T, name string) string {
	t.Helper()
	if path := programIn(os.Getenv("KUBEBUILDER_ASSETS"), name); path != "" {
		return path
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	if _, err := exec.LookPath("micromamba"); err == nil {
		return programIn(condaPrograms(t), name)
	}
	if _, err := exec.LookPath("setup-envtest"); err == nil {
		return programIn(envtestPrograms(), name)
	}
	return ""
}

// Once, because setup-envtest has no lock: a second download would delete what the first has unpacked.
var envtestPrograms = sync.OnceValue(func() string {
	defer showProgress("installing etcd and kube-apiserver with setup-envtest")()
	return output(&program, "", "setup-envtest", "use", "1.34.x", "--print", "path")
})

func programIn(dir, name string) string {
	if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
		return path
	}
	return ""
}

func condaPrograms(t T) string {
	prefix := cached(t, "kubernetes-1.34", "installing etcd, Kubernetes and Helm from conda-forge", func(path string) *exec.Cmd {
		return exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", path, "--override-channels",
			"--channel", "conda-forge", "etcd", "kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm")
	})
	return filepath.Join(prefix, "bin")
}

// cached returns the path of an entry in the user's cache, which the command makes on first need.
// Checkouts share the cache, so each entry has a lock, and counts only once it is stamped.
func cached(t T, name, doing string, command func(path string) *exec.Cmd) string {
	t.Helper()
	home, err := os.UserCacheDir()
	Must(t, err)
	path := filepath.Join(home, "capstan", name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))

	lock, err := os.Create(path + ".lock")
	Must(t, err)
	defer lock.Close()
	defer showProgress(doing)()
	Must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	if exists(path) && exists(path+".done") {
		return path
	}
	Must(t, os.RemoveAll(path))
	cmd := command(path)
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	if err := run(cmd); err != nil {
		t.Fatalf("%s: %v\n%s", doing, err, tail(said.String(), 30))
	}
	Must(t, os.WriteFile(path+".done", nil, 0o644))
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// showProgress reports work that takes more than a moment, until the returned function is called.
func showProgress(doing string) (stop func()) {
	done := make(chan struct{})
	go func() {
		start := time.Now()
		for pause := time.Second; ; pause = 15 * time.Second {
			select {
			case <-done:
				return
			case <-time.After(pause):
				fmt.Fprintf(os.Stderr, "%s (first run only) ... %.0f s\n", doing, time.Since(start).Seconds())
			}
		}
	}()
	return func() { close(done) }
}

func output(t T, dir string, argv ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := run(cmd); err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(argv, " "), err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}

// Manager is a real controller manager, built from the version that a go.mod under test/e2e pins.
type Manager struct {
	Name    string
	GoMod   string // the folder of that go.mod
	Module  string
	Package string // the main package's folder in the module; config/ lies in it
	Args    []string
	Environ []string

	ClientCertificate bool // it offers one when it calls a hook
}

type goModule struct{ Version, Dir string }

func (m Manager) source(t T) (module goModule) {
	t.Helper()
	text := output(t, Repository("test/e2e/"+m.GoMod), "go", "mod", "download", "-json", m.Module)
	Must(t, json.Unmarshal([]byte(text), &module))
	return module
}

// Version is the version of the manager's module.
func (m Manager) Version(t T) string { return m.source(t).Version }

func (m Manager) config(t T, path string) string {
	return filepath.Join(m.source(t).Dir, m.Package, "config", path)
}

func (m Manager) binary(t T) string {
	t.Helper()
	for _, needed := range []string{"etcd", "kube-apiserver", "helm"} {
		Tool(t, needed) // Missed now, and not after a build of many minutes.
	}
	name := m.Name + "-" + m.Version(t)
	return cached(t, name, "building "+name, func(path string) *exec.Cmd {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, filepath.Join(m.Module, m.Package))
		cmd.Dir = Repository("test/e2e/" + m.GoMod)
		return cmd
	})
}

// HasTool tells whether Tool would find the program.
func HasTool(t T, name string) bool { return findTool(t, name) != "" }
