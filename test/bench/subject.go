package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"capstan.test/e2e/rig"
)

// subject is a program being measured. The baseline borrows a Capstan's account, certificate and port.
type subject struct {
	*rig.Capstan
	t rig.T
}

// startCapstan serves one namespace, or with "" all. It has no rate limit, as the baseline has none.
func (m *management) startCapstan(namespace string) subject {
	return m.startCapstanWith(namespace, "--kube-api-qps", "0")
}

func (m *management) startCapstanWith(namespace string, args ...string) subject {
	c := m.NewCapstan(args...)
	at := slices.Index(c.Args, "--namespace")
	if c.Args[at+1] = namespace; namespace == "" {
		c.Args = slices.Delete(c.Args, at, at+2)
	}
	if *profiles != "" {
		c.Environ = append(c.Environ, profilerEnviron(c)...)
	}
	return subject{c.Start(), m.T}
}

// The rig turns streaming lists off for every child.
var streaming = []string{"KUBE_FEATURE_WatchListClient=true"}

func (m *management) startBaseline() subject {
	c := m.NewCapstan()
	_, port, _ := strings.Cut(c.WebhookAddr, ":")
	c.Process = rig.StartProcess(m.T, filepath.Join(c.Dir, "baseline.log"), streaming, rig.Repository("build/bench/baseline"),
		"--kubeconfig", filepath.Join(c.Dir, "kubeconfig"), "--webhook-port", port, "--webhook-cert-dir", c.Dir)
	m.Await("the baseline has synced", func() bool {
		if !c.Running() {
			m.T.Fatalf("the baseline has ended:\n%s", c.Log())
		}
		return strings.Contains(c.Log(), "synced")
	})
	return subject{c, m.T}
}

// cpuSeconds reads the clock that clock_getcpuclockid(3) would name.
func cpuSeconds(t rig.T, p *rig.Process) float64 {
	var spent unix.Timespec
	rig.Must(t, unix.ClockGettime(int32(^p.PID()<<3|2), &spent))
	return float64(spent.Nano()) / 1e9
}

// awaitQuiet waits for a second in which the process takes less than that share of a core.
func awaitQuiet(t rig.T, p *rig.Process, share float64) {
	rig.Await(t, "the process is quiet", func() bool {
		before := cpuSeconds(t, p)
		time.Sleep(time.Second)
		return cpuSeconds(t, p)-before < share
	})
}

func (s subject) cpu() float64                   { return cpuSeconds(s.t, s.Process) }
func (s subject) megabytes(field string) float64 { return float64(s.MemoryKB(s.t, field)) * 1024 / 1e6 }

func (s subject) get(url string) string {
	response, err := rig.HTTP().Get(url)
	rig.Must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Must(s.t, err)
	return string(text)
}

// metric sums the series that have all those labels.
func (s subject) metric(name string, labels ...string) (sum float64) {
	for line := range strings.Lines(s.get("http://" + s.MetricsAddr + "/metrics")) {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && rig.Mentions(line, labels...) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			rig.Must(s.t, err)
			sum += value
		}
	}
	return sum
}

func (s subject) hasDeployed(clusters int) bool {
	return int(s.metric("capstan_addons", `state="deployed"`)) == clusters*len(addonNames) && s.metric("capstan_queue_depth") == 0
}

// awaitSettled waits until Capstan has listed everything, looked at every cluster and found its addons deployed.
func (s subject) awaitSettled(clusters int) {
	rig.Await(s.t, "Capstan has settled", func() bool { return s.hasDeployed(clusters) })
	s.awaitListed(0)
}

func ofKind(requests []rig.Request, plural string) []rig.Request {
	return rig.Filter(requests, func(r rig.Request) bool { return strings.Contains(r.RequestURI, "/"+plural+"?") })
}

func isWatch(r rig.Request) bool  { return r.Verb == "watch" }
func isList(r rig.Request) bool   { return r.Verb == "list" }
func isStream(r rig.Request) bool { return strings.Contains(r.RequestURI, "sendInitialEvents=true") }

// awaitListed waits until, since that many requests, each of the fleet's kinds was streamed, or listed and then watched.
func (s subject) awaitListed(since int) {
	rig.Await(s.t, "every kind is listed", func() bool {
		all := s.Requests()[since:]
		return rig.Every(fleetKinds, func(kind rig.Kind) bool {
			requests := ofKind(all, plural(kind))
			listed := slices.IndexFunc(requests, isList)
			return slices.ContainsFunc(requests, isStream) || listed >= 0 && slices.ContainsFunc(requests[listed:], isWatch)
		})
	})
	awaitQuiet(s.t, s.Process, 0.01)
}

// calls lists its requests but for watches, since that many requests.
func (s subject) calls(since int) []rig.Request {
	return slices.DeleteFunc(s.Requests()[since:], isWatch)
}

var answeredOK = regexp.MustCompile(`status codes: (\d+) 2xx`)

// load makes the calls with h2load, 16 at a time over 4 connections.
func (s subject) load(hook string, request rig.Object, calls int) (perCPUSecond, p99Millis float64) {
	logPath := rig.WriteFile(s.t, s.Dir, "h2load.log", "")
	body := rig.WriteFile(s.t, s.Dir, "request.json", rig.JSON(request))
	before := s.cpu()
	output, err := exec.Command("h2load", "-c4", "-m4", "-n", strconv.Itoa(calls), "-d", body, "--log-file", logPath, s.HookURL(hook)).CombinedOutput()
	spent := s.cpu() - before
	if match := answeredOK.FindSubmatch(output); err != nil || match == nil || string(match[1]) != strconv.Itoa(calls) {
		s.t.Fatalf("h2load: %v\n%s", err, output)
	}

	log, err := os.ReadFile(logPath)
	rig.Must(s.t, err)
	var millis samples
	for line := range strings.Lines(string(log)) {
		micros, err := strconv.ParseFloat(strings.Fields(line)[2], 64)
		rig.Must(s.t, err)
		millis.add(micros / 1000)
	}
	return float64(calls) / spent, millis.quantile(0.99)
}
