---
# For the linear strategy, under which the hosts of one wave go in step.
- name: Count the waves
  ansible.builtin.set_fact:
    __maintain_waves: >-
      {{ ansible_play_batch | map('extract', hostvars) | selectattr('__maintain_outcome', 'eq', 'pending')
         | map(attribute='__maintain_turn.wave') | unique | sort }}
  run_once: true # noqa: run-once[task]

- name: Take the next wave
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ __maintain_waves }}"
  loop_control:
    loop_var: __maintain_wave
