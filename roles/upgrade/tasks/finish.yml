---
- name: Account for every cluster
  ansible.builtin.import_tasks: report.yml
  run_once: true # noqa: run-once[task]

- name: Hand the outcomes to AWX
  ansible.builtin.set_stats:
    data: "{{ __upgrade_report.artifacts }}"
    aggregate: false
  run_once: true # noqa: run-once[task]

- name: Let the other clusters pass
  ansible.builtin.meta: end_host
  when: "'upgrade_failed' not in group_names"

- name: Fail the clusters that failed
  ansible.builtin.fail:
    msg: The upgrade failed. The report in {{ __upgrade_plan.dir }} has the cause.
