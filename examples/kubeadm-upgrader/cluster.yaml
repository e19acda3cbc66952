# A kubeadm Cluster that keeps every Machine when spec.topology.version is raised, with an upgrader image of your own.
# `kubeadm: {}` in place of `job` needs none. See docs/kubeadm.md.
#
# The workers need Capstan's --in-place-hooks, and Cluster API's feature gate InPlaceUpdates.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: metal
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
          name: general
          replicas: 2
          rollout:
            # With the default strategy, Cluster API creates one Machine before it upgrades any.
            strategy: &no-spare-machine
              type: RollingUpdate
              rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
        - class: worker
          name: storage
          replicas: 1
          rollout:
            strategy: *no-spare-machine
    variables:
      - name: clusterConfig
        value:
          upgrade:
            inPlace:
              job:
                image: registry.example.com/kubeadm-upgrader:{version}
                # A Secret in the workload cluster's namespace capstan-system.
                imagePullSecrets: [{name: registry}]
                # KubeadmControlPlane upgrades kube-proxy. kubeadm has this phase from 1.32.
                args: [--skip-phases=addon/kube-proxy]
                env: [{name: BIN_DIR, value: /usr/bin}]
              machineTimeout: 20m
