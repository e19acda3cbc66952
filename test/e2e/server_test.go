package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"capstan.test/e2e/rig"
)

func TestServerAnswersBadInputAndCarriesOn(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	gate := s.HookURL("BeforeWorkersUpgrade")
	for _, row := range []struct {
		method, url, body string
		status            int
		part              string
	}{
		{"POST", gate, "", 200, "not valid JSON"},
		{"POST", gate, `{"cluster": {`, 200, "not valid JSON"},
		{"POST", gate, "[]", 200, "JSON object"},
		{"POST", gate, "{}", 200, "cluster.metadata.name"},
		{"POST", gate, `{"cluster":{"metadata":{"name":"c","namespace":"../x"}}}`, 200, "cluster.metadata.namespace"},
		{"POST", gate, `{"kind":"BeforeClusterDeleteRequest"}`, 200, "BeforeWorkersUpgradeRequest"},
		{"POST", s.HookURL("ValidateTopology"), "\xff\x00", 200, "not valid JSON"},
		{"POST", gate + "x", "{}", 404, "no hook"},
		{"POST", "https://" + s.WebhookAddr + "/", "{}", 404, "no hook"},
		{"GET", gate, "", 405, "POST"},
		{"HEAD", gate, "", 405, ""},
		{"GET", "http://" + s.HealthAddr + "/metrics", "", 404, ""},
		{"POST", "http://" + s.HealthAddr + "/healthz", "x", 405, ""},
	} {
		status, text := wireSend(t, row.method, row.url, row.body)
		if status != row.status || !strings.Contains(text, row.part) || status == 200 && rig.Parse(text).Str("status") != "Failure" {
			t.Errorf("%+v: got %d %s", row, status, text)
		}
	}

	old := &http.Client{Timeout: wireQuick, Transport: &http.Transport{TLSClientConfig: rig.ClientTLS()}}
	response, err := old.Post(gate, "", strings.NewReader("{}"))
	rig.Must(t, err)
	response.Body.Close()
	if response.StatusCode != http.StatusHTTPVersionNotSupported {
		t.Errorf("HTTP/1.1 got %s", response.Status)
	}
	for version, accepted := range map[uint16]bool{tls.VersionTLS11: false, tls.VersionTLS12: true, tls.VersionTLS13: true} {
		_, err := wireHandshake(s.WebhookAddr, func(config *tls.Config) { config.MinVersion, config.MaxVersion = version, version })
		if (err == nil) != accepted {
			t.Errorf("%s: %v", tls.VersionName(version), err)
		}
	}
	for _, address := range []string{s.WebhookAddr, s.HealthAddr} {
		conn := wireDialTCP(t, address)
		fmt.Fprint(conn, "\x00nonsense\r\n\r\n")
		wireReadToEnd(t, conn, wireQuick)
	}
	s.assertServes()
}

func serverHooks(c *rig.Capstan) (hooks []string) {
	for _, handler := range c.Call("Discovery", nil).Items("handlers") {
		if handler.Str("failurePolicy") == "Fail" && handler.Int("timeoutSeconds") == 10 {
			hooks = append(hooks, handler.Str("requestHook.hook"))
		}
	}
	return slices.Sorted(slices.Values(hooks))
}

var (
	serverOldHooks = []string{"AfterClusterUpgrade", "AfterControlPlaneInitialized", "AfterControlPlaneUpgrade", "BeforeClusterCreate",
		"BeforeClusterDelete", "BeforeClusterUpgrade", "DiscoverVariables", "GeneratePatches", "ValidateTopology"}
	serverStepHooks    = []string{"AfterWorkersUpgrade", "BeforeControlPlaneUpgrade", "BeforeWorkersUpgrade"}
	serverInPlaceHooks = []string{"CanUpdateMachine", "CanUpdateMachineSet", "UpdateMachine"}
)

func TestServerDiscoveryFollowsTheVersion(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	for args, want := range map[string][]string{
		"": slices.Concat(serverOldHooks, serverStepHooks),
		"--cluster-api-version=1.11 --in-place-hooks": serverOldHooks,
		"--cluster-api-version=1.12 --in-place-hooks": slices.Concat(serverOldHooks, serverStepHooks, serverInPlaceHooks),
	} {
		c := e.NewCapstan(strings.Fields(args)...).Start()
		want = slices.Sorted(slices.Values(want))
		e.Await(fmt.Sprintf("with %q discovery lists %v", args, want), func() bool { return slices.Equal(serverHooks(c), want) })
		c.Stop()
	}
}

func TestServerDiscoveryGuessesNothingJustAfterTheStart(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	proxy := startFaultProxy(t, "127.0.0.1", e.Management.URL, rig.ClientTLS())
	proxy.set(faultEvery(1, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/customresourcedefinitions") },
		faultRefuse(http.StatusServiceUnavailable), new(atomic.Int64)))
	c := e.NewCapstan()
	c.UseServer(proxy.URL)
	c.Start()
	want := slices.Sorted(slices.Values(slices.Concat(serverOldHooks, serverStepHooks)))
	e.Await("discovery lists the hooks of this version, though the CRDs cannot be listed", func() bool { return slices.Equal(serverHooks(c), want) })
}

func TestServerStartsWithTheAPIServerDown(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	c := e.NewCapstan("--leader-elect")
	c.UseServer(fmt.Sprint("https://127.0.0.1:", rig.FreePort()))
	c.Start() // It waits for /readyz.
	if hooks := serverHooks(c); !slices.Equal(hooks, serverOldHooks) {
		t.Errorf("discovery lists %v", hooks)
	}
	answer := c.Call("AfterControlPlaneUpgrade", rig.Parse("{kubernetesVersion: v1.34.0, cluster: {metadata: {namespace: %s, name: c}}}", e.Namespace))
	if answer.Str("status") == "Success" && answer.Int("retryAfterSeconds") == 0 {
		t.Errorf("the gate opened unseen: %v", answer)
	}
}

func TestServerReadsEveryRequestShape(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Variable: "upgrade: {}"})
	meta := fmt.Sprintf("name: c, namespace: %s", e.Namespace)
	for release, fields := range map[string]string{
		"1.9 and 1.10": `cluster: {apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, spec: {topology: {class: c, version: v1.34.0}},
  metadata: {` + meta + `, managedFields: [{manager: m, fieldsV1: {"f:metadata": {"f:name": {}}}}]},
  status: {phase: Provisioned, conditions: [{type: Ready, status: "True", lastTransitionTime: null}]}}`,
		"1.11": `cluster: {metadata: {` + meta + `, creationTimestamp: null}, spec: {topology: {class: c}}, status: {infrastructureReady: false}}`,
		"1.12": `cluster: {metadata: {` + meta + `}, spec: {topology: {class: c}}, status: {}}
workersUpgrades: [{version: v1.35.0}]`,
		"1.13 and 1.14": `cluster: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {` + meta + `}, spec: {topology: {classRef: {name: c}}}}
settings: {name: other}
controlPlaneUpgrades: [{version: v1.35.0}]`,
	} {
		for hook, field := range map[string]string{"AfterControlPlaneUpgrade": "kubernetesVersion", "BeforeWorkersUpgrade": "toKubernetesVersion"} {
			held := e.Capstan.Call(hook, rig.Parse(fields+"\n"+field+": v1.34.0"))
			if held.Str("status") != "Success" || held.Int("retryAfterSeconds") != 3 || !rig.Mentions(held.Str("message"), "c-cp-0") {
				t.Errorf("%s, %s, ahead of the kubelet: %v", release, hook, held)
			}
			e.Await(release+": "+hook+" opens at the kubelet's version", func() bool {
				passed := e.Capstan.Call(hook, rig.Parse(fields+"\n"+field+": v1.33.1"))
				return passed.Str("status") == "Success" && passed.Int("retryAfterSeconds") == 0
			})
		}
	}
}

func TestServerReloadsItsCertificate(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	served := func() string {
		conn, err := wireHandshake(s.WebhookAddr, nil)
		rig.Must(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	rig.Issue("second").Write(t, s.Dir)
	earlier := s.dial()
	rig.Await(t, "new handshakes use the new pair", func() bool { return served() == "second" })
	earlier.assertServes()

	complaints := func() int { return strings.Count(s.Log(), "does not match") }
	before, third := complaints(), rig.Issue("third")
	rig.Must(t, syscall.Rename(rig.WriteFile(t, s.Dir, "next", third.Key), filepath.Join(s.Dir, "tls.key")))
	rig.Await(t, "the bad pair is reported", func() bool { return complaints() > before })
	rig.Holds(t, 3*time.Second, "the good pair stays, and the report is not repeated", func() bool {
		return served() == "second" && complaints() == before+1
	})
	third.Write(t, s.Dir)
	rig.Await(t, "the mended pair is used", func() bool { return served() == "third" })
}

func TestServerRequiresAClientCertificate(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	ca := rig.WriteFile(t, rig.TempDir(t), "ca.crt", rig.CA().Cert)
	c := e.NewCapstan("--client-ca-file", ca).Start()
	c.Register() // The real manager's discovery, with its own certificate.

	admits := func(pairs ...tls.Certificate) bool {
		config := rig.ClientTLS()
		config.Certificates = pairs
		transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		response, err := (&http.Client{Transport: transport, Timeout: wireQuick}).Post(c.HookURL("Discovery"), "", strings.NewReader("{}"))
		return err == nil && response.Body.Close() == nil && response.StatusCode == 200
	}
	first, second := rig.Issue("first"), rig.Issue("second")
	if admits() || !admits(first.TLS()) {
		t.Errorf("want a caller admitted with a certificate, and only so")
	}
	rig.WriteFile(t, filepath.Dir(ca), "ca.crt", second.Cert)
	e.Await("only the new anchor is trusted", func() bool { return !admits(first.TLS()) && admits(second.TLS()) })
	if !strings.Contains(c.Log(), "did not return a certificate") {
		t.Errorf("the log does not say why a caller was refused")
	}
}

func TestServerAnswersCallsUnderWayOnSIGTERM(t *testing.T) {
	t.Parallel()
	s := startWireServer(t)
	idle, busy := s.dial(), s.dial()
	id := busy.open("Discovery")
	busy.roundTrip()

	s.Signal(syscall.SIGTERM)
	ping := busy.awaitPing(false)
	if busy.goAway == nil {
		t.Errorf("the PING came before the GOAWAY")
	}
	// The caller that never confirms is closed only after a while, and the other still counts as not having heard.
	idle.allow(wireQuick)
	idle.assertClosed()
	if idle.goAway == nil {
		t.Errorf("the idle connection got no GOAWAY")
	}
	late := busy.call("Discovery", "{}")
	busy.assertAnswer(late, "200", "Success")
	rig.Must(t, busy.WritePing(true, ping))
	busy.roundTrip()
	busy.roundTrip() // The first answer may overtake the GOAWAY.
	if busy.lastOK != late {
		t.Errorf("the last GOAWAY names stream %d, not %d", busy.lastOK, late)
	}
	if status, _ := wireSend(t, "GET", "http://"+s.HealthAddr+"/readyz", ""); status != 503 {
		t.Errorf("/readyz: %d", status)
	}
	if conn, err := net.Dial("tcp", s.WebhookAddr); err == nil {
		conn.Close()
		t.Errorf("it still takes connections")
	}
	rig.Must(t, busy.WriteData(id, true, []byte("{}")))
	busy.assertAnswer(id, "200", "Success")
	if code := s.AwaitExit(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestServerMetricsAndLogsAreWellFormed(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{Args: []string{"--logging-format=json", "--leader-elect"}})
	c := e.CreateCluster(rig.ClusterSpec{ControlPlane: 1, Variable: "upgrade: {inPlace: {}}"})
	c.SetVersion("v1.34.0")
	c.AwaitSettled("v1.34.0")
	wireSend(t, "POST", e.Capstan.HookURL("Unknown"), "")

	_, text := wireSend(t, "GET", "http://"+e.Capstan.MetricsAddr+"/metrics", "")
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	rig.Must(t, err)
	total := func(name string) (sum float64) {
		for _, m := range families[name].GetMetric() {
			sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
		return sum
	}
	for _, name := range []string{"capstan_hook_calls_total", "capstan_hook_duration_seconds", "capstan_api_requests_total",
		"capstan_leader", "capstan_reconciles_total", "capstan_refusals_total", "process_resident_memory_bytes", "process_cpu_seconds_total"} {
		if total(name) <= 0 {
			t.Errorf("%s is missing or zero", name)
		}
	}
	for _, name := range []string{"capstan_queue_depth", "capstan_addons", "capstan_upgrades"} {
		if families[name].GetType() != dto.MetricType_GAUGE {
			t.Errorf("%s is missing", name)
		}
	}
	conn, err := wireHandshake(e.Capstan.WebhookAddr, nil)
	rig.Must(t, err)
	defer conn.Close()
	if got, want := total("capstan_certificate_expiry_timestamp_seconds"), conn.ConnectionState().PeerCertificates[0].NotAfter; got != float64(want.Unix()) {
		t.Errorf("the certificate expires at %v, not %v", want, got)
	}
	if strings.Contains(text, e.Namespace) || strings.Contains(text, "nknown\"") {
		t.Errorf("a label comes from input:\n%s", text)
	}

	named := false
	for line := range strings.Lines(e.Capstan.Log()) {
		var entry struct {
			Time                    time.Time
			Level, Message, Cluster string
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time.IsZero() || entry.Level == "" || entry.Message == "" {
			t.Errorf("log line %q: %v", line, err)
		}
		named = named || entry.Cluster == e.Namespace+"/c"
	}
	if !named {
		t.Errorf("no log line names the Cluster")
	}
}
