---
# Run this after the repair, when the node is Ready again.
- name: Uncordon the node, and migrate its VMs back
  ansible.builtin.import_playbook: edgeops.maintenance.restore
  vars:
    maintain_hosts: node-a
    maintain_return_vms: true
