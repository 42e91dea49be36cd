---
- name: Undo what a failed run left
  hosts: "{{ maintain_hosts | default('all', true) }}"
  gather_facts: false
  roles:
    - edgeops.maintenance.restore
