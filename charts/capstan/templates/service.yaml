apiVersion: v1
kind: Service
metadata:
  name: {{ include "capstan.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  selector: {{- include "capstan.selectorLabels" . | nindent 4 }}
  ports:
    - name: hooks
      port: 443
      targetPort: hooks
    - name: metrics
      port: 8080
      targetPort: metrics
