---
- name: Leave a node in maintenance
  hosts: node-a
  gather_facts: false
  tasks:
    - name: Empty it
      edgeops.maintenance.node_maintenance:
        kubeconfig: "{{ maintain_kubeconfig }}"
        name: node-a
        id: molecule
      delegate_to: localhost
