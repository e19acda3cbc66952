package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child that cannot outlive this program.
type Process struct {
	LogPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// The kernel sends Pdeathsig when the forking thread ends, so one thread that never ends forks every child.
var onLastingThread = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

func spawn(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	result := make(chan error)
	onLastingThread() <- func() { result <- cmd.Start() }
	return <-result
}

func run(cmd *exec.Cmd) error {
	if err := spawn(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

// StartProcess runs argv with env added to the environment, appends its output to logPath, and kills it at cleanup.
func StartProcess(t T, logPath string, env []string, argv ...string) *Process {
	t.Helper()
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(t, err)
	defer log.Close()

	p := &Process{LogPath: logPath, cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	Must(t, spawn(p.cmd))
	go func() {
		_ = p.cmd.Wait() // ProcessState keeps the outcome.
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running is true until the process has ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal signals the process group, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), signal) // It may just have ended.
	}
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait returns the exit code, or -1 if a signal ended the process or it had to be killed after the limit.
func (p *Process) Wait(limit time.Duration) int {
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log is everything written so far, by earlier runs too.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// awaitOK waits until url answers 200, and gives up at once if the process ends.
func (p *Process) awaitOK(t T, url string) {
	t.Helper()
	Await(t, url+" answers", func() bool {
		if !p.Running() {
			t.Fatalf("%s: %v\n%s", p.cmd.Path, p.cmd.ProcessState, tail(p.Log(), 30))
		}
		return answers(url)
	})
}

func tail(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

var portsGiven sync.Map

// FreePort picks a loopback port below the kernel's ephemeral range, so that no outgoing connection takes it
// before its server starts, or while it restarts.
func FreePort() int {
	for {
		port := 12000 + rand.IntN(20000)
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			listener.Close()
			return port
		}
	}
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// DeadURL is a loopback address of this run's on which nothing listens.
func DeadURL() string { return "https://" + loopback(FreePort()) }
