---
- name: Drain one node, and leave it cordoned
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_hosts: node-a
    maintain_park: true
    maintain_reason: New disks
