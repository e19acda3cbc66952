package e2e

import (
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

func TestVariableComesFromCapstanUnderEitherName(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"clusterConfig", "capstan"} {
		t.Run(name, func(t *testing.T) {
			e := addonEnv(t, rig.Options{})
			e.ApplyConfigMap("addons", addonEntries{"app": e.Entry("app", "1.0.0")})
			c := e.CreateCluster(rig.ClusterSpec{VariableName: name, Variable: addonVariable("addons"), Edit: func(object rig.Object) {
				if object.Str("kind") != rig.ClusterClass.Kind {
					return
				}
				delete(object.Map("spec"), "variables")
				object.Set("spec.patches", []rig.Object{rig.Parse(`
name: capstan
external:
  discoverVariablesExtension: discover-variables.%[1]s
  generatePatchesExtension: generate-patches.%[1]s
  validateTopologyExtension: validate-topology.%[1]s
  settings: {variableName: %[2]s}`, e.Namespace, name)})
			}})
			awaitAddon(e, "app", "1.0.0")
			c.SetVariable(addonVariable("addons")+"\nupgrade: {inPlace: {job: {image: 'tool:{verison}'}}}", "")
			c.AwaitHeld(name + ".upgrade.inPlace.job.image has the unknown placeholder {verison}")
		})
	}
}

func TestVariableSchemaKeepsWhatIsEmptyAndRefusesWhatIsWrong(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	const empty = "{addons: {charts: {metallb: {}, app: {values: {gone: null}}}}, upgrade: {inPlace: {}}}"
	c := e.ApplyCluster(rig.ClusterSpec{VariableName: "capstan", Variable: empty})
	addonExpect(t, "the stored value", c.Object().Items("spec.topology.variables")[0]["value"], empty)
	c.SetVariable(`upgrade: {inPlace: {drain: true, machineTimeout: 1h30m, maxUnavailable: 2,
  job: {image: tool, command: [a], args: [b], imagePullSecrets: [{name: c}], env: [{name: D, value: e}]}}}`, "")

	const everything = `
addons: {charts: {app: {enabled: false, values: {a: {b: [1, {c: d}]}}}}}
upgrade:
  inPlace: {kubeadm: {}, catchUp: false}
  windows: [{days: [sat], start: 1320, duration: 6h, timeZone: Europe/Berlin}, {start: "9:00", duration: 1h}]
  soak: 5m
  checks:
  - {name: a, when: [afterMachine], object: {apiVersion: v1, kind: Node, name: a}, expect: {path: a, value: 3}}
  - {name: b, when: [afterMachine], object: {apiVersion: v1, kind: Node, name: a}, expect: {path: a, value: false}}
  - {name: c, when: [beforeUpgrade], job: {image: a, onNode: true, serviceAccountName: b}, timeout: 1m}
  - {name: d, when: [beforeWorkers], approval: {}}
maintenance: {id: a, job: {image: b}, reboot: IfRequired, groups: [c], drain: false, machineTimeout: 1h, maxUnavailable: 2}`
	c.SetVariable(everything, "")
	addonExpect(t, "the stored value", c.Object().Items("spec.topology.variables")[0]["value"], rig.JSON(rig.Parse(everything)))

	for value, complaint := range map[string]string{
		"upgrade: {inPlace: {snap: {}, job: {image: tool}}}": "give snap or job, not both",
		"upgrade: {inPlace: {kubeadm: {}, snap: {}}}":        "give only one of",
		"maintenance: {id: a, reboot: Sometimes}":            "reboot",
		"upgrade: {inPlace: {job: {}}}":                      "image",
		"upgrade: {inPlace: {maxUnavailable: 0}}":            "maxUnavailable",
		"upgrade: {inPlace: {machineTimeout: soon}}":         "machineTimeout",
		"upgrade: {inPlace: {snap: {option: stable}}}":       "option",
		"addons: {charts: {app: {chartVersion: 1.10}}}":      "chartVersion",
		"addons: {helmChartConfig: {}}":                      "configMapRef",
	} {
		err := e.API.Patch(c.Object(), rig.Parse("spec: {topology: {variables: [{name: capstan, value: %s}]}}", rig.JSON(rig.Parse(value))))
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gave: %v", value, err)
		}
	}
}
