apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "capstan.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "capstan.selectorLabels" . | nindent 6 }}
