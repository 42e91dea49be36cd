---
# Only for node_removal and the witness playbook. Whoever may patch a DaemonSet may run anything on every node,
# so leave this file out for an account that only maintains nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-witness
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
  # RBAC cannot limit a create by name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [edgeops-maintenance-witness]
    verbs: [patch, delete]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [create, patch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-witness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-witness}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
