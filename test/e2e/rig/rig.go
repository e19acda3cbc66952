// Package rig runs Capstan among real Cluster API components on loopback, with stand-ins for what needs machines.
// docs/testing.md says how to write a test with it.
package rig

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Patience bounds every wait. It is generous because a wait that succeeds costs nothing.
var Patience = 10 * time.Minute

func init() {
	if text := os.Getenv("E2E_PATIENCE"); text != "" {
		Patience = sure(time.ParseDuration(text))
	}
	// etcd 3.4 cannot serve the streaming lists that client-go tries first. The managers inherit this.
	os.Setenv("KUBE_FEATURE_WatchListClient", "false")
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

// T is the part of testing.T that the rig needs, so that the demo can use the rig too.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await waits until the condition holds, and ends the test if it never does.
func Await(t T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !poll(condition, false); {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain until %s", Patience, what)
		}
	}
}

// Holds ends the test unless the condition is true throughout the period.
func Holds(t T, period time.Duration, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(period); time.Now().Before(deadline); {
		if !poll(condition, true) {
			t.Fatalf("it did not stay true that %s", what)
		}
	}
}

// poll checks a condition, and rests if the outcome is the one on which the caller asks again. A slow check means a
// busy API server, so the rest grows with it.
func poll(condition func() bool, again bool) bool {
	start := time.Now()
	outcome := condition()
	if outcome == again {
		time.Sleep(min(200*time.Millisecond+5*time.Since(start), time.Second))
	}
	return outcome
}

// Repository returns the path of a file in the source tree.
func Repository(path string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "../../..", path)
}

// One root holds every temporary directory, so that an interrupted run leaves none behind.
var tempRoot = sync.OnceValue(func() string { return tempDirIn(&program, "") })

// TempDir makes a directory that goes at cleanup, unless there was a failure and E2E_KEEP_LOGS is set.
func TempDir(t T) string { return tempDirIn(t, tempRoot()) }

func tempDirIn(t T, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "capstan-e2e-")
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("E2E_KEEP_LOGS") != "" {
			t.Logf("kept %s", dir)
			return
		}
		os.RemoveAll(dir)
	})
	return dir
}

// WriteFile writes a private file and returns its path.
func WriteFile(t T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Program is the T of a whole program. It owns what the tests share, or all of the demo.
type Program struct {
	lock     sync.Mutex
	cleanups []func()
	failed   atomic.Bool
}

var program Program

// Main runs body, cleans up and exits, on a signal too. A TestMain hands it m.Run.
func Main(body func(T) int) {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() { program.exit(128 + int((<-stop).(syscall.Signal))) }()
	program.exit(body(&program))
}

func (p *Program) exit(code int) {
	if code != 0 && code < 128 {
		p.failed.Store(true)
	}
	for cleanup := p.lastCleanup(); cleanup != nil; cleanup = p.lastCleanup() {
		cleanup()
	}
	if code == 0 && p.Failed() {
		code = 1
	}
	os.Exit(code)
}

func (p *Program) lastCleanup() (cleanup func()) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if last := len(p.cleanups) - 1; last >= 0 {
		cleanup, p.cleanups = p.cleanups[last], p.cleanups[:last]
	}
	return cleanup
}

func (p *Program) Cleanup(cleanup func()) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.cleanups = append(p.cleanups, cleanup)
}

func (p *Program) Helper()      {}
func (p *Program) Failed() bool { return p.failed.Load() }

func (p *Program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *Program) Errorf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf(format, args...)
}

func (p *Program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	p.exit(1)
}
