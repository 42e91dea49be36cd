---
- name: Note why the host failed
  ansible.builtin.set_fact:
    __maintain_outcome: failed
    __maintain_message: >-
      {{ ansible_failed_task.name | default('A task', true) }}:
      {{ 'failed under no_log' if ansible_failed_task.no_log | default(false) else ansible_failed_result.msg | default('failed', true) }}

- name: Tell the site's other hosts
  ansible.builtin.group_by:
    key: edgeops_failed
  changed_when: false
