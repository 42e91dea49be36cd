---
- name: Reboot the site
  hosts: all
  gather_facts: false
  vars:
    maintain_action: reboot
    maintain_id: molecule
    maintain_report_dir: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab/report"
  roles:
    - edgeops.maintenance.maintain
