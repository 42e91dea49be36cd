---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-drain
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Only for a VM's former launcher that a sidecar keeps running, and whose eviction KubeVirt refuses.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [patch]
  # An unfinished backup keeps its VM from stopping. A backup holds a copy of the VM's cloud-init Secrets.
  - apiGroups: [harvesterhci.io]
    resources: [virtualmachinebackups]
    verbs: [list, watch]
  # For a VMI that has no VM, and is stopped by force.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstancemigrations]
    verbs: [create, delete]
  # Cancelling an evacuation is checked twice: as evacuate by the API server, and as evacuate/cancel by KubeVirt.
  - apiGroups: [subresources.kubevirt.io]
    resources: [virtualmachines/start, virtualmachineinstances/evacuate, virtualmachineinstances/evacuate/cancel]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-drain
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-drain}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-admission
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [edgeops-maintenance, edgeops-maintenance-reboots, edgeops-maintenance-pause]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-admission
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-admission}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
# A Node's Events are kept in this namespace. Without this rule the work goes on, with a caution.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-events
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    # Listing is for `kubectl describe node`.
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-events}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
# Before an etcd member is restarted, the other members' kubelets must be seen to renew their Leases.
# So must an upgraded node's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-quorum-heartbeats
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-quorum-heartbeats
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-quorum-heartbeats}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
