package rig

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// EmptyChart is the files of a chart that installs nothing, for Clusters under Options.OwnReleases.
var EmptyChart = map[string]string{"templates/values.yaml": ""}

// Releases is where Helm keeps the Cluster's releases under Options.OwnReleases.
func (c *Cluster) Releases() Scope {
	return c.env.WorkloadServer.In(c.env.T, c.env.Namespace+"-"+c.Name)
}

// serveOwnReleases puts a proxy before the workload API server, which takes the Secrets of the Env's namespace to
// Releases. An API server for each Cluster would take 300 MB, and seconds to start.
func (c *Cluster) serveOwnReleases() {
	e, releases := c.env, c.Releases()
	releases.createNamespace()
	config := sure(clientcmd.RESTConfigFromKubeConfig([]byte(e.workloadKubeconfig(e.WorkloadServer.URL))))
	proxy := &httputil.ReverseProxy{Transport: sure(rest.TransportFor(config)), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(sure(url.Parse(config.Host)))
			r.Out.URL.Path = strings.Replace(r.Out.URL.Path, "/"+e.Namespace+"/secrets", "/"+releases.Namespace+"/secrets", 1)
		}}

	pair := Issue("workload")
	server := &http.Server{Handler: proxy, ErrorLog: proxy.ErrorLog,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{sure(tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key)))}}}
	listener := sure(net.Listen("tcp", loopback(FreePort())))
	go server.ServeTLS(listener, "", "")
	e.T.Cleanup(func() { server.Close() })
	e.endpoints.Store(c.Name, "https://"+listener.Addr().String())
}

// CreateFleet creates Clusters side by side, each with the labels that go with its name, and waits until all have settled.
func (e *Env) CreateFleet(labels func(name string) Object, specs ...ClusterSpec) (clusters []*Cluster) {
	e.T.Helper()
	for _, spec := range specs {
		spec.Edit = func(object Object) {
			if object.Str("kind") == ClusterKind.Kind {
				object.Set("metadata.labels", labels(spec.Name))
			}
		}
		clusters = append(clusters, e.ApplyCluster(spec))
	}
	for i, c := range clusters {
		c.AwaitSettled(specs[i].version())
	}
	return clusters
}

// AwaitPolicy waits until a RolloutPolicy's status is for its spec, has the state, and has every part in its message.
func (e *Env) AwaitPolicy(name, state string, parts ...string) (policy Object) {
	e.T.Helper()
	reached := false
	defer func() {
		if !reached {
			e.T.Logf("the status of %s: %s", name, JSON(policy["status"]))
		}
	}()
	e.Await("RolloutPolicy "+name+" is "+state+" and says "+JSON(parts), func() bool {
		policy = e.Get(RolloutPolicy, name)
		reached = policy.Int("status.observedGeneration") == policy.Int("metadata.generation") &&
			policy.Str("status.state") == state && Mentions(policy.Str("status.message"), parts...)
		return reached
	})
	return policy
}

// AwaitWaiting waits until a condition of the Cluster is False for the reason Held, and says every part.
func (c *Cluster) AwaitWaiting(condition string, parts ...string) (seen Object) {
	c.env.T.Helper()
	c.env.Await(c.Name+" is held: "+JSON(parts), func() bool {
		seen = c.env.CachedObject(ClusterKind, c.Name).Condition(condition)
		return seen.Str("status") == "False" && seen.Str("reason") == "Held" && Mentions(seen.Str("message"), parts...)
	})
	return seen
}
