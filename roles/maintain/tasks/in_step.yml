---
# A whole run within one play of the user's.
- name: Go through the stages
  vars:
    __maintain_play: users
  block:
    - name: Join
      ansible.builtin.import_tasks: join.yml

    - name: Look
      ansible.builtin.import_tasks: look.yml

    # Ansible orders the includes as their results arrive. So the first host goes first, and names all rounds.
    - name: Put the waves in order
      throttle: 1
      block:
        - name: Take the next wave
          ansible.builtin.include_tasks: in_round.yml
          loop: "{{ __maintain_plan.rounds }}"
          loop_control:
            loop_var: __maintain_round
          when: inventory_hostname in __maintain_round or inventory_hostname == __maintain_plan.first

    - name: Report
      ansible.builtin.import_tasks: report.yml

    - name: Conclude
      ansible.builtin.import_tasks: conclude.yml
