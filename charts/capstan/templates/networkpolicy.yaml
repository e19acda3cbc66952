{{- /* Egress stays open: workload clusters' API servers may be anywhere. The kubelet's probes are always let in. */ -}}
{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "capstan.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "capstan.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: hooks
      from: {{- toYaml .Values.networkPolicy.hooksFrom | nindent 8 }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: metrics
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
