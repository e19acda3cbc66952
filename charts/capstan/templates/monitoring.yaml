{{- $name := include "capstan.name" . -}}
{{- $ownSeries := printf "job=%q, namespace=%q" $name .Release.Namespace -}}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "capstan.labels" . | fromYaml) (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "capstan.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "capstan.labels" . | fromYaml) (.Values.alerts.labels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace `job="capstan"` $ownSeries | nindent 2 }}
{{- end }}
{{- if dig "dashboard" "enabled" false .Values.AsMap }}
{{- /* Grafana tells several releases' dashboards apart by uid and title, and its sidecar by the key. */}}
{{- $release := print .Release.Namespace "." $name }}
{{- $dashboard := .Files.Get "files/dashboard.json" | replace `job=\"capstan\"` (replace `"` `\"` $ownSeries) | fromJson }}
{{- $_ := set $dashboard "uid" (print "capstan-" (sha256sum $release | trunc 12)) }}
{{- $_ = set $dashboard "title" (printf "Capstan (%s/%s)" .Release.Namespace .Release.Name) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "capstan.labels" . | fromYaml) (.Values.dashboard.labels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ $release }}.json: {{ toRawJson $dashboard | quote }}
{{- end }}
