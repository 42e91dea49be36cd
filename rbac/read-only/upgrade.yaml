---
# For single-node OpenShift with the Lifecycle Agent, and for its hub. Other clusters need none of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edgeops-maintenance-read-upgrade
rules:
  - apiGroups: [lca.openshift.io]
    resources: [imagebasedupgrades, ipconfigs]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, clusteroperators, proxies]
    verbs: [get, list]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [list]
  # For the containers mount and FIPS. A rendered MachineConfig also holds the node's pull secret.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs]
    verbs: [get]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
  - apiGroups: [operators.coreos.com]
    resources: [clusterserviceversions]
    verbs: [list]
  - apiGroups: [sriovnetwork.openshift.io]
    resources: [sriovnetworknodestates]
    verbs: [list]
  - apiGroups: [performance.openshift.io]
    resources: [performanceprofiles]
    verbs: [list]
  - apiGroups: [oadp.openshift.io]
    resources: [dataprotectionapplications]
    verbs: [list]
  - apiGroups: [velero.io]
    resources: [backups, backupstoragelocations]
    verbs: [list]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies]
    verbs: [list]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [user-ca-bundle]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: edgeops-maintenance-read-upgrade
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edgeops-maintenance-read-upgrade}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-read-upgrade
  namespace: openshift-lifecycle-agent
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-read-upgrade
  namespace: openshift-lifecycle-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-read-upgrade}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgeops-maintenance-read-upgrade
  namespace: openshift-adp
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgeops-maintenance-read-upgrade
  namespace: openshift-adp
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edgeops-maintenance-read-upgrade}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: edgeops-maintenance}
  - {kind: ServiceAccount, name: operator, namespace: edgeops-maintenance}
