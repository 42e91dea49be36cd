---
# It also says where the host's next task must run.
- name: Find the cluster behind a bastion
  edgeops.maintenance.rollout:
    stage: locate
    play: "{{ __maintain_play }}"
  delegate_to: "{{ maintain_bastion | default('localhost', true) }}"
  become: false
  register: __maintain_turn
