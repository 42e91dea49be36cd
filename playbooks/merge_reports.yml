---
# The last job of an AWX workflow, which gets the artifacts of the slices as variables. Do not slice this one.
- name: Join the reports of a job's slices
  # An inventory that AWX has refreshed since the slices ran may have nothing left in the pattern's group.
  hosts: >-
    {{ query('edgeops.maintenance.host_pattern', 'all' if __merge_artifacts and not __merge_matched else __merge_pattern,
             variable='maintain_hosts') }}
  gather_facts: false
  become: false
  vars:
    __merge_pattern: "{{ maintain_hosts | default('all', true) }}"
    __merge_matched: "{{ query('ansible.builtin.inventory_hostnames', *[__merge_pattern] | flatten) }}"
    __merge_title: "{{ merge_reports_title | default('Maintenance', true) }}"
    __merge_artifacts: >-
      {{ query('ansible.builtin.vars', *query('ansible.builtin.varnames', '^edgeops_report_[a-z0-9_]+_[0-9a-f]{10}$'))
         | selectattr('title', 'eq', __merge_title) | list }}
  tasks:
    - name: Name the report
      ansible.builtin.set_fact:
        __merge_id: >-
          {{ maintain_id | default('', true) | string | trim
             or __merge_artifacts | map(attribute='id') | min | default(now(utc=true, fmt='merged-%Y%m%dT%H%M%SZ')) }}
      run_once: true # noqa: run-once[task]

    - name: Write one report
      edgeops.maintenance.report:
        dir: "{{ maintain_report_dir | default('', true) or 'maintenance-reports/' ~ __merge_id | regex_replace('^[.]|[^\\w.-]', '_') }}"
        id: "{{ __merge_id }}"
        title: "{{ __merge_title }}"
        hosts: []
        merge: "{{ __merge_artifacts + [merge_reports_files | default([])] | flatten | select | list }}"
        expected: "{{ ansible_play_hosts_all | intersect(__merge_matched) }}"
        show: true
      delegate_to: localhost
      run_once: true # noqa: run-once[task]
      register: __merge_written

    - name: Hand the outcome to AWX
      ansible.builtin.set_stats:
        data: "{{ __merge_written.artifacts }}"
        aggregate: false
      run_once: true # noqa: run-once[task]

    # AWX counts a workflow as successful when a failed job has another after it.
    - name: Fail the hosts that did not get through
      ansible.builtin.fail:
        msg: The report lists it as {{ __merge_written.outcomes[inventory_hostname] }}.
      when: __merge_written.outcomes[inventory_hostname] | default('') in ['failed', 'unfinished', 'refused', 'not_started', 'unreported']

    - name: Fail for those that have since left the pattern or the inventory
      ansible.builtin.fail:
        msg: "These hosts did not get through, and the report says why: {{ __merge_gone | sort | join(', ') }}."
      vars:
        __merge_gone: "{{ __merge_artifacts | map(attribute='failed_hosts', default=[]) | flatten | difference(ansible_play_hosts_all) }}"
      when: __merge_gone is truthy
      run_once: true # noqa: run-once[task]
