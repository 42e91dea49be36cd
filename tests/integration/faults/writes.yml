---
# Every write that takes effect in each scene, and how often. test_cuts.py holds this to the real playbook.
reboot:
  cluster POST leases: 2
  cluster DELETE leases/edgeops-maintenance-reboots: 1
  cluster PATCH nodes/node-a: 7
  cluster DELETE leases/edgeops-maintenance: 1
  cluster PATCH virtualmachines/camera-gpu: 3
  cluster PATCH virtualmachines/licence-server: 3
  cluster PATCH virtualmachines/scratch: 2
  cluster POST virtualmachineinstancemigrations: 1
  cluster POST pods/shop-0/eviction: 1
  bmc POST Systems/1/Actions/ComputerSystem.Reset: 1
harvester:
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 5
  cluster DELETE leases/edgeops-maintenance: 1
  cluster PATCH virtualmachines/camera-gpu: 3
silenced:
  cluster POST leases: 3
  cluster POST configmaps: 1
  alertmanager POST silences: 1
  cluster PATCH configmaps/window-uplink-ID: 3
  cluster DELETE leases/edgeops-maintenance-windows: 2
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
  alertmanager DELETE silence/ID: 1
circuits:
  store PUT window-uplink-ID.json: 4
  alertmanager POST silences: 2
  store PUT setups.json: 3
  kytos PATCH mef_eline/v2/evc/ID: 4
  kytos POST maintenance/v1: 1
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
  kytos PATCH maintenance/v1/edgeops-ID/end: 1
  kytos DELETE maintenance/v1/edgeops-ID: 1
  store DELETE setups.json: 1
  alertmanager DELETE silence/ID: 2
  provider-optical POST update: 1
  provider-ip POST update: 1
  provider-optical DELETE update: 1
  provider-ip DELETE update: 1
upgrade:
  cluster POST leases: 1
  cluster DELETE leases/edgeops-maintenance-upgrade: 1
  cluster PATCH imagebasedupgrades/upgrade: 3
  hub PATCH managedclusters/sno: 2
ipmi:
  cluster POST leases: 2
  cluster DELETE leases/edgeops-maintenance-reboots: 1
  cluster PATCH nodes/node-a: 7
  cluster DELETE leases/edgeops-maintenance: 1
  bmc POST chassis/hard-reset: 1
power-cycle:
  cluster POST leases: 2
  cluster PATCH nodes/node-a: 7
  cluster DELETE leases/edgeops-maintenance: 1
  bmc POST Systems/1/Actions/ComputerSystem.Reset: 2
  cluster DELETE leases/edgeops-maintenance-reboots: 1
rescue:
  cluster POST leases: 2
  cluster PATCH nodes/node-a: 8
  cluster DELETE leases/edgeops-maintenance: 1
  bmc POST Systems/1/Actions/ComputerSystem.Reset: 2
  cluster PATCH leases/edgeops-maintenance-reboots: 1
  cluster DELETE leases/edgeops-maintenance-reboots: 1
manual:
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
  cluster PATCH virtualmachines/camera-gpu: 3
  cluster PUT virtualmachines/camera-gpu/start: 1
returned:
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 7
  cluster DELETE leases/edgeops-maintenance: 1
  cluster POST virtualmachineinstancemigrations: 2
parked:
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 3
  cluster DELETE leases/edgeops-maintenance: 1
kured:
  cluster POST leases: 2
  cluster PATCH daemonsets/kured: 2
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 2
left-lease:
  # The first try is refused, as the Lease is there.
  cluster POST leases: 0
  cluster PATCH leases/edgeops-maintenance: 1
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
left-hold:
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
dynamic:
  store PUT window-uplink-ID.json: 6
  alertmanager POST silences: 2
  store PUT setups.json: 3
  kytos PATCH mef_eline/v2/evc/ID: 2
  kytos POST maintenance/v1: 1
  store DELETE setups.json: 1
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
  kytos PATCH maintenance/v1/edgeops-ID/end: 1
  kytos DELETE maintenance/v1/edgeops-ID: 1
  kytos POST mef_eline/v2/evc: 1
  kytos DELETE mef_eline/v2/evc/ID: 1
  alertmanager DELETE silence/ID: 2
extended:
  store PUT window-uplink-ID.json: 6
  alertmanager POST silences: 4
  kytos POST maintenance/v1: 1
  kytos PATCH maintenance/v1/edgeops-ID/extend: 1
  cluster POST leases: 1
  cluster PATCH nodes/node-a: 4
  cluster DELETE leases/edgeops-maintenance: 1
  kytos PATCH maintenance/v1/edgeops-ID/end: 1
  kytos DELETE maintenance/v1/edgeops-ID: 1
  alertmanager DELETE silence/ID: 2
rollback:
  cluster POST leases: 1
  cluster DELETE leases/edgeops-maintenance-upgrade: 1
  cluster PATCH imagebasedupgrades/upgrade: 2
content:
  cluster POST leases: 1
  cluster DELETE leases/edgeops-maintenance-upgrade: 1
  cluster POST configmaps: 2
  cluster POST secrets: 1
  cluster PATCH imagebasedupgrades/upgrade: 3
  hub PATCH managedclusters/sno: 2
