package nodes

import (
	"slices"

	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

const managersNamespace = "capi-system"

// installClusterAPI runs the managers in pods of the cluster itself.
func (c *Cluster) installClusterAPI() {
	system := c.Workload(managersNamespace)
	system.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]`, managersNamespace)
	c.workload.InstallSchemaless(lab.ClusterKind, lab.MachineKind)
	for _, manager := range rig.KubeadmManagers() {
		c.workload.InstallForPod(manager, managersNamespace)
	}
	for _, manager := range rig.KubeadmManagers() {
		system.Apply(c.manifest("manager.yaml", struct {
			rig.Manager
			rig.KeyPair
		}{manager, rig.IssueFor(manager.Name + "." + managersNamespace + ".svc")}))
	}
	for _, manager := range rig.KubeadmManagers() {
		c.insist(manager.Name+" runs", func() error { return available(system.API, manager.Name) })
	}
}

// Each kind comes after those that own it.
var movedKinds = []rig.Kind{
	rig.ClusterClass, rig.ClusterKind, rig.TemplateOf(lab.ClusterKind), rig.TemplateOf(rig.KubeadmControlPlane),
	lab.ClusterKind, rig.KubeadmControlPlane, rig.MachineDeployment, rig.TemplateOf(lab.MachineKind), rig.TemplateOf(rig.KubeadmConfig),
	rig.MachineSet, rig.Machine, lab.MachineKind, rig.KubeadmConfig, rig.Secret,
}

// moveIntoItself does what `clusterctl move` does: it pauses the Cluster, and copies its objects with their owners
// and field managers. The originals stay paused.
func (c *Cluster) moveIntoItself() {
	c.edit("spec: {paused: true}")
	c.Env.Await("the Cluster is paused", func() bool {
		return rig.Every(slices.Concat(c.Env.List(rig.KubeadmControlPlane), c.Env.List(rig.Machine)), func(o rig.Object) bool { return o.Is("Paused") })
	})
	c.stopProvider()

	target, uids := c.Workload(c.Env.Namespace), map[string]string{}
	target.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", target.Namespace)
	for _, kind := range movedKinds {
		for _, object := range c.Env.List(kind) {
			uids[object.UID()] = c.copyTo(target.API, object, uids)
		}
	}
	c.management.Store(c.workload)
	c.Network.Provide(target.API)
	c.edit("spec: {paused: false}")
}

func (c *Cluster) copyTo(target rig.API, original rig.Object, uids map[string]string) (uid string) {
	object := rig.Parse(rig.JSON(original))
	for _, field := range []string{"uid", "resourceVersion", "managedFields"} {
		delete(object.Map("metadata"), field)
	}
	for _, owner := range object.Items("metadata.ownerReferences") {
		if owner["uid"] = uids[owner.Str("uid")]; owner["uid"] == "" {
			c.T.Fatalf("%s %s is moved before its owner, a %s", object.Str("kind"), object.Name(), owner.Str("kind"))
		}
	}
	c.insist(object.Name()+" is copied", func() error {
		created, err := target.Create(object)
		uid = created.UID()
		return err
	})
	rig.Must(c.T, target.Patch(object, rig.Object{"metadata": rig.Object{"managedFields": original.At("metadata.managedFields")}}))
	return uid
}
