{{- /*
The serving certificate has a CA of its own. Were it self-signed, a renewal would reach Cluster API's trust at once
and the pods' files a minute later, and hooks would fail in between.
*/ -}}
{{- if not .Values.tls.existingSecret -}}
{{- $name := include "capstan.name" . -}}
{{- /* Without Cluster API's group this is `helm template`, which cannot know what the cluster has. */ -}}
{{- $apis := .Capabilities.APIVersions -}}
{{- if and (or ($apis.Has "cluster.x-k8s.io/v1beta1") ($apis.Has "cluster.x-k8s.io/v1beta2")) (not ($apis.Has "cert-manager.io/v1")) -}}
  {{- fail "cert-manager is not installed: install it, or name a certificate of your own in tls.existingSecret" -}}
{{- end -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-selfsigned
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  secretName: {{ $name }}-ca
  issuerRef:
    name: {{ $name }}-selfsigned
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  secretName: {{ include "capstan.tlsSecret" . }}
  issuerRef:
    name: {{ $name }}-ca
{{- end }}
