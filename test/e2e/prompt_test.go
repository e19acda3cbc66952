package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"capstan.test/e2e/rig"
)

const (
	promptLimit = time.Second
	promptTick  = 100 * time.Millisecond
	promptWork  = 25 * time.Millisecond  // of each tick
	promptRest  = 200 * time.Millisecond // between two askings of a question
)

// A promptQuestion must be answered within promptLimit, whatever else goes on.
type promptQuestion struct {
	name, url, body string
	part            string // of every answer
	live            bool   // the answer takes reads from the API server
}

func promptGate(capstan *rig.Capstan, e *rig.Env, cluster, version string) promptQuestion {
	return promptQuestion{url: capstan.HookURL("AfterControlPlaneUpgrade"), part: `"Success"`,
		body: rig.JSON(rig.Parse("{kubernetesVersion: %s, cluster: {metadata: {namespace: %s, name: %s}}}", version, e.Namespace, cluster))}
}

// promptBystander creates a Cluster that has the worker gate alone. It returns the calls that the gate holds from memory, and
// that it passes after a live read. If that read fails, a hold is the right answer to the second too.
func promptBystander(capstan *rig.Capstan, e *rig.Env) (held, passed promptQuestion) {
	faultInitialize(e, faultCluster(e, "bystander", rig.Parse("upgrade: {}")))
	held, passed = promptGate(capstan, e, "bystander", "v1.34.0"), promptGate(capstan, e, "bystander", "v1.33.1")
	held.name, held.part = "a held hook", "v1.34.0"
	passed.name, passed.live = "a hook with a live read", true
	return held, passed
}

func (q promptQuestion) ask() error {
	method := http.MethodPost
	if q.body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, q.url, strings.NewReader(q.body))
	if err != nil {
		return err
	}
	response, err := rig.HTTP().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(answer), q.part)) {
		return fmt.Errorf("%s, without %s: %s", response.Status, q.part, answer)
	}
	return err
}

// promptLoopStarved reads how long Capstan's event loop has been ready to run, and without a core.
func promptLoopStarved(t rig.T, capstan *rig.Capstan) func() time.Duration {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", capstan.PID()))
	loops := rig.Filter(threads, func(thread string) bool {
		name, _ := os.ReadFile(thread + "/comm")
		return string(name) == "loop\n"
	})
	if len(loops) != 1 {
		t.Fatalf("%d threads have the event loop's name", len(loops))
	}
	return func() (starved time.Duration) {
		figures, _ := os.ReadFile(loops[0] + "/schedstat") // A kernel that has none excuses nothing.
		_, _ = fmt.Sscan(string(figures), new(int64), &starved)
		return starved
	}
}

// promptCompute returns once this thread has had a core for promptWork.
func promptCompute() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for began := used(); used()-began < promptWork; {
	}
}

// promptClock counts the ticks that this process gets to make until it is stopped. Part of each is work, so they slow
// down as any thread does whose lock the answer may wait for. For a live question each also makes some of its reads.
func promptClock(e *rig.Env, live bool) (stop func() time.Duration) {
	var ticks atomic.Int64
	stopped := make(chan struct{})
	go func() {
		for ; ; ticks.Add(1) {
			select {
			case <-stopped:
				return
			case <-time.After(promptTick - promptWork):
			}
			promptCompute()
			if live { // An error takes its time too.
				_, _ = e.API.Get(rig.ClusterKind, "bystander")
				_, _ = e.API.List(rig.Machine)
				_, _ = e.API.List(rig.MachineDeployment)
			}
		}
	}()
	return func() time.Duration {
		close(stopped)
		return time.Duration(ticks.Load()+1) * promptTick
	}
}

// promptWatch asks for health, for discovery and the given questions, again and again until the function that it returns
// is called. The test fails if an answer is wrong or late.
//
// A busy machine must not fail it, so an answer is late only if it is so by two clocks: promptClock, and one that stops
// while the event loop waits for a core. On an idle machine both keep to the wall clock.
func promptWatch(capstan *rig.Capstan, e *rig.Env, questions ...promptQuestion) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	starved := promptLoopStarved(e.T, capstan)
	for _, q := range append(questions,
		promptQuestion{name: "/healthz", url: "http://" + capstan.HealthAddr + "/healthz", part: "ok"},
		promptQuestion{name: "discovery", url: capstan.HookURL("Discovery"), body: "{}", part: "AfterControlPlaneUpgrade"}) {
		running.Go(func() {
			var worst, worstWall time.Duration
			count := 0
			for ; count == 0 || !stopped.Load(); time.Sleep(promptRest) {
				began, waited, stopClock := time.Now(), starved(), promptClock(e, q.live)
				err := q.ask()
				wall, ticked := time.Since(began), stopClock()
				if err != nil {
					e.T.Errorf("%s: %v", q.name, err)
					return
				}
				worst, worstWall, count = max(worst, min(ticked, wall-(starved()-waited))), max(worstWall, wall), count+1
			}
			e.T.Logf("%s: the slowest of %d answers took %d ms, or %d ms by the wall clock", q.name, count, worst.Milliseconds(), worstWall.Milliseconds())
			if worst > promptLimit {
				e.T.Errorf("%s took more than %v", q.name, promptLimit)
			}
		})
	}
	return func() { stopped.Store(true); running.Wait() }
}
