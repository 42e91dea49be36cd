---
# For the upgrade role: one host by itself, with no batches and no report.
- name: Go through the stages
  vars:
    __maintain_play: alone
  block:
    - name: Read the variables
      edgeops.maintenance.rollout:
        call: begin
        preset: upgrade
        play: alone
      delegate_to: localhost
      become: false

    - name: Work
      ansible.builtin.import_tasks: work.yml

    - name: Conclude
      ansible.builtin.import_tasks: conclude.yml
