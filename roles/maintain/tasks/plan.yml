---
- name: Find the sites
  ansible.builtin.import_tasks: sites.yml

- name: Preview the site
  edgeops.maintenance.impact_info:
    kubeconfig: "{{ maintain_kubeconfig }}"
    context: "{{ maintain_context }}"
    nodes: "{{ __maintain_site_nodes }}"
    per_node: "{{ __maintain_per_node }}"
    id: "{{ __maintain_id }}"
    wait_turn: true
    timeout: "{{ maintain_timeout }}"
  module_defaults:
    edgeops.maintenance.impact_info: "{{ __maintain_plan_options }}"
  vars:
    # The report shows what was done to the workloads, and not this forecast.
    edgeops_journal_skip: [workloads, owners, topology]
  delegate_to: "{{ __maintain_bastion }}"
  become: false
  register: __maintain_preview
  failed_when: false
  when: __maintain_pending and __maintain_drains and __maintain_leader

- name: Check the hosts
  ansible.builtin.import_tasks: check.yml
  vars:
    __maintain_site_preview: "{{ hostvars[__maintain_site_hosts | first].__maintain_preview if __maintain_drains else {} }}"

- name: Give each host its turn
  when: __maintain_pending
  block:
    - name: Refuse a site that has blockers, or find the host's wave
      edgeops.maintenance.turn_info:
        hosts: "{{ __maintain_nodes }}"
        preview: "{{ hostvars[__maintain_site_hosts | first].__maintain_preview if __maintain_drains else '' }}"
        failed_hosts: "{{ __maintain_gone_hosts }}"
        max_unavailable: "{{ maintain_max_unavailable }}"
        earlier_outcome: "{{ '' if __maintain_has_cluster else __maintain_history.earlier_outcome }}"
      delegate_to: localhost
      become: false
      register: __maintain_turn

    - name: Skip a host that has finished this change
      ansible.builtin.set_fact:
        __maintain_outcome: skipped
        __maintain_message: It had finished this change already.
      when: not __maintain_turn.pending

    # Before any host waits for its turn, as an old failure would fail them all.
    - name: Clear the failure of a node that resumes
      edgeops.maintenance.node_progress:
        kubeconfig: "{{ maintain_kubeconfig }}"
        context: "{{ maintain_context }}"
        name: "{{ __maintain_node }}"
        id: "{{ __maintain_id }}"
      delegate_to: "{{ __maintain_bastion }}"
      become: false
      when: __maintain_turn.begun
  rescue:
    - name: Record the failure
      ansible.builtin.include_tasks: failed.yml

- name: Open the window
  when: maintain_window is truthy
  module_defaults:
    group/edgeops.maintenance.k8s: "{{ __maintain_connection }}"
  block:
    - name: Open the window
      ansible.builtin.include_tasks: window_open.yml
  rescue:
    - name: Record the failure
      ansible.builtin.include_tasks: failed.yml
