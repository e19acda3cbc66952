# Health checks for Flux 2.5 or later. docs/pipelines.md explains them. Copy healthCheckExprs into your own Kustomization.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: clusters
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./clusters
  prune: false
  interval: 10m
  wait: true
  timeout: 2h
  # Flux waits for status.observedGeneration by itself. Then it tries inProgress, failed and current, in that order.
  healthCheckExprs:
    # Flux goes by the group and the kind, so this serves v1beta1 too. There the conditions are in two lists.
    # [VALUE].all(name, ...) gives a value a name.
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      # The Cluster is paused or going, or Capstan manages it and has yet to report on the last edit.
      inProgress: >-
        has(metadata.deletionTimestamp) || spec.?paused.orValue(false) ||
        metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() ||
        [(status.?conditions.orValue([]) + status.?v1beta2.?conditions.orValue([])).filter(c,
          c.type in ['CapstanNodesUpToDate', 'CapstanAddonsReady'])].all(own, size(own) > 0
          ? own.all(c, c.type == own[0].type) ||
            own.exists(c, c.?observedGeneration.orValue(metadata.generation) != metadata.generation)
          : metadata.?annotations[?'capstan/config'].hasValue() ||
            spec.?topology.?variables.orValue([]).exists(v, v.name in ['capstan', 'clusterConfig'] &&
              type(v.value) == map && (has(v.value.upgrade) || has(v.value.maintenance) ||
                has(v.value.addons) && type(v.value.addons) == map &&
                (has(v.value.addons.helmChartConfig) || has(v.value.addons.charts)))))
      failed: >-
        status.?phase.orValue('') == 'Failed' ||
        (status.?conditions.orValue([]) + status.?v1beta2.?conditions.orValue([])).exists(c,
          c.type in ['CapstanNodesUpToDate', 'CapstanAddonsReady'] && c.?reason.orValue('') == 'Failed')
      # Ready counts only where Cluster API is too old to report Available.
      current: >-
        [status.?conditions.orValue([]) + status.?v1beta2.?conditions.orValue([])].all(conditions,
          conditions.exists(c, c.type in ['Available', 'Ready'] && c.status == 'True') &&
          conditions.all(c, c.status == 'True' || !(c.type in ['Available', 'CapstanNodesUpToDate', 'CapstanAddonsReady'])))
    - apiVersion: capstan.cluster.x-k8s.io/v1alpha1
      kind: RolloutPolicy
      failed: status.?state.orValue('') in ['Halted', 'Invalid']
      current: status.?state.orValue('') == 'Settled'
