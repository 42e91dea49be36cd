---
# A kubelet's heartbeat, which shows that its Node's status is not stale.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-read-heartbeats
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-read-heartbeats
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-read-heartbeats}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
