apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: network
spec:
  selector:
    matchLabels: {app: network}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ .Values.atOnce | default 2 }}}
  template:
    metadata:
      labels: {app: network, version: {{ .Chart.Version | quote }}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        - name: connect
          image: lab.test/busybox:1
          command: [sh, -c, {{ .Files.Get "connect.sh" | quote }}]
          env: [{name: NODE_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          startupProbe: {exec: {command: [test, -e, /tmp/connected]}, periodSeconds: 1, failureThreshold: 120}
          volumeMounts: [{name: cni, mountPath: /cni}]
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}]
