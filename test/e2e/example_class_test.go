package e2e

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

func exampleText(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(rig.Repository("examples/" + name))
	rig.Must(t, err)
	return string(text)
}

func TestExampleClassCarriesTheSchema(t *testing.T) {
	t.Parallel()
	if !reflect.DeepEqual(rig.Parse(exampleText(t, "clusterclass.yaml")).Items("spec.variables"), rig.Variables(t)) {
		t.Error("spec.variables of examples/clusterclass.yaml is not what `capstan schema` prints")
	}
}

// Only the templates' kinds are swapped for the stand-ins'.
func TestExampleClassAndClusterAreAccepted(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{NoCapstan: true})
	for _, kind := range []rig.Kind{rig.InfraCluster, rig.InfraMachine, rig.ControlPlane, rig.BootstrapConfig} {
		e.Apply(rig.JSON(e.NewObject(rig.TemplateOf(kind), "capstan-example", rig.Parse("template: {spec: {spec: {flavour: plain}}}"))))
	}
	e.Apply(strings.NewReplacer("kind: Docker", "kind: StandIn", "kind: Kubeadm", "kind: StandIn").Replace(exampleText(t, "clusterclass.yaml")))
	e.Await("the class is reconciled", func() bool { return e.Get(rig.ClusterClass, "capstan-example").Is("VariablesReady") })

	misspelt := rig.ParseAll(strings.Replace(exampleText(t, "cluster.yaml"), "machineTimeout", "machineTimeuot", 1))[1]
	if _, err := e.Create(misspelt); err == nil || !strings.Contains(err.Error(), "machineTimeuot") {
		t.Fatalf("a misspelt setting gave: %v", err)
	}
	e.Apply(exampleText(t, "cluster.yaml"))
	e.Cluster("prod").AwaitSettled("v1.33.1")
}

func TestExampleClassForCanonicalKubernetesUpgradesInPlace(t *testing.T) {
	t.Parallel()
	e := rig.New(t, rig.Options{})
	for _, kind := range []rig.Kind{rig.InfraCluster, rig.InfraMachine, rig.BootstrapConfig} {
		e.Apply(rig.JSON(e.NewObject(rig.TemplateOf(kind), "capstan-canonical", rig.Parse("template: {spec: {flavour: plain}}"))))
	}
	e.Apply(strings.NewReplacer("kind: Docker", "kind: StandIn", "kind: CK8s", "kind: StandIn", ".capstan\n", "."+e.Namespace+"\n").
		Replace(exampleText(t, "canonical-clusterclass.yaml")))
	e.Await("the class is reconciled", func() bool { return e.Get(rig.ClusterClass, "capstan-canonical").Is("VariablesReady") })
	e.Apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c}, spec: {topology: {version: v1.33.1,
		classRef: {name: capstan-canonical}, controlPlane: {replicas: 1}, variables: [{name: clusterConfig, value: {%s}}]}}}`, inPlace)
	u := upgradeTest{e, e.Cluster("c")}
	u.c.AwaitSettled("v1.33.1")

	// The real CRD requires this field, and does not know the infrastructureRef that machineInfrastructure would add.
	expectKeys(t, u.c.ControlPlane().Map("spec.machineTemplate"), "infrastructureTemplate")
	u.c.SetVersion("v1.34.0")
	u.awaitUpgradedInPlace()
}
