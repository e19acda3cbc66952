package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"capstan.test/e2e/rig"
)

// What the tests of `status` and `plan` share, and the habits that both have from kubectl.

// cliUser runs the command line as a user whose requests are audited.
type cliUser struct {
	*rig.Env
	name, kubeconfig string
}

func newCLIUser(e *rig.Env) cliUser {
	name := "viewer-" + e.Namespace
	text := rig.AdminKubeconfig(e.Management.URL, e.Namespace, name, "audited")
	return cliUser{e, name, rig.WriteFile(e.T, rig.TempDir(e.T), "kubeconfig", text)}
}

func (u cliUser) environ() []string { return []string{"KUBECONFIG=" + u.kubeconfig, "LC_ALL=C"} }

func (u cliUser) requests() []rig.Request { return u.Management.Requests(u.T, u.name) }

// run checks the exit status, and returns all that was printed.
func (u cliUser) run(code int, args ...string) string {
	u.T.Helper()
	result := rig.RunCLI(u.T, u.environ(), args...)
	u.T.Logf("$ capstan %s\n%s%s", strings.Join(args, " "), result.Stdout, result.Stderr)
	if result.Code != code {
		u.T.Fatalf("capstan %q exits with %d, want %d", args, result.Code, code)
	}
	return result.Stdout + result.Stderr
}

func (u cliUser) json(code int, args ...string) rig.Object {
	u.T.Helper()
	result := rig.RunCLI(u.T, u.environ(), append(args, "-o", "json")...)
	if result.Code != code {
		u.T.Fatalf("capstan %q exits with %d, want %d: %s%s", args, result.Code, code, result.Stdout, result.Stderr)
	}
	return rig.Parse(result.Stdout)
}

func (u cliUser) start(args ...string) *rig.Process {
	return rig.StartProcess(u.T, filepath.Join(rig.TempDir(u.T), "out"), u.environ(), append([]string{rig.Binary()}, args...)...)
}

// onTerminal runs a command on a pseudo-terminal, and returns the bytes that the terminal got.
func (u cliUser) onTerminal(arguments string, environ ...string) string {
	u.T.Helper()
	environ = append(append(u.environ(), "TERM=xterm", "NO_COLOR=", "CAPSTAN="+rig.Binary(), "SHELL=/bin/sh"), environ...)
	script := rig.StartProcess(u.T, filepath.Join(rig.TempDir(u.T), "out"), environ,
		"script", "--quiet", "--return", "--command", `stty cols 60 rows 40; "$CAPSTAN" `+arguments, "/dev/null")
	if code := script.Wait(rig.Patience); code != 0 {
		u.T.Fatalf("capstan %s exits with %d: %s", arguments, code, script.Log())
	}
	return script.Log()
}

func (u cliUser) awaitOutput(p *rig.Process, parts ...string) {
	u.T.Helper()
	u.Await(fmt.Sprintf("the command prints %q", parts), func() bool { return rig.Mentions(p.Log(), parts...) })
}

func (u cliUser) expectExit(p *rig.Process, code int) {
	u.T.Helper()
	if got := p.Wait(rig.Patience); got != code {
		u.T.Fatalf("it exits with %d, want %d:\n%s", got, code, p.Log())
	}
}

func (u cliUser) expectNoWrite() {
	u.T.Helper()
	requests := u.requests()
	if writes := rig.Filter(requests, rig.Request.IsWrite); len(requests) == 0 || len(writes) > 0 {
		u.T.Errorf("of %d requests, these write: %v", len(requests), writes)
	}
}

// expectInOrder checks that the text holds the parts, one after another. Any run of white space counts as one space.
func expectInOrder(t rig.T, text string, parts ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("%q is missing, or out of order, in:\n%s", part, text)
			return
		}
	}
}

// tunnelTo is a proxy that takes every CONNECT to one server, whatever it names.
func tunnelTo(t *testing.T, server string) (url string, tunnels *atomic.Int32) {
	tunnels = new(atomic.Int32)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := net.Dial("tcp", strings.TrimPrefix(server, "https://"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		tunnels.Add(1)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL, tunnels
}

func TestCLIFollowsKubectlsHabits(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	e.CreateCluster(classless(1))
	u, dir, server := newCLIUser(e), rig.TempDir(t), e.Management.URL
	expect := func(what string, environ []string, args []string, code int, parts ...string) {
		t.Helper()
		result := rig.RunCLI(t, environ, args...)
		if result.Code != code || !rig.Mentions(result.Stdout+result.Stderr, parts...) || strings.Count(result.Stderr, "\n") > 1 {
			t.Errorf("%s: exit %d, want %d and %q in:\n%s%s", what, result.Code, code, parts, result.Stdout, result.Stderr)
		}
	}
	with := func(files ...string) []string { return []string{"KUBECONFIG=" + strings.Join(files, ":")} }
	status, found := []string{"status", "c"}, e.Namespace+"/c"

	elsewhere := rig.WriteFile(t, dir, "elsewhere", `
current-context: elsewhere
contexts: [{name: elsewhere, context: {cluster: e2e, user: e2e, namespace: kube-public}}]`)
	list := with(elsewhere, filepath.Join(dir, "absent"), e.Kubeconfig)
	expect("the list's first current-context", list, status, 1, "no Cluster c in the namespace kube-public")
	expect("an empty namespace", list, []string{"status"}, 0, "no Clusters in the namespace kube-public")
	expect("nothing to wait for", list, []string{"status", "--wait"}, 1, "no Clusters in the namespace kube-public")
	expect("-n", list, append(status, "-n", e.Namespace), 0, found)
	expect("-A", list, []string{"status", "-A"}, 0, "NAMESPACE", e.Namespace)
	expect("--context", list, []string{"plan", "c", "--context=e2e", "--to", channel134}, 0, found, "--context 'e2e'")
	expect("an unknown context", list, append(status, "--context", "typo"), 1, "typo")
	expect("--kubeconfig", list, append(status, "--kubeconfig", e.Kubeconfig), 0, found)

	pair := rig.Issue("plugin", "system:masters")
	credential := rig.WriteFile(t, dir, "credential", rig.JSON(rig.Object{
		"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": rig.Object{"clientCertificateData": pair.Cert, "clientKeyData": pair.Key}}))
	plugin := fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: cat, args: [%q]}", credential)
	expect("a credential plugin", with(rig.WriteFile(t, dir, "exec", rig.Kubeconfig(server, e.Namespace, plugin))), status, 0, found)

	proxy, tunnels := tunnelTo(t, server)
	unreachable := rig.AdminKubeconfig(rig.DeadURL(), e.Namespace, "admin")
	proxied := strings.Replace(unreachable, "server:", "proxy-url: "+proxy+", server:", 1)
	expect("no server", with(rig.WriteFile(t, dir, "dead", unreachable)), status, 1, "capstan: ")
	expect("a proxy", with(rig.WriteFile(t, dir, "proxied", proxied)), status, 0, found)
	if tunnels.Load() == 0 {
		t.Error("the proxy was not used")
	}

	tenant := rig.Issue("tenant-" + e.Namespace)
	asTenant := with(rig.WriteFile(t, dir, "tenant", rig.Kubeconfig(server, e.Namespace, fmt.Sprintf("client-certificate-data: %s, client-key-data: %s",
		base64.StdEncoding.EncodeToString([]byte(tenant.Cert)), base64.StdEncoding.EncodeToString([]byte(tenant.Key))))))
	expect("no cluster-scoped permission", asTenant, status, 1, "ClusterRole", "get and list on customresourcedefinitions", "tenant-")
	grantDocumentedRole(e, "tenant-"+e.Namespace)
	e.Await("the documented role is enough", func() bool { return rig.RunCLI(t, asTenant, "status").Code == 0 })
	expect("the documented role", asTenant, append(status, "--wait"), 0, "settled")
	if watch := rig.RunCLI(t, asTenant, "status", "c", "--watch", "--timeout", "2s"); watch.Code != 0 || watch.Stderr != "" {
		t.Errorf("--watch with the documented role exits with %d: %s", watch.Code, watch.Stderr)
	}
	expect("the documented role", asTenant, []string{"plan", "c"}, 0, "Nothing would change")
	e.CreateCluster(rig.ClusterSpec{Name: "classy", ControlPlane: 1, Variable: inPlace})
	expect("no Capstan for the namespace", asTenant, []string{"plan", "classy", "--to", "v1.34.0"}, 0, "replace", "No ExtensionConfig")

	for args, part := range map[string]string{
		"status c -A": "-n NAMESPACE", "status -o yaml": "text or json", "status --wait --timeout 5": "30m", "status --timeout 5s": "--wait",
		"-A status": "before its flags", "status c -l a=b": "not both", "addons -l a=b=c": "KEY=VALUE", "status A/B": "not a valid name", "plan": "name a Cluster", "plan c --to 1.34": "v1.34.0", "plan c --to track=1": "channel=",
	} {
		expect(args, list, strings.Fields(args), 2, part)
	}
	for _, command := range []string{"status", "plan"} {
		expect("help", nil, []string{command, "--help"}, 0, "--context", "Examples:\n  capstan "+command)
	}

	if text := u.onTerminal("status c", "LC_ALL=C.UTF-8"); !rig.Mentions(text, "\x1b[32msettled", "█") {
		t.Errorf("a terminal gets no colour, or no bar: %q", text)
	}
	plain := u.onTerminal("status c", "NO_COLOR=1")
	for _, text := range []string{plain, u.run(0, status...)} {
		if strings.ContainsAny(text, "\x1b█") || !rig.Mentions(text, "settled", "[####") {
			t.Errorf("NO_COLOR, or a pipe, gets %q", text)
		}
	}
	for line := range strings.Lines(plain) {
		if len(strings.TrimRight(line, "\r\n")) > 60 {
			t.Errorf("this line does not fit the terminal: %q", line)
		}
	}
	if text := u.onTerminal("status c --watch --timeout 1s"); !rig.Mentions(text, "\x1b[H", "settled") {
		t.Errorf("--watch does not redraw: %q", text)
	}
}

// grantDocumentedRole binds the ClusterRole that docs/cli.md gives.
func grantDocumentedRole(e *rig.Env, user string) {
	page, err := os.ReadFile(rig.Repository("docs/cli.md"))
	rig.Must(e.T, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	text, _, _ := strings.Cut(rest, "```")
	role := rig.Parse(text)
	role.Set("metadata.name", user)
	e.Apply(rig.JSON(role))
	e.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, user)
}
