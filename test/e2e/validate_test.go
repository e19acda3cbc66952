package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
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
			`in.yaml:34: prod: addons.charts.four: chartVersion cannot be a number`,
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

const validateConfigFaults = `apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: edge
  annotations:
    capstan/in-place-upgrade-too: revision=7
    capstan/approve: sign-off
    capstan/config: |
      addons:
        charts:
          app: {chartVersion: 1.0.0}
      upgrade:
        inPlace: {kubeadm: {}, snap: {}}
        windows:
        - {start: "22:00", duration: 6h, timeZone: CEST}
        - {start: 900, duration: 6h}
        checks:
        - name: backup
          when: [beforeUpgrad]
        - {name: token, when: [afterUpgrade], object: {kind: Secret}}
      maintenance:
        id: os-1
        reboot: Always
        groups: [control-plane, edge-workers, other-workers]
`

func TestValidateChecksConfigAnnotationsInAFolder(t *testing.T) {
	t.Parallel()
	root := rig.TempDir(t)
	for name, text := range map[string]string{
		"edge/cluster.yaml": validateConfigFaults,
		"edge/workers.yml": `- {kind: MachineDeployment, metadata: {name: edge-workers, annotations: {capstan/hold: x}}, spec: {clusterName: edge}}
- {kind: MachineDeployment, metadata: {name: other-workers}, spec: {clusterName: other}}`,
		"values.yaml": "replicas: 1",
		"notes.txt":   "[",
		".git/a.yaml": "[",
	} {
		if err := os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o700); err != nil {
			t.Fatal(err)
		}
		rig.WriteFile(t, root, name, text)
	}
	result := rig.RunCLI(t, nil, "validate", root)
	validateExpect(t, result, 1,
		`cluster.yaml:6: edge: warning: annotation capstan/in-place-upgrade-too is unknown, and is ignored; did you mean capstan/in-place-upgrade-to?`,
		`cluster.yaml:7: edge: annotation capstan/approve: "sign-off" approves nothing`,
		`cluster.yaml:11: app: no ChartName, RepositoryURL is given`,
		`cluster.yaml:13: edge: annotation capstan/config: upgrade.inPlace has both snap and kubeadm`,
		`cluster.yaml:15: edge: annotation capstan/config: upgrade.windows[0].timeZone is "CEST"`,
		`cluster.yaml:16: edge: warning: annotation capstan/config: upgrade.windows[1].start is the number 900, which is read as 15:00`,
		`cluster.yaml:19: edge: annotation capstan/config: upgrade.checks[0].when[0] is "beforeUpgrad"; did you mean beforeUpgrade?`,
		`cluster.yaml:20: edge: annotation capstan/config: upgrade.checks[1].object.kind is "Secret"`,
		`cluster.yaml:24: edge: annotation capstan/config: maintenance.groups[2] is other-workers, which is no group of this Cluster; write one of: control-plane, edge-workers`,
		`workers.yml:1: edge-workers: warning: annotation capstan/hold is ignored here`)
	if !strings.Contains(result.Stderr, "values.yaml: skipped") {
		t.Errorf("the file that was passed over is not named: %s", result.Stderr)
	}
	validateExpect(t, rig.RunCLI(t, nil, "validate", rig.TempDir(t)), 1, "this folder holds no .yaml")
}

func TestValidateJudgesAClusterByItsOwnSettings(t *testing.T) {
	t.Parallel()
	cluster := func(annotations, spec string) string {
		return "{kind: Cluster, metadata: {name: a, annotations: {" + annotations + "}}, spec: {" + spec + "}}"
	}
	const patch = "maintenance: {id: os-1, reboot: Always, groups: [general]}"
	topology := func(group string) string {
		return "topology: {workers: {machineDeployments: [{name: " + group + "}]}, variables: [{name: capstan, value: {" + patch + "}}]}"
	}
	validateExpect(t, validateText(t, cluster("", topology("general")), "--strict"), 0)
	validateExpect(t, validateText(t, cluster("", topology("gpu"))), 1, "capstan.maintenance.groups[0] is general, which is no group")
	validateExpect(t, validateText(t, cluster("capstan/config: '"+patch+"'", "")), 0, "warning: annotation capstan/config: maintenance.groups[0] is not checked")
	validateExpect(t, validateText(t, cluster("capstan/config: '['", topology("general"))), 0, "warning: annotation capstan/config is ignored")
	validateExpect(t, validateText(t, cluster("capstan/config: 'upgarde: {}'", "")), 1, "did you mean upgrade?")
	validateExpect(t, validateText(t, cluster("capstan/config: {upgrade: {}}", "")), 1, "write | after its key")
	validateExpect(t, validateText(t, cluster("capstan/approve: 'os-1:go'", "")), 0, "warning: annotation capstan/approve names go, which is no approval")
	shared := func(value string) string {
		return cluster("", "topology: {variables: [{name: clusterConfig, value: {"+value+"}}]}")
	}
	validateExpect(t, validateText(t, shared("windows: [{image: a}], maintenance: {team: b}, upgrade: {strategy: c}"), "--strict"), 0)
	validateExpect(t, validateText(t, shared("windows: [{start: '1:00'}]")), 0, "warning: windows is ignored; did you mean upgrade.windows?")
	validateExpect(t, validateText(t, cluster("capstan/pause: x", ""), "--strict"), 1, "capstan/pause is unknown, and is ignored; remove it")
}

func TestValidateChecksRolloutPolicies(t *testing.T) {
	t.Parallel()
	policy := func(name, spec string) string {
		return "apiVersion: capstan.cluster.x-k8s.io/v1alpha1\nkind: RolloutPolicy\nmetadata: {name: " + name + "}\nspec:\n" + spec + "\n---\n"
	}
	cluster := func(name, labels string) string {
		return "{kind: Cluster, metadata: {name: " + name + ", labels: {" + labels + "}}}\n---\n"
	}
	const canary = "  clusterSelector: {matchLabels: {fleet: edge}}\n  waves:\n  - {name: canary, selector: {matchLabels: {ring: canary}}, soak: 1h}"
	const everything = "  clusterSelector: {}\n  waves: [{name: all}]"
	edge := policy("edge", canary+"\n  - name: main\n    selector:")
	first, rest := cluster("a", "fleet: edge, ring: canary"), cluster("b", "fleet: edge")

	validateExpect(t, validateText(t, edge, "--strict"), 0)
	validateExpect(t, validateText(t, edge+first+rest+cluster("c", ""), "--strict"), 0)
	validateExpect(t, validateText(t, policy("edge", canary+"\n  - name: main\n    maxConcurrent: 0")), 1, "in.yaml:9: edge: spec.waves[1].maxConcurrent is 0; give")
	validateExpect(t, validateText(t, strings.Replace(edge, "1h", "1d", 1)), 1, "in.yaml:7: edge: spec.waves[0].soak")
	validateExpect(t, validateText(t, policy("edge", canary+"\n  pasued: true")), 1, "in.yaml:8: edge: spec.pasued")
	validateExpect(t, validateText(t, policy("edge", canary+"\npaused: true")), 1, "in.yaml:8: edge: paused is an unknown field")
	validateExpect(t, validateText(t, policy("edge", "")), 1, "in.yaml:4: edge: spec")
	validateExpect(t, validateText(t, policy("Edge", canary)), 1, "in.yaml:3: Edge: metadata.name must be")
	validateExpect(t, validateText(t, strings.Replace(edge, "v1alpha1", "v1", 1)), 1, "in.yaml:1: edge: apiVersion must be capstan.cluster.x-k8s.io/v1alpha1")
	validateExpect(t, validateText(t, strings.Replace(edge, "RolloutPolicy", "Rolloutpolicy", 1)), 1, "in.yaml:2: Rolloutpolicy: no such kind")

	validateExpect(t, validateText(t, edge+rest), 0, "in.yaml:7: edge: warning: wave canary selects no Cluster in the files")
	validateExpect(t, validateText(t, edge+cluster("c", "")), 0, "in.yaml:5: edge: warning: spec.clusterSelector selects no Cluster")
	validateExpect(t, validateText(t, policy("edge", canary)+first+rest), 0, "in.yaml:11: b: warning: it is in no wave of RolloutPolicy edge")
	validateExpect(t, validateText(t, policy("edge", canary)+policy("all", everything)+first), 1, "a: the RolloutPolicies edge and all both select it;")
	team := func(name string) string {
		return policy(name, everything+"\n  namespaceSelector: {matchLabels: {team: "+name+"}}")
	}
	validateExpect(t, validateText(t, team("red")+team("blue")+first, "--strict"), 0)
	validateExpect(t, validateText(t, team("red")+policy("edge", canary)+first), 0, "a: warning: the RolloutPolicies red and edge both select it, if")
}
