package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"capstan.test/e2e/rig"
)

// conduct is how a workload cluster answers.
type conduct string

const (
	healthy conduct = "healthy" // at once. Its Nodes are ready, and have no Lease whose renewal a step would wait for
	blocked conduct = "blocked" // at once. Its Nodes are cordoned, and a budget forbids the eviction of their one pod
	slow    conduct = "slow"    // as blocked, but after slowAnswer
	hangs   conduct = "hangs"   // never

	slowAnswer = 2 * time.Second
)

// workloads is one server on loopback that stands in for every workload cluster. The token names cluster and conduct.
type workloads struct {
	url   string
	met   sync.Map     // token → conduct, once a call has met that conduct
	calls atomic.Int64 // to those that are not healthy
}

func serveWorkloads(t rig.T) *workloads {
	w := &workloads{}
	server := httptest.NewUnstartedServer(w)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{rig.Issue("workload").TLS()}}
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() }) // httptest's own Close would wait for the calls that hang.
	w.url = server.URL
	return w
}

func (w *workloads) connect(in rig.Scope, cluster string, how conduct) {
	kubeconfig := rig.Kubeconfig(w.url, "default", fmt.Sprintf("token: %s.%s.%s", how, in.Namespace, cluster))
	in.Apply(`{apiVersion: v1, kind: Secret, type: cluster.x-k8s.io/secret, stringData: {value: %q},
		metadata: {name: %[2]s-kubeconfig, labels: {cluster.x-k8s.io/cluster-name: %[2]s}}}`, kubeconfig, cluster)
}

// reached counts the clusters in which Capstan has met one of these conducts.
func (w *workloads) reached(conducts ...conduct) (count int) {
	for _, how := range w.met.Range {
		if slices.Contains(conducts, how.(conduct)) {
			count++
		}
	}
	return count
}

const (
	nodeJSON = `{"metadata":{"name":%q,"uid":"node","resourceVersion":"1","annotations":{%s}},"spec":{"unschedulable":%t},
		"status":{"conditions":[{"type":"Ready","status":"True"}],"nodeInfo":{"kubeletVersion":"v1.33.1"}}}`
	podsJSON    = `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"namespace":"shop","name":"db-0","uid":"pod","resourceVersion":"1"}}]}`
	refusalJSON = `{"kind":"Status","code":429,"reason":"TooManyRequests","message":"Cannot evict pod as it would violate the pod's disruption budget."}`
)

func (w *workloads) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has left.
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	name, _, _ := strings.Cut(token, ".")
	how, evicts := conduct(name), strings.HasSuffix(r.URL.Path, "/eviction")
	if how != blocked || evicts {
		w.met.Store(token, how)
	}
	if how != healthy {
		w.calls.Add(1)
	}
	switch how {
	case hangs:
		<-r.Context().Done()
		return
	case slow:
		time.Sleep(slowAnswer)
	}

	out.Header().Set("Content-Type", "application/json")
	node, isNode := strings.CutPrefix(r.URL.Path, "/api/v1/nodes/")
	switch {
	case isNode && how == healthy:
		fmt.Fprintf(out, nodeJSON, node, "", false)
	case isNode:
		fmt.Fprintf(out, nodeJSON, node, `"`+rig.Cordoned+`":"true"`, true)
	case r.URL.Path == "/api/v1/pods":
		fmt.Fprint(out, podsJSON)
	case evicts:
		out.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(out, refusalJSON)
	default:
		out.WriteHeader(http.StatusNotFound)
		fmt.Fprint(out, `{"kind":"Status","code":404,"reason":"NotFound"}`)
	}
}
