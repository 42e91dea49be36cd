---
- name: Plan every step, and refuse before the first
  edgeops.maintenance.witness_plan:
    <<: &drain
      <<: &members
        <<: &cluster
          kubeconfig: "{{ witness_kubeconfig }}"
          context: "{{ witness_context }}"
          timeout: "{{ witness_timeout }}"
        etcd_endpoints: "{{ witness_etcd_endpoints }}"
        etcd_ca_cert: "{{ witness_etcd_ca_cert }}"
        etcd_client_cert: "{{ witness_etcd_client_cert }}"
        etcd_client_key: "{{ witness_etcd_client_key }}"
      force: "{{ witness_force }}"
      recover: "{{ witness_recover }}"
      workloads: "{{ witness_workloads }}"
      delete_emptydir_data: "{{ witness_delete_emptydir_data }}"
      delete_unmanaged: "{{ witness_delete_unmanaged }}"
      platform_namespaces: "{{ witness_platform_namespaces }}"
    name: "{{ __witness_node }}"
    replaces: "{{ witness_replaces }}"
    policy: "{{ witness_policy }}"
    storage: "{{ witness_storage }}"
    storage_class: "{{ witness_storage_class }}"
    source_class: "{{ witness_source_class }}"
    daemonsets: "{{ witness_daemonsets }}"
    cronjobs: "{{ witness_cronjobs }}"
    jobs: "{{ witness_jobs }}"
  delegate_to: "{{ __witness_bastion }}"
  become: false
  register: __witness_plan
  changed_when: ansible_check_mode and __witness_plan.steps | default([]) is truthy

- name: Check that the host answers and has the service
  ansible.builtin.import_tasks: service.yml
  vars:
    __witness_unit: {name: "{{ __witness_service.installed }}", state: started, looks_only: true}
  check_mode: true
  when: __witness_plan.configure_host

- name: Show the plan
  ansible.builtin.debug:
    var: __witness_plan.steps
  when: ansible_check_mode

- name: Carry out the plan
  when: not ansible_check_mode
  block:
    - name: Let the node-level workloads stay on the witness
      edgeops.maintenance.witness_tolerations:
        <<: *cluster
        daemonsets: "{{ witness_daemonsets }}"
        cronjobs: "{{ witness_cronjobs }}"
        jobs: "{{ witness_jobs }}"
      delegate_to: "{{ __witness_bastion }}"
      become: false

    - name: Remove the former witness
      edgeops.maintenance.node_removal:
        <<: *drain
        name: "{{ witness_replaces }}"
        allow_degraded: true
      delegate_to: "{{ __witness_bastion }}"
      become: false
      when: witness_replaces is truthy

    - name: Point the admission policy at this node
      edgeops.maintenance.witness_policy:
        <<: *cluster
        witness: "{{ __witness_node }}"
      delegate_to: "{{ __witness_bastion }}"
      become: false
      when: __witness_policy

    - name: Drain the node and request the role
      edgeops.maintenance.node_role:
        <<: *drain
        name: "{{ __witness_node }}"
        role: witness
        wait: false
      delegate_to: "{{ __witness_bastion }}"
      become: false

    - name: Make the host an etcd-only server
      ansible.builtin.include_tasks: host.yml
      when: __witness_plan.configure_host

    - name: Wait for the member to vote
      edgeops.maintenance.node_role:
        <<: *drain
        name: "{{ __witness_node }}"
        role: witness
      delegate_to: "{{ __witness_bastion }}"
      become: false

    - name: Give new volumes two replicas
      edgeops.maintenance.witness_storage:
        <<: *cluster
        storage_class: "{{ witness_storage_class }}"
        source_class: "{{ witness_source_class }}"
      delegate_to: "{{ __witness_bastion }}"
      become: false
      when: __witness_storage

    - name: Count the members
      edgeops.maintenance.quorum_info:
        <<: *members
      delegate_to: "{{ __witness_bastion }}"
      become: false
      register: __witness_quorum

    - name: Check that the site survives the loss of any one node
      ansible.builtin.assert:
        that: __witness_quorum.can_lose >= 1
        fail_msg: "{{ ['The witness votes, but etcd cannot lose a member.'] + __witness_quorum.cautions }}"
        quiet: true

- name: Show the cautions, such as the volumes that stay degraded
  ansible.builtin.debug:
    msg: "{{ {'cautions': __witness_plan.cautions, 'degraded_volumes': __witness_plan.degraded_volumes} }}"
  when: __witness_plan.cautions is truthy
