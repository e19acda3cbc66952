# Like replicated storage: a pod on each worker, which takes a while to recover. It has no disruption budget.
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  replicas: 2
  minReadySeconds: 20
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: store}}}
      containers: [{name: store, image: "lab.test/pause:1"}]
