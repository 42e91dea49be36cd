---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-windows
  namespace: edgeops-maintenance
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch, delete]
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [edgeops-maintenance-windows]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-windows
  namespace: edgeops-maintenance
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-windows}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
