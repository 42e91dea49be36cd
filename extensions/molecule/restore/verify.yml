---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the node
      edgeops.maintenance.node_maintenance_info:
        kubeconfig: "{{ maintain_kubeconfig }}"
        name: "{{ inventory_hostname }}"
      delegate_to: localhost
      register: cluster

    - name: Check that it is back in service, with the change not finished
      ansible.builtin.assert:
        that:
          - cluster.nodes[0].state == 'in_service'
          - not cluster.nodes[0].cordoned
          - cluster.nodes[0].stopped_vms == []
          - cluster.nodes[0].finished == []
          - >-
            report.hosts | selectattr('name', 'eq', inventory_hostname) | map(attribute='outcome') | first
            == ('restored' if inventory_hostname == 'node-a' else 'skipped')
      vars:
        report: "{{ lookup('file', lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') ~ '/lab/report/report.json') | from_json }}"
