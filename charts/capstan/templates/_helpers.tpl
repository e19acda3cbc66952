{{/* The name of most objects. It leaves room for the longest suffix within 63 characters. */}}
{{- define "capstan.name" -}}
{{- contains "capstan" .Release.Name | ternary .Release.Name (print .Release.Name "-capstan") | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "capstan.selectorLabels" -}}
app.kubernetes.io/name: capstan
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "capstan.labels" -}}
{{ include "capstan.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "capstan.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (print (include "capstan.name" .) "-tls") -}}
{{- end }}

{{- define "capstan.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "capstan.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
