---
- name: Find the sites
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: sites
  vars:
    __maintain_prefix: preview- # noqa: var-naming[no-role-prefix]

- name: Preview each site
  when: __maintain_pending
  vars:
    __preview_site: "{{ hostvars[__maintain_site_hosts | first].__preview_impact }}"
  block:
    - name: Find the node of a cluster to upgrade, which the inventory need not name
      edgeops.maintenance.node_maintenance_info:
        kubeconfig: "{{ maintain_kubeconfig }}"
        context: "{{ maintain_context }}"
      delegate_to: "{{ __maintain_bastion }}"
      become: false
      register: __preview_upgraded
      # The next task meets the same fault, and tells the whole site.
      failed_when: false
      when: __maintain_leader and __maintain_has_cluster and not __maintain_drains

    - name: Work out who is hit
      edgeops.maintenance.impact_info:
        kubeconfig: "{{ maintain_kubeconfig }}"
        context: "{{ maintain_context }}"
        nodes: "{{ __preview_nodes if __maintain_has_cluster else [] }}"
        per_node: "{{ __maintain_per_node if __preview_upgraded.nodes is not defined else [] }}"
        window: "{{ maintain_window.name | default('') }}"
        id: "{{ __maintain_given_id }}"
        timeout: "{{ maintain_timeout }}"
      module_defaults:
        edgeops.maintenance.impact_info: "{{ __maintain_plan_options | combine(__preview_network) }}"
      vars:
        __preview_nodes: "{{ __preview_upgraded.nodes | default([]) | map(attribute='name') | list or __maintain_site_nodes }}"
        __preview_network: >-
          {{ maintain_window | default({}, true) | dict2items
             | rejectattr('key', 'match', '(name|state|description|nodes|timeout|test_.*|silence_.*|alertmanager_.*)$') | items2dict }}
      delegate_to: "{{ __maintain_bastion }}"
      become: false
      register: __preview_impact
      failed_when: false
      when: __maintain_leader

    - name: Fail a site that could not be read
      ansible.builtin.fail:
        msg: "{{ __preview_site.msg }}"
      when: __preview_site.safe is not defined

    - name: Check the hosts as maintain will
      ansible.builtin.include_role:
        name: edgeops.maintenance.maintain
        tasks_from: check
      vars:
        __maintain_site_preview: "{{ __preview_site if __maintain_drains else {} }}" # noqa: var-naming[no-role-prefix]
      when: preview_check_hosts | default(false, true) | bool

    - name: Note the verdict
      ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
        __maintain_outcome: "{{ 'blocked' if __preview_site.blockers else 'safe' if __preview_site.safe else 'uncertain' }}"
  rescue:
    - name: Record the failure
      ansible.builtin.include_role:
        name: edgeops.maintenance.maintain
        tasks_from: failed

- name: Report
  ansible.builtin.import_role:
    name: edgeops.maintenance.maintain
    tasks_from: report
  vars:
    __maintain_title: Preview # noqa: var-naming[no-role-prefix]
    __maintain_show: true # noqa: var-naming[no-role-prefix]

- name: Fail the hosts of a blocked site
  ansible.builtin.fail:
    msg: The site has blockers. They are listed above, each with its remedy.
  when: preview_fail_on_blockers | default(false, true) | bool and __maintain_outcome == 'blocked'
