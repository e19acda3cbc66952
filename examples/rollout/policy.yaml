# Carries every change through the Clusters labelled fleet=edge: the canaries first and, once they have run it in good
# health for an hour, the rest, two at a time. See docs/rollouts.md.
apiVersion: capstan.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: edge
spec:
  clusterSelector:
    matchLabels: {fleet: edge}
  waves:
    - name: canary
      selector:
        matchLabels: {ring: canary}
      soak: 1h
    - name: main # no selector: all the rest
      maxConcurrent: 2
