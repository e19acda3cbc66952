package e2e

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

// Stand-ins for what turns the chart's objects into a running pod: cert-manager, the kubelet and the Service.

var (
	chartCertificate        = rig.Kind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}
	chartDeployment         = rig.Kind{Group: "apps", Version: "v1", Kind: "Deployment"}
	chartClusterRole        = rig.Kind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"}
	chartClusterRoleBinding = rig.Kind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRoleBinding"}
	chartServiceAccount     = rig.Kind{Version: "v1", Kind: "ServiceAccount"}
)

func chartIssue(system rig.Scope, secret, host string) {
	pair := rig.IssueFor(host)
	system.Apply("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}}",
		secret, pair.Cert, pair.Key, rig.CA().Cert)
}

// chartServeService is an HTTPS proxy that knows one name, the Service's, and leads it to the pod.
func chartServeService(t *testing.T, pod string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "capstan."+chartNamespace+".svc:443" {
			http.NotFound(w, r)
			return
		}
		backend, err := net.Dial("tcp", pod)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer backend.Close()
		caller, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer caller.Close()
		io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(backend, caller)
		io.Copy(caller, backend)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// chartAdmit has the API server judge a Pod. Pod Security only warns about a Deployment.
func chartAdmit(system rig.Scope, template rig.Object) error {
	pod := rig.Parse("{apiVersion: v1, kind: Pod, metadata: {name: capstan, namespace: %s}, spec: %s}", chartNamespace, rig.JSON(template["spec"]))
	return system.Client.Create(context.Background(), &unstructured.Unstructured{Object: pod}, client.DryRunAll)
}

// chartMount writes the pod's Secrets under root, each where the container mounts it.
func chartMount(system rig.Scope, pod rig.Object, root string) {
	secrets := map[string]rig.Object{}
	for _, volume := range pod.Items("volumes") {
		secrets[volume.Str("name")] = system.Get(rig.Secret, volume.Str("secret.secretName"))
	}
	for _, mount := range pod.Items("containers")[0].Items("volumeMounts") {
		for key, encoded := range secrets[mount.Str("name")].Map("data") {
			text, err := base64.StdEncoding.DecodeString(encoded.(string))
			rig.Must(system.T, err)
			rig.WriteFile(system.T, filepath.Join(root, mount.Str("mountPath")), key, string(text))
		}
	}
}

// chartRunPod starts Capstan with the Deployment's arguments, Secrets and ServiceAccount, on loopback ports.
func chartRunPod(e *rig.Env, webhookAddr string) *rig.Capstan {
	e.T.Helper()
	system := e.Management.In(e.T, chartNamespace)
	template := system.Get(chartDeployment, "capstan").Map("spec.template")
	rig.Must(e.T, chartAdmit(system, template))
	account, container := template.Str("spec.serviceAccountName"), template.Items("spec.containers")[0]

	c := e.NewCapstan()
	chartMount(system, template.Map("spec"), c.Dir)
	token := &unstructured.Unstructured{Object: rig.Parse("{apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {}}")}
	rig.Must(e.T, system.Client.SubResource("token").Create(context.Background(),
		&unstructured.Unstructured{Object: system.Get(chartServiceAccount, account)}, token))
	kubeconfig := rig.Kubeconfig(e.Management.URL, chartNamespace, "token: "+rig.Object(token.Object).Str("status.token"))
	e.AwaitAccess(chartNamespace, account)

	c.WebhookAddr = webhookAddr
	host, port, _ := net.SplitHostPort(webhookAddr)
	c.Args = []string{"--kubeconfig", rig.WriteFile(e.T, c.Dir, "kubeconfig", kubeconfig), "--webhook-host", host,
		"--webhook-port", port, "--health-addr", c.HealthAddr, "--diagnostics-address", c.MetricsAddr}
	args := container["args"].([]any)
	if args[0] != "serve" {
		e.T.Fatalf("the container runs %q", args)
	}
	for _, arg := range args[1:] {
		c.Args = append(c.Args, strings.Replace(arg.(string), "=/", "="+c.Dir+"/", 1))
	}
	c.Start()

	for _, probe := range []string{"readinessProbe", "livenessProbe"} {
		response, err := rig.HTTP().Get("http://" + c.HealthAddr + container.Str(probe+".httpGet.path"))
		rig.Must(e.T, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			e.T.Errorf("the %s gets %s", probe, response.Status)
		}
	}
	return c
}
