---
- name: Turn the agent into an etcd-only server
  become: true
  block:
    - name: Make the folder for configuration files
      ansible.builtin.file:
        path: "{{ __witness_config_dir }}/config.yaml.d"
        state: directory
        mode: u+rwx

    - name: Write the etcd-only configuration
      ansible.builtin.copy:
        dest: "{{ __witness_config_dir }}/config.yaml.d/90-edgeops-witness.yaml"
        content: >-
          {{ witness_config | default({}, true)
             | combine(__witness_joining | dict2items | selectattr('value') | items2dict)
             | combine(__witness_etcd_only, list_merge='append_rp')
             | to_nice_yaml }}
        mode: "0600"
      no_log: true
      register: __witness_configuration

    # k3s's installer writes a unit for the agent only. A copy keeps its arguments and its environment file.
    - name: Give k3s a server unit
      when: __witness_plan.platform == 'k3s'
      diff: false
      block:
        - name: Copy the agent's unit
          ansible.builtin.copy:
            src: "{{ __witness_unit_dir }}/k3s-agent.service"
            dest: "{{ __witness_unit_dir }}/k3s.service"
            remote_src: true
            force: false
            mode: preserve

        - name: Have the copy start the server
          ansible.builtin.replace:
            path: "{{ __witness_unit_dir }}/k3s.service"
            regexp: '^(ExecStart=\S+[\s\\]+)agent\b'
            replace: '\1server'

    - name: Stop the agent
      ansible.builtin.import_tasks: service.yml
      vars:
        __witness_unit: {name: "{{ __witness_service.agent }}", state: stopped, enabled: false, daemon_reload: true}

    # Without blocking: the unit has no time limit, and the wait for the vote has one.
    - name: Start the server with this configuration
      ansible.builtin.import_tasks: service.yml
      vars:
        __witness_unit:
          name: "{{ __witness_service.server }}"
          state: "{{ 'restarted' if __witness_configuration is changed else 'started' }}"
          enabled: true
          no_block: true
