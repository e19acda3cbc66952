# A pod takes a while to answer, so requests fail if a drain takes both at once.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: shop}}}
      terminationGracePeriodSeconds: 7
      containers:
        - name: shop
          image: lab.test/busybox:1
          command: [sh, -c, "hostname >/tmp/index.html && sleep 8 && exec httpd -f -p 8080 -h /tmp"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle: {preStop: {sleep: {seconds: 5}}} # until every kube-proxy has heard that it is going
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: NodePort
  selector: {app: shop}
  ports: [{port: 8080, nodePort: 30080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: shop}}
