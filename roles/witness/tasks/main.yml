---
- name: Write Harvester's join configuration
  edgeops.maintenance.witness_join_config:
    dest: "{{ witness_join_file }}"
    server_url: "{{ witness_server_url }}"
    token: "{{ witness_token }}"
    hostname: "{{ __witness_node }}"
    password: "{{ witness_join_password }}"
    os: "{{ witness_join_os }}"
    install: "{{ witness_join_install }}"
  delegate_to: "{{ __witness_bastion }}"
  become: false
  when: witness_join_file is truthy

- name: Promote the node
  ansible.builtin.include_tasks: promote.yml
  when: witness_join_file is falsy
