# One of Cluster API's managers, as its release has it but for the permissions and the certificate.
apiVersion: v1
kind: Secret
metadata: {name: {{ .Name }}}
stringData: {tls.crt: {{ printf "%q" .Cert }}, tls.key: {{ printf "%q" .Key }}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Name }}}
spec:
  selector: {app: {{ .Name }}}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Name }}}
spec:
  selector: {matchLabels: {app: {{ .Name }}}}
  template:
    metadata: {labels: {app: {{ .Name }}}}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: manager
          image: lab.test/{{ .Name }}:1
          args: [--leader-elect, --webhook-cert-dir=/tls, --diagnostics-address=0{{ range .Args }}, "{{ . }}"{{ end }}]
          readinessProbe: {httpGet: {path: /readyz, port: 9440}, periodSeconds: 2}
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: {{ .Name }}}}]
