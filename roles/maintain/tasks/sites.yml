---
# Shared with the preview and restore roles.
- name: Name the run
  ansible.builtin.set_fact:
    __maintain_began: "{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"
    __maintain_all_hosts: "{{ ansible_play_batch }}"
    __maintain_report:
      id: "{{ __maintain_report_id }}"
      dir: "{{ maintain_report_dir or 'maintenance-reports/' ~ __maintain_report_id | regex_replace('^[.]|[^\\w.-]', '_') }}"
  vars:
    __maintain_report_id: "{{ __maintain_prefix | default('') }}{{ __maintain_given_id or now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"
  run_once: true # noqa: run-once[task]

- name: Begin the host's record
  ansible.builtin.set_fact:
    __maintain_id: "{{ __maintain_given_id or 'unnamed-%.8s-%s' % ((__maintain_action ~ maintain_tasks) | hash('sha256'), __maintain_began) }}"
    __maintain_own:
      name: "{{ __maintain_node }}"
      force: "{{ maintain_force or false }}"
      recover: "{{ maintain_recover or false }}"
      delete_emptydir_data: "{{ maintain_delete_emptydir_data or false }}"
      delete_unmanaged: "{{ maintain_delete_unmanaged or false }}"
      allow_pending: "{{ maintain_allow_pending or false }}"
      allow_control_plane_outage: "{{ maintain_allow_control_plane_outage or false }}"
    __maintain_outcome: pending
    __maintain_message: ""
    __maintain_site_hosts: ["{{ inventory_hostname }}"]

- name: Check that the report can be written
  edgeops.maintenance.report_entry:
  delegate_to: localhost
  become: false
  register: __maintain_history

- name: Sort the hosts into sites
  block:
    - name: Find the host's cluster
      edgeops.maintenance.site_info:
        kubeconfig: "{{ maintain_kubeconfig }}"
        context: "{{ maintain_context }}"
        cluster: "{{ maintain_cluster }}"
        site: "{{ maintain_site }}"
        via: "{{ __maintain_bastion }}"
      delegate_to: "{{ __maintain_bastion }}"
      become: false
      register: __maintain_place

    - name: Join the site
      ansible.builtin.group_by:
        key: "{{ __maintain_place.group }}"
      changed_when: false

    - name: List the site's hosts
      ansible.builtin.set_fact:
        __maintain_site_hosts: "{{ ansible_play_batch | select('in', groups[__maintain_place.group]) | list }}"

    - name: List the site's nodes
      ansible.builtin.set_fact:
        __maintain_per_node: "{{ __maintain_rows }}"
        __maintain_node_of: "{{ dict(__maintain_site_hosts | zip(__maintain_rows | map(attribute='name'))) }}"
      vars:
        __maintain_rows: "{{ __maintain_site_hosts | map('extract', hostvars, '__maintain_own') | list }}"
      when: __maintain_leader
  rescue:
    - name: Record the failure
      ansible.builtin.include_tasks: failed.yml
