---
- name: Abort an Upgrade that still waits, and release the hub
  edgeops.maintenance.ibu_restore:
    kubeconfig: "{{ upgrade_kubeconfig }}"
    context: "{{ upgrade_context }}"
    hub_kubeconfig: "{{ upgrade_hub_kubeconfig }}"
    hub_context: "{{ upgrade_hub_context }}"
    managed_cluster: "{{ upgrade_managed_cluster or inventory_hostname }}"
    timeout: "{{ upgrade_timeout }}"
    connect_timeout: "{{ upgrade_connect_timeout }}"
  delegate_to: "{{ upgrade_bastion or 'localhost' }}"
  become: false
  register: __upgrade_restored
