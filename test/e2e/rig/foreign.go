package rig

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
)

// Command runs a program in dir to its end, with environ added to the environment.
func Command(t T, dir string, environ []string, argv ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), environ...), &stdout, &stderr
	Must(t, spawn(cmd))
	_ = cmd.Wait() // ProcessState keeps the outcome.
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// OK ends the test unless the command succeeded, and returns what it printed.
func (r Result) OK(t T) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("exit status %d:\n%s\n%s", r.Code, tail(r.Stdout, 30), tail(r.Stderr, 30))
	}
	return r.Stdout
}

// Promtool finds Prometheus' checker on PATH, or takes it out of Debian's package. Installing that would start a server.
func Promtool(t T) string {
	t.Helper()
	if path, err := exec.LookPath("promtool"); err == nil {
		return path
	}
	const unpack = `mkdir "$0" && cd "$0" &&
		{ apt-get download prometheus || { apt-get update && apt-get download prometheus; }; } &&
		dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && rm prometheus_*.deb`
	return filepath.Join(cached(t, "promtool", "fetching promtool, which is not on PATH", func(path string) *exec.Cmd {
		return exec.Command("sh", "-c", unpack, path)
	}), "usr/bin/promtool")
}

// InstallModuleCRDs installs the CRDs that files of a Go module ("path@version") hold, without their controller.
func (m *Management) InstallModuleCRDs(module string, files ...string) {
	var source goModule
	Must(m.owner, json.Unmarshal([]byte(output(m.owner, m.Dir, "go", "mod", "download", "-json", module)), &source))
	var crds []Object
	for _, file := range files {
		for _, crd := range readObjects(m.owner, filepath.Join(source.Dir, file)) {
			crd.Set("metadata", Object{"name": crd.Name()}) // The rest may be a Helm template.
			crds = append(crds, crd)
		}
	}
	m.applyCRDs(crds)
}
