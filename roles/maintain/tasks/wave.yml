---
- name: Maintain the wave's hosts
  ansible.builtin.include_tasks: node.yml
  when: __maintain_pending and __maintain_turn.wave == __maintain_wave
