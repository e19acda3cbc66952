{{- /* An entry is edited as text and never re-rendered: 1.10 must stay 1.10, and its templates are CAAPH's. */ -}}
{{- $catalog := .Values.catalog -}}
{{- $mirrored := dict "RepositoryURL" $catalog.mirror "CredentialsSecret" $catalog.mirrorCredentialsSecret "CASecret" $catalog.mirrorCASecret -}}
{{- range $field := list "mirrorCredentialsSecret" "mirrorCASecret" -}}
  {{- if and (get $catalog $field) (not (hasPrefix "oci://" ($catalog.mirror | default ""))) -}}
    {{- fail (printf "catalog.%s needs an oci:// URL in catalog.mirror: CAAPH uses it for no other kind" $field) -}}
  {{- end -}}
{{- end -}}
{{- if and (not $catalog.create) (or $catalog.mirror $catalog.entries) -}}
  {{- fail "catalog.mirror and catalog.entries would have no effect: unset them, or set catalog.create" -}}
{{- end -}}
{{- if $catalog.create -}}
{{- $entries := .Files.Get "files/catalog.yaml" | fromYaml -}}
{{- range $addon, $entry := $catalog.entries -}}
  {{- with (fromYaml $entry).Error -}}
    {{- fail (printf "catalog.entries.%s is not a YAML mapping: %s" $addon .) -}}
  {{- end -}}
  {{- $_ := set $entries $addon $entry -}}
{{- end -}}
{{- $data := dict -}}
{{- range $addon, $entry := $entries -}}
  {{- if and $entry $catalog.mirror -}}
    {{- $entry = regexReplaceAllLiteral "(?m)^(RepositoryURL|CredentialsSecret|CASecret):.*\n?" $entry "" -}}
    {{- $rest := fromYaml $entry -}}
    {{- range $field, $value := $mirrored -}}
      {{- if $value -}}
        {{- $entry = printf "%s: %q\n%s" $field $value $entry -}}
      {{- end -}}
    {{- end -}}
    {{- if or (hasKey $rest "RepositoryURL") (not (deepEqual $rest (omit (fromYaml $entry) "RepositoryURL" "CredentialsSecret" "CASecret"))) -}}
      {{- fail (printf "catalog.entries.%s cannot be pointed at catalog.mirror: start each field on a line of its own" $addon) -}}
    {{- end -}}
  {{- end -}}
  {{- if $entry -}}
    {{- $_ := set $data $addon $entry -}}
  {{- end -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $catalog.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
{{ toYaml (dict "data" $data) }}
{{ end }}
