---
- name: Write down what each host lacks
  ansible.builtin.import_playbook: edgeops.maintenance.audit
