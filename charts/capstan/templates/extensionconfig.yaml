{{- /*
An ordinary resource, not a Helm hook. A post-install hook would appear only once the pods are ready, but it would
outlive the release, and each upgrade would delete and recreate it: for that moment no upgrade would be gated.
*/ -}}
{{- if .Values.extensionConfig.enabled -}}
{{- $selector := deepCopy (.Values.extensionConfig.namespaceSelector | default dict) -}}
{{- with .Values.watchNamespace -}}
  {{- $served := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (list .) -}}
  {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $served) -}}
{{- end -}}
apiVersion: runtime.cluster.x-k8s.io/{{ .Capabilities.APIVersions.Has "runtime.cluster.x-k8s.io/v1beta2" | ternary "v1beta2" "v1alpha1" }}
kind: ExtensionConfig
metadata:
  name: {{ include "capstan.name" . }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
  annotations:
    runtime.cluster.x-k8s.io/inject-ca-from-secret: {{ .Release.Namespace }}/{{ include "capstan.tlsSecret" . }}
spec:
  clientConfig:
    service:
      name: {{ include "capstan.name" . }}
      namespace: {{ .Release.Namespace | quote }}
      port: 443
  namespaceSelector: {{- toYaml $selector | nindent 4 }}
{{- end }}
