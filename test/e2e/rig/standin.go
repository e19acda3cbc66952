package rig

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The stand-in providers' kinds. Each has a Template kind too. Like Canonical Kubernetes, they are served as
// v1beta2 and follow Cluster API's v1beta1 contract, which every supported manager accepts.
var (
	InfraCluster    = Kind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2", Kind: "StandInCluster"}
	InfraMachine    = Kind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2", Kind: "StandInMachine"}
	BootstrapConfig = Kind{Group: "bootstrap.cluster.x-k8s.io", Version: "v1beta2", Kind: "StandInConfig"}
	ControlPlane    = Kind{Group: "controlplane.cluster.x-k8s.io", Version: "v1beta2", Kind: "StandInControlPlane"}
)

// TemplateOf is the Template kind of a kind.
func TemplateOf(kind Kind) Kind { return kind.GroupVersion().WithKind(kind.Kind + "Template") }

func standInCRDs() (crds []Object) {
	for _, kind := range []Kind{InfraCluster, InfraMachine, BootstrapConfig, ControlPlane} {
		crds = append(crds, SchemalessCRD(kind), SchemalessCRD(TemplateOf(kind)))
	}
	return crds
}

// SchemalessCRD defines a provider's kind that accepts any spec and status.
func SchemalessCRD(kind Kind) Object {
	return Parse(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, labels: {cluster.x-k8s.io/v1beta1: %[4]s}}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]s}
  versions:
  - name: %[4]s
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}`,
		strings.ToLower(kind.Kind)+"s", kind.Group, kind.Kind, kind.Version)
}

// each runs a step for every object, so that one failure does not hold the others up.
func each(objects []Object, step func(Object) error) (err error) {
	for _, object := range objects {
		err = errors.Join(err, step(object))
	}
	return err
}

func (a API) ensure(object Object) error {
	if _, err := a.Create(object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func unready(objects []Object) []Object {
	return Filter(objects, func(o Object) bool { return !o.Bool("status.ready") && !o.Deleting() })
}

func (e *Env) provideBootstrap() error {
	return each(unready(e.Cached(BootstrapConfig)), func(config Object) error {
		return e.API.PatchStatus(config, Object{"ready": true, "dataSecretName": config.Name()})
	})
}

func (e *Env) provideInfrastructure() error {
	return errors.Join(
		each(unready(e.Cached(InfraCluster)), e.provisionCluster),
		each(unready(e.Cached(InfraMachine)), e.provisionMachine))
}

func (e *Env) workloadKubeconfig(server string) string {
	return AdminKubeconfig(server, "default", e.Namespace, "audited")
}

// provisionCluster writes the kubeconfig first: Cluster API waits 30 s after one failed attempt to connect.
func (e *Env) provisionCluster(infra Object) error {
	cluster := infra.Owner(ClusterKind)
	if cluster == "" {
		return nil
	}
	endpoint, _ := e.endpoints.LoadOrStore(cluster, e.WorkloadServer.URL)
	server := sure(url.Parse(endpoint.(string)))
	if err := errors.Join(
		e.ensure(Parse(`
apiVersion: v1
kind: Secret
metadata: {name: %[1]s-kubeconfig, labels: {cluster.x-k8s.io/cluster-name: %[1]s}}
type: cluster.x-k8s.io/secret
stringData: {value: %[2]q}`, cluster, e.workloadKubeconfig(server.String()))),
		e.API.Patch(infra, Parse("spec: {controlPlaneEndpoint: {host: %s, port: %s}}", server.Hostname(), server.Port())),
	); err != nil {
		return err
	}
	return e.API.PatchStatus(infra, Object{"ready": true})
}

// BootOldImage has the Nodes that join from now on run this kubelet, whatever their Machines ask for; "" ends that.
func (e *Env) BootOldImage(version string) { e.image.Store(version) }

// provisionMachine boots a Node at the Machine's version. Cluster API deletes it along with the Machine.
func (e *Env) provisionMachine(infra Object) error {
	machine := e.CachedObject(Machine, infra.Owner(Machine))
	if machine.Str("spec.bootstrap.dataSecretName") == "" || machine.Deleting() {
		return nil
	}
	name := e.NodeName(machine.Name())
	node := Parse(`
apiVersion: v1
kind: Node
metadata: {name: %[1]s, labels: {e2e/namespace: %[2]s}}
spec: {providerID: "stand-in://%[1]s"}`, name, e.Namespace)
	node.Set("status", nodeStatus(!e.options.UnreadyNodes, cmp.Or(as[string](e.image.Load()), machine.Str("spec.version"))))
	node.Set("status.nodeInfo.bootID", newBootID())
	if machine.IsControlPlane() {
		node.Map("metadata.labels")["node-role.kubernetes.io/control-plane"] = ""
	}
	spec := Object{"providerID": node.Str("spec.providerID")}
	if machine.Owner(KubeadmControlPlane) != "" {
		node.Set("spec.taints", []Object{{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}})
	}
	if err := errors.Join(e.renewLease(machine.Name()), e.Workload.ensure(node), e.API.Patch(infra, Object{"spec": spec})); err != nil {
		return err
	}
	return e.API.PatchStatus(infra, Object{"ready": true})
}

func (e *Env) ownNodes() string { return "e2e/namespace=" + e.Namespace }

// NodeName is the name of a Machine's Node.
func (e *Env) NodeName(machine string) string { return e.Namespace + "-" + machine }

// Node reads a Machine's Node.
func (e *Env) Node(machine string) Object { return e.Workload.Get(Node, e.NodeName(machine)) }

// ReportNode is a kubelet reporting: whether it is ready and, unless it is "", its version.
func (e *Env) ReportNode(machine string, ready bool, version string) error {
	node := Parse("{apiVersion: v1, kind: Node, metadata: {name: %s}}", e.NodeName(machine))
	return e.Workload.API.PatchStatus(node, nodeStatus(ready, version))
}

// SetNode is ReportNode, and waits until Cluster API has copied the report to the Machine.
func (e *Env) SetNode(machine string, ready bool, version string) {
	e.T.Helper()
	Must(e.T, e.ReportNode(machine, ready, version))
	e.Await(machine+" shows its node's state", func() bool {
		seen := e.Get(Machine, machine)
		return seen.Is("NodeReady") == ready && (version == "" || seen.Kubelet() == version)
	})
}

func nodeStatus(ready bool, version string) Object {
	condition := func(name string, holds bool) Object {
		return Object{"type": name, "status": conditionStatus[holds], "reason": "StandIn", "lastTransitionTime": time.Now().UTC().Format(time.RFC3339)}
	}
	status := Object{"conditions": []Object{condition("Ready", ready),
		condition("MemoryPressure", false), condition("DiskPressure", false), condition("PIDPressure", false)}}
	if version != "" {
		status["nodeInfo"] = Object{"kubeletVersion": version}
	}
	return status
}

const standInComponent = "stand-in"

func (e *Env) emit(about Object, kind, reason, message string) error {
	now := time.Now().UTC().Format(time.RFC3339)
	_, err := e.Create(Object{
		"apiVersion": "v1", "kind": "Event", "metadata": Object{"generateName": about.Name() + "."},
		"type": kind, "reason": reason, "message": message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
		"source": Object{"component": standInComponent},
		"involvedObject": Object{"apiVersion": about.Str("apiVersion"), "kind": about.Str("kind"),
			"namespace": e.Namespace, "name": about.Name(), "uid": about.UID()},
	})
	return err
}
