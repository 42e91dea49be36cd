---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-read-nodes
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list]
  # For how many replicas a workload wants, and whether a Job would fail.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, replicasets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances, virtualmachineinstancemigrations]
    verbs: [get, list, watch]
  - apiGroups: [longhorn.io]
    resources: [volumes, volumeattachments, replicas, engines, settings]
    verbs: [get, list, watch]
  - apiGroups: [harvesterhci.io]
    resources: [settings]
    resourceNames: [server-version]
    verbs: [get]
  # Whether another tool is at work on a node.
  - apiGroups: [harvesterhci.io]
    resources: [upgrades]
    verbs: [list]
  - apiGroups: [upgrade.cattle.io]
    resources: [plans]
    verbs: [list]
  # Whether it is a two-node OpenShift cluster with fencing.
  - apiGroups: [config.openshift.io]
    resources: [infrastructures]
    resourceNames: [cluster]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-read-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-read-nodes}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-read-pause
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [edgeops-maintenance-pause]
    verbs: [get, list, watch]
  # A node that was deleted during its reboot is known only from here.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [edgeops-maintenance-reboots]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-read-pause
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-read-pause}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
