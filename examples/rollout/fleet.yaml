# Two Clusters for policy.yaml, of the class in ../clusterclass.yaml, and the ConfigMap that they share. An edit of the
# ConfigMap reaches edge-1, a canary, an hour before edge-3.
apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-addons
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
  name: edge-1
  labels:
    cluster.x-k8s.io/cluster-name: edge-1
    fleet: edge
    ring: canary
spec:
  topology:
    classRef:
      name: capstan-example
    version: v1.33.1
    controlPlane:
      replicas: 1
    variables:
      - name: clusterConfig
        value:
          addons:
            helmChartConfig:
              configMapRef: {name: edge-addons}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: edge-3
  labels:
    cluster.x-k8s.io/cluster-name: edge-3
    fleet: edge
spec:
  topology:
    classRef:
      name: capstan-example
    version: v1.33.1
    controlPlane:
      replicas: 1
    variables:
      - name: clusterConfig
        value:
          addons:
            helmChartConfig:
              configMapRef: {name: edge-addons}
