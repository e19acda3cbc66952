apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: LabClusterTemplate
metadata: {name: lab}
spec: {template: {spec: {site: lab}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: LabMachineTemplate
metadata: {name: lab}
spec: {template: {spec: {site: lab}}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata: {name: lab}
spec:
  template:
    spec:
      rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: {{ if .Rollout }}0{{ else }}1{{ end }}}}}
      kubeadmConfigSpec:
        clusterConfiguration:
          {{- if gt .ControlPlane 1 }}
          encryptionAlgorithm: ECDSA-P256 # It takes less CPU time. The small clusters keep the default, RSA.
          {{- end }}
          apiServer:
            extraArgs:
              # Open watches would keep a stopping API server alive until the kubelet kills it.
              - {name: shutdown-watch-termination-grace-period, value: 2s}
              # Before the kubelet starts a new etcd it deletes the mirror pod, through the API server that has none.
              - {name: request-timeout, value: 10s}
              - {name: enable-priority-and-fairness, value: "false"} # It costs CPU time.
          etcd:
            local:
              extraArgs:
                - {name: listen-metrics-urls, value: "http://0.0.0.0:2381"} # also serves /health
                - {name: heartbeat-interval, value: "250"} # Many members share a few cores.
                - {name: election-timeout, value: "2500"}
        initConfiguration: &node
          nodeRegistration:
            ignorePreflightErrors: [SystemVerification] # It asks for cgroup controllers.
            {{- if .Untainted }}
            taints: []
            {{- end }}
        joinConfiguration: *node
        preKubeadmCommands: ["[ ! -e /run/kubeadm/kubeadm.yaml ] || cat /etc/kubernetes/components.yaml >>/run/kubeadm/kubeadm.yaml"]
        files:
          - path: /etc/kubernetes/components.yaml
            content: |
              --- # A node has no cgroup controllers, and shares the host's kernel and disk.
              apiVersion: kubelet.config.k8s.io/v1beta1
              kind: KubeletConfiguration
              cgroupDriver: cgroupfs
              cgroupsPerQOS: false
              featureGates: {KubeletInUserNamespace: true}
              failSwapOn: false
              maxOpenFiles: 4096
              imageGCHighThresholdPercent: 100
              evictionHard: {nodefs.available: 1Mi}
              syncFrequency: 10s # kubeadm waits for a mirror pod, which the kubelet tries this often to write.
              --- # Any other value would set the size of the host's connection table.
              apiVersion: kubeproxy.config.k8s.io/v1alpha1
              kind: KubeProxyConfiguration
              conntrack: {maxPerCore: 0}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {name: lab}
spec: {template: {spec: {joinConfiguration: {nodeRegistration: {ignorePreflightErrors: [SystemVerification]}}}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: lab}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: LabClusterTemplate, name: lab}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: lab}
    machineInfrastructure: &machine
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: LabMachineTemplate, name: lab}
    naming: {template: control-plane}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: lab}
        infrastructure: *machine
        naming: {template: worker}
        rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}
  variables: {{ .Schema }}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: metal
  annotations: {example.com/made-by: the rig} # Cluster API can clear the annotations of a Cluster that had none.
spec:
  clusterNetwork: {services: {cidrBlocks: [{{ .Services }}]}}
  topology:
    classRef: {name: lab}
    version: {{ .Old }}
    controlPlane: {replicas: {{ .ControlPlane }}}
    {{- if .Workers }}
    workers: {machineDeployments: [{class: worker, name: general, replicas: {{ .Workers }}}]}
    {{- end }}
    variables: {{ .Variables }}
