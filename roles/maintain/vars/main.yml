---
__maintain_action: "{{ maintain_action | default('none', true) }}"
__maintain_node: "{{ maintain_node | default(inventory_hostname, true) | string | trim }}"
__maintain_bastion: "{{ maintain_bastion | default('localhost', true) }}"
__maintain_given_id: "{{ '' if maintain_id is none else maintain_id | string | trim }}"

__maintain_has_cluster: "{{ __maintain_place.has_cluster | default(false) }}"
__maintain_site: "{{ __maintain_place.site | default(maintain_site) }}"
__maintain_leader: "{{ inventory_hostname == __maintain_site_hosts | first }}"
__maintain_nodes: "{{ hostvars[__maintain_site_hosts | first].__maintain_node_of }}"
__maintain_site_nodes: "{{ __maintain_nodes.values() | list }}"
__maintain_drains: "{{ __maintain_has_cluster | bool and __maintain_action != 'upgrade' }}"
__maintain_pending: "{{ __maintain_outcome == 'pending' }}"

# A host that could not be reached leaves the play without passing through any rescue.
__maintain_gone_hosts: >-
  {{ __maintain_site_hosts | select('in', groups.edgeops_failed | default([])) | list
     + __maintain_site_hosts | difference(ansible_play_hosts) }}

__maintain_connection:
  kubeconfig: "{{ maintain_kubeconfig }}"
  context: "{{ maintain_context }}"
__maintain_plan_options:
  force: "{{ maintain_force }}"
  recover: "{{ maintain_recover }}"
  driver: "{{ maintain_driver }}"
  delete_emptydir_data: "{{ maintain_delete_emptydir_data }}"
  delete_unmanaged: "{{ maintain_delete_unmanaged }}"
  allow_pending: "{{ maintain_allow_pending }}"
  allow_control_plane_outage: "{{ maintain_allow_control_plane_outage }}"
  platform_namespaces: "{{ maintain_platform_namespaces }}"
  owner_key: "{{ maintain_owner_key }}"
  max_unavailable: "{{ 1 if maintain_max_unavailable in ['', none] else maintain_max_unavailable }}"
  single_node: "{{ 'stop_vms' if __maintain_action == 'reboot' else 'keep_running' }}"
  etcd_endpoints: "{{ maintain_etcd.endpoints | default('') }}"
  etcd_ca_cert: "{{ maintain_etcd.ca_cert | default('') }}"
  etcd_client_cert: "{{ maintain_etcd.client_cert | default('') }}"
  etcd_client_key: "{{ maintain_etcd.client_key | default('') }}"

edgeops_journal: "{{ __maintain_report | combine({'site': __maintain_site}) if __maintain_report | default({}) else {} }}" # noqa: var-naming[no-role-prefix]
