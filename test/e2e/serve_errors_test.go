package e2e

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

func TestServeRefusesAWrongStartInOneLine(t *testing.T) {
	t.Parallel()
	dir := rig.Issue("capstan").Write(t, t.TempDir())
	file := func(name, text string) string { return rig.WriteFile(t, dir, name, text) }
	pair := func(name string, pair rig.KeyPair) string { return pair.Write(t, filepath.Join(dir, name)) }
	kubeconfig := rig.Kubeconfig(rig.DeadURL(), "default", "token: unused")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer taken.Close()
	_, takenPort, _ := net.SplitHostPort(taken.Addr().String())

	for name, row := range map[string]struct{ flag, value, says string }{
		"unknown flag":           {"--webhook-prot", "1", "--webhook-prot"},
		"port is no number":      {"--webhook-port", "https", "--webhook-port"},
		"port out of range":      {"--webhook-port", "70000", "--webhook-port"},
		"port in use":            {"--webhook-port", takenPort, takenPort + " of 127.0.0.1: Address already in use"},
		"address without a port": {"--health-addr", "127.0.0.1", `--health-addr: "127.0.0.1"`},
		"version is none":        {"--cluster-api-version", "newest", "--cluster-api-version"},
		"rate below zero":        {"--kube-api-qps", "-1", "--kube-api-qps -1"},
		"no kubeconfig":          {"--kubeconfig", filepath.Join(dir, "absent"), "absent"},
		"kubeconfig is no YAML":  {"--kubeconfig", file("broken", "clusters: ["), "broken"},
		"context is missing":     {"--kubeconfig", file("lost", strings.Replace(kubeconfig, "current-context: e2e", "current-context: gone", 1)), "current-context"},
		"no certificate":         {"--webhook-cert-dir", t.TempDir(), "tls.crt: No such file"},
		"certificate is no PEM":  {"--webhook-cert-dir", pair("text", rig.KeyPair{Cert: "text", Key: rig.CA().Key}), "tls.crt"},
		"key of another pair":    {"--webhook-cert-dir", pair("odd", rig.KeyPair{Cert: rig.Issue("a").Cert, Key: rig.Issue("b").Key}), "tls.key does not match"},
		"no client CA":           {"--client-ca-file", filepath.Join(dir, "absent.crt"), "absent.crt"},
		"client CA is no PEM":    {"--client-ca-file", file("text.crt", "text"), "text.crt holds no PEM certificate"},
	} {
		flags := map[string]string{"--kubeconfig": file("kubeconfig", kubeconfig), "--webhook-cert-dir": dir, "--defaults-namespace": "default",
			"--webhook-host": "127.0.0.1", "--webhook-port": rig.JSON(rig.FreePort()),
			"--health-addr": "127.0.0.1:" + rig.JSON(rig.FreePort()), "--diagnostics-address": "127.0.0.1:" + rig.JSON(rig.FreePort())}
		flags[row.flag] = row.value
		args := []string{"serve"}
		for flag, value := range flags {
			args = append(args, flag, value)
		}
		result := rig.RunCLI(t, nil, args...)
		if result.Code <= 0 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, row.says) {
			t.Errorf("%s: exit %d, and want one line with %q:\n%s", name, result.Code, row.says, result.Stderr)
		}
	}
}
