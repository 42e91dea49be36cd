---
# The task prints the coordinator's lines until the host has a file of the user's to run, or is through.
- name: "{{ __maintain_title }}"
  edgeops.maintenance.rollout:
    call: serve
    stage: "{{ __maintain_stage }}"
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  register: __maintain_turn

# Includes cannot nest without end, so a host that has come back often gets several at once.
- name: Go on with what needs Ansible
  ansible.builtin.include_tasks: hand_back.yml
  loop: "{{ range(__maintain_turn.includes) | list }}"
  loop_control:
    loop_var: "__maintain_{{ __maintain_play }}_call_{{ __maintain_turn.calls }}" # noqa: loop-var-prefix[wrong]
