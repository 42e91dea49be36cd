---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Ask etcd itself
      edgeops.maintenance.quorum_info:
        kubeconfig: "{{ witness_kubeconfig }}"
        etcd_endpoints: "{{ witness_etcd_endpoints }}"
        etcd_ca_cert: "{{ witness_etcd_ca_cert }}"
        etcd_client_cert: "{{ witness_etcd_client_cert }}"
        etcd_client_key: "{{ witness_etcd_client_key }}"
      delegate_to: localhost
      register: etcd

    - name: Check that three members vote, and that this node is the witness
      ansible.builtin.assert:
        that:
          - etcd.members | selectattr('available') | length == 3
          - etcd.members | selectattr('witness') | map(attribute='name') | list == [inventory_hostname]
