{{- /* CAAPH selects a Cluster only by labels, and uninstalls within moments of losing it: too soon to put one back.
       After `helm upgrade --reuse-values` from a chart that had no such value, it is absent. */ -}}
{{- if and (dig "admissionPolicy" "enabled" true .Values.AsMap) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) -}}
{{- $name := print (include "capstan.name" .) "-label" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [clusters]
        operations: [UPDATE]
    {{- with .Values.watchNamespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
    {{- end }}
  matchConditions:
    - name: loses-the-label
      expression: >-
        oldObject.metadata.?labels['cluster.x-k8s.io/cluster-name'].orValue('') == oldObject.metadata.name &&
        object.metadata.?labels['cluster.x-k8s.io/cluster-name'].orValue('') != oldObject.metadata.name &&
        !has(oldObject.metadata.deletionTimestamp)
  validations:
    - expression: >-
        !oldObject.metadata.?annotations['capstan/config'].orValue('').matches(r'(?m)(^ *|[{,]\s*)\W?addons\W? *:') &&
        !oldObject.?spec.?topology.?variables.orValue([]).exists(v, v.name in ['capstan', 'clusterConfig'] &&
        type(v.value) == map && has(v.value.addons) && type(v.value.addons) == map &&
        (has(v.value.addons.helmChartConfig) || has(v.value.addons.charts)))
      messageExpression: >-
        'without the label cluster.x-k8s.io/cluster-name, CAAPH would uninstall the addons of this Cluster; add
        "cluster.x-k8s.io/cluster-name: ' + oldObject.metadata.name + '" to metadata.labels in its manifest'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{ end }}
