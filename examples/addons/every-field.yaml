# Each field of an entry at work. Check it with:
#   capstan validate --catalog charts/capstan/files/catalog.yaml examples/addons/every-field.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: prod-addons-v2
immutable: true
data:
  # The catalog has the rest. This version waits until every node runs Kubernetes 1.33.
  cilium: |
    ChartVersion: 1.19.4
    MinNodeVersion: "1.33"
    Adopt: true
    Values:
      hubble: {enabled: false}
    ValuesTemplate: |
      k8sServiceHost: {{ .Cluster.spec.controlPlaneEndpoint.host | quote }}
      k8sServicePort: {{ .Cluster.spec.controlPlaneEndpoint.port }}
  # A chart of your own, from a private registry.
  agent: |
    ChartName: agent
    ChartVersion: 2.1.0
    RepositoryURL: oci://registry.example.com/charts
    CredentialsSecret: registry-login
    CASecret: registry-ca
    ReleaseName: monitoring-agent
    Namespace: monitoring
    NamespaceLabels:
      pod-security.kubernetes.io/enforce: baseline
    Secrets:
      - From: "{cluster}-agent-token"
        Name: agent-token
    DependsOn: [cilium]
    MinControlPlaneVersion: "1.32"
    AllowReinstall: true
    Options:
      atomic: true
      timeout: 5m
  # Uninstalled. Leaving the key out would leave it installed.
  metallb: |
    Enabled: false
