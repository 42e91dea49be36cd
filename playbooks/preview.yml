---
- name: Say who a maintenance will hit
  hosts: "{{ maintain_hosts | default('all', true) }}"
  gather_facts: false
  roles:
    - edgeops.maintenance.preview
