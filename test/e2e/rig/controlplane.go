package rig

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// controlPlanes stands in for a control-plane provider, after Canonical Kubernetes': it replaces, one at a time,
// every Machine whose version, bootstrap config (spec.spec) or infrastructure template differs from the control
// plane's, and a pause stops it altogether, status included. Without spec.replicas it is a hosted control plane.
type controlPlanes struct {
	*Env
	created map[string]int // Machines so far, by cluster
}

const clonedFrom = "cluster.x-k8s.io/cloned-from-name"

func newControlPlanes(e *Env) *controlPlanes { return &controlPlanes{e, map[string]int{}} }

// planeView is what one decision reads.
type planeView struct {
	plane, cluster     Object
	machines, outdated []Object
}

func (p *controlPlanes) reconcile() error {
	return each(p.Cached(ControlPlane), func(plane Object) error {
		if p.decide(viewPlane(plane.Name(), p.Cached)) == nil {
			return nil
		}
		// The control plane is read before its Machines, and live, so a replacement never comes from a stale view.
		var failure error
		view := viewPlane(plane.Name(), func(kind Kind) []Object {
			objects, err := p.API.List(kind)
			failure = errors.Join(failure, err)
			return objects
		})
		if act := p.decide(view); act != nil && failure == nil {
			return act()
		}
		return failure
	})
}

func named(objects []Object, name string) Object {
	if at := slices.IndexFunc(objects, func(o Object) bool { return o.Name() == name }); at >= 0 {
		return objects[at]
	}
	return nil
}

func viewPlane(name string, list func(Kind) []Object) planeView {
	v := planeView{plane: named(list(ControlPlane), name)}
	v.cluster = named(list(ClusterKind), v.plane.Owner(ClusterKind))
	v.machines = Filter(list(Machine), func(m Object) bool { return m.Owner(ControlPlane) == name })
	configs, infras := list(BootstrapConfig), list(InfraMachine)
	v.outdated = Filter(v.machines, func(m Object) bool {
		config, infra := named(configs, m.Name()), named(infras, m.Name())
		return strings.TrimPrefix(m.Str("spec.version"), "v") != strings.TrimPrefix(v.plane.Str("spec.version"), "v") ||
			config != nil && !reflect.DeepEqual(config.At("spec"), v.plane.At("spec.spec")) ||
			infra != nil && infra.Annotation(clonedFrom) != v.machineTemplate()
	})
	return v
}

func (v planeView) machineTemplate() string {
	template := v.plane.Map("spec.machineTemplate")
	return cmp.Or(template.Str("infrastructureTemplate.name"), template.Str("infrastructureRef.name"))
}

func nodeReady(machine Object) bool { return machine.Is("NodeReady") && !machine.Deleting() }

// decide returns the next write, or nil.
func (p *controlPlanes) decide(v planeView) func() error {
	if v.cluster == nil || v.cluster.Deleting() || v.cluster.Bool("spec.paused") || v.plane.Has(Paused) ||
		v.cluster.Str("spec.controlPlaneEndpoint.host") == "" {
		return nil
	}
	if status := v.status(); JSON(status) != JSON(v.plane.At("status")) {
		return func() error { return p.API.PatchStatus(v.plane, status) }
	}
	count, wanted := len(v.machines), v.plane.Int("spec.replicas")
	switch {
	case count < wanted:
		return func() error { return p.createMachine(v) }
	case !Every(v.machines, nodeReady):
		return nil
	case count > wanted:
		return func() error { return p.API.Delete(slices.Concat(v.outdated, v.machines)[0]) }
	case len(v.outdated) > 0:
		return func() error { return p.createMachine(v) }
	}
	return nil
}

// status gives as the version the lowest that a Machine's spec names. The kubelets do not count.
func (v planeView) status() Object {
	if v.plane.At("spec.replicas") == nil {
		return Object{"initialized": true, "ready": true, "externalManagedControlPlane": true, "version": v.plane.Str("spec.version")}
	}
	ready := len(Filter(v.machines, nodeReady))
	initialized := v.plane.Bool("status.initialized") || slices.ContainsFunc(v.machines, func(m Object) bool { return m.Kubelet() != "" })
	status := Object{"initialized": initialized, "ready": initialized, "replicas": len(v.machines), "readyReplicas": ready,
		"unavailableReplicas": len(v.machines) - ready, "updatedReplicas": len(v.machines) - len(v.outdated)}
	lowest := v.plane.Str("status.version")
	for i, machine := range v.machines {
		if version := machine.Str("spec.version"); i == 0 || older(version, lowest) {
			lowest = version
		}
	}
	if initialized {
		status["version"] = lowest
	}
	return status
}

// createMachine names Machines <cluster>-cp-0, -1 and so on, and never uses a name again.
func (p *controlPlanes) createMachine(v planeView) error {
	cluster := v.cluster.Name()
	name := fmt.Sprintf("%s-cp-%d", cluster, p.created[cluster])
	p.created[cluster]++

	object := func(kind Kind, spec any) Object {
		return Parse(`{apiVersion: %s, kind: %s, spec: %s,
			metadata: {name: %s, labels: {cluster.x-k8s.io/cluster-name: %s, cluster.x-k8s.io/control-plane: ""}}}`,
			p.versioned(kind).GroupVersion(), kind.Kind, JSON(spec), name, cluster)
	}
	infra := object(InfraMachine, Object{})
	infra.Set("metadata.annotations", Object{clonedFrom: v.machineTemplate()})
	machine := object(Machine, Object{"clusterName": cluster, "version": v.plane.Str("spec.version"),
		"infrastructureRef": p.Ref(InfraMachine, name), "bootstrap": Object{"configRef": p.Ref(BootstrapConfig, name)}})
	machine.Set("metadata.ownerReferences", []Object{{"apiVersion": v.plane.Str("apiVersion"), "kind": ControlPlane.Kind,
		"name": v.plane.Name(), "uid": v.plane.UID(), "controller": true}})
	return each([]Object{infra, object(BootstrapConfig, v.plane.At("spec.spec")), machine}, p.ensure)
}

// Ref refers to a provider's object as this Cluster API version's Clusters and Machines do.
func (a API) Ref(kind Kind, name string) Object {
	if a.capi == "v1beta1" {
		return versionedRef(kind, name)
	}
	return Object{"apiGroup": kind.Group, "kind": kind.Kind, "name": name}
}
