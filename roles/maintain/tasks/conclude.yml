---
- name: Give each host its result
  edgeops.maintenance.rollout:
    call: conclude
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
