# One cluster's objects, with the fields that Cluster API 1.14, a kubeadm provider and CAAPH fill in.
# objects.go adds the conditions, and the API server adds managedFields.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: $CLUSTER
  finalizers: [cluster.cluster.x-k8s.io]
  labels: {cluster.x-k8s.io/cluster-name: $CLUSTER, topology.cluster.x-k8s.io/owned: "", environment: production, region: eu-west-1}
  annotations: {argocd.argoproj.io/tracking-id: "clusters:cluster.x-k8s.io/Cluster:$CLUSTER", runtime.cluster.x-k8s.io/pending-hooks: ""}
spec:
  clusterNetwork: {pods: {cidrBlocks: [192.168.0.0/16]}, services: {cidrBlocks: [10.128.0.0/12]}, serviceDomain: cluster.local}
  controlPlaneEndpoint: {host: $CLUSTER.k8s.example.com, port: 6443}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: $CLUSTER-cp}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInCluster, name: $CLUSTER-x7k2p}
  topology:
    classRef: {name: standard}
    version: v1.33.1
    controlPlane: {replicas: 3, metadata: {labels: {node-role: control-plane}}}
    workers:
      machineDeployments:
      - class: default-worker
        name: md-0
        replicas: $WORKERS
        metadata: {labels: {node.cluster.x-k8s.io/pool: general}}
        variables: {overrides: [{name: machine, value: {vcpus: 16, memory: 64Gi, disk: 200Gi, image: ubuntu-24.04-kube-v1.33.1}}]}
    variables:
    - name: clusterConfig
      value: {addons: {helmChartConfig: {configMapRef: {name: $CLUSTER-addons}}}, upgrade: {}}
    - name: machine
      value: {vcpus: 4, memory: 16Gi, disk: 80Gi, image: ubuntu-24.04-kube-v1.33.1, subnets: [vlan-210, vlan-211], bootType: uefi}
    - name: proxy
      value: {http: "http://proxy.example.com:3128", https: "http://proxy.example.com:3128", noProxy: [10.0.0.0/8, 192.168.0.0/16, .svc, .example.com]}
    - name: registries
      value: [{url: "https://registry.example.com/mirror", credentials: {secretRef: {name: registry-credentials}}}]
    - name: users
      value: [{name: operator, sudo: "ALL=(ALL) NOPASSWD:ALL", sshAuthorizedKeys: ["ssh-ed25519 $FILLER"]}]
    - name: oidc
      value: {issuerURL: "https://login.example.com/realms/platform", clientID: kubernetes, usernameClaim: email, groupsClaim: groups}
status:
  phase: Provisioned
  observedGeneration: 1
  initialization: {infrastructureProvisioned: true, controlPlaneInitialized: true}
  controlPlane: {desiredReplicas: 3, replicas: 3, upToDateReplicas: 3, readyReplicas: 3, availableReplicas: 3}
  workers: {desiredReplicas: $WORKERS, replicas: $WORKERS, upToDateReplicas: $WORKERS, readyReplicas: $WORKERS, availableReplicas: $WORKERS}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: $CLUSTER-cp
  finalizers: [kubeadm.controlplane.cluster.x-k8s.io]
  labels: {cluster.x-k8s.io/cluster-name: $CLUSTER, topology.cluster.x-k8s.io/owned: ""}
  annotations:
    cluster.x-k8s.io/cloned-from-groupkind: KubeadmControlPlaneTemplate.controlplane.cluster.x-k8s.io
    cluster.x-k8s.io/cloned-from-name: standard-control-plane
spec:
  replicas: 3
  version: v1.33.1
  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}
  machineTemplate:
    metadata: {labels: {cluster.x-k8s.io/cluster-name: $CLUSTER, topology.cluster.x-k8s.io/owned: "", node-role: control-plane}}
    spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInMachineTemplate, name: $CLUSTER-q8d4w}}
  kubeadmConfigSpec:
    clusterConfiguration:
      apiServer:
        certSANs: [localhost, 127.0.0.1, $CLUSTER.k8s.example.com]
        extraArgs:
        - {name: audit-log-path, value: /var/log/audit/kube-apiserver.log}
        - {name: audit-policy-file, value: /etc/kubernetes/audit-policy.yaml}
        - {name: oidc-issuer-url, value: "https://login.example.com/realms/platform"}
        - {name: profiling, value: "false"}
      controllerManager: {extraArgs: [{name: cloud-provider, value: external}]}
    files:
    - {path: /etc/kubernetes/audit-policy.yaml, permissions: "0600", content: $FILLER$FILLER$FILLER$FILLER}
    - {path: /etc/containerd/certs.d/_default/hosts.toml, permissions: "0600", content: $FILLER}
    initConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: cloud-provider, value: external}]}}
    joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: cloud-provider, value: external}]}}
    preKubeadmCommands: [systemctl daemon-reload, systemctl restart containerd]
status:
  version: v1.33.1
  observedGeneration: 1
  initialization: {controlPlaneInitialized: true}
  selector: cluster.x-k8s.io/cluster-name=$CLUSTER,cluster.x-k8s.io/control-plane
  replicas: 3
  readyReplicas: 3
  availableReplicas: 3
  upToDateReplicas: 3
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: $CLUSTER-md-0
  finalizers: [cluster.x-k8s.io/machinedeployment, machinedeployment.topology.cluster.x-k8s.io]
  labels: &pool {cluster.x-k8s.io/cluster-name: $CLUSTER, topology.cluster.x-k8s.io/deployment-name: md-0, topology.cluster.x-k8s.io/owned: ""}
  annotations: {machinedeployment.clusters.x-k8s.io/revision: "1"}
spec:
  clusterName: $CLUSTER
  replicas: $WORKERS
  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}
  selector: {matchLabels: *pool}
  template:
    metadata: {labels: *pool}
    spec:
      clusterName: $CLUSTER
      version: v1.33.1
      bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: $CLUSTER-md-0-h5v9c}}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInMachineTemplate, name: $CLUSTER-md-0-m2z6b}
status: {phase: Running, observedGeneration: 1, replicas: $WORKERS, readyReplicas: $WORKERS, availableReplicas: $WORKERS, upToDateReplicas: $WORKERS}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: $MACHINE
  finalizers: [machine.cluster.x-k8s.io]
  labels: {cluster.x-k8s.io/cluster-name: $CLUSTER, topology.cluster.x-k8s.io/owned: ""}
spec:
  clusterName: $CLUSTER
  version: v1.33.1
  providerID: standin://eu-west-1a/$MACHINE
  failureDomain: eu-west-1a
  deletion: {nodeDeletionTimeoutSeconds: 10}
  bootstrap: {dataSecretName: $MACHINE, configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfig, name: $MACHINE}}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: StandInMachine, name: $MACHINE}
status:
  phase: Running
  observedGeneration: 1
  lastUpdated: "2026-01-01T00:00:00Z"
  initialization: {bootstrapDataSecretCreated: true, infrastructureProvisioned: true}
  addresses: [{type: Hostname, address: $MACHINE}, {type: InternalIP, address: 10.20.30.40}, {type: InternalDNS, address: $MACHINE.example.com}]
  nodeRef: {name: $MACHINE}
  nodeInfo:
    architecture: amd64
    bootID: 5d0c6f0e-83a1-4b6e-9f0a-1c2d3e4f5a6b
    containerRuntimeVersion: containerd://2.1.4
    kernelVersion: 6.8.0-79-generic
    kubeProxyVersion: ""
    kubeletVersion: v1.33.1
    machineID: 0f1e2d3c4b5a69788796a5b4c3d2e1f0
    operatingSystem: linux
    osImage: Ubuntu 24.04.3 LTS
    systemUUID: 0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0
