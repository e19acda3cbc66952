package rig

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

// Charts is a Helm repository on loopback. It serves the same charts under every path, so URL + "/mirror" is a mirror.
type Charts struct {
	URL string

	lock     sync.Mutex
	index    map[string][]Object
	archives map[string][]byte
	down     bool
}

func serveCharts(t T) *Charts {
	c := &Charts{index: map[string][]Object{}, archives: map[string][]byte{}}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

const valuesTemplate = `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {version: {{ .Chart.Version | quote }}, values: {{ toJson .Values | quote }}}
`

// Add publishes a chart. It installs a ConfigMap named after the release, whose keys "version" and "values" hold
// the chart's version and the values as JSON. files, by path within the chart, add to that or replace it.
func (c *Charts) Add(name, version string, files map[string]string) {
	chart := Object{"apiVersion": "v2", "name": name, "version": version}
	all := map[string]string{"Chart.yaml": JSON(chart), "templates/values.yaml": valuesTemplate}
	maps.Copy(all, files)

	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipper)
	for path, text := range all {
		sure(0, writer.WriteHeader(&tar.Header{Name: name + "/" + path, Mode: 0o644, Size: int64(len(text))}))
		sure(io.WriteString(writer, text))
	}
	sure(0, writer.Close())
	sure(0, zipper.Close())

	file := fmt.Sprintf("%s-%s.tgz", name, version)
	chart["urls"] = []string{file}
	c.lock.Lock()
	defer c.lock.Unlock()
	c.index[name] = append(c.index[name], chart)
	c.archives[file] = archive.Bytes()
}

// SetDown begins or ends an outage.
func (c *Charts) SetDown(down bool) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.down = down
}

func (c *Charts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.lock.Lock()
	defer c.lock.Unlock()
	switch file := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]; {
	case c.down:
		http.Error(w, "the repository is down", http.StatusServiceUnavailable)
	case file == "index.yaml":
		io.WriteString(w, JSON(Object{"apiVersion": "v1", "entries": c.index}))
	case c.archives[file] != nil:
		w.Write(c.archives[file])
	default:
		http.NotFound(w, r)
	}
}

// Entry is an addon entry for one of the charts. It installs into the Env's own namespace of the workload cluster,
// since tests share that cluster.
func (e *Env) Entry(chart, version string) string {
	return fmt.Sprintf("ChartName: %s\nChartVersion: %s\nRepositoryURL: %s\nNamespace: %s\n", chart, version, e.Charts.URL, e.Namespace)
}

// HelmRelease is the newest revision of a release, as Helm itself recorded it.
type HelmRelease struct {
	ChartVersion, Status string
	Revision             int
	Values               Object
}

// HelmRelease reads a release in this namespace of a workload cluster. An absent one is the zero value.
func (s Scope) HelmRelease(name string) (newest HelmRelease) {
	s.T.Helper()
	for _, secret := range s.List(Secret, "owner=helm", "name="+name) {
		// Helm encodes the record once, and the Secret again.
		encoded := base64.NewDecoder(base64.StdEncoding, strings.NewReader(secret.Str("data.release")))
		record := Parse(string(sure(io.ReadAll(sure(gzip.NewReader(base64.NewDecoder(base64.StdEncoding, encoded)))))))
		if record.Int("version") > newest.Revision {
			newest = HelmRelease{record.Str("chart.metadata.version"), record.Str("info.status"), record.Int("version"), record.Map("config")}
		}
	}
	return newest
}

// AwaitRelease waits until Helm has deployed that version of a release.
func (s Scope) AwaitRelease(name, chartVersion string) (release HelmRelease) {
	s.T.Helper()
	s.Await("release "+name+" is deployed at "+chartVersion, func() bool {
		release = s.HelmRelease(name)
		return release.Status == "deployed" && release.ChartVersion == chartVersion
	})
	return release
}
