// Package image tests the image that run.sh has built: `make test-image`.
package image

import (
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"capstan.test/e2e/rig"
)

const (
	sizeLimit  = 30e6
	nameServer = "127.0.53.1"
)

func TestMain(m *testing.M) { rig.Main(func(rig.T) int { return m.Run() }) }

func buildah(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("buildah", args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	rig.Must(t, err)
	return strings.TrimSpace(string(out))
}

// unpack gives a container of the image, its root directory and its configuration.
func unpack(t *testing.T) (container, root string, config rig.Object) {
	image := os.Getenv("CAPSTAN_IMAGE")
	if image == "" {
		t.Fatal("CAPSTAN_IMAGE is not set; run `make test-image`")
	}
	container = buildah(t, "from", "--pull-never", image)
	t.Cleanup(func() { buildah(t, "rm", container) })
	return container, buildah(t, "mount", container), rig.Parse(buildah(t, "inspect", container)).Map("OCIv1.config")
}

func TestImageHoldsLittleAndIsNotRoot(t *testing.T) {
	container, root, config := unpack(t)
	var size int64
	rig.Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		size += info.Size()
		if path = strings.TrimPrefix(path, root); info.Mode().IsRegular() && info.Mode()&0o111 != 0 && path != "/usr/bin/capstan" && !strings.Contains(path, ".so") {
			t.Errorf("the image holds another program: %s", path)
		}
		return nil
	}))
	t.Logf("the image holds %.1f MB", float64(size)/1e6)
	if size > sizeLimit {
		t.Errorf("that is more than %.0f MB", sizeLimit/1e6)
	}
	if user := config.Str("User"); !regexp.MustCompile(`^[1-9]\d*:[1-9]\d*$`).MatchString(user) {
		t.Errorf("the user is %q, which the kubelet cannot tell from root", user)
	}
	if roots, _ := os.ReadFile(root + "/etc/ssl/certs/ca-certificates.crt"); strings.Count(string(roots), "BEGIN CERTIFICATE") < 50 {
		t.Error("the image lacks the CA roots")
	}
	if help := buildah(t, "run", container, "/usr/bin/capstan", "validate", "--help"); !strings.Contains(help, "[OPTION…]") {
		t.Errorf("the help is not in UTF-8:\n%s", help)
	}
}

func TestImageKnowsTimeZones(t *testing.T) {
	container, root, _ := unpack(t)
	// The second is a link.
	for zone, known := range map[string]bool{"Europe/Berlin": true, "Europe/Vatican": true, "Europe/Atlantis": false} {
		rig.Must(t, os.WriteFile(root+"/cluster.yaml", []byte(`
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: zoned
  annotations:
    capstan/config: 'upgrade: {inPlace: {}, windows: [{start: "22:00", duration: 6h, timeZone: `+zone+`}]}'
`), 0o644))
		said, err := exec.Command("buildah", "run", container, "/usr/bin/capstan", "validate", "/cluster.yaml").CombinedOutput()
		if (err == nil) != known || (!known && !strings.Contains(string(said), zone)) {
			t.Errorf("validating a window in %s: %v\n%s", zone, err, said)
		}
	}
}

// serveNames answers for rig.HostName alone, as the cluster's DNS would.
func serveNames(t *testing.T) {
	socket, err := net.ListenPacket("udp", nameServer+":53")
	rig.Must(t, err)
	t.Cleanup(func() { socket.Close() })
	go func() {
		for buffer := make([]byte, 1500); ; {
			length, peer, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(buffer[:length]) != nil || len(message.Questions) != 1 {
				continue
			}
			message.Response, message.Authoritative = true, true
			if question := message.Questions[0]; question.Name.String() != rig.HostName+"." {
				message.RCode = dnsmessage.RCodeNameError
			} else if question.Type == dnsmessage.TypeA {
				message.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
					Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
			}
			if answer, err := message.Pack(); err == nil {
				socket.WriteTo(answer, peer)
			}
		}
	}()
}

// The test plays the kubelet: it writes what a pod has mounted, all of it root's, and starts the entry point in the
// image's root as the image's user.
func TestImageServesInClusterByHostName(t *testing.T) {
	_, root, config := unpack(t)
	serveNames(t)
	e := rig.New(t, rig.Options{Management: rig.StartBare(t, rig.CAPI114), NoCapstan: true})
	c, pair := e.NewCapstan(), rig.Issue("capstan")

	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	for path, text := range map[string]string{
		"/etc/resolv.conf": "nameserver " + nameServer + "\n",
		"/tls/tls.crt":     pair.Cert, "/tls/tls.key": pair.Key,
		account + "token": c.Token, account + "ca.crt": rig.CA().Cert, account + "namespace": e.Namespace,
	} {
		rig.Must(t, os.MkdirAll(filepath.Dir(root+path), 0o755))
		rig.Must(t, os.WriteFile(root+path, []byte(text), 0o644))
	}
	_, apiPort, _ := net.SplitHostPort(strings.TrimPrefix(e.Management.URL, "https://"))
	host, port, _ := net.SplitHostPort(c.WebhookAddr)
	chroot, err := exec.LookPath("chroot")
	rig.Must(t, err)
	c.Command = []string{"env", "-i", "KUBERNETES_SERVICE_HOST=" + rig.HostName, "KUBERNETES_SERVICE_PORT=" + apiPort,
		chroot, "--userspec", config.Str("User"), root, config.At("Entrypoint").([]any)[0].(string)}
	c.Args = []string{"--leader-elect", "--webhook-cert-dir=/tls", "--webhook-host", host, "--webhook-port", port,
		"--health-addr", c.HealthAddr, "--diagnostics-address", c.MetricsAddr}
	c.Start()

	e.Await("it has read Cluster API's version", func() bool {
		return strings.Contains(rig.JSON(c.Call("Discovery", nil)), "BeforeWorkersUpgrade")
	})
	e.Await("it holds the Lease", func() bool {
		return e.Get(rig.Kind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}, "capstan").Str("spec.holderIdentity") != ""
	})
}
