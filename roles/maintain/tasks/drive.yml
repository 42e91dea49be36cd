---
# The driver says where it must run next, and whether it has more to do.
- name: "{{ __maintain_title }}"
  edgeops.maintenance.rollout:
    stage: "{{ __maintain_stage }}"
    play: "{{ __maintain_play }}"
  delegate_to: "{{ __maintain_turn.place.delegate_to | default('localhost') }}"
  become: "{{ __maintain_turn.place.become | default(false) }}"
  register: __maintain_turn

- name: Go on with what needs Ansible
  ansible.builtin.include_tasks: hand_back.yml
  when: __maintain_turn.handed_back
