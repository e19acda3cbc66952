# The addon catalog: the data of the ConfigMap default-helm-addons-config. A cluster's own entry overrides these field
# by field. Nothing here is installed until a cluster names it. The release names and namespaces are those that CAREN
# uses, so that its releases can be adopted.

cilium: |
  ChartName: cilium
  ChartVersion: 1.19.4
  RepositoryURL: https://helm.cilium.io/
  ReleaseName: cilium
  Namespace: kube-system
  Values:
    ipam:
      mode: kubernetes # the Cluster's pod network, not the chart's own 10.0.0.0/8

calico: &calico |
  ChartName: tigera-operator
  ChartVersion: v3.31.4
  RepositoryURL: https://docs.tigera.io/calico/charts
  ReleaseName: tigera-operator
  Namespace: tigera-operator
  NamespaceLabels:
    pod-security.kubernetes.io/enforce: privileged
  Values: # the network alone, without the flow log and its web console
    goldmane:
      enabled: false
    whisker:
      enabled: false

metallb: |
  ChartName: metallb
  ChartVersion: 0.15.3
  RepositoryURL: https://metallb.github.io/metallb
  ReleaseName: metallb
  Namespace: metallb-system
  NamespaceLabels:
    pod-security.kubernetes.io/enforce: privileged
  Values:
    controller:
      tolerations: # so that it also runs in a cluster without workers
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule

node-feature-discovery: &node-feature-discovery |
  ChartName: node-feature-discovery
  ChartVersion: 0.18.3
  RepositoryURL: https://kubernetes-sigs.github.io/node-feature-discovery/charts
  ReleaseName: node-feature-discovery
  Namespace: node-feature-discovery
  NamespaceLabels:
    pod-security.kubernetes.io/enforce: privileged
  Values:
    gc:
      tolerations: # so that it also runs in a cluster without workers
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
    worker:
      tolerations: # label every node
        - operator: Exists
          effect: NoSchedule

# CAREN's keys for those two.
tigera-operator: *calico
nfd: *node-feature-discovery

nutanix-ccm: |
  ChartName: nutanix-cloud-provider
  ChartVersion: 0.6.2
  RepositoryURL: https://nutanix.github.io/helm/
  ReleaseName: nutanix-ccm
  Namespace: kube-system
  Secrets:
    - From: "{cluster}-ccm-credentials"
      Name: nutanix-ccm-credentials
  ValuesTemplate: |
    {{- $prism := .InfraCluster.spec.prismCentral }}
    {{- $api := .Cluster.spec.controlPlaneEndpoint }}
    {{- if not $prism }}{{ fail "the NutanixCluster has no spec.prismCentral" }}{{ end }}
    prismCentralEndPoint: {{ $prism.address | quote }}
    prismCentralPort: {{ $prism.port | default 9440 }}
    prismCentralInsecure: {{ $prism.insecure | default false }}
    {{- /* A bundle of kind ConfigMap has no data here, and CAAPH cannot look it up. */}}
    {{- with dig "additionalTrustBundle" "data" "" $prism }}
    {{ printf "prismCentralAdditionalTrustBundle: %q" (b64enc .) }}
    {{- end }}
    {{- /* The control plane's virtual IP is no node's own address. */}}
    {{- if regexMatch "^[0-9.]+$|:" $api.host }}
    {{ printf "ignoredNodeIPs: [%q]" $api.host }}
    {{- end }}
    {{- /* It starts before the network does, when the kubernetes Service may not answer. */}}
    {{ printf "extraEnv: [{name: KUBERNETES_SERVICE_HOST, value: %q}, {name: KUBERNETES_SERVICE_PORT, value: '%v'}]" $api.host $api.port }}
  Values:
    createSecret: false
    secretName: nutanix-ccm-credentials

nutanix-storage-csi: |
  ChartName: nutanix-csi-storage
  ChartVersion: 3.7.1
  RepositoryURL: https://nutanix.github.io/helm-releases/
  ReleaseName: nutanix-csi
  Namespace: ntnx-system
  NamespaceLabels:
    pod-security.kubernetes.io/enforce: privileged
  Secrets:
    - From: "{cluster}-csi-credentials"
      Name: nutanix-csi-credentials
  ValuesTemplate: |
    prismCentralEndPoint: {{ .InfraCluster.spec.prismCentral.address | quote }}
  Values:
    createPrismCentralSecret: false
    createSecret: false
    createVolumeSnapshotClass: false # the install would fail in a cluster without the snapshot CRDs
    pcSecretName: nutanix-csi-credentials
    tolerations:
      - operator: Exists
        effect: NoSchedule
