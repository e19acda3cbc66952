package e2e

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

const validateFaults = `apiVersion: v1
kind: ConfigMap
metadata: {name: addons}
data:
  one: |
    ChartName: app
    ChartVersion: latest
    Namespce: apps
  two: "ChartName: app\n"
  three:
    ChartName: app
---
apiVersion: v1
kind: ConfigMap
metadata: {name: unrelated}
data: {ca.crt: text}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
  annotations:
    capstan/skip: everything
    capstan/in-place-upgrade-to: stable
    capstan/in-place-settings: "drain: often"
spec:
  topology:
    variables:
    - name: capstan
      value:
        addons:
          helmChartConfig: {configMapRef: {name: addons}}
          charts:
            four: {chartVersion: 1.10}
        upgrade:
          inplace: {}
          inPlace: {maxUnavailable: 0}
          job: {image: upgrader}
`

func validateExpect(t *testing.T, result rig.Result, code int, lines ...string) {
	t.Helper()
	printed := strings.FieldsFunc(result.Stdout, func(r rune) bool { return r == '\n' })
	ok := result.Code == code && len(printed) == len(lines)
	for i := 0; ok && i < len(lines); i++ {
		ok = strings.Contains(printed[i], lines[i])
	}
	if !ok {
		t.Errorf("wanted status %d and %q, got %d and:\n%s%s", code, lines, result.Code, result.Stdout, result.Stderr)
	}
}

func validateText(t *testing.T, text string, flags ...string) rig.Result {
	t.Helper()
	return rig.RunCLI(t, nil, append([]string{"validate", rig.WriteFile(t, rig.TempDir(t), "in.yaml", text)}, flags...)...)
}

func TestValidateNamesEveryProblemAtOnce(t *testing.T) {
	t.Parallel()
	for _, text := range []string{validateFaults, "\uFEFF" + strings.ReplaceAll(validateFaults, "\n", "\r\n")} {
		validateExpect(t, validateText(t, text), 1,
			`in.yaml:7: one: ChartVersion cannot be "latest"; name one version`,
			`in.yaml:8: one: warning: unknown field "Namespce" is ignored; did you mean Namespace?`,
			`in.yaml:9: two: no ChartVersion, RepositoryURL is given`,
			`in.yaml:10: three: a ConfigMap holds only text; write "three: |"`,
			`in.yaml:23: prod: annotation capstan/skip`,
			`in.yaml:24: prod: annotation capstan/in-place-upgrade-to`,
			`in.yaml:25: prod: annotation capstan/in-place-settings.drain must be true or false`,
			`in.yaml:34: four: no ChartName, RepositoryURL is given`,
			`in.yaml:34: prod: addons.charts.four.chartVersion must be text`,
			`in.yaml:36: prod: warning: upgrade.inplace is ignored; did you mean inPlace?`,
			`in.yaml:37: prod: capstan.upgrade.inPlace.maxUnavailable must be`,
			`in.yaml:38: prod: warning: upgrade.job is ignored; did you mean upgrade.inPlace.job?`)
	}
}

func TestValidateAcceptsWhatShips(t *testing.T) {
	t.Parallel()
	catalog := []string{"--strict", "--catalog", rig.Repository(addonCatalogFile)}
	validateExpect(t, rig.RunCLI(t, nil, append([]string{"validate"}, catalog...)...), 0)
	for _, example := range []string{"cluster.yaml", "addons/nutanix.yaml", "addons/every-field.yaml"} {
		validateExpect(t, validateText(t, exampleText(t, example), catalog...), 0)
	}
	without := validateText(t, exampleText(t, "addons/every-field.yaml"))
	validateExpect(t, without, 1, "cilium: no ChartName, RepositoryURL is given, and no catalog")
	if !strings.Contains(without.Stderr, "--catalog") {
		t.Errorf("the flag is not suggested: %s", without.Stderr)
	}
}

func TestValidateReadsAListFromStandardInput(t *testing.T) {
	t.Parallel()
	list := rig.Parse(`{kind: List, items: [
  {kind: ConfigMap, metadata: {name: default-helm-addons-config}, data: {app: "{ChartName: a, RepositoryURL: 'https://a.test'}"}},
  {kind: ConfigMap, metadata: {name: addons}, data: {app: "ChartVersion: 1.10\nDependsOn: [app]"}}]}`)
	var stdout bytes.Buffer
	cmd := exec.Command(rig.Binary(), "validate", "-")
	cmd.Stdin, cmd.Stdout = strings.NewReader(rig.JSON(list)), &stdout
	_ = cmd.Run() // ProcessState keeps the outcome.
	validateExpect(t, rig.Result{Stdout: stdout.String(), Code: cmd.ProcessState.ExitCode()}, 1, "<stdin>:1: app: DependsOn goes round in a circle: app -> app")
}

func TestValidateNeverPassesWhatItDidNotCheck(t *testing.T) {
	t.Parallel()
	validateExpect(t, validateText(t, "", "--catalog", rig.Repository(addonCatalogFile)), 1, "in.yaml: it is empty")
	validateExpect(t, validateText(t, "kind: Secret"), 1)
	validateExpect(t, validateText(t, "kind: Secret", "--catalog", rig.Repository(addonCatalogFile)), 1)
	validateExpect(t, validateText(t, "kind: list\nitems: [{kind: ConfigMap, data: {app: text}}]"), 1, "in.yaml:2: app: the entry must be a mapping")
	validateExpect(t, validateText(t, "kind: configmap"), 1, "in.yaml:1: configmap: no such kind")
	validateExpect(t, validateText(t, "ChartName: app"), 1, "in.yaml:1: this has no kind")
	validateExpect(t, validateText(t, "kind: ConfigMap\ndata:\n  app: a\n  app: b"), 1, `in.yaml:4: the key "app" is given twice`)
	validateExpect(t, validateText(t, "kind: ConfigMap\ndata: {app: text}"), 1, "in.yaml:2: app: the entry must be a mapping")
	validateExpect(t, rig.RunCLI(t, nil, "validate", "absent.yaml"), 1, "absent.yaml: cannot open it")
	validateExpect(t, rig.RunCLI(t, nil, "validate"), 2)

	alone := strings.SplitN(exampleText(t, "cluster.yaml"), "---\n", 2)[1]
	validateExpect(t, validateText(t, alone), 0, "warning: its ConfigMap is not among the files")
	validateExpect(t, validateText(t, alone, "--strict"), 1, "warning: its ConfigMap is not among the files")
}
