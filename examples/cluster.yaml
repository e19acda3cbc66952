# A Cluster of the class in clusterclass.yaml, and the addons that it names.
#
# To upgrade, raise spec.topology.version and, in the same edit, name a ConfigMap with newer charts. The addons go
# first, then the control plane in place, one Machine at a time, and only then the workers.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prod-addons-v1
immutable: true
data:
  cilium: |
    ChartName: cilium
    ChartVersion: 1.19.4
    RepositoryURL: https://helm.cilium.io/
    Namespace: kube-system
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
spec:
  topology:
    classRef:
      name: capstan-example
    version: v1.33.1
    controlPlane:
      replicas: 3
    workers:
      machineDeployments:
        - class: worker
          name: md-0
          replicas: 2
    variables:
      - name: clusterConfig
        value:
          addons:
            helmChartConfig:
              configMapRef:
                name: prod-addons-v1
          upgrade:
            inPlace:
              kubeadm: {} # on Canonical Kubernetes leave this out, and the k8s snap is refreshed
              machineTimeout: 30m
