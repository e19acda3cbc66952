# The Nutanix cloud controller and CSI driver for a Cluster named prod. The catalog supplies everything else.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prod-helm-addons-config
  labels: {clusterctl.cluster.x-k8s.io/move: ""}
immutable: true
data:
  nutanix-ccm: |
    ChartName: nutanix-cloud-provider
    ChartVersion: 0.4.2
    RepositoryURL: https://nutanix.github.io/helm/
  nutanix-storage-csi: |
    ChartName: nutanix-csi-storage
    ChartVersion: 3.2.0
    RepositoryURL: https://nutanix.github.io/helm-releases/
---
apiVersion: v1
kind: Secret
metadata:
  name: prod-ccm-credentials
  labels: {capstan/copy: "true", clusterctl.cluster.x-k8s.io/move: ""}
stringData:
  credentials: '[{"type": "basic_auth", "data": {"prismCentral": {"username": "USER", "password": "PASSWORD"}}}]'
---
apiVersion: v1
kind: Secret
metadata:
  name: prod-csi-credentials
  labels: {capstan/copy: "true", clusterctl.cluster.x-k8s.io/move: ""}
stringData:
  key: prism.example.com:9440:USER:PASSWORD
