---
# Only where kured runs, for its reboot lock. Whoever may patch a DaemonSet may run anything on every node,
# so leave this file out elsewhere. If your kured's DaemonSet has another name, put that here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-kured
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [kured]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-kured
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-kured}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
