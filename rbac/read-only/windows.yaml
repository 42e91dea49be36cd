---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-read-windows
  namespace: edgeops-maintenance
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-read-windows
  namespace: edgeops-maintenance
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-read-windows}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
