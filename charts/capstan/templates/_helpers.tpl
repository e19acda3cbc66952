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

{{/* Who else has installed the CRD, if anyone. Helm refuses a release that holds an object of another's. */}}
{{- define "capstan.otherCRDOwner" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "rolloutpolicies.capstan.cluster.x-k8s.io" -}}
  {{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . -}}
  {{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . -}}
  {{- if not $name -}}
    an install without Helm
  {{- else if or (ne $name $.Release.Name) (ne $namespace $.Release.Namespace) -}}
    the release {{ $name }} in {{ $namespace }}
  {{- end -}}
{{- end -}}
{{- end }}
