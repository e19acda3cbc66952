package rig

import "fmt"

// NewObject makes an object of a kind from its spec.
func (a API) NewObject(kind Kind, name string, spec Object) Object {
	return Parse("{apiVersion: %s, kind: %s, metadata: {name: %q}, spec: %s}", a.versioned(kind).GroupVersion(), kind.Kind, name, JSON(spec))
}

func (a API) template(kind Kind, name string, spec Object) Object {
	return a.NewObject(TemplateOf(kind), name, Object{"template": Object{"spec": spec}})
}

// The stand-in bootstrap config has one made-up setting, so that a test has something to change.
func bootstrapSpec() Object { return Object{"flavour": "plain"} }

func (e *Env) machineTemplates(name string) []Object {
	return []Object{e.template(InfraMachine, name, Object{"size": "small"}), e.template(BootstrapConfig, name, bootstrapSpec())}
}

func (e *Env) classlessObjects(spec ClusterSpec) []Object {
	name := spec.Name
	plane := e.NewObject(ControlPlane, name, Object{"version": spec.Version, "spec": bootstrapSpec()})
	if spec.ControlPlane > 0 {
		plane.Set("spec.replicas", spec.ControlPlane)
		plane.Set("spec.machineTemplate.infrastructureTemplate", versionedRef(TemplateOf(InfraMachine), name))
	}
	objects := append(e.machineTemplates(name), plane, e.NewObject(InfraCluster, name, Object{}),
		e.NewObject(ClusterKind, name, Object{"infrastructureRef": e.Ref(InfraCluster, name), "controlPlaneRef": e.Ref(ControlPlane, name)}))
	for i, size := range spec.Workers {
		objects = append(objects, e.NewObject(MachineDeployment, fmt.Sprintf("%s-md-%d", name, i), Parse(`
clusterName: %[1]s
replicas: %[2]d
selector: {matchLabels: {cluster.x-k8s.io/cluster-name: %[1]s}}
template: {spec: {clusterName: %[1]s, version: %[3]s, infrastructureRef: %[4]s, bootstrap: {configRef: %[5]s}}}`,
			name, size, spec.Version, JSON(e.Ref(TemplateOf(InfraMachine), name)), JSON(e.Ref(TemplateOf(BootstrapConfig), name)))))
	}
	return objects
}

func versionedRef(kind Kind, name string) Object {
	return Object{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "name": name}
}

func (e *Env) topologyObjects(spec ClusterSpec) []Object {
	name := spec.Name
	cluster := e.NewObject(ClusterKind, name, Object{"topology": Object{"version": spec.Version}})
	if e.capi == "v1beta1" {
		cluster.Set("spec.topology.class", name)
	} else {
		cluster.Set("spec.topology.classRef.name", name)
	}
	if spec.ControlPlane > 0 {
		cluster.Set("spec.topology.controlPlane.replicas", spec.ControlPlane)
	}
	var deployments []Object
	for i, size := range spec.Workers {
		deployments = append(deployments, Object{"class": "worker", "name": fmt.Sprint("md-", i), "replicas": size})
		cluster.Set("spec.topology.workers.machineDeployments", deployments)
	}
	if spec.Variable != "" {
		cluster.Set("spec.topology.variables", []Object{{"name": spec.VariableName, "value": Parse(spec.Variable)}})
	}
	plane := e.template(ControlPlane, name, Object{"spec": bootstrapSpec()})
	if spec.ControlPlane > 0 && !spec.MachineInfrastructure {
		plane.Set("spec.template.spec.machineTemplate.infrastructureTemplate", versionedRef(TemplateOf(InfraMachine), name))
	}
	return append(e.machineTemplates(name), e.template(InfraCluster, name, Object{"region": "loopback"}), plane, e.class(spec), cluster)
}

func (e *Env) class(spec ClusterSpec) Object {
	key := map[string]string{"v1beta1": "ref", "v1beta2": "templateRef"}[e.capi]
	ref := func(kind Kind) Object { return Object{key: versionedRef(TemplateOf(kind), spec.Name)} }
	worker := Object{"class": "worker", "bootstrap": ref(BootstrapConfig), "infrastructure": ref(InfraMachine)}
	if e.capi == "v1beta1" {
		worker = Object{"class": "worker", "template": Object{"bootstrap": worker["bootstrap"], "infrastructure": worker["infrastructure"]}}
	}
	class := e.NewObject(ClusterClass, spec.Name, Object{
		"infrastructure": ref(InfraCluster), "controlPlane": ref(ControlPlane), "workers": Object{"machineDeployments": []Object{worker}}})
	if spec.MachineInfrastructure {
		class.Set("spec.controlPlane.machineInfrastructure", ref(InfraMachine))
	}
	if spec.Variable != "" {
		class.Set("spec.variables", Variables(e.T, "--name", spec.VariableName))
	}
	return class
}

// Variables is what `capstan schema` prints: a ClusterClass's spec.variables.
func Variables(t T, args ...string) []Object {
	t.Helper()
	result := RunCLI(t, nil, append([]string{"schema"}, args...)...)
	if result.Code != 0 {
		t.Fatalf("capstan schema: %s", result.Stderr)
	}
	return Parse("variables:\n" + result.Stdout).Items("variables")
}
