---
- name: Read the variables, and look at the sites
  edgeops.maintenance.rollout:
    stage: read
    preset: "{{ __maintain_preset }}"
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
