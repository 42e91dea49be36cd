---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-read-power
rules:
  # For spec.disablePowerOff.
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-read-power
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-read-power}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
