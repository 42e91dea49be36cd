---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the upgrade
      edgeops.maintenance.ibu_info:
        kubeconfig: "{{ upgrade_kubeconfig }}"
      delegate_to: localhost
      register: cluster

    - name: Check that the new release runs, and is finalized
      ansible.builtin.assert:
        that:
          - cluster.version == upgrade_seed_version
          - cluster.phase == 'idle'
          - cluster.blockers == []
