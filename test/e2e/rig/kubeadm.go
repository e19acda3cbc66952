package rig

import "sync"

// The kinds of Cluster API's kubeadm providers.
var (
	KubeadmControlPlane = Kind{Group: ControlPlane.Group, Version: "v1beta2", Kind: "KubeadmControlPlane"}
	KubeadmConfig       = Kind{Group: BootstrapConfig.Group, Version: "v1beta2", Kind: "KubeadmConfig"}
)

var kubeadmManagers = []Manager{
	CAPI114.Core,
	{Name: "kubeadm-bootstrap", Module: capiModule, Package: "bootstrap/kubeadm"},
	{Name: "kubeadm-control-plane", Module: capiModule, Package: "controlplane/kubeadm", ClientCertificate: true,
		Args: []string{"--feature-gates=ClusterTopology=true,InPlaceUpdates=true"}},
}

// Kubeadm is a management cluster with Cluster API's kubeadm providers, and without CAAPH. It is apart from Shared
// because KubeadmControlPlane's manager does not start while an ExtensionConfig is undiscovered, as some there are.
var Kubeadm = sync.OnceValue(func() *Management {
	for _, manager := range kubeadmManagers {
		manager.binary(&program)
	}
	m := startServers(&program, CAPI114)
	for _, manager := range kubeadmManagers {
		m.AddManager(manager)
	}
	m.RunControllers(&program, "garbagecollector")
	return m
})

// UseKubeadm does for a Cluster what kubeadm would on its nodes, as far as KubeadmControlPlane looks, and returns the
// spec with the real providers in place of the stand-ins. etcd is external, so that nothing asks for its health.
func (e *Env) UseKubeadm(spec ClusterSpec, maxSurge int) ClusterSpec {
	e.T.Helper()
	for _, name := range []string{"etcd", "apiserver-etcd-client"} {
		pair := Issue(name)
		data := Object{"tls.crt": pair.Cert, "tls.key": pair.Key}
		if name == "etcd" {
			data = Object{"tls.crt": CA().Cert}
		}
		e.Apply(`{apiVersion: v1, kind: Secret, type: cluster.x-k8s.io/secret, stringData: %s,
			metadata: {name: %s-%s, labels: {cluster.x-k8s.io/cluster-name: %[2]s}}}`, JSON(data), spec.Name, name)
	}

	system := e.WorkloadServer.In(e.T, "kube-system")
	Must(e.T, system.ensure(Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config},
		data: {ClusterConfiguration: "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration"}}`)))
	e.Record(e.API, KubeadmControlPlane)
	started := map[string]bool{}
	e.Run("static pods", func() error {
		return each(e.Cached(Machine), func(machine Object) (err error) {
			if machine.Owner(KubeadmControlPlane) != "" && !started[machine.Name()] {
				err = e.reportStaticPods(machine.Name(), true)
				started[machine.Name()] = err == nil
			}
			return err
		})
	})

	e.readCertificates(spec.RenewedAt)

	edit := spec.Edit
	spec.MachineInfrastructure = true
	spec.Edit = func(object Object) {
		toKubeadm(object, maxSurge)
		if edit != nil {
			edit(object)
		}
	}
	return spec
}

func kubeadmPlaneSpec(maxSurge int) Object {
	return Parse(`
rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: %d}}}
kubeadmConfigSpec:
  clusterConfiguration:
    etcd: {external: {endpoints: ["https://etcd.invalid:2379"], caFile: /ca.crt, certFile: /tls.crt, keyFile: /tls.key}}`, maxSurge)
}

// CertificatesExpiry is the annotation of a Machine or its KubeadmConfig that says when its certificates end.
const CertificatesExpiry = "machine.cluster.x-k8s.io/certificates-expiry"

// RenewedExpiry is that date on a node that runs ClusterSpec.RenewedAt.
const RenewedExpiry = "2101-01-01T00:00:00Z"

const firstExpiry = "2100-01-01T00:00:00Z"

// readCertificates stands in for KubeadmControlPlane's look at a node's certificate, which needs a kubelet. Like that, it
// looks only while the KubeadmConfig has no date, as after each upgrade.
func (e *Env) readCertificates(renewedAt string) {
	e.Record(e.API, KubeadmConfig)
	e.Run("certificates", func() error {
		return each(e.Cached(KubeadmConfig), func(config Object) error {
			node := e.CachedObject(Node, e.NodeName(config.Name()))
			if node == nil || config.Has(CertificatesExpiry) {
				return nil
			}
			date := firstExpiry
			if renewedAt != "" && node.Kubelet() == renewedAt {
				date = RenewedExpiry
			}
			return e.API.Annotate(config, Object{CertificatesExpiry: date})
		})
	})
}

func toKubeadm(object Object, maxSurge int) {
	// Given the date, KubeadmControlPlane does not ask the node's API server for its certificate.
	expiry := Object{CertificatesExpiry: firstExpiry}
	switch object.Str("kind") {
	case TemplateOf(ControlPlane).Kind:
		object.Set("kind", TemplateOf(KubeadmControlPlane).Kind)
		object.Set("spec.template.spec", kubeadmPlaneSpec(maxSurge))
	case TemplateOf(BootstrapConfig).Kind:
		object.Set("kind", TemplateOf(KubeadmConfig).Kind)
		object.Set("spec.template.spec", Parse("preKubeadmCommands: [sync]"))
	case ClusterClass.Kind:
		object.Set("spec.controlPlane.templateRef.kind", TemplateOf(KubeadmControlPlane).Kind)
		object.Set("spec.controlPlane.metadata.annotations", expiry)
		object.Items("spec.workers.machineDeployments")[0].Set("bootstrap.templateRef.kind", TemplateOf(KubeadmConfig).Kind)

	// The rest are a Cluster's without a class.
	case ControlPlane.Kind:
		spec := kubeadmPlaneSpec(maxSurge)
		spec.Set("version", object.At("spec.version"))
		spec.Set("replicas", object.At("spec.replicas"))
		spec.Set("machineTemplate.metadata.annotations", expiry)
		spec.Set("machineTemplate.spec.infrastructureRef", API{}.Ref(TemplateOf(InfraMachine), object.Name()))
		object.Set("kind", KubeadmControlPlane.Kind)
		object.Set("spec", spec)
	case MachineDeployment.Kind:
		object.Set("spec.template.spec.bootstrap.configRef.kind", TemplateOf(KubeadmConfig).Kind)
	case ClusterKind.Kind:
		if object.At("spec.controlPlaneRef") != nil {
			object.Set("spec.controlPlaneRef.kind", KubeadmControlPlane.Kind)
		}
	}
}
