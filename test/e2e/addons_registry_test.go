package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"capstan.test/e2e/rig"
)

// addonRegistry is as much of an OCI registry as Helm needs to pull the chart "app" at 1.0.0, behind TLS and a login.
func addonRegistry(t *testing.T, e *rig.Env) *httptest.Server {
	response, err := http.Get(e.Charts.URL + "/app-1.0.0.tgz")
	rig.Must(t, err)
	defer response.Body.Close()
	archive, err := io.ReadAll(response.Body)
	rig.Must(t, err)

	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	contents := map[string][]byte{"list": []byte(`{"tags": ["1.0.0"]}`)}
	digest := func(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
	add := func(mediaType string, content []byte) rig.Object {
		contents[digest(content)] = content
		return rig.Object{"mediaType": mediaType, "digest": digest(content), "size": len(content)}
	}
	contents["1.0.0"] = []byte(rig.JSON(rig.Object{"schemaVersion": 2, "mediaType": manifestType,
		"config": add("application/vnd.cncf.helm.config.v1+json", []byte(`{"apiVersion": "v2", "name": "app", "version": "1.0.0"}`)),
		"layers": []rig.Object{add("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)}}))
	add(manifestType, contents["1.0.0"])

	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		content := contents[path.Base(r.URL.Path)]
		w.Header().Set("Content-Type", manifestType)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		w.Header().Set("Docker-Content-Digest", digest(content))
		w.Write(content)
	}))
	t.Cleanup(server.Close)
	return server
}

// On its own, CAAPH would keep the wrong login until the version or the values changed.
func TestAddonComesFromAPrivateRegistryOnceItsLoginIsMended(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	registry := addonRegistry(t, e)
	host := registry.Listener.Addr().String()
	for _, password := range []string{"wrong", "right"} {
		e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {capstan/copy: 'true'}}, stringData: {config.json: %q}}",
			password, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("user:"+password))))
	}
	e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: ca}, stringData: {ca.crt: %q}}",
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Certificate().Raw}))
	e.ApplyConfigMap(addonCatalog, addonEntries{
		"app": fmt.Sprintf("{ChartName: app, ChartVersion: 1.0.0, RepositoryURL: 'oci://%s/charts', Namespace: %s, CASecret: ca}", host, e.Namespace)})

	addonCluster(e, addonEntries{"app": "CredentialsSecret: wrong"})
	e.AwaitEvent("AddonFailed", "app", "401")
	e.ApplyConfigMap("addons", addonEntries{"app": "CredentialsSecret: right"})
	awaitAddon(e, "app", "1.0.0")
}
