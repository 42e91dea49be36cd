---
# Every write of restore that takes effect in each scene. test_restore_cuts.py holds this to the real playbook.
reboot:
  cluster PATCH nodes/node-a: 3
  cluster DELETE virtualmachineinstancemigrations/edgeops-ID-1: 1
  cluster PATCH virtualmachines/camera-gpu: 2
  cluster PATCH virtualmachines/scratch: 1
  cluster PATCH virtualmachines/licence-server: 2
harvester:
  cluster PATCH nodes/node-a: 3
  cluster PATCH virtualmachines/camera-gpu: 2
silenced:
  cluster DELETE leases/edgeops-maintenance: 1
  cluster PATCH nodes/node-a: 3
  cluster POST leases: 1
  cluster PATCH configmaps/window-uplink-ID: 2
  alertmanager DELETE silence/ID: 1
  cluster DELETE leases/edgeops-maintenance-windows: 1
circuits:
  cluster PATCH nodes/node-a: 3
  store PUT window-uplink-ID.json: 2
  kytos PATCH maintenance/v1/edgeops-ID/end: 1
  kytos DELETE maintenance/v1/edgeops-ID: 1
  store PUT setups.json: 1
  kytos PATCH mef_eline/v2/evc/ID: 2
  store DELETE setups.json: 1
  provider-optical DELETE update: 1
  provider-ip DELETE update: 1
  alertmanager DELETE silence/ID: 2
upgrade:
  cluster DELETE leases/edgeops-maintenance-upgrade: 1
  cluster PATCH imagebasedupgrades/upgrade: 1
  hub PATCH managedclusters/sno: 1
power-cycle:
  cluster PATCH nodes/node-a: 3
  bmc POST Systems/1/Actions/ComputerSystem.Reset: 1
  cluster DELETE leases/edgeops-maintenance-reboots: 1
returned:
  cluster PATCH nodes/node-a: 4
  cluster POST virtualmachineinstancemigrations: 1
parked:
  cluster PATCH nodes/node-a: 3
kured:
  cluster PATCH nodes/node-a: 3
  cluster POST leases: 1
  cluster PATCH daemonsets/kured: 1
  cluster DELETE leases/edgeops-maintenance: 1
