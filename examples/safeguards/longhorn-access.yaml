# For the workload cluster: lets the check in longhorn.yaml read Longhorn's volumes.
apiVersion: v1
kind: Namespace
metadata:
  name: capstan-system
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: longhorn-check, namespace: capstan-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: longhorn-check, namespace: longhorn-system}
rules:
  - {apiGroups: [longhorn.io], resources: [volumes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: longhorn-check, namespace: longhorn-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: longhorn-check}
subjects:
  - {kind: ServiceAccount, name: longhorn-check, namespace: capstan-system}
