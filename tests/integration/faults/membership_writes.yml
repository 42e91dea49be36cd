---
# Every write that takes effect in each scene, and how often. test_membership_cuts.py holds this to the real thing.
to-witness:
  cluster POST leases: 2
  cluster PATCH nodes/worker: 5
  cluster DELETE leases/edgeops-maintenance: 2
  cluster PATCH virtualmachines/camera-gpu: 3
  cluster POST pods/shop-0/eviction: 1
to-management:
  cluster POST leases: 1
  cluster PATCH nodes/worker: 1
  cluster DELETE leases/edgeops-maintenance: 1
removal:
  cluster POST leases: 1
  cluster PATCH nodes/worker: 2
  cluster DELETE leases/edgeops-maintenance: 1
  cluster PATCH virtualmachines/camera-gpu: 2
  cluster POST pods/shop-0/eviction: 1
  cluster DELETE nodes/worker: 1
tolerations:
  cluster PATCH daemonsets/ntp: 1
  cluster PATCH cronjobs/ntp: 1
  cluster PATCH jobs/ntp: 1
policy:
  cluster POST validatingadmissionpolicies: 1
  cluster POST validatingadmissionpolicybindings: 1
no-policy:
  cluster DELETE validatingadmissionpolicybindings/edgeops-maintenance-witness: 1
  cluster DELETE validatingadmissionpolicies/edgeops-maintenance-witness: 1
storage:
  cluster POST storageclasses: 1
  cluster PATCH storageclasses/nfs: 1
  cluster PATCH storageclasses/longhorn: 1
  cluster PATCH storageclasses/longhorn-two-replicas: 1
replacement:
  cluster PATCH daemonsets/ntp: 1
  cluster POST leases: 3
  cluster PATCH nodes/spare: 3
  cluster DELETE leases/edgeops-maintenance: 3
  cluster DELETE nodes/spare: 1
  cluster PATCH validatingadmissionpolicies/edgeops-maintenance-witness: 1
  cluster PATCH validatingadmissionpolicybindings/edgeops-maintenance-witness: 1
  cluster PATCH nodes/witness: 5
  cluster POST pods/shop-0/eviction: 1
  cluster POST storageclasses: 1
  cluster PATCH storageclasses/nfs: 1
  cluster PATCH storageclasses/longhorn: 1
  cluster PATCH storageclasses/longhorn-two-replicas: 1
