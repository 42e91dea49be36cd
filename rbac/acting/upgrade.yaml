---
# For single-node OpenShift with the Lifecycle Agent, and for its hub. Other clusters need none of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-upgrade
rules:
  - apiGroups: [lca.openshift.io]
    resources: [imagebasedupgrades]
    verbs: [patch]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-upgrade
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-upgrade}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-upgrade
  namespace: openshift-lifecycle-agent
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-upgrade
  namespace: openshift-lifecycle-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-upgrade}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-upgrade
  namespace: openshift-adp
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch]
  # Only for dry runs. Without it, that check becomes a caution.
  - apiGroups: [velero.io]
    resources: [backups, restores]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-upgrade
  namespace: openshift-adp
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-upgrade}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-upgrade
  namespace: openshift-config
rules:
  # To read the labels of a seed that has no pull secret of its own.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [pull-secret]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-upgrade
  namespace: openshift-config
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-upgrade}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-upgrade
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [edgeops-maintenance-upgrade]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-upgrade
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-upgrade}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
