---
- name: Take part in the run
  edgeops.maintenance.rollout:
    call: join
    play: "{{ __maintain_play }}"
  delegate_to: localhost
  become: false
  # A fork for each host of a fleet would take longer than the status or the audit itself.
  run_once: "{{ __maintain_preset in ['status', 'audit'] }}" # noqa: run-once[task]
  register: __maintain_joined
