{{- /* docs/security.md says what each permission is for. */ -}}
{{- $name := include "capstan.name" . -}}
{{- $watched := .Values.watchNamespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-survey
  labels: {{- include "capstan.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [runtime.cluster.x-k8s.io]
    resources: [extensionconfigs]
    verbs: [list, watch]
  - apiGroups: [capstan.cluster.x-k8s.io]
    resources: [rolloutpolicies]
    verbs: [get, list, watch]
  {{- if not $watched }}
  - apiGroups: [capstan.cluster.x-k8s.io]
    resources: [rolloutpolicies/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-survey
  labels: {{- include "capstan.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-survey
{{ include "capstan.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $watched }}Role{{ else }}ClusterRole{{ end }}
metadata:
  name: {{ $name }}-clusters
  {{- with $watched }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedrainrules]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machines]
    verbs: [list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusterclasses]
    verbs: [list, watch]
  - apiGroups: {{ prepend (.Values.extraControlPlaneGroups | default list) "controlplane.cluster.x-k8s.io" | toJson }}
    resources: ["*"]
    verbs: [get, list, watch, patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [patch]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [helmchartproxies]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [helmreleaseproxies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $watched }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $name }}-clusters
  {{- with $watched }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if $watched }}Role{{ else }}ClusterRole{{ end }}
  name: {{ $name }}-clusters
{{ include "capstan.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] {{- /* RBAC cannot limit this verb to a name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [capstan{{ with $watched }}-{{ . }}{{ end }}]
    verbs: [get, patch]
  {{- if $watched }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
{{ include "capstan.subjects" . }}
