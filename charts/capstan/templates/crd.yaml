{{- /* Helm would neither update a CRD in crds/ nor install it in an upgrade. */ -}}
{{- $install := dig "crd" "install" "auto" .Values.AsMap | toString -}}
{{- if or (eq $install "true") (and (eq $install "auto") (not (include "capstan.otherCRDOwner" .))) -}}
{{- $crd := .Files.Get "files/rolloutpolicy-crd.yaml" | fromYaml -}}
{{- $_ := merge $crd.metadata.labels (include "capstan.labels" . | fromYaml) -}}
{{ toYaml $crd }}
{{ end }}
