package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Release is a Cluster API manager with the CAAPH that was built for it.
type Release struct {
	APIVersion  string // of Cluster API's kinds
	Core, CAAPH Manager
}

const (
	capiModule  = "sigs.k8s.io/cluster-api"
	caaphModule = "sigs.k8s.io/cluster-api-addon-provider-helm"
)

var (
	CAPI114 = Release{
		APIVersion: "v1beta2",
		Core: Manager{Name: "cluster-api", Module: capiModule, Package: "core", ClientCertificate: true,
			Args: []string{"--feature-gates=ClusterTopology=true,RuntimeSDK=true,InPlaceUpdates=true"}},
		CAAPH: Manager{Name: "caaph", GoMod: "managers/caaph", Module: caaphModule},
	}
	CAPI110 = Release{
		APIVersion: "v1beta1",
		Core: Manager{Name: "cluster-api", GoMod: "managers/capi-1.10", Module: capiModule,
			Args: []string{"--feature-gates=ClusterTopology=true,RuntimeSDK=true"}},
		CAAPH: Manager{Name: "caaph", GoMod: "managers/caaph-0.3", Module: caaphModule},
	}
)

// Management is a management cluster.
type Management struct {
	*Server
	Release Release

	etcd     string
	bare     bool
	workload func() *Server // the shared one, started on first need
	managers sync.Map       // a Manager's name → the function that starts it once
}

// Shared is the management cluster of all tests that need none of their own. It starts on first need.
var Shared = sync.OnceValue(func() *Management { return StartManagement(&program, CAPI114) })

// StartBare starts etcd and kube-apiserver with the CRDs, and no controller: the test writes every status.
// Nothing converts between API versions there, so keep to the release's.
func StartBare(t T, release Release) *Management {
	t.Helper()
	m := startServers(t, release)
	m.bare = true
	m.installCRDs(release.Core, nil)
	m.installCRDs(release.CAAPH, nil)
	return m
}

// StartManagement starts a management cluster with Cluster API, CAAPH and the garbage collector.
// A release whose CAAPH is the zero value goes without.
func StartManagement(t T, release Release) *Management {
	t.Helper()
	// A first build takes minutes; no server should idle through it.
	managers := Filter([]Manager{release.Core, release.CAAPH}, func(m Manager) bool { return m.Name != "" })
	for _, manager := range managers {
		manager.binary(t)
	}

	m := startServers(t, release)
	for _, manager := range managers {
		m.AddManager(manager)
	}
	if findTool(t, "kube-controller-manager") == "" {
		t.Logf("kube-controller-manager not found: nothing will collect garbage")
	} else {
		m.RunControllers(t, "garbagecollector")
	}
	return m
}

func startServers(t T, release Release) *Management {
	t.Helper()
	m := &Management{Release: release, etcd: startEtcd(t)}
	m.Server = launchServer(t, m.etcd, release.APIVersion)
	m.workload = sync.OnceValue(func() *Server { return m.StartWorkload(t) })
	m.awaitReady()
	m.applyCRDs(standInCRDs())
	return m
}

// StartWorkload starts another kube-apiserver, to play a workload cluster.
func (m *Management) StartWorkload(t T) *Server {
	t.Helper()
	server := launchServer(t, m.etcd, "")
	server.awaitReady()
	return server
}

// AddManager installs a manager's CRDs and webhooks and runs it for as long as the cluster lasts.
// Adding it again does nothing.
func (m *Management) AddManager(manager Manager) {
	start, _ := m.managers.LoadOrStore(manager.Name, sync.OnceFunc(func() { m.startManager(manager) }))
	start.(func())()
}

func (m *Management) startManager(manager Manager) {
	t, binary := m.owner, manager.binary(m.owner)
	port, health := FreePort(), loopback(FreePort())
	webhooks := func(path string) Object { return clientConfig("https://" + loopback(port) + path) }
	m.installCRDs(manager, webhooks)

	home := Issue(manager.Name).Write(t, filepath.Join(m.Dir, manager.Name))
	env := append([]string{"HOME=" + home, "XDG_CACHE_HOME=" + home, "XDG_CONFIG_HOME=" + home, "TMPDIR=" + home}, lean...)
	env = append(env, manager.Environ...)
	argv := append([]string{binary, "--kubeconfig", m.Kubeconfig, fmt.Sprint("--webhook-port=", port),
		"--webhook-cert-dir", home, "--health-addr", health, "--diagnostics-address=0"}, manager.Args...)
	if manager.ClientCertificate {
		argv = append(argv, "--runtime-extension-client-cert-file", filepath.Join(home, "tls.crt"),
			"--runtime-extension-client-key-file", filepath.Join(home, "tls.key"))
	}
	StartProcess(t, filepath.Join(m.Dir, manager.Name+".log"), env, argv...).awaitOK(t, "http://"+health+"/readyz")
	m.installWebhooks(manager, webhooks)
}

// webhookAddress gives the clientConfig by which the API server reaches a path of a manager.
type webhookAddress func(path string) Object

func (m *Management) installWebhooks(manager Manager, webhooks webhookAddress) {
	t := m.owner
	for _, configuration := range readObjects(t, manager.config(t, "webhook/manifests.yaml")) {
		configuration.Set("metadata.name", manager.Name)
		for _, webhook := range configuration.Items("webhooks") {
			webhook.Set("clientConfig", webhooks(webhook.Str("clientConfig.service.path")))
		}
		Must(t, m.In(t, "").API.Apply(configuration))
	}
}

func clientConfig(url string) Object { return Object{"url": url, "caBundle": inBase64(CA().Cert)} }

// installCRDs does what the manager's kustomization would: it adds the contract label and the conversion webhook.
func (m *Management) installCRDs(manager Manager, webhooks webhookAddress) {
	crds := readObjects(m.owner, manager.config(m.owner, "crd/bases/*.yaml"))
	for _, crd := range crds {
		versions := crd.Items("spec.versions")
		for _, version := range versions {
			if version.Bool("storage") {
				crd.Set("metadata.labels", Object{"cluster.x-k8s.io/" + m.Release.APIVersion: version.Str("name")})
			}
		}
		if webhooks != nil && strings.HasPrefix(crd.Str("spec.names.kind"), "Machine") {
			// The API server would convert each of their many writes for every old version's cache, though none is read.
			versions = Filter(versions, func(version Object) bool { return version.Bool("storage") })
			crd.Set("spec.versions", versions)
		}
		if webhooks != nil && len(versions) > 1 {
			crd.Set("spec.conversion", Parse("{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: %s}}",
				JSON(webhooks("/convert"))))
		}
	}
	m.applyCRDs(crds)
}

func (m *Management) applyCRDs(crds []Object) {
	api := m.In(m.owner, "")
	for _, crd := range crds {
		_, err := api.Create(crd)
		Must(m.owner, err)
	}
	for _, crd := range crds {
		api.Await(crd.Name()+" is established", func() bool { return api.Get(CRD, crd.Name()).Is("Established") })
	}
}

func readObjects(t T, pattern string) (objects []Object) {
	t.Helper()
	for _, path := range sure(filepath.Glob(pattern)) {
		text, err := os.ReadFile(path)
		Must(t, err)
		objects = append(objects, ParseAll(string(text))...)
	}
	return objects
}

// managerLogs returns the last lines in which each manager names the namespace.
func (m *Management) managerLogs(namespace string) (text string) {
	for name := range m.managers.Range {
		log, _ := os.ReadFile(filepath.Join(m.Dir, name.(string)+".log"))
		lines := Filter(strings.Split(string(log), "\n"), func(line string) bool { return strings.Contains(line, namespace+"/") })
		for _, line := range lines[max(0, len(lines)-8):] {
			text += fmt.Sprintf("%s: %.400s\n", name, line)
		}
	}
	return text
}

// Storage is the URL of the cluster's etcd, and the prefix of this API server's keys there.
func (m *Management) Storage() (url, prefix string) {
	return m.etcd, "/" + m.URL[strings.LastIndex(m.URL, ":")+1:] + "/"
}

// InstallCRDs installs a manager's CRDs in a bare cluster.
func (m *Management) InstallCRDs(manager Manager) { m.installCRDs(manager, nil) }
