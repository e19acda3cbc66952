# A ClusterClass for Canonical Kubernetes, with its control-plane template.
#
# CK8sControlPlane names its Machines' template in a field that Cluster API does not know. So this class has no
# controlPlane.machineInfrastructure, with which the control plane would be refused, and the control-plane template
# names the Machines' template itself. Class patches do not reach that template, and every Cluster of the class shares it.
#
# The Docker templates and the CK8sConfigTemplate are not in this file. Use your own providers' in their place.
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: CK8sControlPlaneTemplate
metadata:
  name: capstan-canonical
spec:
  template:
    spec:
      machineTemplate:
        infrastructureTemplate:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
          kind: DockerMachineTemplate
          name: capstan-canonical
      # Leave `channel` out. Machines that join later would stay on it after an upgrade.
      spec:
        airGapped: false
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: capstan-canonical
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: DockerClusterTemplate
      name: capstan-canonical
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: CK8sControlPlaneTemplate
      name: capstan-canonical
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: CK8sConfigTemplate
            name: capstan-canonical
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: DockerMachineTemplate
            name: capstan-canonical
  # Capstan supplies the variable clusterConfig. clusterclass.yaml shows the other way, with the schema written out.
  patches:
    - name: capstan
      external:
        discoverVariablesExtension: discover-variables.capstan
        generatePatchesExtension: generate-patches.capstan
        validateTopologyExtension: validate-topology.capstan
