---
- name: Install the security updates at each site whose window is open
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
