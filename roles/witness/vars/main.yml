---
# A blank answer is the default.
__witness_node: "{{ witness_node or maintain_node | default(inventory_hostname, true) }}"
__witness_bastion: "{{ witness_bastion or maintain_bastion | default('localhost', true) }}"
__witness_unit_dir: "{{ witness_unit_dir or '/etc/systemd/system' }}"
__witness_policy: "{{ witness_policy in ['', none] or witness_policy | bool }}"
__witness_storage: "{{ witness_storage in ['', none] or witness_storage | bool }}"
__witness_services:
  rke2: {agent: rke2-agent, server: rke2-server, installed: rke2-server}
  k3s: {agent: k3s-agent, server: k3s, installed: k3s-agent}
__witness_service: "{{ __witness_services[__witness_plan.platform] }}"
__witness_config_dir: "{{ witness_config_dir or '/etc/rancher/' ~ __witness_plan.platform }}"
__witness_etcd_only:
  disable-apiserver: true
  disable-controller-manager: true
  disable-scheduler: true
  # For the day the Node registers anew. The plus adds to what other files set.
  node-label+: [node-role.harvesterhci.io/witness=true]
  node-taint+: ["node-role.kubernetes.io/etcd=true:NoExecute"]
__witness_joining:
  server: "{{ witness_server_url }}"
  token: "{{ witness_token }}"
