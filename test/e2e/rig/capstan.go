package rig

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Binary is the program under test: $CAPSTAN_BIN, else build/capstan.
func Binary() string {
	if path := os.Getenv("CAPSTAN_BIN"); path != "" {
		return path
	}
	return Repository("build/capstan")
}

// Capstan is one `capstan serve`. Command, Args, Environ and the files in Dir may be changed before any Start.
type Capstan struct {
	*Process
	Command []string // what comes before "serve"
	Args    []string
	Environ []string
	Dir     string // holds tls.crt, tls.key and kubeconfig
	Token   string // of its own ServiceAccount

	WebhookAddr, HealthAddr, MetricsAddr string

	env     *Env
	account string
	ended   bool // the test has ended the process, or seen it end
}

// NewCapstan prepares a Capstan for this namespace alone, unless the Env is Unconfined, and neither starts nor
// registers it. The test fails if it ends unasked, stops uncleanly or a sanitizer reports.
func (e *Env) NewCapstan(args ...string) *Capstan {
	e.T.Helper()
	port := FreePort()
	c := &Capstan{env: e, Command: []string{Binary()}, Dir: Issue("capstan").Write(e.T, TempDir(e.T)), account: fmt.Sprint("capstan-", port),
		WebhookAddr: loopback(port), HealthAddr: loopback(FreePort()), MetricsAddr: loopback(FreePort())}
	c.Args = append([]string{"--kubeconfig", filepath.Join(c.Dir, "kubeconfig"),
		"--defaults-namespace", e.Namespace,
		"--webhook-host", "127.0.0.1", "--webhook-port", strconv.Itoa(port), "--webhook-cert-dir", c.Dir,
		"--health-addr", c.HealthAddr, "--diagnostics-address", c.MetricsAddr}, args...)
	if !e.options.Unconfined {
		c.Args = append([]string{"--namespace", e.Namespace}, c.Args...)
	}
	c.Token = c.createAccount()
	c.grantPermissions()
	c.UseServer(e.Management.URL)
	return c
}

func (c *Capstan) createAccount() (token string) {
	e := c.env
	account, err := e.Create(Parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}", c.account))
	Must(e.T, err)
	request := Parse("{apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {expirationSeconds: 604800}}").unstructured()
	Must(e.T, e.Client.SubResource("token").Create(ctx, account.unstructured(), request))
	return Object(request.Object).Str("status.token")
}

// UseServer writes the kubeconfig for the next Start. A proxy at that URL gets its certificate from Issue.
func (c *Capstan) UseServer(url string) {
	WriteFile(c.env.T, c.Dir, "kubeconfig", Kubeconfig(url, c.env.Namespace, "token: "+c.Token))
}

// Start starts it, the first time or again, and waits until it is ready.
func (c *Capstan) Start() *Capstan {
	t := c.env.T
	t.Helper()
	// The owner's cleanups run last to first, so finish runs before the kill that StartProcess registers.
	c.Process = StartProcess(t, filepath.Join(c.Dir, "capstan.log"), append(chartEnviron(t), c.Environ...),
		slices.Concat(c.Command, []string{"serve"}, c.Args)...)
	c.ended = false
	started := c.Process
	t.Cleanup(func() {
		if c.Process == started {
			c.finish()
		}
	})
	c.awaitOK(t, "http://"+c.HealthAddr+"/readyz")
	return c
}

// AwaitWatching waits until it knows Cluster API's version. Before that it would be discovered with the hooks of 1.8.
func (c *Capstan) AwaitWatching() *Capstan {
	c.env.T.Helper()
	c.env.Await("Capstan is watching", func() bool { return strings.Contains(c.Log(), "watching the management cluster") })
	return c
}

// Kill is kill -9.
func (c *Capstan) Kill() {
	c.env.T.Helper()
	if !c.ended && !c.Running() {
		c.env.T.Errorf("capstan had ended by itself: %v", c.cmd.ProcessState)
	}
	c.ended = true
	c.Process.Kill()
}

// Stop sends SIGTERM and expects a clean exit.
func (c *Capstan) Stop() {
	c.env.T.Helper()
	running := c.Running()
	c.Signal(syscall.SIGTERM)
	if c.AwaitExit() != 0 || !running {
		c.env.T.Errorf("capstan did not run until SIGTERM and then stop cleanly: %v", c.cmd.ProcessState)
	}
}

// AwaitExit returns the exit code of a Capstan that is expected to end.
func (c *Capstan) AwaitExit() int {
	c.ended = true
	return c.Wait(time.Minute)
}

var sanitizerReport = regexp.MustCompile(`(ERROR|WARNING|SUMMARY): \w+Sanitizer|runtime error:`)

func (c *Capstan) finish() {
	t := c.env.T
	if !c.ended {
		c.Stop()
	}
	if sanitizerReport.MatchString(c.Log()) {
		t.Errorf("a sanitizer reported on capstan")
	}
	if t.Failed() {
		t.Logf("capstan's log:\n%s", tail(c.Log(), 120))
	}
}

// Register creates this namespace's ExtensionConfig, and returns it once Cluster API has discovered the handlers.
func (c *Capstan) Register() (config Object) {
	e := c.env
	e.T.Helper()
	e.Apply(`
apiVersion: runtime.cluster.x-k8s.io/v1alpha1
kind: ExtensionConfig
metadata: {name: %[1]s}
spec:
  clientConfig: %[2]s
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}`, e.Namespace, JSON(clientConfig("https://"+c.WebhookAddr)))
	e.Await("Cluster API has discovered Capstan", func() bool {
		config = e.Get(ExtensionConfig, e.Namespace)
		return config.Is("Discovered") && config.Items("status.handlers") != nil // They are two writes.
	})
	return config
}

// Requests lists what this Capstan has asked of the management cluster, over all its runs.
func (c *Capstan) Requests() []Request {
	return c.env.Management.Requests(c.env.T, "system:serviceaccount:"+c.env.Namespace+":"+c.account)
}

// WorkloadRequests lists what any Capstan has asked of this test's workload clusters.
func (e *Env) WorkloadRequests() []Request {
	return Filter(e.WorkloadServer.Requests(e.T, e.Namespace), func(r Request) bool {
		return strings.HasPrefix(r.UserAgent, "capstan")
	})
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// HookURL is where a hook such as "BeforeClusterUpgrade", or "Discovery", is served.
func (c *Capstan) HookURL(hook string) string {
	path := hook
	if hook != "Discovery" {
		path += "/" + wordStart.ReplaceAllString(hook, "-$0")
	}
	return "https://" + c.WebhookAddr + "/hooks.runtime.cluster.x-k8s.io/v1alpha1/" + strings.ToLower(path)
}

// Call calls a hook over HTTP/2 as Cluster API would, and returns the response.
func (c *Capstan) Call(hook string, fields Object) Object {
	t := c.env.T
	t.Helper()
	request := Parse("{apiVersion: hooks.runtime.cluster.x-k8s.io/v1alpha1, kind: %sRequest}", hook)
	for name, value := range fields {
		request[name] = value
	}
	response, err := HTTP().Post(c.HookURL(hook)+"?timeout=30s", "", strings.NewReader(JSON(request)))
	Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(t, err)
	if response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
		t.Fatalf("%s: %s %s: %s", hook, response.Proto, response.Status, body)
	}
	return Parse(string(body))
}

// MemoryKB reads a figure such as VmRSS or VmHWM from the kernel.
func (p *Process) MemoryKB(t T, field string) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Must(t, err)
	return sure(strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1])))
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// RunCLI runs the binary to its end, with environ added to the environment.
func RunCLI(t T, environ []string, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(Binary(), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), environ...), &stdout, &stderr
	Must(t, spawn(cmd))
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // ProcessState keeps the outcome.
	if !cmd.ProcessState.Exited() || sanitizerReport.Match(stderr.Bytes()) {
		t.Errorf("capstan %s: %v\n%s", strings.Join(args, " "), cmd.ProcessState, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// CLI runs the binary as an administrator whose context names this namespace.
func (e *Env) CLI(args ...string) Result {
	e.T.Helper()
	return RunCLI(e.T, []string{"KUBECONFIG=" + e.Kubeconfig}, args...)
}

// Kubectl runs the real kubectl as the same administrator.
func (e *Env) Kubectl(args ...string) Result {
	e.T.Helper()
	dir := TempDir(e.T)
	return Command(e.T, dir, []string{"KUBECONFIG=" + e.Kubeconfig, "KUBECACHEDIR=" + dir}, append([]string{Tool(e.T, "kubectl")}, args...)...)
}

// OlderBinary builds Capstan as it was at a commit, on first need.
func OlderBinary(t T, commit string) string {
	t.Helper()
	const build = `mkdir "$0" && git archive --output "$0.tar" "$1" && tar -xf "$0.tar" -C "$0" && rm "$0.tar" &&
		MAKEFLAGS= make -C "$0" -j2 CFLAGS=-O1 build/capstan`
	return filepath.Join(cached(t, "capstan-"+commit, "building Capstan from commit "+commit+" of this Git history", func(path string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", build, path, commit)
		cmd.Dir = Repository("")
		return cmd
	}), "build/capstan")
}
