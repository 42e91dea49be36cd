---
- name: Make the third node a witness, which runs only etcd
  ansible.builtin.import_playbook: edgeops.maintenance.witness
  vars:
    witness_hosts: witness
    # This is the server token. An agent token cannot join etcd.
    witness_token: "{{ lookup('ansible.builtin.env', 'RKE2_TOKEN') }}"
    # Other pods are kept off the witness.
    witness_daemonsets: [default/node-exporter]
