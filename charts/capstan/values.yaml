image:
  # Required. No image is published: build the Dockerfile and push it to a registry of yours.
  repository: ""
  # Default: the chart's appVersion. It may end in a digest: 0.2.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# Every replica answers hooks; the one that holds the Lease acts.
replicas: 2

# Serve the Clusters of this namespace alone, with permissions there alone. Default: all namespaces.
watchNamespace: ""

# Also serve Cluster API's in-place hooks (1.12 or later, with its InPlaceUpdates gate).
inPlaceHooks: false

# Such as "1.12". Default: detected from Cluster API's CRDs.
clusterAPIVersion: ""

# API groups of control-plane providers, besides controlplane.cluster.x-k8s.io.
extraControlPlaneGroups: []

# Requests a second that Capstan's reconcilers may make to the management cluster. 0 is no limit. Default: 200.
kubeAPIQPS: null

crd:
  # Whether this release installs and updates the RolloutPolicy CRD. auto: unless it is there and belongs to something
  # else, such as another release. Neither false nor an uninstall deletes it.
  install: auto

extensionConfig:
  # Without it Cluster API calls no hook, so no topology upgrade is gated or done in place.
  enabled: true
  # The namespaces whose Clusters get the hooks. The default is all that Capstan serves: a Cluster left out by
  # mistake would upgrade ungated, and nothing would say so.
  namespaceSelector: {}

tls:
  # A Secret with tls.crt and tls.key, valid for <service>.<namespace>.svc, and their issuer in ca.crt.
  # The Service has the release's name, with -capstan added unless that holds it. Default: cert-manager makes one.
  existingSecret: ""
  # A Secret whose ca.crt must have signed the certificate of whoever calls a hook. Default: anyone may call.
  clientCASecret: ""

catalog:
  # With false, a ConfigMap of that name is yours to keep, or to do without.
  create: true
  name: default-helm-addons-config
  # Entries to add to those in files/catalog.yaml, or to put in their place, each as text. "" drops one.
  entries: {}
  # Becomes the RepositoryURL of every entry: oci://example.com/charts or https://example.com/charts.
  mirror: ""
  # For an OCI mirror: Secrets in the release's namespace, with the keys config.json and ca.crt.
  mirrorCredentialsSecret: ""
  mirrorCASecret: ""

# How often to restore Secrets that addons copy to workload clusters, such as 10m. Each time costs a few requests for
# each Cluster that has some. Default: only when a source, an entry or the Kubernetes version changes.
secretCheckInterval: ""

admissionPolicy:
  # Refuses an edit that takes the label cluster.x-k8s.io/cluster-name from a Cluster with addons, since CAAPH would
  # uninstall them all. It needs Kubernetes 1.30 in the management cluster, and is left out before that.
  enabled: true

logging:
  format: text # or json
  verbosity: 0

# docs/performance.md has the measurements behind these.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

nodeSelector: {}
affinity: {}
# Cluster API's own managers have the same: a management cluster may have no other nodes.
tolerations:
  - key: node-role.kubernetes.io/control-plane
    effect: NoSchedule
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# Further environment variables, such as HTTPS_PROXY and NO_PROXY, as in a container. They override those in
# files/environment.yaml.
env: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers. The core manager calls hooks, and the kubeadm one calls CanUpdateMachine.
  hooksFrom:
    - namespaceSelector:
        matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values: [capi-system, capi-kubeadm-control-plane-system]
  metricsFrom:
    - namespaceSelector: {}

# Both need the Prometheus Operator. The labels are those that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# Also report one series for each Cluster that Capstan manages, with the state of its nodes and addons.
clusterMetrics: false

# A ConfigMap for Grafana's dashboard sidecar. It has the label grafana_dashboard: "1", and those given here.
dashboard:
  enabled: false
  labels: {}
  annotations: {}
