package e2e

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"capstan.test/e2e/rig"
)

// A fault stands between Capstan and a real API server. It may pass a request on to that server, or not.
type fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// faultProxy is a loopback proxy that applies a fault to Capstan's requests, and passes on everyone else's.
type faultProxy struct {
	*httptest.Server
	server  http.Handler
	fault   atomic.Pointer[fault]
	watches sync.Map     // of each open *faultWatch
	flowing sync.RWMutex // locked while the watches lag
}

type faultWatch struct {
	http.ResponseWriter
	silent  atomic.Bool
	cut     context.CancelFunc
	flowing sync.Locker
}

func (w *faultWatch) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *faultWatch) Write(data []byte) (int, error) {
	if w.silent.Load() {
		return len(data), nil
	}
	w.flowing.Lock()
	defer w.flowing.Unlock()
	return w.ResponseWriter.Write(data)
}

func faultForwarder(t *testing.T, target string, config *tls.Config) *httputil.ReverseProxy {
	parsed, err := url.Parse(target)
	rig.Must(t, err)
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(parsed) }, Transport: transport,
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
}

func faultListen(t *testing.T, host string, handler http.Handler) *httptest.Server {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	rig.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)},
		TLS: &tls.Config{Certificates: []tls.Certificate{rig.Issue("proxy").TLS()}}}
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() }) // httptest's own Close would wait for the watches.
	return server
}

func startFaultProxy(t *testing.T, host, target string, config *tls.Config) *faultProxy {
	p := &faultProxy{server: faultForwarder(t, target, config)}
	p.Server = faultListen(t, host, p)
	return p
}

// faultBeforeWorkload has Cluster "c" reach its workload API server through a proxy from now on.
func faultBeforeWorkload(t *testing.T, e *rig.Env) *faultProxy {
	admin := rig.ClientTLS()
	admin.Certificates = []tls.Certificate{rig.Issue(e.Namespace, "system:masters").TLS()}
	p := startFaultProxy(t, "127.0.0.1", e.WorkloadServer.URL, admin)
	faultKubeconfig(e, "c", p.URL)
	return p
}

func faultKubeconfig(e *rig.Env, cluster, server string) {
	e.Apply(`{apiVersion: v1, kind: Secret, type: cluster.x-k8s.io/secret, stringData: {value: %q},
			metadata: {name: %[2]s-kubeconfig, labels: {cluster.x-k8s.io/cluster-name: %[2]s}}}`,
		rig.AdminKubeconfig(server, "default", e.Namespace), cluster)
}

func (p *faultProxy) set(f fault) { p.fault.Store(&f) }

func (p *faultProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if faultIsWatch(r) {
		client := r.Context()
		ctx, cut := context.WithCancel(client)
		watch := &faultWatch{ResponseWriter: w, cut: cut, flowing: p.flowing.RLocker()}
		p.watches.Store(watch, true)
		defer func() {
			if watch.silent.Load() {
				<-ctx.Done() // Not even the end of the stream gets through.
			}
			p.watches.Delete(watch)
			cut()
		}()
		w, r = watch, r.WithContext(ctx)
	}
	if f := p.fault.Load(); f != nil && *f != nil && strings.HasPrefix(r.UserAgent(), "capstan/") {
		(*f)(w, r, p.server)
	} else {
		p.server.ServeHTTP(w, r)
	}
}

// silenceWatches has the watches that are open now pass nothing more, while their sockets stay open.
func (p *faultProxy) silenceWatches() {
	for watch := range p.watches.Range {
		watch.(*faultWatch).silent.Store(true)
	}
}

// delayWatches keeps every watch's news back until catchUp. Before a workload cluster, that has the Machines' status lag.
func (p *faultProxy) delayWatches(t rig.T) (catchUp func()) {
	p.flowing.Lock()
	catchUp = sync.OnceFunc(p.flowing.Unlock)
	t.Cleanup(catchUp)
	return catchUp
}

func (p *faultProxy) cutWatches() {
	for watch := range p.watches.Range {
		watch.(*faultWatch).cut()
	}
}

func faultIsWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

// faultIsWrite leaves out Events, on which nothing depends.
func faultIsWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/events")
}

// faultAnswer has the server carry a request out, and keeps its answer back.
func faultAnswer(r *http.Request, server http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	return answer
}

func faultRefuse(code int) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, rig.JSON(rig.Object{"kind": "Status", "code": code, "message": "injected"}))
	}
}

// faultEvery applies a fault to the first and then every nth matching request for each method and path.
func faultEvery(n int64, matches func(*http.Request) bool, f fault, struck *atomic.Int64) fault {
	var counts sync.Map
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		count, _ := counts.LoadOrStore(r.Method+r.URL.Path, new(atomic.Int64))
		if !matches(r) || (count.(*atomic.Int64).Add(1)-1)%n != 0 {
			server.ServeHTTP(w, r)
			return
		}
		struck.Add(1)
		f(w, r, server)
	}
}
