package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	lua "github.com/yuin/gopher-lua"
	luajson "layeh.com/gopher-json"

	"capstan.test/e2e/rig"
)

// The files of examples/health, evaluated as Argo CD and Flux do it.

// A script from argocd-cm gets no more of Lua than its base and tables: no strings, for one.
func healthForArgo(t *testing.T, object rig.Object) (status, message string) {
	t.Helper()
	key := "resource.customizations.health." + object.Kind().Group + "_" + object.Kind().Kind
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	lua.OpenTable(state)
	value, err := luajson.Decode(state, []byte(rig.JSON(object)))
	rig.Must(t, err)
	state.SetGlobal("obj", value)
	rig.Must(t, state.DoString(rig.Parse(exampleText(t, "health/argocd-cm.yaml")).Map("data")[key].(string)))
	result, err := luajson.Encode(state.Get(-1))
	rig.Must(t, err)
	health := rig.Parse(string(result))
	return health.Str("status"), health["message"].(string)
}

// Flux parses without checking types, has the object's top-level fields as variables, and waits on after an error.
func healthForFlux(t *testing.T, object rig.Object) string {
	t.Helper()
	if object.At("status.observedGeneration") != nil && object.Int("status.observedGeneration") != object.Int("metadata.generation") {
		return "inProgress"
	}
	env, err := cel.NewEnv(cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.HomogeneousAggregateLiterals(),
		cel.DefaultUTCTimeZone(true), cel.EagerlyValidateDeclarations(true), ext.Encoders(), ext.Sets(), ext.Strings())
	rig.Must(t, err)
	check := rig.Filter(rig.Parse(exampleText(t, "health/flux-kustomization.yaml")).Items("spec.healthCheckExprs"),
		func(check rig.Object) bool { return check.Kind().GroupKind() == object.Kind().GroupKind() })[0]
	for _, outcome := range rig.Filter([]string{"inProgress", "failed", "current"}, func(name string) bool { return check[name] != nil }) {
		parsed, issues := env.Parse(check.Str(outcome))
		rig.Must(t, issues.Err())
		program, err := env.Program(parsed, cel.EvalOptions(cel.OptOptimize))
		rig.Must(t, err)
		value, _, err := program.Eval(map[string]any(object))
		if err != nil && object["status"] == nil { // CEL cannot ask whether a variable is there.
			break
		}
		rig.Must(t, err)
		if value.Value().(bool) {
			return outcome
		}
	}
	return "inProgress"
}

// healthOf is Argo CD's word and message, once Flux has been found to agree.
func healthOf(t *testing.T, object rig.Object) string {
	t.Helper()
	status, message := healthForArgo(t, object)
	same := map[string]string{"Healthy": "current", "Degraded": "failed", "Progressing": "inProgress", "Suspended": "inProgress"}
	if flux := healthForFlux(t, object); flux != same[status] {
		t.Fatalf("Argo CD says %s and Flux %s of %s", status, flux, rig.JSON(object))
	}
	return status + ": " + message
}

func awaitHealth(t *testing.T, s rig.Scope, kind rig.Kind, name, status string, parts ...string) {
	t.Helper()
	s.Await(fmt.Sprintf("%s %s is %s and says %q", kind.Kind, name, status, parts), func() bool {
		return rig.Mentions(healthOf(t, s.Get(kind, name)), append(parts, status+": ")...)
	})
}

// These are the states that pass too quickly to be caught in a real cluster, and those of Cluster API 1.8.
func TestHealthChecks(t *testing.T) {
	t.Parallel()
	condition := func(name, reason string, generation int) string {
		text := fmt.Sprintf("{type: %s, status: %q, reason: %s, message: from %[1]s", name, map[bool]string{true: "True", false: "False"}[reason == "Met"], reason)
		if generation > 0 {
			text += fmt.Sprint(", observedGeneration: ", generation)
		}
		return text + "}, "
	}
	both := func(nodes, addons string, generation int) string {
		return condition(nodesUpToDate, nodes, generation) + condition(addonsReady, addons, generation)
	}
	status := func(conditions string) string {
		return "status: {observedGeneration: 2, conditions: [" + conditions + "]}"
	}
	available, ready := condition("Available", "Met", 2), condition("Ready", "Met", 0)
	asks := func(name, value string) string {
		return "spec: {topology: {variables: [{name: other, value: 1}, {name: " + name + ", value: " + value + "}]}}\n" + status(available)
	}
	const unseen = "Progressing: Waiting for Capstan"

	for kind, cases := range map[rig.Kind]map[string]string{
		rig.ClusterKind: {
			"":         "Progressing",
			status(""): "Progressing",
			"status: {observedGeneration: 1, conditions: [" + available + "]}":                            "Progressing: Waiting for Cluster API",
			"status: {phase: Failed, failureMessage: no quota}":                                           "Degraded: no quota",
			"spec: {paused: true}\n" + status(available+both("Failed", "Met", 2)):                         "Suspended",
			"metadata: {generation: 2, annotations: {cluster.x-k8s.io/paused: ''}}\n" + status(available): "Suspended",

			status(available):                                  "Healthy",
			status(ready):                                      "Healthy",
			status(condition("Ready", "Waiting", 0)):           "Progressing: from Ready",
			asks("clusterConfig", "{addons: {cni: {}}}"):       "Healthy",
			asks("clusterConfig", "text"):                      "Healthy",
			asks("clusterConfig", "{addons: [charts]}"):        "Healthy",
			asks("unrelated", "{upgrade: {}}"):                 "Healthy",
			asks("clusterConfig", "{addons: {charts: {}}}"):    unseen,
			asks("capstan", "{addons: {helmChartConfig: {}}}"): unseen,
			asks("capstan", "{upgrade: {}}"):                   unseen,
			asks("capstan", "{maintenance: {id: a}}"):          unseen,
			"metadata: {generation: 2, annotations: {capstan/config: 'upgrade: {}'}}\n" + status(available): unseen,

			status(available + condition(addonsReady, "Met", 2)):                unseen,
			status(available + both("Met", "Met", 1)):                           unseen,
			status(available + both("Failed", "Met", 1)):                        unseen,
			status(available + both("Met", "Met", 2)):                           "Healthy",
			status(condition("Available", "Broken", 2) + both("Met", "Met", 2)): "Progressing: from Available",
			status(available + both("InProgress", "Failed", 2)):                 "Degraded: from " + addonsReady,
			status(available + both("Held", "InProgress", 2)):                   "Progressing: from " + addonsReady,
			status(available + both("Held", "Met", 2)):                          "Suspended: from " + nodesUpToDate,
			status(available + both("Met", "OfALaterCapstan", 2)):               "Progressing: from " + addonsReady,
			status(ready + both("Met", "Met", 0)):                               "Healthy",
			status(ready + both("Failed", "Met", 0)):                            "Degraded: from " + nodesUpToDate,
			"status: {conditions: [" + ready + both("Met", "Met", 0) + "], v1beta2: {conditions: [" + available + both("Met", "Met", 1) + "]}}": unseen,
			"status: {conditions: [" + ready + "], v1beta2: {conditions: [" + condition("Available", "Broken", 2) + "]}}":                       "Progressing: from Available",
		},
		rig.RolloutPolicy: {
			"": unseen,
			"status: {observedGeneration: 1, state: Settled}":                      unseen,
			"status: {observedGeneration: 1, state: Invalid}":                      unseen,
			"status: {observedGeneration: 2, state: Settled}":                      "Healthy",
			"status: {observedGeneration: 2, state: Progressing, message: 1 of 3}": "Progressing: 1 of 3",
			"status: {observedGeneration: 2, state: Paused}":                       "Suspended",
			"status: {observedGeneration: 2, state: Halted}":                       "Degraded",
			"status: {observedGeneration: 2, state: Invalid}":                      "Degraded",
		},
	} {
		for fields, want := range cases {
			object := rig.Parse("{apiVersion: %s/v1, kind: %s, metadata: {generation: 2}, spec: {}}", kind.Group, kind.Kind)
			maps.Copy(object, rig.Parse(fields))
			if got := healthOf(t, object); !strings.HasPrefix(got, want) {
				t.Errorf("%s with %s is %q, want %q", kind.Kind, fields, got, want)
			}
		}
	}
}
