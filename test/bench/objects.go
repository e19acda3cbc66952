package main

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"capstan.test/e2e/rig"
)

//go:embed objects.yaml
var objectsYAML string

var (
	ctx        = context.Background()
	addonNames = []string{"cilium", "metallb", "csi"}
	kubeadm    = rig.Kind{Group: "controlplane.cluster.x-k8s.io", Version: "v1beta2", Kind: "KubeadmControlPlane"}
)

// For each kind, its conditions ("!" for one that is False when all is well) and its deprecated ones.
var conditionNames = map[string][2]string{
	"Cluster": {"Available RemoteConnectionProbe InfrastructureReady ControlPlaneInitialized ControlPlaneAvailable WorkersAvailable " +
		"ControlPlaneMachinesReady WorkerMachinesReady ControlPlaneMachinesUpToDate WorkerMachinesUpToDate TopologyReconciled " +
		"!RollingOut !Remediating !ScalingDown !ScalingUp !Paused !Deleting",
		"Ready ControlPlaneInitialized ControlPlaneReady InfrastructureReady TopologyReconciled"},
	"KubeadmControlPlane": {"Available CertificatesAvailable Initialized EtcdClusterHealthy ControlPlaneComponentsHealthy MachinesReady " +
		"MachinesUpToDate !RollingOut !Remediating !ScalingDown !ScalingUp !Paused !Deleting",
		"Ready Available CertificatesAvailable ControlPlaneComponentsHealthy EtcdClusterHealthy MachinesReady Resized"},
	"MachineDeployment": {"Available MachinesReady MachinesUpToDate !RollingOut !Remediating !ScalingDown !ScalingUp !Paused !Deleting",
		"Ready Available MachineSetReady"},
	"Machine": {"Available Ready UpToDate BootstrapConfigReady InfrastructureReady NodeHealthy NodeReady HealthCheckSucceeded " +
		"!Updating !Paused !Deleting", "Ready BootstrapReady HealthCheckSucceeded InfrastructureReady NodeHealthy"},
}

func conditions(names string, generation int) (list []rig.Object) {
	for _, name := range strings.Fields(names) {
		condition := rig.Object{"type": name, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
		if generation > 0 {
			maps.Copy(condition, rig.Object{"reason": name, "message": "", "observedGeneration": generation})
		}
		if name[0] == '!' {
			maps.Copy(condition, rig.Object{"type": name[1:], "status": "False", "reason": "Not" + name[1:]})
		}
		list = append(list, condition)
	}
	return list
}

func sample(kind, cluster, machine string) rig.Object {
	text := strings.NewReplacer("$CLUSTER", cluster, "$MACHINE", machine, "$WORKERS", fmt.Sprint(*workers),
		"$FILLER", strings.Repeat("0123456789abcdefghij", 20)).Replace(objectsYAML)
	object := rig.Filter(rig.ParseAll(text), func(o rig.Object) bool { return o.Str("kind") == kind })[0]
	object.Set("status.conditions", conditions(conditionNames[kind][0], 1))
	object.Set("status.deprecated.v1beta1.conditions", conditions(conditionNames[kind][1], 0))
	return object
}

// write has two field managers write the object and its status, as its creator and its controller would.
func write(in rig.Scope, object, owner rig.Object, labels rig.Object) rig.Object {
	object.Set("metadata.namespace", in.Namespace)
	maps.Copy(object.Map("metadata.labels"), labels)
	if owner != nil {
		object.Set("metadata.ownerReferences", []rig.Object{{"apiVersion": owner.Str("apiVersion"), "kind": owner.Str("kind"),
			"name": owner.Name(), "uid": owner.UID(), "controller": true, "blockOwnerDeletion": true}})
	}
	status := rig.Parse(rig.JSON(object.Map("status")))
	delete(object, "status")
	rig.Must(in.T, in.API.Apply(object))
	stored := &unstructured.Unstructured{Object: in.Get(object.Kind(), object.Name())}
	stored.Object["status"] = map[string]any(status)
	rig.Must(in.T, in.Client.Status().Update(ctx, stored, client.FieldOwner("manager")))
	return stored.Object
}

func controlPlaneMachine(cluster string, i int) string { return fmt.Sprintf("%s-cp-%05d", cluster, i) }
func workerMachine(cluster string, i int) string {
	return fmt.Sprintf("%s-md-0-7xk4q-%05d", cluster, i)
}

// addonEntries has the first addon at that version, and that many components in the values of each.
func addonEntries(owner, version string, components int) map[string]string {
	entries := map[string]string{}
	for _, addon := range addonNames {
		var entry strings.Builder
		fmt.Fprintf(&entry, "ChartName: %s\nChartVersion: %s\nRepositoryURL: https://charts.example.com\nValues:\n", addon, version)
		for i := range components {
			fmt.Fprintf(&entry, "  component%d: {replicas: 2, image: registry.example.com/mirror/%s, cluster: %s,"+
				" resources: {requests: {cpu: 100m, memory: 128Mi}}}\n", i, addon, owner)
		}
		entries[addon], version = entry.String(), firstVersion
	}
	return entries
}

const (
	firstVersion    = "1.2.3"
	usualComponents = 6
	usualWorkers    = 7
)

// writeCluster also writes the ConfigMap OWNER-addons, which the Cluster names.
func writeCluster(in rig.Scope, name, owner string) {
	in.ApplyConfigMap(owner+"-addons", addonEntries(owner, firstVersion, usualComponents))
	cluster := write(in, rig.Parse(strings.Replace(rig.JSON(sample("Cluster", name, "")), name+"-addons", owner+"-addons", 1)), nil, nil)
	plane := write(in, sample(kubeadm.Kind, name, ""), cluster, nil)
	write(in, sample("MachineDeployment", name, ""), cluster, nil)
	for i := range 3 {
		machine := sample("Machine", name, controlPlaneMachine(name, i))
		machine.Set("status.conditions", conditions(conditionNames["Machine"][0]+
			" APIServerPodHealthy ControllerManagerPodHealthy SchedulerPodHealthy EtcdPodHealthy EtcdMemberHealthy", 1))
		write(in, machine, plane, rig.Object{"cluster.x-k8s.io/control-plane": "", "cluster.x-k8s.io/control-plane-name": plane.Name()})
	}
	set := rig.Parse("{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, metadata: {name: %s-md-0-7xk4q, uid: %s}}", name, plane.UID())
	for i := range *workers {
		write(in, sample("Machine", name, workerMachine(name, i)), set, rig.Object{rig.DeploymentLabel: name + "-md-0",
			"cluster.x-k8s.io/set-name": set.Name(), "machine-template-hash": "2841937465-7xk4q", "topology.cluster.x-k8s.io/deployment-name": "md-0"})
	}
}

// gateRequest is what Cluster API 1.14 sends: the Cluster without its status and managedFields.
func gateRequest(in rig.Scope, name, version string) rig.Object {
	cluster := in.Get(rig.ClusterKind, name)
	delete(cluster, "status")
	delete(cluster.Map("metadata"), "managedFields")
	return rig.Object{"apiVersion": "hooks.runtime.cluster.x-k8s.io/v1alpha1", "kind": "AfterControlPlaneUpgradeRequest",
		"cluster": cluster, "kubernetesVersion": version, "workersUpgrades": []rig.Object{{"version": version}}}
}
