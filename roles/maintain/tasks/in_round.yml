---
- name: Work beside the other hosts of the wave
  throttle: 0
  block:
    - name: Take part in the wave
      ansible.builtin.include_tasks: work.yml
      when: inventory_hostname in __maintain_round
