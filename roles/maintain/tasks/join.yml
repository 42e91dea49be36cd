---
- name: Take part in the run
  edgeops.maintenance.rollout:
    stage: join
  delegate_to: localhost
  become: false
  # A fork for each host of a fleet would take longer than the status itself.
  run_once: "{{ __maintain_preset == 'status' }}" # noqa: run-once[task]
